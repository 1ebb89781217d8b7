/*
 * SQL does not promise that a query keeps the order of its FROM, but PostgreSQL does keep it where
 * there is no join, and ARRAY(SELECT ... FROM unnest(...)) relies on that.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "src/scan/rewrite/row_order.h"

static RangeTblEntry *
sole_entry(const Query *query)
{
	List *from = query->jointree->fromlist;

	if (list_length(from) != 1 || !IsA(linitial(from), RangeTblRef))
		return NULL;
	return rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable);
}

RangeTblEntry *
flake_streamed_entry(const Query *query)
{
	if (query->sortClause != NIL || query->groupClause != NIL || query->distinctClause != NIL)
		return NULL;
	return sole_entry(query);
}

static bool
has_order(const FlakeScope *scope, const RangeTblEntry *entry)
{
	const FlakeScope *parent = scope;
	FlakeScope below;
	Query *query;

	check_stack_depth();
	if (entry == NULL)
		return false;
	if (entry->rtekind != RTE_SUBQUERY && entry->rtekind != RTE_CTE)
		return entry->rtekind == RTE_FUNCTION || entry->rtekind == RTE_TABLEFUNC ||
			   entry->rtekind == RTE_VALUES;
	query = entry->rtekind == RTE_CTE ? (Query *) flake_find_cte(scope, entry, &parent)->ctequery
									  : entry->subquery;
	below = flake_scope_below(parent, query);
	return query->sortClause != NIL ||
		   (query->commandType == CMD_SELECT && !query->hasAggs &&
			(query->hasTargetSRFs || has_order(&below, flake_streamed_entry(query))));
}

/* The built-in ones that return an exact number or a truth value do not. */
static bool
has_aggregate_that_shows_order(Node *node, void *unused)
{
	const Aggref *aggregate = (Aggref *) node;
	Oid type;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_walker(node, has_aggregate_that_shows_order, NULL);
	type = aggregate->aggtype;
	return aggregate->aggorder == NIL && aggregate->aggdistinct == NIL &&
		   (aggregate->aggfnoid >= FirstGenbkiObjectId ||
			(type != INT4OID && type != INT8OID && type != NUMERICOID && type != BOOLOID));
}

static bool
has_unordered_window(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->windowClause)
	{
		if (lfirst_node(WindowClause, cell)->orderClause == NIL)
			return true;
	}
	return false;
}

static bool
result_shows_order(const Query *query)
{
	if (query->hasAggs)
		return has_aggregate_that_shows_order(
			(Node *) list_make2(query->targetList, query->havingQual), NULL);
	return flake_streamed_entry(query) != NULL || query->hasDistinctOn ||
		   has_unordered_window(query);
}

bool
flake_shows_row_order(const FlakeScope *scope)
{
	return result_shows_order(scope->query) && has_order(scope, sole_entry(scope->query));
}
