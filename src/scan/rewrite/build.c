/*
 * Builders of expressions and queries.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"

#include "src/scan/rewrite/build.h"

Expr *
flake_make_constant(Oid type, Datum value)
{
	return (Expr *) makeConst(type, -1, InvalidOid, sizeof(Datum), value, false, true);
}

Expr *
flake_make_call(Oid function, Oid type, List *arguments)
{
	return (Expr *) makeFuncExpr(function, type, arguments, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

Expr *
flake_make_comparison(Oid operator, Expr * left, Expr *right)
{
	OpExpr *comparison =
		(OpExpr *) make_opclause(operator, BOOLOID, false, left, right, InvalidOid, InvalidOid);

	set_opfuncid(comparison);
	return (Expr *) comparison;
}

Expr *
flake_make_case(Expr *condition, Expr *result, Expr *otherwise)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *arm = makeNode(CaseWhen);

	arm->expr = condition;
	arm->result = result;
	arm->location = -1;
	choice->casetype = exprType((Node *) result);
	choice->casecollid = exprCollation((Node *) result);
	choice->args = list_make1(arm);
	choice->defresult = otherwise
							? otherwise
							: (Expr *) makeNullConst(choice->casetype, exprTypmod((Node *) result),
													 choice->casecollid);
	choice->location = -1;
	return (Expr *) choice;
}

Expr *
flake_make_null_test(Expr *expr, NullTestType type)
{
	NullTest *test = makeNode(NullTest);

	test->arg = expr;
	test->nulltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

Aggref *
flake_make_aggregate(Oid function, Oid type, Expr *argument)
{
	Aggref *aggregate = makeNode(Aggref);

	aggregate->aggfnoid = function;
	aggregate->aggtype = type;
	aggregate->aggstar = argument == NULL;
	aggregate->aggkind = AGGKIND_NORMAL;
	aggregate->aggno = aggregate->aggtransno = aggregate->location = -1;
	if (argument != NULL)
	{
		aggregate->args = list_make1(makeTargetEntry(argument, 1, NULL, false));
		aggregate->aggargtypes = list_make1_oid(exprType((Node *) argument));
		aggregate->aggcollid = aggregate->inputcollid = exprCollation((Node *) argument);
	}
	return aggregate;
}

List *
flake_conjuncts(Node *condition)
{
	List *conjuncts = NIL;
	ListCell *cell;

	check_stack_depth();
	if (!is_andclause(condition))
		return condition ? list_make1(condition) : NIL;
	foreach(cell, ((BoolExpr *) condition)->args)
		conjuncts = list_concat(conjuncts, flake_conjuncts(lfirst(cell)));
	return conjuncts;
}

Node *
flake_conjunction(List *conditions)
{
	return conditions ? (Node *) make_ands_explicit(conditions) : NULL;
}

Node *
flake_shift_levels(Node *expr, int levels)
{
	expr = copyObject(expr);
	IncrementVarSublevelsUp(expr, levels, levels < 0 ? -levels : 0);
	return expr;
}

TargetEntry *
flake_add_target(Query *query, Expr *expr)
{
	int position = list_length(query->targetList) + 1;
	TargetEntry *target;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		target = lfirst(cell);
		if (equal(target->expr, expr))
			return target;
	}
	target = makeTargetEntry(expr, (AttrNumber) position, psprintf("column%d", position), false);
	query->targetList = lappend(query->targetList, target);
	return target;
}

static RangeTblEntry *
add_entry(Query *query, RTEKind kind, const char *name, List *column_names)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);

	entry->rtekind = kind;
	entry->eref = makeAlias(name, column_names);
	query->rtable = lappend(query->rtable, entry);
	return entry;
}

RangeTblRef *
flake_add_subquery_entry(Query *query, Query *subquery, const char *name)
{
	RangeTblRef *reference = makeNode(RangeTblRef);
	List *names = NIL;
	ListCell *cell;

	foreach(cell, subquery->targetList)
	{
		TargetEntry *target = lfirst(cell);

		target->resjunk = false;
		names = lappend(names, makeString(target->resname ? target->resname : "?column?"));
	}
	add_entry(query, RTE_SUBQUERY, name, names)->subquery = subquery;
	reference->rtindex = list_length(query->rtable);
	return reference;
}

JoinExpr *
flake_add_left_join(Query *query, Node *left, Node *right, Node *condition)
{
	JoinExpr *join = makeNode(JoinExpr);

	add_entry(query, RTE_JOIN, "unnamed_join", NIL)->jointype = JOIN_LEFT;
	join->jointype = JOIN_LEFT;
	join->larg = left;
	join->rarg = right;
	join->quals = condition;
	join->rtindex = list_length(query->rtable);
	return join;
}
