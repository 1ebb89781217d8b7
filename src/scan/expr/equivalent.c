/*
 * Expressions without a kernel that can be written as others with one.
 */
#include "postgres.h"

#include "catalog/pg_proc_d.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "src/scan/expr/nodes.h"
#include "src/scan/kernel/kernel.h"

#define MOST_ELEMENTS 32

/* Otherwise PostgreSQL gets the original, and decides. */
static bool
may_execute_both(Oid original, Oid substitute)
{
	return flake_function_aclcheck(original, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK &&
		   flake_function_aclcheck(substitute, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK;
}

/* x LIKE ANY ('{a,b}') is x LIKE 'a' OR x LIKE 'b', and ALL is AND. */
static Expr *
spell_out_array(const ScalarArrayOpExpr *source)
{
	const Const *constant = lsecond(source->args);
	ArrayType *array;
	int16 length;
	bool by_value;
	char alignment;
	Datum *elements;
	bool *nulls;
	int count;
	List *tests = NIL;

	if (!IsA(constant, Const) || constant->constisnull || flake_in_list_supported(source) ||
		flake_kernel_find(source->opfuncid, source->inputcollid) == NULL)
		return NULL;
	array = DatumGetArrayTypeP(constant->constvalue);
	count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	if (count == 0 || count > MOST_ELEMENTS)
		return NULL;
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, &elements, &nulls,
					  &count);
	for (int index = 0; index < count; index++)
	{
		Const *element = makeConst(ARR_ELEMTYPE(array), -1, constant->constcollid, length,
								   elements[index], nulls[index], by_value);

		tests = lappend(tests, makeFuncExpr(source->opfuncid, BOOLOID,
											list_make2(linitial(source->args), element), InvalidOid,
											source->inputcollid, COERCE_EXPLICIT_CALL));
	}
	return count == 1 ? linitial(tests)
					  : makeBoolExpr(source->useOr ? OR_EXPR : AND_EXPR, tests, -1);
}

/* (regexp_match(x, pattern))[1] is substring(x FROM pattern). */
static Expr *
first_group(const SubscriptingRef *source)
{
	const FuncExpr *call = (const FuncExpr *) source->refexpr;
	const Const *subscript =
		list_length(source->refupperindexpr) == 1 ? linitial(source->refupperindexpr) : NULL;

	if (!IsA(call, FuncExpr) || call->funcid != F_REGEXP_MATCH_TEXT_TEXT ||
		source->reflowerindexpr != NIL || source->refassgnexpr != NULL || subscript == NULL ||
		!IsA(subscript, Const) || subscript->constisnull ||
		DatumGetInt32(subscript->constvalue) != 1 ||
		!may_execute_both(call->funcid, F_SUBSTRING_TEXT_TEXT))
		return NULL;
	return (Expr *) makeFuncExpr(F_SUBSTRING_TEXT_TEXT, TEXTOID, call->args, call->funccollid,
								 call->inputcollid, COERCE_EXPLICIT_CALL);
}

Expr *
flake_equivalent(const Expr *source)
{
	switch (nodeTag(source))
	{
		case T_ScalarArrayOpExpr:
			return spell_out_array((const ScalarArrayOpExpr *) source);
		case T_SubscriptingRef:
			return first_group((const SubscriptingRef *) source);
		default:
			return NULL;
	}
}
