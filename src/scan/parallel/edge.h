/*
 * Adaptive edges. One stands between a stage whose plan is marked and its consumer, which gets
 * slices of the stage's batches: of this process's, or of any other that has too much to do.
 */
#ifndef FLAKE_EDGE_H
#define FLAKE_EDGE_H

#include "src/scan/memory/spool.h"
#include "src/scan/parallel/slicer.h"
#include "src/skew/board.h"

/* An edge's place in a team. */
typedef struct FlakeEdgeSeat
{
	const FlakeBoard *board; /* NULL without a team */
	int number;
	FlakeEdgeMachine machine;
	uint64 breaks; /* rises wherever its consumer's rows do not follow on from the last ones */
	bool holds_taken_slice;
	bool leads_helpers; /* the others have no rows, and its input goes on after the team */
	bool has_given;		/* of the batch in hand */
} FlakeEdgeSeat;

typedef struct FlakeEdgeRun
{
	bool is_active;	 /* otherwise the stage's batches pass by it */
	bool has_ended;	 /* this process's own rows */
	uint64 own_rows; /* so far */
	FlakeSlicer held;
	FlakeArena *arena;	 /* of a batch in hand that the pipeline did not make */
	FlakeArena *scratch; /* for packing */
	FlakePace pace;

	/* The slice that the consumer has now. */
	FlakeCut handed;
	bool handed_was_weighed;
	uint64 handed_at;
	uint64 handed_ordinal;

	/* For helpers.c. */
	bool (*wants_helpers)(struct FlakeEdge *edge);
	uint64 consumer_time;
	uint64 consumer_rows;
	uint64 slowest_slice; /* its time */
	FlakeSpool *stock;
	FlakeSpoolReader *stock_reader;
} FlakeEdgeRun;

typedef struct FlakeEdge
{
	FlakeStage *stage;
	FlakeEdgeSeat seat;
	FlakeEdgeRun run;
	FlakeEdgeTotals totals; /* of all executions */
} FlakeEdge;

extern FlakeEdge *flake_edge_create(FlakeStage *stage);

/* When its stage is opened and closed. */
extern void flake_edge_open(FlakeEdge *edge);
extern void flake_edge_close(FlakeEdge *edge);

/* For flake_stage_poll(), if the edge is active. */
extern FlakeBatch *flake_edge_next(FlakeEdge *edge);

/* The process joins a team, or has left it. */
extern void flake_edge_sit_down(FlakeEdge *edge, const FlakeBoard *board, int number);
extern void flake_edge_get_up(FlakeEdge *edge);

/* Before its first row: this process neither gives nor takes. The others need not know. */
extern void flake_edge_abstain(FlakeEdge *edge);

/*
 * For a consumer that finds the rows that it has just got to be much work. If this is true, it may
 * hand them back untouched with a weight for each, and then gets them again in lighter slices.
 */
static inline bool
flake_edge_takes_back(const FlakeEdge *edge)
{
	return edge != NULL && edge->run.is_active && !edge->run.handed_was_weighed &&
		   edge->run.handed.rows > 1;
}

extern void flake_edge_hand_back(FlakeEdge *edge, const uint32 *weights);

/* The most units in a slice of rows that have been weighed. */
#define FLAKE_LIGHT_SLICE_UNITS 32768

/*
 * Without a team: reads rows ahead into a stock of about "bytes", which is then all the input that
 * the edge's next team has. Returns how many there are.
 */
extern uint64 flake_edge_stock(FlakeEdge *edge, FlakeAccount *account, Size bytes);

#endif
