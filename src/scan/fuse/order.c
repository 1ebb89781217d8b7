/*
 * The order in which PostgreSQL's nodes return their rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "src/base/compat.h"
#include "src/scan/fuse/fuse.h"
#include "src/scan/fuse/tree.h"
#include "src/scan/plan/leaf.h"

static List *
sort_keys(int count, const AttrNumber *columns, const Oid *operators, const bool *nulls_first)
{
	List *keys = NIL;

	for (int index = 0; index < count; index++)
	{
		SortGroupClause *key = makeNode(SortGroupClause);
		bool descending;

		key->tleSortGroupRef = columns[index];
		key->sortop = operators[index];
		key->eqop = get_equality_op_for_ordering_op(key->sortop, &descending);
		key->nulls_first = nulls_first[index];
		flake_set_reverse_sort(key, descending);
		keys = lappend(keys, key);
	}
	return keys;
}

/* The position at which a node returns a column of its child unchanged, or 0. */
static Index
returned_at(const Plan *node, int varno, Index column)
{
	ListCell *cell;

	foreach(cell, node->targetlist)
	{
		const Var *var = (const Var *) lfirst_node(TargetEntry, cell)->expr;

		if (IsA(var, Var) && var->varno == varno && (Index) var->varattno == column)
			return foreach_current_index(cell) + 1;
	}
	return 0;
}

static List *
inherited_order(const Plan *node, const Plan *child, int varno)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, flake_node_order(child))
	{
		SortGroupClause *key = lfirst(cell);

		if ((key->tleSortGroupRef = returned_at(node, varno, key->tleSortGroupRef)) == 0)
			break;
		keys = lappend(keys, key);
	}
	return keys;
}

static bool
keeps_outer_order(const Plan *node)
{
	switch (nodeTag(node))
	{
		case T_Agg:
			return ((const Agg *) node)->aggstrategy == AGG_SORTED &&
				   ((const Agg *) node)->chain == NIL;
		case T_SetOp:
			return ((const SetOp *) node)->strategy == SETOP_SORTED;
		case T_MergeJoin:
			return ((const Join *) node)->jointype != JOIN_RIGHT &&
				   ((const Join *) node)->jointype != JOIN_FULL;
		case T_NestLoop:
		case T_Group:
		case T_Unique:
		case T_WindowAgg:
		case T_Material:
		case T_Limit:
		case T_LockRows:
		case T_ProjectSet:
			return true;
		default:
			return IsA(node, Result) && outerPlan(node) != NULL;
	}
}

List *
flake_node_order(const Plan *node)
{
	const Sort *sort = (const Sort *) node;
	const MergeAppend *merge = (const MergeAppend *) node;

	check_stack_depth();
	if (IsA(node, Sort) || IsA(node, IncrementalSort))
		return sort_keys(sort->numCols, sort->sortColIdx, sort->sortOperators, sort->nullsFirst);
	if (IsA(node, MergeAppend))
		return sort_keys(merge->numCols, merge->sortColIdx, merge->sortOperators,
						 merge->nullsFirst);
	if (IsA(node, SubqueryScan))
		return inherited_order(node, ((const SubqueryScan *) node)->subplan,
							   (int) ((const Scan *) node)->scanrelid);

	/* Grouping sets put NULLs in the place of keys. */
	if (!keeps_outer_order(node) || (IsA(node, Agg) && ((const Agg *) node)->groupingSets != NIL))
		return NIL;
	return inherited_order(node, outerPlan(node), OUTER_VAR);
}

bool
flake_node_may_be_ordered(const Plan *node)
{
	ListCell *cell;

	check_stack_depth();
	if (keeps_outer_order(node))
		return flake_node_may_be_ordered(outerPlan(node));
	switch (nodeTag(node))
	{
		case T_Append:
		case T_SubqueryScan:
			foreach(cell, flake_child_links(unconstify(Plan *, node)))
			{
				if (flake_node_may_be_ordered(*(Plan **) lfirst(cell)))
					return true;
			}
			return false;
		case T_Agg:
		case T_SetOp:
		case T_HashJoin:
		case T_MergeJoin:
		case T_SeqScan:
		case T_BitmapHeapScan:
		case T_Gather:
		case T_Result:
			return false;
		default:
			return !flake_is_node(node);
	}
}
