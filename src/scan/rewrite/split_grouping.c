/*
 * Splits a grouped query in two, so that a subquery in HAVING or the select list can be joined to
 * the groups. The lower query returns the keys and aggregates, and the upper one does the rest.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "src/base/compat.h"
#include "src/scan/rewrite/join.h"

typedef struct Split
{
	Query *lower;
	int key_count; /* its first targets */
	int depth;	   /* of subqueries, where the walk is */
	bool refused;
} Split;

static bool
is_key(Node *node, const Split *split)
{
	for (int index = 0; index < split->key_count; index++)
		if (equal(list_nth_node(TargetEntry, split->lower->targetList, index)->expr, node))
			return true;
	return false;
}

static bool
is_computed_below(Node *node, const Split *split)
{
	if (IsA(node, Var))
		return (int) ((Var *) node)->varlevelsup == split->depth;
	if (IsA(node, Aggref))
		return (int) ((Aggref *) node)->agglevelsup == split->depth;
	if (IsA(node, GroupingFunc))
		return (int) ((GroupingFunc *) node)->agglevelsup == split->depth;
	return split->depth == 0 && !IsA(node, Const) && is_key(node, split);
}

/*
 * A column that is no key depends on a primary key, or is a key under another name, through a join.
 * The second cannot be told from its value in the lower query.
 */
static Node *
refer_to_lower(Node *node, Split *split)
{
	if (node == NULL)
		return NULL;
	if (is_computed_below(node, split))
	{
		Node *expr = split->depth > 0 ? flake_shift_levels(node, -split->depth) : node;
		Var *column = makeVarFromTargetEntry(1, flake_add_target(split->lower, (Expr *) expr));

		if (column->vartype == RECORDOID || (split->depth > 0 && checkExprHasSubLink(expr)) ||
			(IsA(expr, Var) && !is_key(expr, split) && split->lower->constraintDeps == NIL))
			split->refused = true;
		column->varlevelsup = split->depth;
		return (Node *) column;
	}
	if (!IsA(node, Query))
		return expression_tree_mutator(node, refer_to_lower, split);
	split->depth++;
	node = (Node *) query_tree_mutator((Query *) node, refer_to_lower, split, 0);
	split->depth--;
	return node;
}

/* Moves the references to the query's own CTEs a level up, where "depth" is that of the walk. */
static bool
lift_cte_references(Node *node, int *depth)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *entry = (RangeTblEntry *) node;

		if (entry->rtekind == RTE_CTE && (int) entry->ctelevelsup == *depth)
			entry->ctelevelsup++;
		return false;
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, lift_cte_references, depth);
	++*depth;
	query_tree_walker((Query *) node, lift_cte_references, depth, QTW_EXAMINE_RTES_BEFORE);
	--*depth;
	return false;
}

/* A copy with only FROM, WHERE and GROUP BY, which returns the keys. */
static Query *
lower_query(Query *query)
{
	Query *lower = makeNode(Query);
	ListCell *cell;

	*lower = *query;
	lower->targetList = lower->cteList = lower->windowClause = NIL;
	lower->sortClause = lower->distinctClause = NIL;
	lower->limitCount = lower->limitOffset = NULL;
	lower->limitOption = LIMIT_OPTION_COUNT;
	lower->hasWindowFuncs = lower->hasDistinctOn = false;
	lower->hasRecursive = lower->hasModifyingCTE = false;
	foreach(cell, query->targetList)
	{
		TargetEntry *target = flatCopyTargetEntry(lfirst(cell));

		if (get_sortgroupref_clause_noerr(target->ressortgroupref, query->groupClause) == NULL)
			continue;
		target->resno = (AttrNumber) (list_length(lower->targetList) + 1);
		lower->targetList = lappend(lower->targetList, target);
	}
	return copyObject(lower);
}

/* Such a key cannot be told from the same constant elsewhere. */
static bool
has_nullable_constant(const Query *lower)
{
	ListCell *cell;

	foreach(cell, lower->groupingSets ? lower->targetList : NIL)
	{
		if (IsA(lfirst_node(TargetEntry, cell)->expr, Const))
			return true;
	}
	return false;
}

Query *
flake_split_grouping(const Query *query)
{
	Query *upper;
	Split split = {0};
	List *conditions[2] = {NIL, NIL}; /* without and with subqueries */
	int depth = -1;
	ListCell *cell;

	if (query->hasTargetSRFs ||
		!checkExprHasSubLink((Node *) list_make2(query->targetList, query->havingQual)))
		return NULL;
	upper = makeNode(Query);
	*upper = *query;
	split.lower = lower_query(upper);
	split.key_count = list_length(split.lower->targetList);
	foreach(cell, flake_conjuncts(copyObject(query->havingQual)))
	{
		List **list = &conditions[checkExprHasSubLink(lfirst(cell))];

		*list = lappend(*list, lfirst(cell));
	}
	split.lower->havingQual = flake_conjunction(conditions[0]);
	upper->targetList = (List *) refer_to_lower((Node *) copyObject(query->targetList), &split);
	upper->jointree = makeFromExpr(NIL, refer_to_lower(flake_conjunction(conditions[1]), &split));
	if (split.refused || has_nullable_constant(split.lower))
		return NULL;

	IncrementVarSublevelsUp((Node *) split.lower, 1, 1);
	lift_cte_references((Node *) split.lower, &depth);
	upper->rtable = NIL;
	flake_clear_privileges(upper);
	flake_clear_group_entry(upper);
	upper->hasAggs = upper->groupDistinct = false;
	upper->groupClause = upper->groupingSets = NIL;
	upper->havingQual = NULL;
	upper->jointree->fromlist = list_make1(flake_add_subquery_entry(upper, split.lower, "groups"));
	return upper;
}
