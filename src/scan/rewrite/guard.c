/*
 * An operation becomes CASE WHEN risk THEN NULL ELSE operation END, and an aggregate of floats gets
 * such an argument. The risk cannot fail, and is true at least where the operation would.
 */
#include "postgres.h"

#include <math.h>

#include "access/transam.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "src/scan/rewrite/build.h"
#include "src/scan/rewrite/guard.h"

/* Neither products of smaller floats nor their sums over any table can overflow. */
#define LARGE_FLOAT8 1e135
#define LARGE_FLOAT4 1e22

/* Dates this close to the year 2000 are valid, and so are their sums. */
#define MANY_DAYS 1e6

/* Each guard repeats its operands, so nested ones grow fast. */
#define MOST_RISKS 8

typedef struct Guarding
{
	const FlakeScope *scope;
	List **risks;
} Guarding;

static Expr *
number(double value)
{
	return flake_make_constant(FLOAT8OID, Float8GetDatum(value));
}

static Expr *
less(Expr *left, Expr *right)
{
	return flake_make_comparison(Float8LessOperator, left, right);
}

/* NULL unless it is an integer or a float. */
static Expr *
as_float8(Expr *expr)
{
	switch (exprType((Node *) expr))
	{
		case INT2OID:
			return flake_make_call(F_FLOAT8_INT2, FLOAT8OID, list_make1(expr));
		case INT4OID:
			return flake_make_call(F_FLOAT8_INT4, FLOAT8OID, list_make1(expr));
		case INT8OID:
			return flake_make_call(F_FLOAT8_INT8, FLOAT8OID, list_make1(expr));
		case FLOAT4OID:
			return flake_make_call(F_FLOAT8_FLOAT4, FLOAT8OID, list_make1(expr));
		case FLOAT8OID:
			return expr;
		default:
			return NULL;
	}
}

static Expr *
magnitude(Expr *expr)
{
	return flake_make_call(F_ABS_FLOAT8, FLOAT8OID, list_make1(as_float8(expr)));
}

/* With neither end. */
static Expr *
is_between(Expr *value, double low, double high)
{
	return make_andclause(list_make2(less(number(low), value), less(value, number(high))));
}

/* Infinity and NaN do not overflow. */
static Expr *
is_large(Expr *expr, double threshold)
{
	return is_between(magnitude(expr), threshold, get_float8_infinity());
}

static Expr *
integer_risk(char symbol, Expr *left, Expr *right, int bits)
{
	Oid function = symbol == '+' ? F_FLOAT8PL : symbol == '-' ? F_FLOAT8MI : F_FLOAT8MUL;

	if (symbol == '/' || symbol == '%')
		return is_between(as_float8(right), -2, 1);
	return less(number(ldexp(0.99, bits - 1)),
				magnitude(flake_make_call(function, FLOAT8OID,
										  list_make2(as_float8(left), as_float8(right)))));
}

static Expr *
float_risk(char symbol, Expr *left, Expr *right)
{
	List *risks = list_make2(is_large(left, LARGE_FLOAT8), is_large(right, LARGE_FLOAT8));

	if (symbol == '*' || symbol == '/')
	{
		risks = lappend(risks, is_between(magnitude(left), 0, 1 / LARGE_FLOAT8));
		risks =
			lappend(risks, is_between(magnitude(right), symbol == '/' ? -1 : 0, 1 / LARGE_FLOAT8));
	}
	return make_orclause(risks);
}

static Expr *
date_risk(Expr *date, Expr *days)
{
	Expr *day_number =
		(Expr *) makeRelabelType(date, INT4OID, -1, InvalidOid, COERCE_IMPLICIT_CAST);

	return make_orclause(list_make2(is_large(day_number, MANY_DAYS), is_large(days, MANY_DAYS)));
}

/* NULL if it is not arithmetic that can be guarded. */
static Expr *
operation_risk(Node *node)
{
	OpExpr *call = (OpExpr *) node;
	const char *name;
	Expr *left;
	Expr *right;

	if (!IsA(node, OpExpr) || call->opno >= FirstGenbkiObjectId || list_length(call->args) != 2)
		return NULL;
	left = linitial(call->args);
	right = lsecond(call->args);
	if (get_opcode(call->opno) == F_DATE_PLI || get_opcode(call->opno) == F_DATE_MII)
		return date_risk(left, right);
	if (get_opcode(call->opno) == F_NUMERIC_DIV)
		return flake_make_call(
			F_NUMERIC_EQ, BOOLOID,
			list_make2(right, makeConst(NUMERICOID, -1, InvalidOid, -1,
										NumericGetDatum(int64_to_numeric(0)), false, false)));

	name = get_opname(call->opno);
	if (strlen(name) != 1 || strchr("+-*/%", name[0]) == NULL || as_float8(left) == NULL ||
		as_float8(right) == NULL || call->opresulttype == FLOAT4OID)
		return NULL;
	if (call->opresulttype == FLOAT8OID)
		return float_risk(name[0], left, right);
	return integer_risk(name[0], left, right, get_typlen(call->opresulttype) * BITS_PER_BYTE);
}

/* NULL if it is not an aggregate that overflows only with large floats. */
static Expr *
aggregate_risk(const Aggref *aggregate, Expr *argument)
{
	switch (aggregate->aggfnoid)
	{
		case F_SUM_FLOAT4:
			return is_large(argument, LARGE_FLOAT4);
		case F_SUM_FLOAT8:
		case F_AVG_FLOAT8:
		case F_STDDEV_FLOAT8:
		case F_STDDEV_SAMP_FLOAT8:
		case F_STDDEV_POP_FLOAT8:
		case F_VARIANCE_FLOAT8:
		case F_VAR_SAMP_FLOAT8:
		case F_VAR_POP_FLOAT8:
			return is_large(argument, LARGE_FLOAT8);
		default:
			return NULL;
	}
}

static Expr *
unless(Expr *risk, Expr *expr)
{
	return flake_make_case(risk, (Expr *) makeNullConst(exprType((Node *) expr), -1, InvalidOid),
						   expr);
}

/* What would be "expr" in unless(). */
static Expr *
default_of(Node *node)
{
	return IsA(node, CaseExpr) ? ((CaseExpr *) node)->defresult : NULL;
}

static TargetEntry *
sole_argument(Node *node)
{
	return IsA(node, Aggref) && list_length(((Aggref *) node)->args) == 1
			   ? linitial(((Aggref *) node)->args)
			   : NULL;
}

List *
flake_guarded_operands(Node *node)
{
	TargetEntry *argument = sole_argument(node);
	Node *choice = argument ? (Node *) argument->expr : node;
	Expr *inner = default_of(choice);
	Expr *risk;

	if (inner == NULL)
		return NIL;
	risk = argument ? aggregate_risk((Aggref *) node, inner) : operation_risk((Node *) inner);
	if (risk == NULL || !equal(choice, unless(risk, inner)))
		return NIL;
	return argument ? list_make2(inner, ((Aggref *) node)->aggfilter) : ((OpExpr *) inner)->args;
}

static Node *
guard(Node *node, Guarding *guarding)
{
	TargetEntry *argument;
	Expr *risk;

	if (node == NULL || IsA(node, SubLink))
		return node;
	node = expression_tree_mutator(node, guard, guarding);
	argument = sole_argument(node);
	risk = argument ? aggregate_risk((Aggref *) node, argument->expr) : operation_risk(node);
	if (risk == NULL || list_length(*guarding->risks) >= MOST_RISKS ||
		!flake_may_fail(guarding->scope, node))
		return node;
	*guarding->risks = list_append_unique(*guarding->risks, copyObject(risk));
	if (argument == NULL)
		return (Node *) copyObject(unless(risk, (Expr *) node));
	argument->expr = copyObject(unless(risk, argument->expr));
	return node;
}

Node *
flake_guard(const FlakeScope *scope, Node *expr, List **risks)
{
	Guarding guarding = {scope, risks};

	return guard(expr, &guarding);
}
