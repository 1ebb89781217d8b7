/*
 * Finds the readers of a CTE, and which of its rows each one wants.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "src/scan/rewrite/cte_readers.h"
#include "src/scan/rewrite/join.h"

typedef struct Search
{
	const FlakeScope *scope;
	const CommonTableExpr *cte;
	List *readers;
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

Var *
flake_tested_column(Node *condition)
{
	Var *column = NULL;

	return needs_more_than_a_column(condition, &column) ? NULL : column;
}

/*
 * Those that could fail would meet rows inside the CTE that they do not meet outside. A volatile
 * one must not have rows taken from it.
 */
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
	if (contain_volatile_functions((Node *) all))
		return NIL;
	foreach(cell, all)
	{
		const Var *column = flake_tested_column(lfirst(cell));

		if (column == NULL || column->varno != entry || flake_may_fail(scope, lfirst(cell)))
			continue;
		usable = lappend(usable, copyObject(lfirst(cell)));
		ChangeVarNodes(llast(usable), entry, 1, 0);
	}
	return usable;
}

static bool
is_joined_exists(const FlakeScope *scope)
{
	ListCell *cell;

	foreach(cell, flake_conjuncts(scope->parent->query->jointree->quals))
	{
		Node *test =
			is_notclause(lfirst(cell)) ? (Node *) get_notclausearg(lfirst(cell)) : lfirst(cell);

		if (IsA(test, SubLink) && ((SubLink *) test)->subselect == (Node *) scope->query)
			return flake_is_joinable_exists(test);
	}
	return false;
}

static bool
may_be_rescanned(const FlakeScope *scope, const FlakeScope *definer)
{
	for (; scope != definer; scope = scope->parent)
	{
		if (scope->query->hasRecursive ||
			(flake_reaches_up((Node *) scope->query, 1) && !is_joined_exists(scope)))
			return true;
	}
	return false;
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
		RangeTblEntry *entry = lfirst(cell);
		FlakeCteReader *reader;

		if (entry->rtekind != RTE_CTE || flake_find_cte(scope, entry, &definer) != search->cte)
			continue;
		reader = palloc(sizeof(FlakeCteReader));
		*reader = (FlakeCteReader){entry, reader_conditions(scope, foreach_current_index(cell) + 1),
								   may_be_rescanned(scope, definer)};
		search->readers = lappend(search->readers, reader);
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

List *
flake_cte_readers(const FlakeScope *scope, const CommonTableExpr *cte)
{
	Search search = {.cte = cte};

	search_query(scope, &search);
	return search.readers;
}

/* MATERIALIZED asks for the CTE as it is written. One that is read once is inlined anyway. */
bool
flake_is_open_cte(const FlakeScope *scope, const CommonTableExpr *cte)
{
	FlakeScope body = flake_scope_below(scope, (Query *) cte->ctequery);

	return cte->cterefcount > 1 && cte->ctematerialized == CTEMaterializeDefault &&
		   !scope->query->hasRecursive && flake_reads_engine_table(&body);
}

Query *
flake_filtered_cte(const CommonTableExpr *cte, Query *inner, List *filters)
{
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
