/*
 * Finds a subquery's correlation, and joins the subquery on it.
 *
 * A subquery in FROM is as deep as one in an expression, so nothing in it needs renumbering, and it
 * keeps its range table with the privileges and policies. The join is always a left join. The
 * planner makes it an inner join if a condition rejects the rows without a match.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "parser/parse_clause.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "src/base/compat.h"
#include "src/scan/rewrite/join.h"

/* An equality between an expression of the subquery and one of the outer row. */
typedef struct Key
{
	OpExpr *equality;
	ListCell *inner; /* among its arguments */
	SortGroupClause *grouping;
} Key;

static bool
reaches_up(Node *node, int *levels)
{
	bool reaches;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return (int) ((Var *) node)->varlevelsup >= *levels;
	if ((IsA(node, Aggref) && (int) ((Aggref *) node)->agglevelsup >= *levels) ||
		(IsA(node, GroupingFunc) && (int) ((GroupingFunc *) node)->agglevelsup >= *levels))
		return true;
	if (!IsA(node, Query))
		return expression_tree_walker(node, reaches_up, levels);
	++*levels;
	reaches = query_tree_walker((Query *) node, reaches_up, levels, 0);
	--*levels;
	return reaches;
}

bool
flake_reaches_up(Node *node, int levels)
{
	return query_or_expression_tree_walker(node, reaches_up, &levels, 0);
}

static List *
take_correlated(Node **condition)
{
	List *taken = NIL;

	if (flake_reaches_up(*condition, 1))
	{
		taken = list_make1(*condition);
		*condition = NULL;
	}
	return taken;
}

/* Those on the nullable side of an outer join must stay there. */
static List *
take_join_conditions(Node *tree)
{
	List *taken = NIL;
	ListCell *cell;

	if (IsA(tree, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) tree;

		if (join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT)
			taken = take_join_conditions(join->larg);
		if (join->jointype == JOIN_INNER)
			taken = list_concat(list_concat(taken, take_join_conditions(join->rarg)),
								take_correlated(&join->quals));
	}
	else if (IsA(tree, FromExpr))
	{
		foreach(cell, ((FromExpr *) tree)->fromlist)
			taken = list_concat(taken, take_join_conditions(lfirst(cell)));
	}
	return taken;
}

void
flake_gather_conditions(Query *subquery)
{
	List *conditions = take_join_conditions((Node *) subquery->jointree);

	subquery->jointree->quals =
		flake_conjunction(list_concat(conditions, flake_conjuncts(subquery->jointree->quals)));
}

/* Takes the conditions that refer to the outer query out, with the common factors of each OR. */
static List *
take_correlation(Query *subquery)
{
	List *local = NIL;
	List *correlated = NIL;
	ListCell *cell;

	flake_gather_conditions(subquery);
	foreach(cell,
			flake_conjuncts((Node *) canonicalize_qual((Expr *) subquery->jointree->quals, false)))
	{
		List **list = flake_reaches_up(lfirst(cell), 1) ? &correlated : &local;

		*list = lappend(*list, lfirst(cell));
	}
	subquery->jointree->quals = flake_conjunction(local);
	return correlated;
}

static bool
is_outer_only(Node *expr)
{
	return !contain_vars_of_level(expr, 0) && !checkExprHasSubLink(expr) &&
		   !flake_reaches_up(expr, 2) && !contain_aggs_of_level(expr, 1);
}

/*
 * An outer value must equal at most one group. An operator family promises that, but does not keep
 * its promise between timestamps with and without a zone, whose comparisons are not immutable.
 */
static SortGroupClause *
grouping_for(const OpExpr *equality, bool inner_is_left)
{
	Oid type = exprType(inner_is_left ? linitial(equality->args) : lsecond(equality->args));
	SortGroupClause *grouping = makeNode(SortGroupClause);

	if (!op_mergejoinable(equality->opno, type) || !op_strict(equality->opno) ||
		op_volatile(equality->opno) != PROVOLATILE_IMMUTABLE)
		return NULL;
	grouping->sortop = get_ordering_op_for_equality_op(equality->opno, inner_is_left);
	grouping->eqop = get_equality_op_for_ordering_op(grouping->sortop, NULL);
	if (!OidIsValid(grouping->eqop))
		return NULL;
	grouping->hashable = op_hashjoinable(grouping->eqop, type);
	return grouping;
}

static bool
find_key(Node *condition, Key *key)
{
	OpExpr *equality = (OpExpr *) condition;

	if (!IsA(condition, OpExpr) || list_length(equality->args) != 2)
		return false;
	for (int side = 0; side < 2; side++)
	{
		ListCell *inner = list_nth_cell(equality->args, side);

		if (contain_vars_of_level(lfirst(inner), 0) && !flake_reaches_up(lfirst(inner), 1) &&
			is_outer_only(list_nth(equality->args, 1 - side)))
		{
			*key = (Key){equality, inner, grouping_for(equality, side == 0)};
			return key->grouping != NULL;
		}
	}
	return false;
}

/* Adds the key's inner side to the targets, under the collation of the comparison. */
static TargetEntry *
add_key_target(Query *subquery, const Key *key, List **groupings)
{
	Expr *expr = lfirst(key->inner);
	TargetEntry *target =
		flake_add_target(subquery, canonicalize_ec_expression(expr, exprType((Node *) expr),
															  key->equality->inputcollid));

	key->grouping->tleSortGroupRef = assignSortGroupRef(target, subquery->targetList);
	*groupings = list_append_unique(*groupings, key->grouping);
	return target;
}

/* Two equalities could put one expression into different groups, as citext's and text's do. */
static bool
has_conflicting_keys(List *groupings)
{
	Bitmapset *seen = NULL;
	ListCell *cell;

	foreach(cell, groupings)
		seen = bms_add_member(seen, (int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef);
	return bms_num_members(seen) != list_length(groupings);
}

/* The subquery's entry will be the next in the range table, and the join's the one after it. */
static int
subquery_index(const FlakeKeyedJoin *join)
{
	return list_length(join->site->scope->query->rtable) + 1;
}

static Expr *
column_above_join(const FlakeKeyedJoin *join, TargetEntry *target)
{
	Var *column = makeVarFromTargetEntry(subquery_index(join), target);

	flake_set_nulling_join(column, subquery_index(join) + 1);
	return (Expr *) column;
}

Expr *
flake_join_column(FlakeKeyedJoin *join, Expr *expr)
{
	join->subquery->hasAggs |= IsA(expr, Aggref);
	return column_above_join(join, flake_add_target(join->subquery, expr));
}

FlakeKeyedJoin *
flake_begin_join(FlakeSite *site, Query *subquery)
{
	FlakeKeyedJoin *join = palloc(sizeof(FlakeKeyedJoin));
	ListCell *cell;

	*join = (FlakeKeyedJoin){.site = site, .subquery = subquery, .targets = subquery->targetList};
	subquery->targetList = NIL;
	subquery->sortClause = NIL;
	foreach(cell, take_correlation(subquery))
	{
		Node *condition = lfirst(cell);
		Key key;

		if (find_key(condition, &key))
		{
			Var *column = makeVarFromTargetEntry(subquery_index(join),
												 add_key_target(subquery, &key, &join->keys));

			column->varlevelsup = 1;
			lfirst(key.inner) = column;
		}
		else if (!is_outer_only(condition))
			return NULL;
		join->conditions = lappend(join->conditions, flake_shift_levels(condition, -1));
	}
	if (join->keys == NIL || has_conflicting_keys(join->keys))
		return NULL;
	subquery->groupClause = join->keys;
	join->match =
		flake_make_null_test(column_above_join(join, linitial(subquery->targetList)), IS_NOT_NULL);
	return join;
}

bool
flake_can_join(FlakeKeyedJoin *join)
{
	const FlakeScope *scope = join->site->scope;

	return !flake_reaches_up((Node *) join->subquery, 1) &&
		   !flake_may_fail(scope, (Node *) join->subquery) &&
		   !flake_may_fail(scope, (Node *) join->conditions);
}

void
flake_finish_join(FlakeKeyedJoin *join)
{
	FlakeSite *site = join->site;
	Query *query = site->scope->query;
	Node *rows = (Node *) makeFromExpr(site->from->fromlist, NULL);
	Node *keys = (Node *) flake_add_subquery_entry(query, join->subquery, "subquery");

	site->from->fromlist =
		list_make1(flake_add_left_join(query, rows, keys, flake_conjunction(join->conditions)));
	site->matches = lappend(site->matches, join->match);
	site->scope->rewrite->join_count++;
}

bool
flake_is_plain_select(const Query *query)
{
	return !query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL &&
		   query->havingQual == NULL && !query->hasWindowFuncs && !query->hasTargetSRFs &&
		   query->setOperations == NULL && query->rowMarks == NIL && !query->hasDistinctOn &&
		   query->limitOffset == NULL;
}

/* Would each key's rows come out the same if all keys went through it at once? */
static bool
can_take_keys(const Query *query)
{
	return (query->groupClause != NIL || (!query->hasAggs && query->havingQual == NULL)) &&
		   query->groupingSets == NIL && !query->hasWindowFuncs && !query->hasDistinctOn &&
		   query->limitCount == NULL && query->limitOffset == NULL;
}

/* Makes the inner side of each equality a column and a key of the subquery, in entry 1. */
static bool
expose_keys(Query *subquery, List *correlation)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, correlation)
	{
		Key key;

		if (find_key(lfirst(cell), &key))
			lfirst(key.inner) = makeVarFromTargetEntry(1, add_key_target(subquery, &key, &keys));
		else if (!is_outer_only(lfirst(cell)))
			return false;
	}
	if (subquery->groupClause != NIL)
		subquery->groupClause = list_concat_unique(subquery->groupClause, keys);
	if (subquery->distinctClause != NIL)
		subquery->distinctClause = list_concat_unique(subquery->distinctClause, keys);
	subquery->sortClause = NIL;
	return !has_conflicting_keys(subquery->groupClause) &&
		   !has_conflicting_keys(subquery->distinctClause);
}

Query *
flake_wrap_subquery(Query *subquery)
{
	Query *wrapper = makeNode(Query);
	List *correlation = take_correlation(subquery);
	ListCell *cell;

	foreach(cell, subquery->targetList)
	{
		TargetEntry *target = lfirst(cell);

		if (!target->resjunk)
			flake_add_target(wrapper, (Expr *) makeVarFromTargetEntry(1, target));
	}
	if (flake_reaches_up((Node *) subquery, 1) ||
		(correlation != NIL && !(can_take_keys(subquery) && expose_keys(subquery, correlation))))
		return NULL;

	/* The CTEs that it reads are a level further up now. */
	IncrementVarSublevelsUp((Node *) subquery, 1, 1);
	wrapper->commandType = CMD_SELECT;
	wrapper->canSetTag = true;
	wrapper->jointree =
		makeFromExpr(list_make1(flake_add_subquery_entry(wrapper, subquery, "subquery")),
					 flake_conjunction(correlation));
	return wrapper;
}
