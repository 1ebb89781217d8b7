/*
 * The columns and expressions of one window's plan.
 *
 * PostgreSQL evaluates the argument of lag() and its kin only on the row that it finds. So the
 * stage fetches plain columns, and lag(f(x), n, d) becomes CASE WHEN lag(true, n) THEN f(lag(x, n))
 * WHEN n IS NOT NULL THEN d END, which raises the same errors and no others. If f(x) is evaluated
 * for every row anyway, it can be a column itself.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "src/scan/expr/function.h"
#include "src/scan/fuse/window_calls.h"
#include "src/scan/window/plan.h"

#define DEFAULT_ARGUMENT 2

static bool
collect_calls(Node *node, List **calls)
{
	if (node == NULL || !IsA(node, WindowFunc))
		return expression_tree_walker(node, collect_calls, calls);
	*calls = list_append_unique(*calls, node);
	return false;
}

List *
flake_window_calls(const Plan *node)
{
	List *calls = NIL;

	collect_calls((Node *) node->targetlist, &calls);
	return calls;
}

static Node *
expand_results(Node *expr, List *targetlist)
{
	if (expr == NULL || !IsA(expr, Var))
		return expression_tree_mutator(expr, expand_results, targetlist);
	return (Node *) list_nth_node(TargetEntry, targetlist, ((Var *) expr)->varattno - 1)->expr;
}

List *
flake_run_conditions(const WindowAgg *node)
{
	return (List *) expand_results((Node *) node->runCondition, node->plan.targetlist);
}

/* Only values of a fixed length, since they go through the sort. */
List *
flake_shared_arguments(const WindowAgg *node)
{
	List *targets = get_tlist_exprs(node->plan.targetlist, true);
	List *shared = NIL;
	ListCell *cell;

	if (node->runCondition != NIL || node->plan.qual != NIL)
		return NIL;
	foreach(cell, flake_window_calls(&node->plan))
	{
		const WindowFunc *call = lfirst(cell);
		Node *value =
			flake_window_family(call) == FLAKE_WINDOW_NAVIGATION ? linitial(call->args) : NULL;

		if (value != NULL && !flake_is_plain(value) && list_member(targets, value) &&
			get_typlen(exprType(value)) > 0 && !flake_may_be_volatile(value))
			shared = list_append_unique(shared, value);
	}
	return shared;
}

/* The same call, for a plain column or constant and without a default. */
static Expr *
fetch_value(Node *value, const WindowFunc *call)
{
	WindowFunc *fetch = copyObject(unconstify(WindowFunc *, call));

	fetch->wintype = exprType(value);
	fetch->wincollid = exprCollation(value);
	linitial(fetch->args) = value;
	if (list_length(fetch->args) > DEFAULT_ARGUMENT)
		llast(fetch->args) = makeNullConst(fetch->wintype, -1, fetch->wincollid);
	return (Expr *) fetch;
}

static Node *
fetch_columns(Node *expr, WindowFunc *call)
{
	if (expr == NULL || !IsA(expr, Var))
		return expression_tree_mutator(expr, fetch_columns, call);
	return (Node *) fetch_value(expr, call);
}

static CaseWhen *
make_arm(Expr *condition, Node *result)
{
	CaseWhen *arm = makeNode(CaseWhen);

	arm->expr = condition;
	arm->result = (Expr *) result;
	arm->location = -1;
	return arm;
}

static Node *
fetch_then_evaluate(WindowFunc *call)
{
	CaseExpr *choice = makeNode(CaseExpr);
	NullTest *has_offset;

	choice->casetype = call->wintype;
	choice->casecollid = call->wincollid;
	choice->args = list_make1(make_arm(fetch_value(makeBoolConst(true, false), call),
									   fetch_columns(linitial(call->args), call)));
	choice->defresult = (Expr *) makeNullConst(call->wintype, -1, call->wincollid);
	choice->location = -1;
	if (list_length(call->args) <= DEFAULT_ARGUMENT)
		return (Node *) choice;
	if (IsA(lsecond(call->args), Const) && !lsecond_node(Const, call->args)->constisnull)
	{
		choice->defresult = llast(call->args);
		return (Node *) choice;
	}
	has_offset = makeNode(NullTest);
	has_offset->arg = lsecond(call->args);
	has_offset->nulltesttype = IS_NOT_NULL;
	has_offset->location = -1;
	choice->args = lappend(choice->args, make_arm((Expr *) has_offset, llast(call->args)));
	return (Node *) choice;
}

static Node *
simplify_calls(Node *expr, List *columns)
{
	WindowFunc *call = (WindowFunc *) expr;

	if (expr == NULL || !IsA(expr, WindowFunc))
		return expression_tree_mutator(expr, simplify_calls, columns);
	if (flake_window_family(call) != FLAKE_WINDOW_NAVIGATION ||
		((IsA(linitial(call->args), Var) || list_member(columns, linitial(call->args))) &&
		 list_length(call->args) <= DEFAULT_ARGUMENT))
		return expr;
	return fetch_then_evaluate(call);
}

static List *
bind_arguments(const WindowFunc *call, List *columns)
{
	List *arguments = list_copy(call->args);

	if (call->aggfilter != NULL)
		arguments = lappend(arguments, call->aggfilter);
	return (List *) flake_bind((Node *) arguments, columns);
}

static List *
bind_keys(const WindowAgg *node, int count, const AttrNumber *positions, const Oid *operators,
		  List *columns)
{
	List *keys = NIL;

	for (int i = 0; i < count; i++)
	{
		SortGroupClause *key = makeNode(SortGroupClause);
		Node *var = (Node *) flake_outer_var(&node->plan, positions[i]);

		key->tleSortGroupRef = castNode(Var, flake_bind(var, columns))->varattno;
		key->eqop = operators[i];
		keys = lappend(keys, key);
	}
	return keys;
}

static void
copy_frame(FlakeWindowPlan *plan, const WindowAgg *node)
{
	plan->frame_options = node->frameOptions;
	plan->start_offset = (Expr *) node->startOffset;
	plan->end_offset = (Expr *) node->endOffset;
	plan->start_in_range = node->startInRangeFunc;
	plan->end_in_range = node->endInRangeFunc;
	plan->in_range_collation = node->inRangeColl;
	plan->ascending = node->inRangeAsc;
	plan->nulls_first = node->inRangeNullsFirst;
}

FlakePlan *
flake_plan_window(const WindowAgg *node, FlakePlan *input, List *columns)
{
	Node *targets = simplify_calls((Node *) get_tlist_exprs(node->plan.targetlist, true), columns);
	List *calls = NIL;
	FlakeWindowPlan *plan;
	ListCell *cell;

	collect_calls(targets, &calls);
	plan =
		flake_plan_create(&flake_window_kind, list_make1(input), list_concat_copy(columns, calls),
						  node->plan.plan_node_id, node->plan.plan_rows);
	plan->base.ordered = input->ordered;
	plan->base.conditions = (List *) flake_bind((Node *) node->plan.qual, plan->base.columns);
	plan->base.targets = (List *) flake_bind(targets, plan->base.columns);
	plan->partition_keys =
		bind_keys(node, node->partNumCols, node->partColIdx, node->partOperators, columns);
	plan->order_keys =
		bind_keys(node, node->ordNumCols, node->ordColIdx, node->ordOperators, columns);
	plan->run_conditions =
		(List *) flake_bind((Node *) flake_run_conditions(node), plan->base.columns);
	plan->drops_stopped_rows = node->topWindow;
	copy_frame(plan, node);
	foreach(cell, calls)
	{
		const WindowFunc *call = lfirst(cell);

		plan->arguments = lappend(plan->arguments, bind_arguments(call, columns));
		plan->base.needs_leader |= func_parallel(call->winfnoid) != PROPARALLEL_SAFE;
	}
	return &plan->base;
}
