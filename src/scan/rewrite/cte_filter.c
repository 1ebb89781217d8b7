/*
 * PostgreSQL computes all rows of a CTE that is read twice, even if one reader wants this year and
 * the other the last. Here the CTE gets the condition "this year or the last", for each column that
 * all its readers restrict. The planner pushes that down as it would into any subquery, and the
 * readers keep their own conditions.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "src/scan/rewrite/build.h"
#include "src/scan/rewrite/cte_filter.h"
#include "src/scan/rewrite/cte_readers.h"

/* NULL if some reader takes any value of the column. */
static Expr *
column_filter(List *readers, int column)
{
	List *choices = NIL;
	ListCell *reader;
	ListCell *cell;

	foreach(reader, readers)
	{
		List *conditions = NIL;

		foreach(cell, ((FlakeCteReader *) lfirst(reader))->conditions)
		{
			if (flake_tested_column(lfirst(cell))->varattno == column)
				conditions = lappend(conditions, lfirst(cell));
		}
		if (conditions == NIL)
			return NULL;
		choices = list_append_unique(choices, flake_conjunction(conditions));
	}
	return list_length(choices) == 1 ? linitial(choices) : make_orclause(choices);
}

static bool
has_effect(Node *node, void *unused)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, has_effect, NULL);
	return ((Query *) node)->commandType != CMD_SELECT || ((Query *) node)->rowMarks != NIL ||
		   query_tree_walker((Query *) node, has_effect, NULL, 0);
}

static bool
takes_filters(const FlakeScope *scope, const CommonTableExpr *cte)
{
	return flake_is_open_cte(scope, cte) && !has_effect(cte->ctequery, NULL) &&
		   !contain_volatile_functions(cte->ctequery);
}

void
flake_filter_ctes(const FlakeScope *scope)
{
	ListCell *cell;

	foreach(cell, scope->query->cteList)
	{
		CommonTableExpr *cte = lfirst(cell);
		List *readers;
		List *filters = NIL;

		if (!takes_filters(scope, cte))
			continue;
		readers = flake_cte_readers(scope, cte);
		for (int column = 1; readers != NIL && column <= list_length(cte->ctecolnames); column++)
		{
			Expr *filter = column_filter(readers, column);

			if (filter != NULL)
				filters = lappend(filters, filter);
		}
		if (filters == NIL)
			continue;
		cte->ctequery = (Node *) flake_filtered_cte(cte, (Query *) cte->ctequery, filters);
		cte->ctematerialized = CTEMaterializeAlways;
	}
}
