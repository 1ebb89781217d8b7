/*
 * EXISTS, IN and NOT IN. As a whole condition they become an EXISTS or NOT EXISTS that PostgreSQL
 * plans as a semi join or anti join. Anywhere else they become a left join with distinct keys.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "src/scan/rewrite/join.h"

/* A subquery that is repeated may hold others that were, which doubles it at each level. */
#define MOST_REPEATED_QUERIES 16

/* An IN, with its comparisons as conditions of the subquery, the outer value on their left. */
typedef struct Membership
{
	Query *subquery;
	List *comparisons;
	List *nullable; /* those of them that could be NULL */
	bool has_engine_column;
} Membership;

/* A copy of the subquery with the same distinct rows, to whose WHERE conditions can be added. */
static Query *
plain_subquery(const SubLink *link)
{
	Query *query = copyObject((Query *) link->subselect);

	if (link->subLinkType == EXISTS_SUBLINK && query->limitCount != NULL &&
		flake_constant_limit(query->limitCount) > 0)
		query->limitCount = NULL;
	if (!flake_is_plain_select(query) || query->limitCount != NULL || query->cteList != NIL)
		return flake_wrap_subquery(query);
	query->distinctClause = NIL;
	query->sortClause = NIL;
	flake_gather_conditions(query);
	return query;
}

static Expr *
join_distinct_keys(FlakeSite *site, Query *subquery)
{
	FlakeKeyedJoin *join = flake_begin_join(site, subquery);

	if (join == NULL || !flake_can_join(join))
		return NULL;
	flake_finish_join(join);
	return copyObject(join->match);
}

Expr *
flake_rewrite_exists(FlakeSite *site, SubLink *link)
{
	Query *subquery = plain_subquery(link);

	return subquery ? join_distinct_keys(site, subquery) : NULL;
}

static Node *
substitute_targets(Node *node, List *targets)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_SUBLINK)
		return (Node *) copyObject(get_tle_by_resno(targets, ((Param *) node)->paramid)->expr);
	return expression_tree_mutator(node, substitute_targets, targets);
}

static bool
is_equality(Node *expr)
{
	OpExpr *comparison = (OpExpr *) expr;

	return IsA(expr, OpExpr) && op_strict(comparison->opno) &&
		   op_mergejoinable(comparison->opno, exprType(linitial(comparison->args)));
}

/* For x <> ALL it describes the IN of which that is the negation. */
static bool
describe_membership(const FlakeSite *site, const SubLink *link, Membership *membership)
{
	Node *test = link->subLinkType == ALL_SUBLINK ? negate_clause(link->testexpr) : link->testexpr;
	Query *subquery = plain_subquery(link);
	ListCell *cell;

	*membership = (Membership){.subquery = subquery};
	if (subquery == NULL || checkExprHasSubLink(test) || !contain_vars_of_level(test, 0) ||
		flake_reaches_up(test, 1) || contain_aggs_of_level(test, 0) || contain_windowfuncs(test))
		return false;
	foreach(cell, flake_conjuncts(test))
	{
		OpExpr *comparison;
		Node *outer;

		if (!is_equality(lfirst(cell)))
			return false;
		outer = linitial(lfirst_node(OpExpr, cell)->args);
		comparison = (OpExpr *) substitute_targets(flake_shift_levels(lfirst(cell), 1),
												   subquery->targetList);
		membership->comparisons = lappend(membership->comparisons, comparison);
		membership->has_engine_column |= flake_is_engine_column(site->scope, outer);
		if (!flake_is_never_null(site->scope->query, outer, site->conditions) ||
			!flake_is_never_null(subquery, lsecond(comparison->args),
								 flake_conjuncts(subquery->jointree->quals)))
			membership->nullable = lappend(membership->nullable, comparison);
	}
	return true;
}

static Query *
with_conditions(const Query *query, List *conditions)
{
	Query *copy = copyObject(unconstify(Query *, query));

	copy->jointree->quals = flake_conjunction(
		list_concat(flake_conjuncts(copy->jointree->quals), copyObject(conditions)));
	return copy;
}

static SubLink *
make_sublink(SubLinkType type, Query *subquery)
{
	SubLink *link = makeNode(SubLink);

	link->subLinkType = type;
	link->subselect = (Node *) subquery;
	link->location = -1;
	return link;
}

/* SELECT bool_or(value IS NULL): true if the subquery has a NULL, and NULL if it has no row. */
static Expr *
find_nulls(FlakeSite *site, Query *subquery, Expr *value)
{
	Aggref *any_null =
		flake_make_aggregate(F_BOOL_OR, BOOLOID, flake_make_null_test(value, IS_NULL));
	SubLink *link = make_sublink(EXPR_SUBLINK, subquery);
	Expr *joined;

	subquery->targetList = NIL;
	flake_add_target(subquery, (Expr *) any_null);
	subquery->hasAggs = true;
	joined = flake_rewrite_scalar(site, link);
	return joined ? joined : (Expr *) link;
}

static bool
has_too_many_queries(Node *node, int *count)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, has_too_many_queries, count);
	return ++*count > MOST_REPEATED_QUERIES ||
		   query_tree_walker((Query *) node, has_too_many_queries, count, 0);
}

/*
 * Without a match, IN is NULL if the subquery has a NULL, or has any row while the outer value is
 * NULL. That takes a second look at the subquery, which must return the same rows again.
 */
Expr *
flake_rewrite_in(FlakeSite *site, SubLink *link, bool null_is_false)
{
	bool negated = link->subLinkType == ALL_SUBLINK;
	Membership membership;
	bool needs_nulls;
	Expr *result;

	if (!describe_membership(site, link, &membership))
		return NULL;
	needs_nulls = membership.nullable != NIL && (negated || !null_is_false);
	if (needs_nulls && (list_length(membership.comparisons) > 1 ||
						((Query *) link->subselect)->limitCount != NULL ||
						has_too_many_queries(link->subselect, &(int){0})))
		return NULL;
	result = join_distinct_keys(site, with_conditions(membership.subquery, membership.comparisons));
	if (result != NULL && needs_nulls)
	{
		Oid at_least =
			get_opfamily_member(BOOL_BTREE_FAM_OID, BOOLOID, BOOLOID, BTGreaterEqualStrategyNumber);
		List *sides = linitial_node(OpExpr, membership.comparisons)->args;
		Expr *has_null = find_nulls(site, membership.subquery, lsecond(sides));
		Expr *has_value =
			flake_make_null_test((Expr *) flake_shift_levels(linitial(sides), -1), IS_NOT_NULL);

		/* True if there is a NULL inside, or a row inside and a NULL outside. */
		Expr *is_unknown = flake_make_comparison(at_least, has_null, has_value);

		result = make_orclause(
			list_make2(result, flake_make_case(is_unknown, (Expr *) makeBoolConst(false, true),
											   (Expr *) makeBoolConst(false, false))));
	}
	return result != NULL && negated ? make_notclause(result) : result;
}

static Expr *
make_not_false(Expr *condition)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = condition;
	test->booltesttype = IS_NOT_FALSE;
	test->location = -1;
	return (Expr *) test;
}

static bool
is_correlated_only_in_where(const Query *subquery)
{
	Query rest = *subquery;

	rest.jointree = makeFromExpr(subquery->jointree->fromlist, NULL);
	rest.targetList = NIL;
	return !flake_reaches_up((Node *) &rest, 1);
}

bool
flake_is_joinable_exists(Node *condition)
{
	const Query *subquery;

	if (!IsA(condition, SubLink) || ((SubLink *) condition)->subLinkType != EXISTS_SUBLINK)
		return false;
	subquery = (Query *) ((SubLink *) condition)->subselect;
	return flake_is_plain_select(subquery) && subquery->cteList == NIL &&
		   is_correlated_only_in_where(subquery);
}

/*
 * A row is NOT IN a subquery if each row of that has a comparison that is false. The engine runs
 * the anti join on IS NOT FALSE by hashing, but PostgreSQL would loop, and so is better left alone.
 */
static Query *
exclusion_subquery(const FlakeSite *site, const Membership *membership)
{
	FlakeScope scope = flake_scope_below(site->scope, membership->subquery);
	List *conditions = NIL;
	ListCell *cell;

	if (membership->nullable != NIL && !membership->has_engine_column &&
		!flake_reads_engine_table(&scope))
		return NULL;
	foreach(cell, membership->comparisons)
		conditions = lappend(conditions, list_member_ptr(membership->nullable, lfirst(cell))
											 ? make_not_false(lfirst(cell))
											 : lfirst(cell));
	return with_conditions(membership->subquery, conditions);
}

Expr *
flake_rewrite_membership(FlakeSite *site, SubLink *link, bool negated)
{
	Membership membership;
	Query *subquery = NULL;
	Expr *exists;

	negated ^= link->subLinkType == ALL_SUBLINK;
	if (link->subLinkType == EXISTS_SUBLINK)
		subquery = flake_reaches_up(link->subselect, 1) ? plain_subquery(link) : NULL;
	else if (!describe_membership(site, link, &membership))
		return NULL;
	else if (negated)
		subquery = exclusion_subquery(site, &membership);
	else if (flake_reaches_up(link->subselect, 1))
		subquery = with_conditions(membership.subquery, membership.comparisons);
	if (subquery == NULL)
		return NULL;
	subquery->targetList = NIL;
	if (!is_correlated_only_in_where(subquery) || flake_may_fail(site->scope, (Node *) subquery))
		return NULL;
	site->scope->rewrite->join_count++;
	exists = (Expr *) make_sublink(EXISTS_SUBLINK, subquery);
	return negated ? make_notclause(exists) : exists;
}
