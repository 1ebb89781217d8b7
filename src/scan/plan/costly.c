/*
 * Finding costly calls. A declared cost is no measure of time, so this only picks the calls whose
 * time an edge will measure.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/syscache.h"

#include "src/scan/kernel/kernel.h"
#include "src/scan/plan/costly.h"

/* In units of cpu_operator_cost. Functions in other languages than C get 100 by default. */
#define HIGH_DECLARED_COST 50

static bool
is_user_function(Oid function, void *unused)
{
	return function >= FirstNormalObjectId;
}

/* One that returns nothing is called for its effect, such as to sleep. */
static FlakeEdgeKind
edge_before_call(Oid function, Oid collation)
{
	HeapTuple tuple;
	Form_pg_proc form;
	bool is_unpredictable;

	if (flake_kernel_find(function, collation) != NULL || flake_wide_kernel_find(function) != NULL)
		return FLAKE_NO_EDGE;
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	form = (Form_pg_proc) GETSTRUCT(tuple);
	is_unpredictable = form->procost >= HIGH_DECLARED_COST || form->prorettype == VOIDOID ||
					   (is_user_function(function, NULL) && form->prolang != INTERNALlanguageId &&
						form->prolang != ClanguageId);
	ReleaseSysCache(tuple);
	return is_unpredictable ? FLAKE_EDGE_TO_ANY_CODE : FLAKE_EDGE_TO_ROW_WISE;
}

/* Any other call is evaluated once. */
static bool
differs_between_rows(Node *call)
{
	return contain_var_clause(call) || contain_aggs_of_level(call, 0) ||
		   contain_windowfuncs(call) || contain_volatile_functions(call);
}

static bool
find_costliest(Node *node, FlakeEdgeKind *costliest)
{
	FlakeEdgeKind kind = FLAKE_NO_EDGE;

	if (node == NULL)
		return false;
	if (IsA(node, OpExpr))
		set_opfuncid((OpExpr *) node);
	if (IsA(node, FuncExpr) || IsA(node, OpExpr))
		kind = edge_before_call(IsA(node, OpExpr) ? ((OpExpr *) node)->opfuncid
												  : ((FuncExpr *) node)->funcid,
								exprInputCollation(node));
	else if (IsA(node, Aggref) && is_user_function(((Aggref *) node)->aggfnoid, NULL))
		kind = FLAKE_EDGE_TO_ROW_WISE;

	if (kind > *costliest && differs_between_rows(node))
		*costliest = kind;
	return expression_tree_walker(node, find_costliest, costliest);
}

FlakeEdgeKind
flake_edge_before(Node *expr)
{
	FlakeEdgeKind costliest = FLAKE_NO_EDGE;

	find_costliest(expr, &costliest);
	return costliest;
}

static bool
calls_user_code(Node *node, void *unused)
{
	return node != NULL && (check_functions_in_node(node, is_user_function, NULL) ||
							expression_tree_walker(node, calls_user_code, NULL));
}

bool
flake_calls_user_code(const FlakePlan *plan)
{
	return calls_user_code((Node *) flake_plan_expressions(plan), NULL);
}
