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
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "src/base/compat.h"
#include "src/base/tables.h"
#include "src/scan/rewrite/join.h"

/* Neither sums of smaller floats nor those of their squares can overflow in any table. */
#define LARGE_FLOAT8 1e135
#define LARGE_FLOAT4 1e22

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
	List *overflow_risks; /* conditions on the subquery's rows */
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

static Oid
find_function(Oid schema, const char *name, Oid argument_type)
{
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						   PointerGetDatum(buildoidvector(&argument_type, 1)),
						   ObjectIdGetDatum(schema));
}

static Expr *
make_call(Oid function, Oid type, Expr *argument)
{
	return (Expr *) makeFuncExpr(function, type, list_make1(argument), InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

static Expr *
make_less(Oid operator, Expr * left, Expr *right)
{
	return make_opclause(operator, BOOLOID, false, left, right, InvalidOid, InvalidOid);
}

static Expr *
make_constant(Oid type, Datum value)
{
	return (Expr *) makeConst(type, -1, InvalidOid, sizeof(Datum), value, false, true);
}

static Expr *
relabel_as(Expr *expr, Node *model)
{
	return (Expr *) applyRelabelType((Node *) expr, exprType(model), exprTypmod(model),
									 exprCollation(model), COERCE_IMPLICIT_CAST, -1, false);
}

/* The magnitude from which a float could make the aggregate overflow, or 0 for other aggregates. */
static double
overflow_threshold(Oid aggregate)
{
	switch (aggregate)
	{
		case F_SUM_FLOAT4:
			return LARGE_FLOAT4;
		case F_SUM_FLOAT8:
		case F_AVG_FLOAT8:
		case F_STDDEV_FLOAT8:
		case F_STDDEV_SAMP_FLOAT8:
		case F_STDDEV_POP_FLOAT8:
		case F_VARIANCE_FLOAT8:
		case F_VAR_SAMP_FLOAT8:
		case F_VAR_POP_FLOAT8:
			return LARGE_FLOAT8;
		default:
			return 0;
	}
}

/* Keeps the values out that could overflow. Infinity and NaN cannot. */
static Aggref *
guard_against_overflow(Aggref *aggregate, double threshold, Hoisting *hoisting)
{
	Expr *value = linitial_node(TargetEntry, aggregate->args)->expr;
	Expr *magnitude =
		make_call(F_ABS_FLOAT8, FLOAT8OID,
				  threshold == LARGE_FLOAT4 ? make_call(F_FLOAT8_FLOAT4, FLOAT8OID, value) : value);
	Expr *risk = make_andclause(
		list_make2(make_less(Float8LessOperator,
							 make_constant(FLOAT8OID, Float8GetDatum(threshold)), magnitude),
				   make_less(Float8LessOperator, copyObject(magnitude),
							 make_constant(FLOAT8OID, Float8GetDatum(get_float8_infinity())))));

	hoisting->overflow_risks = list_append_unique(hoisting->overflow_risks, risk);
	aggregate = copyObject(aggregate);
	aggregate->aggfilter = (Expr *) make_and_qual((Node *) aggregate->aggfilter,
												  (Node *) make_notclause(copyObject(risk)));
	return aggregate;
}

/* Is an expression or aggregate fit to be computed for all keys? */
static bool
can_go_below(Node *node, const Hoisting *hoisting)
{
	FlakeScope scope = flake_scope_below(hoisting->join->site->scope, hoisting->join->subquery);

	return !flake_reaches_up(node, 1) && !flake_may_fail(&scope, node);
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
	double threshold = overflow_threshold(aggregate->aggfnoid);
	CoalesceExpr *count;

	if (!can_go_below(threshold > 0 ? (Node *) list_make2(aggregate->args, aggregate->aggfilter)
									: (Node *) aggregate,
					  hoisting))
		hoisting->refused = true;
	if (threshold > 0)
		aggregate = guard_against_overflow(aggregate, threshold, hoisting);
	if (aggregate->aggfnoid != F_COUNT_ && aggregate->aggfnoid != F_COUNT_ANY)
		return pinned_column(hoisting->join, (Expr *) aggregate);

	count = makeNode(CoalesceExpr);
	count->coalescetype = INT8OID;
	count->args = list_make2(flake_join_column(hoisting->join, (Expr *) aggregate),
							 make_constant(INT8OID, Int64GetDatum(0)));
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

/* The rare key with a float that could overflow runs the subquery as it was written. */
static Expr *
finish_aggregated(Hoisting *hoisting, Expr *value, Node *having, SubLink *link)
{
	Expr *risks;

	if (having != NULL)
		value = flake_make_case((Expr *) hoist(having, hoisting), value, NULL);
	if (hoisting->overflow_risks == NIL)
		return value;
	risks = list_length(hoisting->overflow_risks) > 1 ? make_orclause(hoisting->overflow_risks)
													  : linitial(hoisting->overflow_risks);
	return flake_make_case(
		flake_join_column(hoisting->join, (Expr *) flake_make_aggregate(F_BOOL_OR, BOOLOID, risks)),
		(Expr *) link, value);
}

/* CASE WHEN count < 2 THEN value WHEN too_many_rows(count) THEN NULL END, of a strict function. */
static Expr *
finish_single_row(Hoisting *hoisting, Expr *value)
{
	Oid complaint = find_function(flake_extension_schema(), "too_many_rows", INT8OID);
	Expr *count =
		flake_join_column(hoisting->join, (Expr *) flake_make_aggregate(F_COUNT_, INT8OID, NULL));
	Expr *null =
		(Expr *) makeNullConst(exprType((Node *) value), -1, exprCollation((Node *) value));
	Expr *error = flake_make_case(make_call(complaint, BOOLOID, copyObject(count)), null, NULL);

	if (!OidIsValid(complaint))
		hoisting->refused = true;
	return flake_make_case(
		make_less(Int8LessOperator, count, make_constant(INT8OID, Int64GetDatum(2))), value,
		flake_make_case(copyObject(hoisting->join->match), error, NULL));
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
	if (hoisting.shape == FIRST_ROW)
		keep_first_rows(hoisting.join, order);
	value = linitial_node(TargetEntry, hoisting.join->targets)->expr;
	if (!flake_can_join(hoisting.join) ||
		contain_volatile_functions((Node *) list_make2(value, having)))
		return NULL;

	value = (Expr *) hoist((Node *) value, &hoisting);
	if (hoisting.shape == AGGREGATED)
		value = finish_aggregated(&hoisting, value, having, link);
	else if (hoisting.shape == SINGLE_ROW)
		value = finish_single_row(&hoisting, value);
	else
		value = flake_make_case(copyObject(hoisting.join->match), value, NULL);
	if (hoisting.refused)
		return NULL;
	flake_finish_join(hoisting.join);
	return relabel_as(value, (Node *) link);
}
