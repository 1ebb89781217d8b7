/*
 * Plans as nodes. One type of node serves all kinds: its bytes are copied as they are, and then the
 * members that the kind lists.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/readfuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "src/scan/parallel/helpers.h"
#include "src/scan/query.h"
#include "src/scan/sink/sink.h"

#define NODE_NAME "flake plan"
#define COMMON_MEMBERS 5
#define MOST_MEMBERS (COMMON_MEMBERS + 2 * FLAKE_MOST_PLAN_MEMBERS)
#define BODY_BYTES (FLAKE_PLAN_BYTES - sizeof(ExtensibleNode))

static const FlakePlanKind *const kinds[] = {
	&flake_scan_kind,	&flake_row_source_kind, &flake_subquery_kind,
	&flake_append_kind, &flake_cte_kind,		&flake_cte_reader_kind,
	&flake_gather_kind, &flake_leader_kind,		&flake_exchange_kind,
	&flake_join_kind,	&flake_aggregate_kind,	&flake_clustered_aggregate_kind,
	&flake_expand_kind, &flake_set_op_kind,		&flake_sort_kind,
	&flake_window_kind, &flake_first_rows_kind, &flake_helpers_kind,
	&flake_load_kind,	&flake_encode_kind,		&flake_number_kind,
	&flake_runs_kind,	&flake_flatten_kind,
};

static void **
member_at(const void *plan, Size offset)
{
	return (void **) ((char *) plan + offset);
}

static int
add_offsets(Size *offsets, int count, const Size *more)
{
	for (int index = 0; index < FLAKE_MOST_PLAN_MEMBERS && more[index] != 0; index++)
		offsets[count++] = more[index];
	return count;
}

static int
list_members(const FlakePlanKind *kind, Size *offsets)
{
	static const Size common[FLAKE_MOST_PLAN_MEMBERS] = {
		offsetof(FlakePlan, inputs), offsetof(FlakePlan, columns), offsetof(FlakePlan, conditions),
		offsetof(FlakePlan, targets), offsetof(FlakePlan, sieves)};
	int count = add_offsets(offsets, 0, common);

	count = add_offsets(offsets, count, kind->expression_members);
	return add_offsets(offsets, count, kind->node_members);
}

static void
copy_plan(ExtensibleNode *to, const ExtensibleNode *from)
{
	Size offsets[MOST_MEMBERS];
	int count = list_members(((const FlakePlan *) from)->kind, offsets);

	memcpy(to + 1, from + 1, BODY_BYTES);
	for (int index = 0; index < count; index++)
		*member_at(to, offsets[index]) = copyObjectImpl(*member_at(from, offsets[index]));
}

/* As for PostgreSQL's own plans, which nothing compares. */
static bool
are_equal(const ExtensibleNode *left, const ExtensibleNode *right)
{
	return left == right;
}

static void
write_plan(StringInfo text, const ExtensibleNode *node)
{
	const FlakePlanKind *kind = ((const FlakePlan *) node)->kind;
	Size offsets[MOST_MEMBERS];
	int count = list_members(kind, offsets);
	char digits[2 * BODY_BYTES + 1] = {0};
	int number = 0;

	while (kinds[number] != kind)
		number++;
	hex_encode((const char *) (node + 1), BODY_BYTES, digits);
	appendStringInfo(text, " %d %s", number, digits);
	for (int index = 0; index < count; index++)
	{
		appendStringInfoChar(text, ' ');
		outNode(text, *member_at(node, offsets[index]));
	}
}

static void
read_plan(ExtensibleNode *node)
{
	int length;
	const FlakePlanKind *kind = kinds[strtol(pg_strtok(&length), NULL, 10)];
	Size offsets[MOST_MEMBERS];
	int count = list_members(kind, offsets);

	hex_decode(pg_strtok(&length), 2 * BODY_BYTES, (char *) (node + 1));
	((FlakePlan *) node)->kind = kind;
	for (int index = 0; index < count; index++)
		*member_at(node, offsets[index]) = nodeRead(NULL, 0);
}

void
flake_register_plans(void)
{
	static const ExtensibleNodeMethods methods = {NODE_NAME, FLAKE_PLAN_BYTES, copy_plan,
												  are_equal, write_plan,	   read_plan};

	RegisterExtensibleNodeMethods(&methods);
}

void *
flake_plan_create(const FlakePlanKind *kind, List *inputs, List *columns, int origin, double rows)
{
	FlakePlan *plan = palloc0(FLAKE_PLAN_BYTES);

	plan->node = (ExtensibleNode){.type = T_ExtensibleNode, .extnodename = NODE_NAME};
	plan->kind = kind;
	plan->inputs = inputs;
	plan->columns = columns;
	plan->origin = origin;
	plan->rows = rows;
	return plan;
}

void *
flake_plan_over(const FlakePlanKind *kind, FlakePlan *input)
{
	FlakePlan *plan = flake_plan_create(
		kind, list_make1(input), (List *) flake_plan_original(input, (Node *) input->targets),
		input->origin, input->rows);

	for (int column = 0; column < list_length(plan->columns); column++)
		plan->targets = lappend(plan->targets, flake_plan_column(plan, column));
	return plan;
}

Expr *
flake_plan_column(const FlakePlan *plan, int column)
{
	Node *expr = list_nth(plan->columns, column);

	return (Expr *) makeVar(INDEX_VAR, (AttrNumber) (column + 1), exprType(expr), exprTypmod(expr),
							exprCollation(expr), 0);
}

static Node *
restore_columns(Node *node, List *columns)
{
	if (node != NULL && IsA(node, Var) && ((Var *) node)->varno == INDEX_VAR)
		return list_nth(columns, ((Var *) node)->varattno - 1);
	return expression_tree_mutator(node, restore_columns, columns);
}

Node *
flake_plan_original(const FlakePlan *plan, Node *expr)
{
	return restore_columns(expr, plan->columns);
}

List *
flake_kind_expressions(const FlakePlan *plan)
{
	Size offsets[MOST_MEMBERS];
	int count = add_offsets(offsets, 0, plan->kind->expression_members);
	List *exprs = NIL;

	for (int index = 0; index < count; index++)
		exprs = lappend(exprs, *member_at(plan, offsets[index]));
	return exprs;
}

List *
flake_plan_expressions(const FlakePlan *plan)
{
	return lappend(lappend(flake_kind_expressions(plan), plan->conditions), plan->targets);
}

static Node *
replace_parameters(Node *node, PlanState *parent)
{
	Param *param = (Param *) node;
	int16 length;
	bool by_value;
	bool is_null;
	Datum value;

	if (node == NULL || !IsA(node, Param))
		return expression_tree_mutator(node, replace_parameters, parent);

	value = ExecEvalExpr(ExecInitExpr((Expr *) param, parent), parent->ps_ExprContext, &is_null);
	get_typlenbyval(param->paramtype, &length, &by_value);
	if (!is_null && length == -1)
		value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
	return (Node *) makeConst(param->paramtype, param->paramtypmod, param->paramcollid, length,
							  value, is_null, by_value);
}

static FlakePlan *
plan_for_workers(const FlakePlan *plan, PlanState *parent)
{
	FlakePlan *copy = memcpy(palloc(FLAKE_PLAN_BYTES), plan, FLAKE_PLAN_BYTES);
	Size offsets[MOST_MEMBERS] = {offsetof(FlakePlan, conditions), offsetof(FlakePlan, targets)};
	int count = add_offsets(offsets, 2, plan->kind->expression_members);
	ListCell *cell;

	check_stack_depth();
	for (int index = 0; index < count; index++)
		*member_at(copy, offsets[index]) =
			replace_parameters(*member_at(plan, offsets[index]), parent);
	copy->inputs = NIL;
	if (plan->kind == &flake_leader_kind)
		return copy;
	foreach(cell, plan->inputs)
		copy->inputs = lappend(copy->inputs, plan_for_workers(lfirst(cell), parent));
	return copy;
}

char *
flake_plan_serialize(const FlakePlan *plan, PlanState *parent)
{
	return nodeToString(plan_for_workers(plan, parent));
}
