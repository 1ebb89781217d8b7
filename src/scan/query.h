/*
 * What one flake node computes: a tree of plans, or a DAG where a CTE is shared.
 *
 * Each plan is one pipeline. Its kind (a scan, a join, a sort) yields "columns", of which the
 * conditions pick rows and the targets are computed. An operator sees only its inputs' targets, so
 * whatever it needs computed is a target of an input.
 *
 * Plans are nodes, so they can be cached with the statement and sent to workers.
 */
#ifndef FLAKE_QUERY_H
#define FLAKE_QUERY_H

#include "nodes/extensible.h"

#include "src/base/vector.h"

typedef struct FlakePlan FlakePlan;
typedef struct FlakeStage FlakeStage;
typedef struct FlakeExplain FlakeExplain;

/* Which inputs are read only as the operator's own rows are asked for. Others are read whole. */
typedef enum FlakeStreaming
{
	FLAKE_STREAMS_NONE,
	FLAKE_STREAMS_FIRST,
	FLAKE_STREAMS_ALL
} FlakeStreaming;

/* Why skew can arise on the edge from a plan to its consumer. See parallel/edge.h. */
typedef enum FlakeEdgeKind
{
	FLAKE_NO_EDGE,
	FLAKE_EDGE_TO_JOIN,		/* a row may have many matches */
	FLAKE_EDGE_TO_ROW_WISE, /* the consumer calls built-in functions that have no kernel */
	FLAKE_EDGE_TO_ANY_CODE	/* it calls one that may take any time, and for some rows only */
} FlakeEdgeKind;

/* What advance() returns if rows may still come from other processes. See flake_stage_poll(). */
#define FLAKE_PAUSE (-1)

#define FLAKE_MOST_PLAN_MEMBERS 6
#define FLAKE_PLAN_BYTES 256

/* A kind's plan is a struct that starts with FlakePlan, and its stage one with FlakeStage. */
typedef struct FlakePlanKind
{
	/*
	 * The offsets of the plan's own pointers, which are all to nodes. Expressions are those that
	 * get evaluated: they are checked for safety in workers, and get the parameters' values.
	 */
	Size expression_members[FLAKE_MOST_PLAN_MEMBERS];
	Size node_members[FLAKE_MOST_PLAN_MEMBERS];

	FlakeStreaming streaming;
	double row_cost; /* for each input row, in cpu_operator_cost; decides the number of workers */
	Size stage_size;

	/* Once for a node, also for EXPLAIN alone, so it must be cheap. The inputs exist already. */
	void (*init)(FlakeStage *stage);

	/* Optional: the leader's start of an execution, before workers are launched or inputs prepared.
	 */
	void (*prepare)(FlakeStage *stage);

	/* Opens the inputs, and reads those that do not stream. */
	void (*open)(FlakeStage *stage);

	/* The next block's rows, from 1 to flake_batch_rows; 0 at the end, and then not called again.
	 */
	int (*advance)(FlakeStage *stage);

	/*
	 * A column of that block, from 0, for the rows at "positions". The result lasts until "arena"
	 * is reset or the next advance().
	 */
	FlakeVector (*load)(FlakeStage *stage, int column, const FlakePosition *positions, int count,
						FlakeArena *arena);

	/*
	 * Optional: deletes the execution's files. It may come at any point after open() began, and
	 * must not use the team. The stage's execution context is reset afterwards.
	 */
	void (*close)(FlakeStage *stage);

	/* Starts with flake_explain_operator(). Without it, only conditions and targets are shown. */
	void (*explain)(FlakeExplain *explain, FlakeStage *stage);

	/*
	 * Optional, for run-time filters. Rows whose "column" is not among some values, none of them
	 * NULL, are of no use to the consumer. Returns a target of "input" by which that input's rows
	 * may be dropped likewise, without changing the rows that are of use; or -1.
	 */
	int (*trace)(const FlakePlan *plan, int column, int input);
} FlakePlanKind;

struct FlakePlan
{
	ExtensibleNode node;
	const FlakePlanKind *kind;
	List *inputs;

	/*
	 * What the kind yields, as expressions in the context of the PostgreSQL plan node with the id
	 * "origin". They give the columns' types and their names in EXPLAIN, and are never evaluated.
	 */
	List *columns;
	int origin;

	/* In these, a Var of INDEX_VAR stands for the column at its attribute number less 1. */
	List *conditions;
	List *targets;

	List *sieves; /* the run-time filters that it applies; see prune/sieve.h */

	double rows;	 /* an estimate, after the conditions */
	bool ordered;	 /* the consumer relies on the order of its rows, and only the leader has any */
	bool replicated; /* each process runs all of it by itself, and so gets all its rows */
	FlakeEdgeKind edge; /* its rows may move to any process, in any order */
	bool needs_leader;	/* for a reason that its expressions do not show */
};

extern const FlakePlanKind flake_scan_kind;
extern const FlakePlanKind flake_row_source_kind;
extern const FlakePlanKind flake_subquery_kind;
extern const FlakePlanKind flake_append_kind;
extern const FlakePlanKind flake_cte_kind;
extern const FlakePlanKind flake_cte_reader_kind;
extern const FlakePlanKind flake_gather_kind;
extern const FlakePlanKind flake_leader_kind;
extern const FlakePlanKind flake_exchange_kind;
extern const FlakePlanKind flake_join_kind;
extern const FlakePlanKind flake_flatten_kind;
extern const FlakePlanKind flake_aggregate_kind;
extern const FlakePlanKind flake_clustered_aggregate_kind;
extern const FlakePlanKind flake_expand_kind;
extern const FlakePlanKind flake_set_op_kind;
extern const FlakePlanKind flake_sort_kind;
extern const FlakePlanKind flake_window_kind;
extern const FlakePlanKind flake_first_rows_kind;

extern void flake_register_plans(void);

/* Of FLAKE_PLAN_BYTES, zeroed. */
extern void *flake_plan_create(const FlakePlanKind *kind, List *inputs, List *columns, int origin,
							   double rows);

/* One whose columns are its input's targets, and whose targets are those columns. */
extern void *flake_plan_over(const FlakePlanKind *kind, FlakePlan *input);

/* The Var for a column, from 0. */
extern Expr *flake_plan_column(const FlakePlan *plan, int column);

/* An expression over the plan's columns, as one in the context of its origin. */
extern Node *flake_plan_original(const FlakePlan *plan, Node *expr);

/* All that the plan itself evaluates, as a list of lists. */
extern List *flake_plan_expressions(const FlakePlan *plan);

/* The same without its conditions and targets. */
extern List *flake_kind_expressions(const FlakePlan *plan);

/* For workers: without what only the leader runs, and with the parameters' values in place. */
extern char *flake_plan_serialize(const FlakePlan *plan, PlanState *parent);

static inline FlakePlan *
flake_plan_input(const FlakePlan *plan, int index)
{
	return list_nth(plan->inputs, index);
}

/* Does its first row cost as much as all of them? */
static inline bool
flake_plan_reads_all_first(const FlakePlan *plan)
{
	return plan->kind->streaming == FLAKE_STREAMS_NONE && plan->inputs != NIL;
}

static inline bool
flake_plan_streams(const FlakePlan *plan, int input)
{
	return plan->kind->streaming == FLAKE_STREAMS_ALL ||
		   (plan->kind->streaming == FLAKE_STREAMS_FIRST && input == 0);
}

#endif
