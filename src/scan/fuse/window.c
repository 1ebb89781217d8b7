/*
 * Translates WindowAgg. Nodes that lie directly on each other share one sort, and are translated
 * together. If all of them partition by some columns, each process sorts and computes its own share
 * of the partitions, and a piece of those that are too large. Without such columns it gets only a
 * piece, if the functions allow that. Otherwise, or if the order is needed, the leader computes
 * them from rows in order.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"

#include "src/base/settings.h"
#include "src/scan/expr/function.h"
#include "src/scan/fuse/window.h"
#include "src/scan/fuse/window_calls.h"
#include "src/scan/fuse/window_halo.h"
#include "src/scan/parallel/exchange.h"
#include "src/scan/plan/plan.h"
#include "src/scan/sort/plan.h"
#include "src/scan/sort/sort.h"
#include "src/scan/window/plan.h"

/* What the stage evaluates a page at a time, and maybe more than once. */
static List *
repeated_arguments(const WindowFunc *call)
{
	if (flake_window_family(call) == FLAKE_WINDOW_NAVIGATION)
		return list_length(call->args) > 1 ? list_make1(lsecond(call->args)) : NIL;
	return list_make2(call->args, call->aggfilter);
}

const char *
flake_window_obstacle(const Plan *node, FlakeNeeds needs)
{
	ListCell *cell;

	foreach(cell, flake_window_calls(node))
	{
		const WindowFunc *call = lfirst(cell);
		Node *arguments = (Node *) repeated_arguments(call);

		if (flake_window_family(call) == FLAKE_WINDOW_UNKNOWN)
			return "it has a window function that is not built in";
		if (flake_may_be_volatile(arguments))
			return "a window function's argument is volatile or has a correlated subquery";
	}
	return NULL;
}

static FlakeEqualColumns
partition_columns(const WindowAgg *node)
{
	return flake_equal_columns(node->partNumCols, node->partColIdx, node->partOperators);
}

/* The highest result of "function" that a run condition lets pass, or 0 if it is of another form.
 */
static int64
highest_result(const OpExpr *condition, Oid function)
{
	const Node *left;
	const Node *right;
	const Const *bound;
	int64 value;

	if (!IsA(condition, OpExpr) || list_length(condition->args) != 2)
		return 0;
	left = linitial(condition->args);
	right = lsecond(condition->args);
	bound = (const Const *) (IsA(left, Const) ? left : right);
	left = IsA(left, Const) ? right : left;
	if (!IsA(left, WindowFunc) || ((const WindowFunc *) left)->winfnoid != function ||
		!IsA(bound, Const) || bound->constisnull)
		return 0;
	value = bound->consttype == INT8OID ? DatumGetInt64(bound->constvalue)
										: DatumGetInt32(bound->constvalue);
	switch (condition->opfuncid)
	{
		case F_INT8LE:
		case F_INT84LE:
		case F_INT8GE:
		case F_INT48GE:
			return Max(value, 0);
		case F_INT8LT:
		case F_INT84LT:
		case F_INT8GT:
		case F_INT48GT:
			return Max(value, 1) - 1;
		default:
			return 0;
	}
}

/* For a node with nothing but row_number(): how many rows of each partition it returns, or 0. */
static int64
rows_per_partition(const WindowAgg *node)
{
	int64 fewest = 0;
	ListCell *cell;

	if (!node->topWindow || node->startOffset != NULL || node->endOffset != NULL ||
		list_length(flake_window_calls(&node->plan)) != 1)
		return 0;
	foreach(cell, flake_run_conditions(node))
	{
		int64 rows = highest_result(lfirst(cell), F_ROW_NUMBER);

		if (rows == 0)
			return 0;
		fewest = fewest == 0 ? rows : Min(fewest, rows);
	}
	return fewest;
}

static Node *
make_bigint(int64 value)
{
	return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false,
							  true);
}

static Node *
number_as_first(Node *expr, void *unused)
{
	if (expr != NULL && IsA(expr, WindowFunc))
		return make_bigint(1);
	return expression_tree_mutator(expr, number_as_first, NULL);
}

static bool
keeps_first_rows(const WindowAgg *node)
{
	return rows_per_partition(node) == 1 && node->plan.qual == NIL &&
		   flake_can_redistribute(&node->plan, partition_columns(node));
}

/* The node and those directly below it, from the top. */
static List *
stacked_nodes(Plan *node)
{
	List *stack = list_make1(node);

	for (node = outerPlan(node);
		 IsA(node, WindowAgg) && flake_window_obstacle(node, (FlakeNeeds){0}) == NULL;
		 node = outerPlan(node))
		stack = lappend(stack, node);
	return stack;
}

static bool
partitions_by(const WindowAgg *node, int column, Oid equals)
{
	for (int i = 0; i < node->partNumCols; i++)
		if (node->partColIdx[i] == column && node->partOperators[i] == equals)
			return true;
	return false;
}

/* Those of the node's partition keys that are among "keys", which refer to the node's own results.
 */
static FlakeEqualColumns
common_keys(const WindowAgg *node, FlakeEqualColumns keys)
{
	FlakeEqualColumns common = {0};

	for (int i = 0; i < list_length(keys.columns); i++)
	{
		const TargetEntry *entry =
			list_nth(node->plan.targetlist, list_nth_int(keys.columns, i) - 1);
		const Var *var = (const Var *) entry->expr;
		Oid equals = list_nth_oid(keys.operators, i);

		if (IsA(var, Var) && partitions_by(node, var->varattno, equals))
		{
			common.columns = lappend_int(common.columns, var->varattno);
			common.operators = lappend_oid(common.operators, equals);
		}
	}
	return common;
}

/* The columns of the node's child that it uses. */
static List *
used_columns(const WindowAgg *node)
{
	List *exprs = list_make2(node->plan.targetlist, node->plan.qual);

	for (int i = 0; i < node->partNumCols; i++)
		exprs = lappend(exprs, flake_outer_var(&node->plan, node->partColIdx[i]));
	for (int i = 0; i < node->ordNumCols; i++)
		exprs = lappend(exprs, flake_outer_var(&node->plan, node->ordColIdx[i]));
	return flake_collect_vars(NIL, (Node *) exprs, OUTER_VAR);
}

/* Each process gets whole partitions and maybe a piece of others, and sorts them. All are read. */
static FlakePlan *
plan_shared_input(FlakeFuser *fuser, const Plan *node, FlakeEqualColumns keys, List **columns)
{
	FlakePlan *input;
	List *order;
	int clustered = 0;

	*columns = flake_sorted_columns(node, keys, (Node *) *columns);
	*columns = list_concat(*columns, flake_shared_arguments((const WindowAgg *) node));
	order = flake_child_order(node, *columns);
	while (clustered < list_length(order) && flake_sorts_by_key(list_nth(order, clustered), keys))
		clustered++;
	input = flake_fuse_input(fuser, outerPlan(node), *columns, (FlakeNeeds){0});
	input = flake_plan_local_sort(flake_plan_exchange_by(input, keys), order, clustered);
	((FlakeSortPlan *) input)->may_spread = true;
	return input;
}

static bool
looks_only_back(const WindowAgg *node)
{
	ListCell *cell;

	foreach(cell, flake_window_calls(&node->plan))
	{
		Oid function = lfirst_node(WindowFunc, cell)->winfnoid;

		if (function != F_ROW_NUMBER && function != F_RANK_ && function != F_DENSE_RANK_)
			return false;
	}
	return true;
}

/* A sort may have more keys than the window needs, and then its ties are fewer than the peers. */
static bool
ties_are_peers(const FlakeSortPlan *plan, const WindowAgg *node)
{
	const Sort *sort = (const Sort *) outerPlan(node);

	for (int key = plan->clustered; key < sort->numCols; key++)
	{
		bool found = false;

		for (int i = 0; i < node->ordNumCols; i++)
			found |= node->ordColIdx[i] == sort->sortColIdx[key] &&
					 node->ordOperators[i] == list_nth_node(SortGroupClause, plan->keys, key)->eqop;
		if (!found)
			return false;
	}
	return true;
}

/* Tells the sort below a single node if only the first rows of each partition are of use. */
static void
limit_clusters(FlakeSortPlan *sort, const WindowAgg *node)
{
	const OpExpr *condition;

	if (!node->topWindow || node->runCondition == NIL || node->startOffset != NULL ||
		node->endOffset != NULL || sort->clustered != node->partNumCols || !looks_only_back(node))
		return;
	condition = linitial(flake_run_conditions(node));
	sort->with_ties = highest_result(condition, F_RANK_) > 0 && ties_are_peers(sort, node);
	sort->rows_per_cluster = highest_result(condition, sort->with_ties ? F_RANK_ : F_ROW_NUMBER);
}

/* How many of its child's rows a single node can need, or NULL. */
static const Limit *
input_limit(const WindowAgg *node, const Limit *above)
{
	int64 rows = node->partNumCols == 0 ? rows_per_partition(node) : 0;
	Limit *limit;

	if (rows == 0)
		return above != NULL && above->limitOption != LIMIT_OPTION_WITH_TIES &&
					   node->runCondition == NIL && node->plan.qual == NIL && looks_only_back(node)
				   ? above
				   : NULL;
	limit = makeNode(Limit);
	limit->limitCount = make_bigint(rows);
	limit->limitOption = LIMIT_OPTION_COUNT;
	limit->plan.plan_rows = (double) rows;
	return limit;
}

/* The leader gets all rows, in the child's order. */
static FlakePlan *
plan_leader_input(FlakeFuser *fuser, List *stack, List *columns, FlakeNeeds needs)
{
	const WindowAgg *node = llast(stack);

	needs.order = flake_node_may_be_ordered(outerPlan(node));
	needs.may_stop |= node->topWindow && node->runCondition != NIL && node->partNumCols == 0;
	needs.limit = list_length(stack) == 1 ? input_limit(node, needs.limit) : NULL;
	return flake_plan_in_leader(flake_fuse_input(fuser, outerPlan(node), columns, needs));
}

/* For a stack without common keys. The leader's way sorts in parallel too, and can stop early. */
static bool
pieces_pay(List *stack, FlakeNeeds needs)
{
	ListCell *cell;

	if (flake_skew_handling == FLAKE_SKEW_OFF || needs.order || needs.may_stop || needs.limit)
		return false;
	foreach(cell, stack)
	{
		const WindowAgg *node = lfirst(cell);

		if (node->partNumCols == 0 &&
			(node->runCondition != NIL || flake_window_halo(node) == FLAKE_NEEDS_WHOLE_PARTITIONS))
			return false;
		if (flake_needs_leader((Node *) list_make4(node->plan.targetlist, node->plan.qual,
												   node->startOffset, node->endOffset),
							   false))
			return false;
	}
	return true;
}

static FlakeWindowPlan *
plan_window(const WindowAgg *node, FlakePlan *input, List *columns, bool may_get_piece)
{
	FlakeWindowPlan *plan = (FlakeWindowPlan *) flake_plan_window(node, input, columns);

	plan->may_get_piece = may_get_piece;
	plan->halo = flake_window_halo(node);
	return plan;
}

static FlakeWindowPlan *
plan_bottom_window(FlakeFuser *fuser, List *stack, FlakeNeeds needs)
{
	const WindowAgg *bottom = llast(stack);
	FlakeEqualColumns keys = partition_columns(linitial(stack));
	List *columns = used_columns(bottom);
	FlakePlan *input;
	FlakeWindowPlan *plan;
	bool has_keys;

	for (int i = 1; i < list_length(stack); i++)
		keys = common_keys(list_nth(stack, i), keys);
	has_keys = !needs.order && !needs.may_stop && flake_can_redistribute(&bottom->plan, keys);
	if (has_keys || (flake_can_sort_anew(&bottom->plan) && pieces_pay(stack, needs)))
	{
		input = plan_shared_input(fuser, &bottom->plan, has_keys ? keys : (FlakeEqualColumns){0},
								  &columns);
		if (list_length(stack) == 1)
			limit_clusters((FlakeSortPlan *) input, bottom);
		return plan_window(bottom, input, columns, true);
	}
	input = plan_leader_input(fuser, stack, columns, needs);
	plan = plan_window(bottom, input, columns,
					   input->kind == &flake_exchange_kind && pieces_pay(stack, needs) &&
						   !flake_node_may_be_ordered(outerPlan(bottom)));
	plan->needs_no_exchange = plan->may_get_piece;
	return plan;
}

static FlakePlan *
fuse_stack(FlakeFuser *fuser, List *stack, FlakeNeeds needs)
{
	FlakeWindowPlan *plan = plan_bottom_window(fuser, stack, needs);

	for (int i = list_length(stack) - 2; i >= 0; i--)
	{
		List *columns = used_columns(list_nth(stack, i));

		plan = plan_window(list_nth(stack, i), flake_plan_project(&plan->base, columns), columns,
						   plan->may_get_piece);
	}
	return &plan->base;
}

FlakePlan *
flake_fuse_window(FlakeFuser *fuser, Plan *node, FlakeNeeds needs)
{
	const WindowAgg *window = (const WindowAgg *) node;
	Node *targets = (Node *) get_tlist_exprs(node->targetlist, true);

	if (!keeps_first_rows(window))
		return fuse_stack(fuser, stacked_nodes(node), needs);
	return flake_plan_first_rows(fuser, node, partition_columns(window),
								 (List *) number_as_first(targets, NULL), needs);
}
