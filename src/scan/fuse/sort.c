/*
 * Translates Sort, IncrementalSort and MergeAppend. The last two become full sorts, and so need no
 * order from their children.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "src/scan/prune/sieve.h"
#include "src/scan/sort/plan.h"
#include "src/scan/sort/sort.h"

typedef struct SortColumns
{
	int count;
	const AttrNumber *columns;
	const Oid *collations;
} SortColumns;

/* None for a node that does not sort. */
static SortColumns
sort_columns(const Plan *node)
{
	const Sort *sort = (const Sort *) node;
	const MergeAppend *merge = (const MergeAppend *) node;

	if (IsA(node, Sort) || IsA(node, IncrementalSort))
		return (SortColumns){sort->numCols, sort->sortColIdx, sort->collations};
	if (IsA(node, MergeAppend))
		return (SortColumns){merge->numCols, merge->sortColIdx, merge->collations};
	return (SortColumns){0};
}

/* Is it sure to have the same value for the sort as it had for the Limit? */
static bool
is_repeatable(Node *expr)
{
	return !contain_mutable_functions(expr) && !contain_subplans(expr);
}

/* A sort may have more keys than the ORDER BY that it serves, and then its ties are too few. */
static bool
ties_are_on_all_keys(const Limit *limit, int key_count)
{
	SortColumns sort = sort_columns(outerPlan(limit));

	for (int key = 0; key < sort.count; key++)
	{
		bool found = false;

		for (int index = 0; index < limit->uniqNumCols; index++)
			found |= limit->uniqColIdx[index] == sort.columns[key] &&
					 limit->uniqCollations[index] == sort.collations[key];
		if (!found)
			return false;
	}
	return sort.count == key_count;
}

static bool
can_bound(const Limit *limit, int key_count)
{
	return limit != NULL && limit->limitCount != NULL && is_repeatable(limit->limitCount) &&
		   is_repeatable(limit->limitOffset) &&
		   (limit->limitOption != LIMIT_OPTION_WITH_TIES || ties_are_on_all_keys(limit, key_count));
}

FlakePlan *
flake_plan_sort(FlakeFuser *fuser, FlakePlan *input, List *keys, const Limit *limit)
{
	FlakeSortPlan *plan = flake_plan_over(&flake_sort_kind, input);
	const SortGroupClause *first = linitial(keys);

	plan->keys = keys;
	plan->base.ordered = true;
	if (!can_bound(limit, list_length(keys)))
		return &plan->base;
	plan->limit_count = (Expr *) limit->limitCount;
	plan->limit_offset = (Expr *) limit->limitOffset;
	plan->with_ties = limit->limitOption == LIMIT_OPTION_WITH_TIES;
	plan->bound_sieve =
		flake_plan_bound_sieve(fuser, input, (int) first->tleSortGroupRef - 1, first);
	plan->base.rows = Min(plan->base.rows, limit->plan.plan_rows);
	return &plan->base;
}

FlakePlan *
flake_plan_local_sort(FlakePlan *input, List *keys, int clustered)
{
	FlakeSortPlan *plan;

	if (keys == NIL)
		return input;
	plan = flake_plan_over(&flake_sort_kind, input);
	plan->keys = keys;
	plan->clustered = clustered;
	plan->is_local = true;
	plan->base.ordered = false;
	return &plan->base;
}

static bool any_is_presorted(List *nodes);

/* Does an ordered node's first row come without a sort of all rows, as from an index? */
static bool
is_presorted(const Plan *node)
{
	check_stack_depth();
	switch (nodeTag(node))
	{
		case T_Sort:
			return false;
		case T_Append:
			return any_is_presorted(((const Append *) node)->appendplans);
		case T_MergeAppend:
			return any_is_presorted(((const MergeAppend *) node)->mergeplans);
		case T_SubqueryScan:
			return is_presorted(((const SubqueryScan *) node)->subplan);
		default:
			return outerPlan(node) == NULL || is_presorted(outerPlan(node));
	}
}

static bool
any_is_presorted(List *nodes)
{
	ListCell *cell;

	foreach(cell, nodes)
	{
		if (is_presorted(lfirst(cell)))
			return true;
	}
	return false;
}

const char *
flake_sort_obstacle(const Plan *node, FlakeNeeds needs)
{
	if ((needs.may_stop || needs.limit != NULL) && is_presorted(node))
		return "its first rows come from an index without a full sort";
	return NULL;
}

/*
 * The planner may sort a column under another collation than its own. Such a key gets a target of
 * its own, at the end of "exprs".
 */
static List *
collated_keys(const Plan *node, List **exprs)
{
	SortColumns sort = sort_columns(node);
	List *keys = flake_node_order(node);

	for (int index = 0; index < sort.count; index++)
	{
		Node *expr = (Node *) makeVarFromTargetEntry(
			OUTER_VAR, get_tle_by_resno(node->targetlist, sort.columns[index]));

		if (exprCollation(expr) == sort.collations[index])
			continue;
		*exprs = lappend(*exprs, makeRelabelType((Expr *) expr, exprType(expr), exprTypmod(expr),
												 sort.collations[index], COERCE_IMPLICIT_CAST));
		list_nth_node(SortGroupClause, keys, index)->tleSortGroupRef = list_length(*exprs);
	}
	return keys;
}

FlakePlan *
flake_fuse_sort(FlakeFuser *fuser, Plan *node, FlakeNeeds needs)
{
	const FlakeNeeds all_rows = {0};
	List *exprs = NIL;
	List *keys;
	FlakePlan *plan;
	ListCell *cell;

	foreach(cell, node->targetlist)
		exprs = lappend(exprs, makeVarFromTargetEntry(OUTER_VAR, lfirst(cell)));
	keys = collated_keys(node, &exprs);
	if (IsA(node, MergeAppend))
		plan = flake_plan_project(flake_fuse_append(fuser, node, all_rows), exprs);
	else
		plan = flake_fuse_input(fuser, outerPlan(node), exprs, all_rows);
	plan = flake_plan_sort(fuser, plan, keys, needs.limit);
	plan->targets = list_truncate(plan->targets, list_length(node->targetlist));
	return plan;
}
