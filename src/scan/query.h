/*
 * What one flake node computes, and how that is kept in a CustomScan plan.
 *
 * The node scans a table and filters it; may group the rows and filter the groups; projects; and
 * may sort. Conditions, keys and aggregates refer to the table's columns. After grouping, HAVING
 * and the targets refer to the keys followed by the aggregates.
 */
#ifndef FLAKE_QUERY_H
#define FLAKE_QUERY_H

#include "nodes/extensible.h"

/* Will the node's consumer fetch every row? */
typedef enum FlakeDrain
{
	FLAKE_DRAIN_UNKNOWN,
	FLAKE_DRAIN_WITH_PLAN, /* if the plan as a whole is run to its end */
	FLAKE_DRAIN_ALWAYS
} FlakeDrain;

/* Why PostgreSQL groups the node's rows itself. */
typedef enum FlakeObstacle
{
	FLAKE_OBSTACLE_NONE,
	FLAKE_OBSTACLE_GROUPING_SETS,
	FLAKE_OBSTACLE_ORDERED_AGGREGATE,
	FLAKE_OBSTACLE_UNHASHABLE_KEY,
	FLAKE_OBSTACLE_UNCOMBINABLE,
	FLAKE_OBSTACLE_VOLATILE,
	FLAKE_OBSTACLE_EXPRESSION
} FlakeObstacle;

/* Holds no pointer, so that it can be copied as bytes. */
typedef struct FlakePlanFacts
{
	bool groups;
	int aggregate_count;
	int having_count;
	FlakeObstacle obstacle;
	FlakeDrain drain;

	int most_workers;			/* 0 unless everything up to the grouping is safe in a worker */
	int planned_workers;		/* for the rows that plan-time pruning left */
	double cost_per_row;		/* of the work that workers share */
	bool results_safe;			/* so are HAVING and the targets */
	bool parallel_plan_is_safe; /* the executor may run the whole plan in parallel mode */

	/* Estimates. */
	double unpruned_rows;
	double scanned_rows;   /* those that metadata does not answer for */
	double returned_share; /* that pass the filter */
	double expected_groups;

	int partitions_total;
	int partitions_planned;

	/* The Top-N filter, unless its target is 0. The limit is known once execution starts. */
	int top_n_target;
	int top_n_limit;
	bool top_n_descending;
	bool top_n_nulls_first;
} FlakePlanFacts;

/* The members of CustomScan.custom_private. */
typedef enum FlakePrivate
{
	FLAKE_PRIVATE_FACTS,
	FLAKE_PRIVATE_PRUNABLE,
	FLAKE_PRIVATE_KEY_OPERATORS,
	FLAKE_PRIVATE_SORT, /* a Sort without children, or NULL */
	FLAKE_PRIVATE_LIMIT /* the expressions whose sum bounds that sort */
} FlakePrivate;

typedef struct FlakeQuery
{
	FlakePlanFacts facts;
	List *conditions;
	List *prunable; /* 1 for each condition that may be tested out of turn */
	List *keys;
	List *key_operators;
	List *aggregates;
	List *having;
	List *targets;
} FlakeQuery;

extern const CustomScanMethods flake_scan_methods;

extern List *flake_private_create(const FlakePlanFacts *facts, List *prunable, List *key_operators);

/* Points into the list, so the planner can still change them. */
extern FlakePlanFacts *flake_private_facts(List *custom_private);

/* From a finished plan. */
extern FlakeQuery flake_query_from_plan(const CustomScan *plan);

/* For workers: with the parameters' values in place, and only the parts that they run. */
extern char *flake_query_serialize(const FlakeQuery *query, bool with_results, PlanState *parent);
extern FlakeQuery flake_query_restore(const char *text);

/* Does it call anything that is not built in, which could read other tables? */
extern bool flake_query_calls_user_code(const FlakeQuery *query);

/* The workers that pay for their start on this many rows. */
extern int flake_workers_for(const FlakePlanFacts *facts, double rows);

#endif
