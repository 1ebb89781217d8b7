/*
 * PostgreSQL computes all rows of a CTE that is read twice, even if one reader wants this year and
 * the other the last. Here the CTE gets the condition "this year or the last", for each column that
 * all its readers restrict. The planner pushes that down as it would into any subquery, and the
 * readers keep their own conditions.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "src/scan/rewrite/build.h"
#include "src/scan/rewrite/cte_filter.h"

typedef struct Search
{
	const FlakeScope *scope;
	const CommonTableExpr *cte;
	List *readers; /* for each, its conditions as those of a query over the CTE alone */
} Search;

/*
 * Is the entry below this part of FROM? If so, "conditions" gets those that its rows must meet to
 * have any effect. A row that an outer join could replace by NULLs has an effect all the same.
 */
static bool
find_conditions(Node *from, int entry, List **conditions, bool *is_nullable)
{
	JoinExpr *join = (JoinExpr *) from;
	JoinType replaces;
	ListCell *cell;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
		return ((RangeTblRef *) from)->rtindex == entry;
	if (IsA(from, FromExpr))
	{
		foreach(cell, ((FromExpr *) from)->fromlist)
		{
			if (!find_conditions(lfirst(cell), entry, conditions, is_nullable))
				continue;
			if (!*is_nullable)
				*conditions = list_concat(*conditions, flake_conjuncts(((FromExpr *) from)->quals));
			return true;
		}
		return false;
	}
	if (find_conditions(join->larg, entry, conditions, is_nullable))
		replaces = JOIN_RIGHT;
	else if (find_conditions(join->rarg, entry, conditions, is_nullable))
		replaces = JOIN_LEFT;
	else
		return false;
	if (!*is_nullable && (join->jointype == JOIN_INNER || join->jointype == replaces))
		*conditions = list_concat(*conditions, flake_conjuncts(join->quals));
	*is_nullable |= join->jointype == replaces || join->jointype == JOIN_FULL;
	return true;
}

/* "column" gets the first Var. */
static bool
needs_more_than_a_column(Node *node, Var **column)
{
	Var *var = (Var *) node;

	if (node == NULL)
		return false;
	if (IsA(node, SubLink) || IsA(node, Aggref) || IsA(node, GroupingFunc))
		return true;
	if (!IsA(node, Var))
		return expression_tree_walker(node, needs_more_than_a_column, column);
	if (*column == NULL)
		*column = var;
	return var->varlevelsup > 0 || var->varattno <= 0 || !equal(var, *column);
}

/* The one column that a condition tests, or NULL. */
static Var *
tested_column(Node *condition)
{
	Var *column = NULL;

	return needs_more_than_a_column(condition, &column) ? NULL : column;
}

/* Those that could fail would meet rows inside the CTE that they do not meet outside. */
static List *
reader_conditions(const FlakeScope *scope, int entry)
{
	List *all = NIL;
	List *usable = NIL;
	bool is_nullable = false;
	ListCell *cell;

	/* MERGE keeps its join's condition where others have WHERE. */
	if (scope->query->commandType != CMD_MERGE)
		find_conditions((Node *) scope->query->jointree, entry, &all, &is_nullable);
	foreach(cell, all)
	{
		const Var *column = tested_column(lfirst(cell));

		if (column == NULL || column->varno != entry || flake_may_fail(scope, lfirst(cell)))
			continue;
		usable = lappend(usable, copyObject(lfirst(cell)));
		ChangeVarNodes(llast(usable), entry, 1, 0);
	}
	return usable;
}

static bool find_readers(Node *node, Search *search);

static void
search_query(const FlakeScope *scope, Search *search)
{
	const FlakeScope *parent = search->scope;
	const FlakeScope *definer;
	ListCell *cell;

	foreach(cell, scope->query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_CTE && flake_find_cte(scope, entry, &definer) == search->cte)
			search->readers =
				lappend(search->readers, reader_conditions(scope, foreach_current_index(cell) + 1));
	}
	search->scope = scope;
	query_tree_walker(scope->query, find_readers, search, QTW_IGNORE_JOINALIASES);
	search->scope = parent;
}

static bool
find_readers(Node *node, Search *search)
{
	FlakeScope below;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, find_readers, search);
	below = flake_scope_below(search->scope, (Query *) node);
	search_query(&below, search);
	return false;
}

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

		foreach(cell, (List *) lfirst(reader))
		{
			if (tested_column(lfirst(cell))->varattno == column)
				conditions = lappend(conditions, lfirst(cell));
		}
		if (conditions == NIL)
			return NULL;
		choices = list_append_unique(choices, flake_conjunction(conditions));
	}
	return list_length(choices) == 1 ? linitial(choices) : make_orclause(choices);
}

static Query *
filtered_query(const CommonTableExpr *cte, List *filters)
{
	Query *inner = (Query *) cte->ctequery;
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	for (int column = 0; column < list_length(cte->ctecolnames); column++)
	{
		TargetEntry *target = list_nth(inner->targetList, column);

		query->targetList =
			lappend(query->targetList, makeTargetEntry((Expr *) makeVarFromTargetEntry(1, target),
													   target->resno, target->resname, false));
	}
	IncrementVarSublevelsUp((Node *) inner, 1, 1);
	query->jointree = makeFromExpr(list_make1(flake_add_subquery_entry(query, inner, cte->ctename)),
								   flake_conjunction(filters));
	return query;
}

static bool
has_effect(Node *node, void *unused)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, has_effect, NULL);
	return ((Query *) node)->commandType != CMD_SELECT || ((Query *) node)->rowMarks != NIL ||
		   query_tree_walker((Query *) node, has_effect, NULL, 0);
}

/* MATERIALIZED asks for the CTE as it is written. One that is read once is inlined anyway. */
static bool
takes_filters(const FlakeScope *scope, const CommonTableExpr *cte)
{
	FlakeScope body = flake_scope_below(scope, (Query *) cte->ctequery);

	return cte->cterefcount > 1 && cte->ctematerialized == CTEMaterializeDefault &&
		   !scope->query->hasRecursive && flake_reads_engine_table(&body) &&
		   !has_effect(cte->ctequery, NULL) && !contain_volatile_functions(cte->ctequery);
}

void
flake_filter_ctes(const FlakeScope *scope)
{
	ListCell *cell;

	foreach(cell, scope->query->cteList)
	{
		CommonTableExpr *cte = lfirst(cell);
		Search search = {.cte = cte};
		List *filters = NIL;

		if (!takes_filters(scope, cte))
			continue;
		search_query(scope, &search);
		for (int column = 1; search.readers != NIL && column <= list_length(cte->ctecolnames);
			 column++)
		{
			Expr *filter = column_filter(search.readers, column);

			if (filter != NULL)
				filters = lappend(filters, filter);
		}
		if (filters == NIL)
			continue;
		cte->ctequery = (Node *) filtered_query(cte, filters);
		cte->ctematerialized = CTEMaterializeAlways;
	}
}
