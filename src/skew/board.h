/*
 * The idle board: what a team's processes know of each other, in shared memory. Each writes only
 * its own entries and reads the others', so there is no coordinator. Process 0 is the leader.
 */
#ifndef FLAKE_SKEW_BOARD_H
#define FLAKE_SKEW_BOARD_H

#include "src/skew/log.h"
#include "src/skew/model.h"
#include "src/skew/pool.h"

/* What has happened at an edge, over all processes. */
typedef struct FlakeEdgeTotals
{
	uint64 transitions[FLAKE_EDGE_STATES][FLAKE_EDGE_STATES];
	uint64 rows_moved;
	uint64 slices_moved;
	uint64 giving_time; /* in nanoseconds */
} FlakeEdgeTotals;

/* One process's handle. */
typedef struct FlakeBoard
{
	int self;
	int processes;
	FlakeSkewLog *logs; /* by process */
	FlakePool *pool;
	struct FlakeMember *members;
	struct FlakeTally *tallies;
	struct FlakeSeat *seats;
} FlakeBoard;

typedef struct FlakeBoardShape
{
	int planned; /* processes */
	int edges;
	Size pool_bytes;
} FlakeBoardShape;

extern Size flake_board_size(FlakeBoardShape shape);
extern void flake_board_initialize(void *space, FlakeBoardShape shape);

/* Starts the process's log. */
extern FlakeBoard flake_board_join(void *space, int self, int processes);

/* A worker that leaves without this is lost. */
extern void flake_board_finish(const FlakeBoard *board);
extern bool flake_board_has_finished(const FlakeBoard *board, int process);

/* Whether this process is out of rows of its own at the edge. Slices that it takes do not count. */
extern void flake_board_set_idle(const FlakeBoard *board, int edge, bool is_idle);
extern void flake_board_count_rows(const FlakeBoard *board, int edge, int rows);

/* Fills in all but the times of the rows in hand. */
extern FlakeSkewView flake_board_view(const FlakeBoard *board, int edge, uint64 now);

/* Sets the latches of the processes that are idle at the edge. */
extern void flake_board_wake(const FlakeBoard *board, int edge);

/*
 * An edge is over when no work is open. Each process's own input is work that is open from the
 * start, and so is a slice from before it is put up until its taker is done with it.
 */
extern void flake_board_open_work(const FlakeBoard *board, int edge);
extern void flake_board_close_work(const FlakeBoard *board, int edge);
extern bool flake_board_is_over(const FlakeBoard *board, int edge);

/* This process's share of the totals. */
extern FlakeEdgeTotals *flake_board_own_totals(const FlakeBoard *board, int edge);

/* Once the workers have finished. */
extern void flake_board_add_totals(const FlakeBoard *board, int edge, FlakeEdgeTotals *totals);

#endif
