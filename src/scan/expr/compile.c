/*
 * Turns PostgreSQL's expression trees into FlakeExprs.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/heap.h"
#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "src/scan/expr/function.h"
#include "src/scan/expr/nodes.h"

/* Bounds the search for an equal subexpression, which would make compiling quadratic. */
#define RECENT_NODES 128

/* Each arm takes a batch of its own, so beyond this many the interpreter needs far less memory. */
#define MOST_ARMS 100

FlakeProgram *
flake_program_create(TupleDesc columns, Oid table, PlanState *parent)
{
	FlakeProgram *program = palloc0(sizeof(FlakeProgram));
	FlakeExpr **all_columns =
		palloc0(sizeof(FlakeExpr *) * (columns->natts + 1 - FirstLowInvalidHeapAttributeNumber));

	program->context = CurrentMemoryContext;
	program->parent = parent;
	program->econtext = parent ? CreateExprContext(parent->state) : CreateStandaloneExprContext();
	program->row = parent ? ExecInitExtraTupleSlot(parent->state, columns, &TTSOpsVirtual)
						  : MakeSingleTupleTableSlot(CreateTupleDescCopy(columns), &TTSOpsVirtual);
	ExecStoreAllNullTuple(program->row);
	program->row->tts_tableOid = table;
	program->econtext->ecxt_scantuple = program->row;
	program->row_arena = flake_arena_create(CurrentMemoryContext);
	program->columns = all_columns - FirstLowInvalidHeapAttributeNumber;
	return program;
}

void
flake_program_reset(FlakeProgram *program)
{
	ListCell *cell;

	program->execution++;
	ResetExprContext(program->econtext);
	foreach(cell, program->nodes)
	{
		FlakeExpr *expr = lfirst(cell);

		if (expr->reset != NULL)
			expr->reset(expr);
	}
}

static FlakeExpr *
make_node(FlakeProgram *program, Expr *source, List *args)
{
	FlakeExpr *expr = palloc0(sizeof(FlakeExpr));
	bool many_columns = false;
	ListCell *cell;

	expr->program = program;
	expr->source = source;
	expr->type = flake_type(exprType((Node *) source));
	expr->args = args;
	expr->slot = list_length(program->nodes);
	program->nodes = lappend(program->nodes, expr);
	if (args != NIL && expr->type.oid != BOOLOID)
		expr->steps =
			expr->type.kind == FLAKE_BYTES && !IsA(source, CaseExpr) ? FLAKE_SLOW_STEPS : 1;

	foreach(cell, args)
	{
		FlakeExpr *arg = lfirst(cell);

		expr->steps = Min(expr->steps + flake_expr_steps(arg), FLAKE_SLOW_STEPS);
		if (arg->is_constant)
			continue;
		many_columns |= arg->sole_column == NULL ||
						(expr->sole_column != NULL && expr->sole_column != arg->sole_column);
		expr->sole_column = arg->sole_column;
	}
	if (many_columns)
		expr->sole_column = NULL;
	return expr;
}

static FlakeExpr *
compile_column(FlakeProgram *program, AttrNumber column)
{
	if (program->columns[column] == NULL)
	{
		const FormData_pg_attribute *attribute =
			column < 0 ? SystemAttributeDefinition(column)
					   : TupleDescAttr(program->row->tts_tupleDescriptor, column - 1);
		Var *var = makeVar(INDEX_VAR, column, attribute->atttypid, attribute->atttypmod,
						   attribute->attcollation, 0);
		FlakeExpr *expr = make_node(program, (Expr *) var, NIL);

		expr->column = column;
		expr->sole_column = expr;
		flake_init_column(expr);
		program->columns[column] = expr;
	}
	return program->columns[column];
}

/* A set holds no negative number. */
static int
member_for(int attribute)
{
	return attribute - FirstLowInvalidHeapAttributeNumber;
}

static bool
collect_attributes(Node *node, Bitmapset **attributes)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		*attributes = bms_add_member(*attributes, member_for(((Var *) node)->varattno));
	return expression_tree_walker(node, collect_attributes, attributes);
}

List *
flake_compile_columns(FlakeProgram *program, Node *source)
{
	TupleDesc descriptor = program->row->tts_tupleDescriptor;
	Bitmapset *attributes = NULL;
	List *columns = NIL;
	int member = -1;

	collect_attributes(source, &attributes);
	if (bms_is_member(member_for(InvalidAttrNumber), attributes))
		attributes = bms_add_range(attributes, member_for(1), member_for(descriptor->natts));
	while ((member = bms_next_member(attributes, member)) >= 0)
	{
		AttrNumber column = (AttrNumber) (member - member_for(0));

		if (column < 0 || (column > 0 && !TupleDescAttr(descriptor, column - 1)->attisdropped))
			columns = lappend(columns, compile_column(program, column));
	}
	return columns;
}

List *
flake_compile_list(FlakeProgram *program, List *sources)
{
	List *exprs = NIL;
	ListCell *cell;

	foreach(cell, sources)
		exprs = lappend(exprs, flake_compile(program, lfirst(cell)));
	return exprs;
}

static FlakeExpr *
compile_parent(FlakeProgram *program, Expr *source, List *children, void (*init)(FlakeExpr *))
{
	FlakeExpr *expr = make_node(program, source, flake_compile_list(program, children));

	init(expr);
	return expr;
}

static FlakeExpr *
compile_call(FlakeProgram *program, Expr *source, List *args, Oid function, Oid collation)
{
	FlakeExpr *expr = make_node(program, source, flake_compile_list(program, args));

	flake_init_call(expr, function, collation);
	return expr;
}

/* The comparison inside NULLIF or IS DISTINCT FROM. */
static Expr *
inner_equality(const OpExpr *source)
{
	OpExpr *equality = makeNode(OpExpr);

	*equality = *source;
	NodeSetTag(equality, T_OpExpr);
	equality->opresulttype = BOOLOID;
	equality->opcollid = InvalidOid;
	return (Expr *) equality;
}

/* Rewrites a condition of "CASE value WHEN" to name the value. NULL if its form is unusual. */
static Expr *
substitute_case_value(Expr *condition, Expr *value)
{
	Expr **operand;

	condition = copyObject(condition);
	operand = &condition;
	while (!IsA(*operand, CaseTestExpr))
	{
		List *args = IsA(*operand, OpExpr)	   ? ((OpExpr *) *operand)->args
					 : IsA(*operand, FuncExpr) ? ((FuncExpr *) *operand)->args
											   : NIL;

		if (IsA(*operand, RelabelType))
			operand = &((RelabelType *) *operand)->arg;
		else if (list_length(args) == 1 || (list_length(args) == 2 && IsA(lsecond(args), Const)))
			operand = (Expr **) &linitial(args);
		else
			return NULL;
	}
	*operand = value;
	return condition;
}

static List *
case_children(const CaseExpr *source)
{
	List *children = NIL;
	ListCell *cell;

	foreach(cell, source->args)
	{
		CaseWhen *arm = lfirst_node(CaseWhen, cell);
		Expr *condition = source->arg ? substitute_case_value(arm->expr, source->arg) : arm->expr;

		if (condition == NULL)
			return NIL;
		children = lappend(lappend(children, condition), arm->result);
	}
	return lappend(children, source->defresult);
}

/* These name an operand twice, which is right only if evaluating it has no effect. */
static FlakeExpr *
compile_repeating(FlakeProgram *program, Expr *source)
{
	List *children;

	switch (nodeTag(source))
	{
		case T_NullIfExpr:
			children =
				list_make2(linitial(((OpExpr *) source)->args), inner_equality((OpExpr *) source));
			return compile_parent(program, source, children, flake_init_nullif);
		case T_DistinctExpr:
			children =
				lappend(list_copy(((OpExpr *) source)->args), inner_equality((OpExpr *) source));
			return compile_parent(program, source, children, flake_init_distinct);
		case T_CaseExpr:
			children = case_children((CaseExpr *) source);
			return children ? compile_parent(program, source, children, flake_init_case) : NULL;
		case T_CoerceViaIO:
			if (!flake_text_cast_supported((CoerceViaIO *) source))
				return NULL;
			return compile_parent(program, source, list_make1(((CoerceViaIO *) source)->arg),
								  flake_init_text_cast);
		case T_SubscriptingRef:
			if (!flake_element_supported((SubscriptingRef *) source))
				return NULL;
			return compile_parent(program, source, ((SubscriptingRef *) source)->refupperindexpr,
								  flake_init_element);
		default:
			return NULL;
	}
}

static FlakeExpr *
compile_function(FlakeProgram *program, FuncExpr *source)
{
	List *parts = flake_concat_args(source);

	if (parts != NIL && !flake_may_be_volatile((Node *) source))
		return compile_parent(program, &source->xpr, parts, flake_init_concat);
	return compile_call(program, &source->xpr, source->args, source->funcid, source->inputcollid);
}

static bool
is_constant(Node *source)
{
	return !contain_var_clause(source) && !flake_may_be_volatile(source);
}

static int
arm_count(const Expr *source)
{
	if (IsA(source, CaseExpr))
		return list_length(((const CaseExpr *) source)->args);
	if (IsA(source, CoalesceExpr))
		return list_length(((const CoalesceExpr *) source)->args);
	if (IsA(source, MinMaxExpr))
		return list_length(((const MinMaxExpr *) source)->args);
	return IsA(source, BoolExpr) ? list_length(((const BoolExpr *) source)->args) : 0;
}

/* NULL if only PostgreSQL can evaluate this kind of node. */
static FlakeExpr *
compile_vectorized(FlakeProgram *program, Expr *source)
{
	if (arm_count(source) > MOST_ARMS)
		return NULL;
	switch (nodeTag(source))
	{
		case T_FuncExpr:
			return compile_function(program, (FuncExpr *) source);
		case T_OpExpr:
			return compile_call(program, source, ((OpExpr *) source)->args,
								((OpExpr *) source)->opfuncid, ((OpExpr *) source)->inputcollid);
		case T_BoolExpr:
			return compile_parent(program, source, ((BoolExpr *) source)->args, flake_init_boolean);
		case T_BooleanTest:
			return compile_parent(program, source, list_make1(((BooleanTest *) source)->arg),
								  flake_init_test);
		case T_NullTest:
			if (((NullTest *) source)->argisrow)
				return NULL;
			return compile_parent(program, source, list_make1(((NullTest *) source)->arg),
								  flake_init_test);
		case T_CoalesceExpr:
			return compile_parent(program, source, ((CoalesceExpr *) source)->args,
								  flake_init_coalesce);
		case T_MinMaxExpr:
			if (!flake_extreme_supported((MinMaxExpr *) source))
				return NULL;
			return compile_parent(program, source, ((MinMaxExpr *) source)->args,
								  flake_init_extreme);
		case T_ScalarArrayOpExpr:
			if (!is_constant(lsecond(((ScalarArrayOpExpr *) source)->args)) ||
				!flake_in_list_supported((ScalarArrayOpExpr *) source))
				return NULL;
			return compile_parent(program, source, ((ScalarArrayOpExpr *) source)->args,
								  flake_init_in_list);
		default:
			return flake_may_be_volatile((Node *) source) ? NULL
														  : compile_repeating(program, source);
	}
}

static FlakeExpr *
find_equal(FlakeProgram *program, Expr *source)
{
	int count = list_length(program->nodes);

	for (int index = count - 1; index >= Max(0, count - RECENT_NODES); index--)
	{
		FlakeExpr *expr = list_nth(program->nodes, index);

		if (!expr->is_volatile && equal(expr->source, source))
			return expr;
	}
	return NULL;
}

static bool
keeps_representation(const RelabelType *relabel)
{
	FlakeType from = flake_type(exprType((Node *) relabel->arg));
	FlakeType to = flake_type(relabel->resulttype);

	return from.kind == to.kind && from.length == to.length;
}

FlakeExpr *
flake_compile(FlakeProgram *program, Expr *source)
{
	FlakeExpr *expr;
	Expr *equivalent;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (IsA(source, Var) && ((Var *) source)->varattno != InvalidAttrNumber)
		return compile_column(program, ((Var *) source)->varattno);
	if (IsA(source, RelabelType) && keeps_representation((RelabelType *) source))
		return flake_compile(program, ((RelabelType *) source)->arg);
	if ((expr = find_equal(program, source)) != NULL)
		return expr;

	if (is_constant((Node *) source))
		return compile_parent(program, source, NIL, flake_init_constant);
	if ((equivalent = flake_equivalent(source)) != NULL && !flake_may_be_volatile((Node *) source))
		return flake_compile(program, equivalent);
	if ((expr = compile_vectorized(program, source)) == NULL)
	{
		expr = make_node(program, source, flake_compile_columns(program, (Node *) source));
		flake_init_row_wise(expr);
	}
	if (flake_may_be_volatile((Node *) source))
	{
		expr->is_volatile = program->has_volatile = true;
		expr->sole_column = NULL;
	}
	return expr;
}

static List *
add_row_wise_parts(List *parts, List *exprs, Bitmapset **seen)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, exprs)
	{
		FlakeExpr *expr = lfirst(cell);

		if (bms_is_member(expr->slot, *seen))
			continue;
		*seen = bms_add_member(*seen, expr->slot);
		parts = add_row_wise_parts(parts, expr->args, seen);
		if (expr->no_kernel != NULL)
			parts = list_append_unique(parts, makeString(pstrdup(expr->no_kernel)));
	}
	return parts;
}

List *
flake_row_wise_parts(List *exprs)
{
	Bitmapset *seen = NULL;
	List *parts = add_row_wise_parts(NIL, exprs, &seen);
	ListCell *cell;

	foreach(cell, parts)
		lfirst(cell) = strVal(lfirst(cell));
	return parts;
}
