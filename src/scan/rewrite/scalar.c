/*
 * Correlated scalar subqueries. Only aggregates and plain columns are computed below the join. The
 * expression over them stays where the subquery was, so it sees just the rows that it sees on heap.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "src/base/compat.h"
#include "src/base/tables.h"
#include "src/scan/rewrite/guard.h"
#include "src/scan/rewrite/join.h"

typedef enum Shape
{
	AGGREGATED,
	SINGLE_ROW,
	FIRST_ROW
} Shape;

typedef struct Hoisting
{
	FlakeKeyedJoin *join;
	Shape shape;
	bool refused;
	FlakeScope scope; /* of the subquery */

	/* Conditions for which guarded arithmetic gives up, on the subquery's rows and the outer row.
	 */
	List *inner_risks;
	List *outer_risks;
} Hoisting;

FLAKE_SQL_FUNCTION(flake_too_many_rows);
FLAKE_SQL_FUNCTION(flake_first_of);

Datum
flake_too_many_rows(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
			errmsg("more than one row returned by a subquery used as an expression"));
	PG_RETURN_NULL();
}

Datum
flake_first_of(PG_FUNCTION_ARGS)
{
	PG_RETURN_DATUM(PG_GETARG_DATUM(0));
}

/* InvalidOid also if the user may not call it. */
static Oid
find_function(Oid schema, const char *name, Oid argument_type)
{
	Oid function = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
								   PointerGetDatum(buildoidvector(&argument_type, 1)),
								   ObjectIdGetDatum(schema));

	return OidIsValid(function) && flake_may_execute(function) ? function : InvalidOid;
}

static Expr *
relabel_as(Expr *expr, Node *model)
{
	return (Expr *) applyRelabelType((Node *) expr, exprType(model), exprTypmod(model),
									 exprCollation(model), COERCE_IMPLICIT_CAST, -1, false);
}

/* A CASE is not strict, so the planner keeps the left join, and what uses the value above it. */
static Expr *
pinned_column(FlakeKeyedJoin *join, Expr *expr)
{
	Expr *column = flake_join_column(join, expr);

	return join->site->pins_values ? flake_make_case(copyObject(join->match), column, NULL)
								   : column;
}

static Expr *
hoist_aggregate(Aggref *aggregate, Hoisting *hoisting)
{
	CoalesceExpr *count;

	aggregate =
		(Aggref *) flake_guard(&hoisting->scope, (Node *) aggregate, &hoisting->inner_risks);
	if (aggregate->aggfnoid != F_COUNT_ && aggregate->aggfnoid != F_COUNT_ANY)
		return pinned_column(hoisting->join, (Expr *) aggregate);

	count = makeNode(CoalesceExpr);
	count->coalescetype = INT8OID;
	count->args = list_make2(flake_join_column(hoisting->join, (Expr *) aggregate),
							 flake_make_constant(INT8OID, Int64GetDatum(0)));
	count->location = -1;
	return (Expr *) count;
}

/* Over one row min() is the value itself, and the engine has kernels for it. */
static Expr *
hoist_single_value(Var *column, Hoisting *hoisting)
{
	Oid base_type = getBaseType(column->vartype);
	Oid type = base_type == VARCHAROID ? TEXTOID : base_type;
	Oid function = find_function(PG_CATALOG_NAMESPACE, "min", type);
	Expr *value = (Expr *) applyRelabelType((Node *) column, type, -1,
											type_is_collatable(type) ? C_COLLATION_OID : InvalidOid,
											COERCE_IMPLICIT_CAST, -1, false);

	if (!OidIsValid(function))
		function = find_function(flake_extension_schema(), "first_of", ANYELEMENTOID);
	if (!OidIsValid(function) || get_typtype(type) == TYPTYPE_PSEUDO)
		hoisting->refused = true;
	return relabel_as(
		flake_join_column(hoisting->join, (Expr *) flake_make_aggregate(function, type, value)),
		(Node *) column);
}

/* An expression of the subquery, as one above the join. */
static Node *
hoist(Node *node, Hoisting *hoisting)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) && ((Var *) node)->varlevelsup > 0)
		return flake_shift_levels(node, -1);
	if (IsA(node, Var) && hoisting->shape == SINGLE_ROW)
		return (Node *) hoist_single_value((Var *) node, hoisting);
	if (IsA(node, Var) && hoisting->shape == FIRST_ROW && ((Var *) node)->vartype != RECORDOID)
		return (Node *) flake_join_column(hoisting->join, (Expr *) node);
	if (IsA(node, Aggref) && ((Aggref *) node)->agglevelsup == 0)
		return (Node *) hoist_aggregate((Aggref *) node, hoisting);
	if (IsA(node, Var) || IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, SubLink))
	{
		hoisting->refused = true;
		return node;
	}
	return expression_tree_mutator(node, hoist, hoisting);
}

/* CASE WHEN count < 2 THEN value WHEN too_many_rows(count) THEN NULL END, of a strict function. */
static Expr *
check_single_row(Hoisting *hoisting, Expr *value)
{
	Oid complaint = find_function(flake_extension_schema(), "too_many_rows", INT8OID);
	Expr *count =
		flake_join_column(hoisting->join, (Expr *) flake_make_aggregate(F_COUNT_, INT8OID, NULL));
	Expr *null =
		(Expr *) makeNullConst(exprType((Node *) value), -1, exprCollation((Node *) value));
	Expr *error = flake_make_case(
		flake_make_call(complaint, BOOLOID, list_make1(copyObject(count))), null, NULL);

	if (!OidIsValid(complaint))
		hoisting->refused = true;
	return flake_make_case(flake_make_comparison(Int8LessOperator, count,
												 flake_make_constant(INT8OID, Int64GetDatum(2))),
						   value, flake_make_case(copyObject(hoisting->join->match), error, NULL));
}

static Expr *
value_above_join(Hoisting *hoisting, Expr *target, Node *having)
{
	Expr *value = (Expr *) hoist((Node *) target, hoisting);

	if (hoisting->shape == SINGLE_ROW)
		return check_single_row(hoisting, value);
	if (hoisting->shape == FIRST_ROW)
		return flake_make_case(copyObject(hoisting->join->match), value, NULL);
	return having ? flake_make_case((Expr *) hoist(having, hoisting), value, NULL) : value;
}

/* ORDER BY ... LIMIT 1 for each key is DISTINCT ON. */
static void
keep_first_rows(FlakeKeyedJoin *join, List *order)
{
	Query *subquery = join->subquery;
	ListCell *cell;

	subquery->groupClause = NIL;
	subquery->distinctClause = join->keys;
	subquery->hasDistinctOn = true;
	subquery->sortClause = copyObject(join->keys);
	foreach(cell, order)
	{
		SortGroupClause *clause = lfirst(cell);
		TargetEntry *target =
			flake_add_target(subquery, (Expr *) get_sortgroupclause_expr(clause, join->targets));

		clause->tleSortGroupRef = assignSortGroupRef(target, subquery->targetList);
		if (get_sortgroupref_clause_noerr(clause->tleSortGroupRef, subquery->sortClause) == NULL)
			subquery->sortClause = lappend(subquery->sortClause, clause);
	}
}

static Expr *
any_of(List *conditions)
{
	return list_length(conditions) > 1 ? make_orclause(conditions) : linitial(conditions);
}

/* A row at risk is kept, so that it can mark its key. An OR would spoil a join's condition. */
static void
guard_conditions(Hoisting *hoisting)
{
	FromExpr *from = hoisting->join->subquery->jointree;
	List *conditions = flake_conjuncts(from->quals);
	ListCell *cell;

	foreach(cell, conditions)
	{
		List *risks = NIL;
		Node *guarded = flake_guard(&hoisting->scope, lfirst(cell), &risks);

		if (risks == NIL || checkExprHasSubLink(guarded) ||
			bms_membership(pull_varnos(NULL, guarded)) == BMS_MULTIPLE)
			continue;
		hoisting->inner_risks = list_concat_unique(hoisting->inner_risks, copyObject(risks));
		lfirst(cell) = make_orclause(lappend(risks, guarded));
	}
	from->quals = flake_conjunction(conditions);
}

/* The rare outer row that meets a risk runs the subquery as it was written. */
static Expr *
fall_back(Hoisting *hoisting, Expr *value, SubLink *link)
{
	List *risks = hoisting->outer_risks;

	if (hoisting->inner_risks != NIL)
		risks = lappend(
			risks, flake_join_column(hoisting->join,
									 (Expr *) flake_make_aggregate(F_BOOL_OR, BOOLOID,
																   any_of(hoisting->inner_risks))));
	return risks ? flake_make_case(any_of(risks), (Expr *) link, value) : value;
}

/* Returns the query to join, without its LIMIT, or NULL. */
static Query *
classify(Query *query, Shape *shape)
{
	int64 limit = query->limitCount ? flake_constant_limit(query->limitCount) : PG_INT64_MAX;

	if (limit < 1 || query->limitOffset != NULL || query->limitOption == LIMIT_OPTION_WITH_TIES)
		return NULL;
	query->limitCount = NULL;
	if (query->hasAggs && query->groupClause == NIL)
	{
		*shape = AGGREGATED;
		query->distinctClause = NIL;
		return query->groupingSets == NIL && !query->hasWindowFuncs && !query->hasTargetSRFs &&
					   !query->hasDistinctOn && list_length(query->targetList) == 1
				   ? query
				   : NULL;
	}
	*shape = limit == 1 ? FIRST_ROW : SINGLE_ROW;
	if (flake_is_plain_select(query) && query->distinctClause == NIL)
		return (query->sortClause != NIL) == (*shape == FIRST_ROW) ? query : NULL;
	return *shape == SINGLE_ROW ? flake_wrap_subquery(query) : NULL;
}

Expr *
flake_rewrite_scalar(FlakeSite *site, SubLink *link)
{
	Hoisting hoisting = {0};
	Query *subquery = classify(copyObject((Query *) link->subselect), &hoisting.shape);
	List *order;
	Node *having;
	Expr *value;

	if (subquery == NULL)
		return NULL;
	order = subquery->sortClause;
	having = subquery->havingQual;
	subquery->havingQual = NULL;
	hoisting.join = flake_begin_join(site, subquery);
	if (hoisting.join == NULL)
		return NULL;
	value = linitial_node(TargetEntry, hoisting.join->targets)->expr;
	if (contain_volatile_functions((Node *) list_make2(value, having)))
		return NULL;

	hoisting.scope = flake_scope_below(site->scope, subquery);
	hoisting.join->conditions = (List *) flake_guard(
		site->scope, (Node *) hoisting.join->conditions, &hoisting.outer_risks);
	if (hoisting.shape == FIRST_ROW)
		keep_first_rows(hoisting.join, order);
	else
		guard_conditions(&hoisting);
	value = fall_back(&hoisting, value_above_join(&hoisting, value, having), link);
	if (hoisting.refused || !flake_can_join(hoisting.join))
		return NULL;
	flake_finish_join(hoisting.join);
	site->scope->rewrite->has_fallback |=
		hoisting.inner_risks != NIL || hoisting.outer_risks != NIL;
	return relabel_as(value, (Node *) link);
}
