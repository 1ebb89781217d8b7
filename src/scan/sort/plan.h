/*
 * What the planner tells the stage that sorts.
 */
#ifndef FLAKE_SORT_PLAN_H
#define FLAKE_SORT_PLAN_H

#include "nodes/nodeFuncs.h"

#include "src/scan/query.h"

typedef struct FlakeSortPlan
{
	FlakePlan base;
	List *keys;	   /* as in sort.h */
	int clustered; /* of the first keys */
	bool is_local;
	bool may_spread;		/* dominant keys, as in spread.h; its input is an exchange */
	int64 rows_per_cluster; /* if not 0, it may drop the others; "with_ties" applies */

	Expr *limit_count; /* or NULL */
	Expr *limit_offset;
	bool with_ties;
	int bound_sieve; /* or 0 */
} FlakeSortPlan;

static inline Oid
flake_sort_key_collation(const FlakeSortPlan *plan, const SortGroupClause *key)
{
	return exprCollation(
		list_nth(flake_plan_input(&plan->base, 0)->targets, (int) key->tleSortGroupRef - 1));
}

/* For any plan whose columns are its input's targets. */
extern char *flake_explain_sort_key(FlakeExplain *explain, const FlakePlan *plan,
									const SortGroupClause *key);

extern void flake_sort_explain(FlakeExplain *explain, FlakeStage *stage);

/* Is it past the keys that stay whole, so that any rows from now on are of its piece? */
extern bool flake_sort_is_at_piece(const FlakeStage *stage);

/* In FlakeCounters.own. */
typedef enum FlakeSortCounter
{
	FLAKE_SORT_RUNS,
	FLAKE_SORT_ROWS_DROPPED, /* by their keys alone */
	FLAKE_SORT_ROWS_REDISTRIBUTED
} FlakeSortCounter;

#endif
