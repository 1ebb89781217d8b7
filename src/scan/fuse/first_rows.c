/*
 * Translates DISTINCT ON, and plans the search for each key's first row.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "src/scan/fuse/window.h"
#include "src/scan/parallel/exchange.h"
#include "src/scan/sort/sort.h"
#include "src/scan/window/plan.h"

FlakeEqualColumns
flake_equal_columns(int count, const AttrNumber *columns, const Oid *operators)
{
	FlakeEqualColumns keys = {0};

	for (int i = 0; i < count; i++)
	{
		keys.columns = lappend_int(keys.columns, columns[i]);
		keys.operators = lappend_oid(keys.operators, operators[i]);
	}
	return keys;
}

static Var *
key_var(const Plan *node, FlakeEqualColumns keys, int index)
{
	return flake_outer_var(node, (AttrNumber) list_nth_int(keys.columns, index));
}

bool
flake_can_sort_anew(const Plan *node)
{
	const Sort *sort = (const Sort *) outerPlan(node);

	if (!IsA(sort, Sort) && !IsA(sort, IncrementalSort))
		return false;
	for (int i = 0; i < sort->numCols; i++)
		if (sort->collations[i] != flake_outer_var(node, sort->sortColIdx[i])->varcollid)
			return false;
	return true;
}

bool
flake_can_redistribute(const Plan *node, FlakeEqualColumns keys)
{
	if (keys.columns == NIL || !flake_can_sort_anew(node))
		return false;
	for (int i = 0; i < list_length(keys.columns); i++)
		if (!op_hashjoinable(list_nth_oid(keys.operators, i), key_var(node, keys, i)->vartype))
			return false;
	return true;
}

List *
flake_sorted_columns(const Plan *node, FlakeEqualColumns keys, Node *exprs)
{
	const Sort *sort = (const Sort *) outerPlan(node);
	List *columns = NIL;

	for (int i = 0; i < list_length(keys.columns); i++)
		columns = lappend(columns, key_var(node, keys, i));
	for (int i = 0; i < sort->numCols; i++)
		columns = flake_collect_vars(columns, (Node *) flake_outer_var(node, sort->sortColIdx[i]),
									 OUTER_VAR);
	return flake_collect_vars(columns, exprs, OUTER_VAR);
}

List *
flake_child_order(const Plan *node, List *columns)
{
	List *order = flake_node_order(outerPlan(node));
	ListCell *cell;

	foreach(cell, order)
	{
		SortGroupClause *key = lfirst(cell);
		Var *var = flake_outer_var(node, (AttrNumber) key->tleSortGroupRef);

		key->tleSortGroupRef = castNode(Var, flake_bind((Node *) var, columns))->varattno;
	}
	return order;
}

bool
flake_sorts_by_key(const SortGroupClause *sort_key, FlakeEqualColumns keys)
{
	int column = (int) sort_key->tleSortGroupRef - 1;

	return column < list_length(keys.columns) &&
		   sort_key->eqop == list_nth_oid(keys.operators, column);
}

FlakePlan *
flake_plan_exchange_by(FlakePlan *input, FlakeEqualColumns keys)
{
	List *collations = NIL;

	for (int i = 0; i < list_length(keys.columns); i++)
		collations = lappend_oid(collations, exprCollation(list_nth(input->targets, i)));
	return flake_plan_exchange(input, keys.operators, collations);
}

static FlakePlan *
plan_reduction(FlakePlan *input, FlakeEqualColumns keys, List *order, bool is_partial)
{
	FlakeFirstRowsPlan *plan = flake_plan_over(&flake_first_rows_kind, input);

	plan->operators = keys.operators;
	plan->order = order;
	plan->is_partial = is_partial;
	plan->base.ordered = false;
	return &plan->base;
}

/* The keys that can differ within a group. One that is a group's key too gets a column of its own.
 */
static List *
order_within_groups(List *order, FlakeEqualColumns keys, List **columns)
{
	List *within = NIL;
	ListCell *cell;

	foreach(cell, order)
	{
		SortGroupClause *key = copyObject(lfirst_node(SortGroupClause, cell));

		if (flake_sorts_by_key(key, keys))
			continue;
		if ((int) key->tleSortGroupRef <= list_length(keys.columns))
		{
			*columns = lappend(*columns, list_nth(*columns, (int) key->tleSortGroupRef - 1));
			key->tleSortGroupRef = list_length(*columns);
		}
		within = lappend(within, key);
	}
	return within;
}

static Node *
refer_to_targets(Node *expr, void *unused)
{
	Var *var;

	if (expr == NULL || !IsA(expr, Var))
		return expression_tree_mutator(expr, refer_to_targets, NULL);
	var = copyObject((Var *) expr);
	var->varno = OUTER_VAR;
	return (Node *) var;
}

FlakePlan *
flake_plan_first_rows(FlakeFuser *fuser, Plan *node, FlakeEqualColumns keys, List *exprs,
					  FlakeNeeds needs)
{
	List *columns = flake_sorted_columns(node, keys, (Node *) exprs);
	List *order = flake_child_order(node, columns);
	List *within = order_within_groups(order, keys, &columns);
	FlakePlan *plan = flake_fuse_input(fuser, outerPlan(node), columns, (FlakeNeeds){0});

	plan = flake_plan_exchange_by(plan_reduction(plan, keys, within, true), keys);
	plan = plan_reduction(plan, keys, within, false);
	plan->rows = node->plan_rows;
	if (IsA(node, WindowAgg))
		((FlakeFirstRowsPlan *) plan)->function = F_ROW_NUMBER;
	if (needs.order)
		plan = flake_plan_sort(fuser, plan, order, needs.limit);
	return flake_plan_project(plan,
							  (List *) refer_to_targets(flake_bind((Node *) exprs, columns), NULL));
}

static FlakeEqualColumns
unique_columns(const Unique *unique)
{
	return flake_equal_columns(unique->numCols, unique->uniqColIdx, unique->uniqOperators);
}

bool
flake_is_first_rows(const Plan *node)
{
	const Unique *unique = (const Unique *) node;

	return unique->numCols < list_length(node->targetlist) &&
		   flake_can_redistribute(node, unique_columns(unique));
}

FlakePlan *
flake_fuse_first_rows(FlakeFuser *fuser, Plan *node, FlakeNeeds needs)
{
	return flake_plan_first_rows(fuser, node, unique_columns((Unique *) node),
								 get_tlist_exprs(node->targetlist, true), needs);
}
