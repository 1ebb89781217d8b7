/*
 * Gives each reader of a shared CTE a copy of its own. That computes only the reader's rows and
 * columns, takes its run-time filters, and need not be stored.
 *
 * A copy is a subquery with OFFSET 0. So as with the CTE, the planner moves none of the reader's
 * expressions into it, where they could fail for rows that the CTE does not return.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteManip.h"

#include "src/base/define_setting.h"
#include "src/scan/rewrite/cte_copies.h"
#include "src/scan/rewrite/cte_readers.h"
#include "src/scan/rewrite/join.h"
#include "src/scan/rewrite/repeatable.h"

/* In all copies for one name. CTEs that each read the one before twice would double at each step.
 */
#define MOST_COPIED_ENTRIES 128

typedef struct Search
{
	List *names;		/* of the open CTEs seen so far */
	const char *wanted; /* the name of those to copy, or NULL */
	int copied_entries;
} Search;

bool flake_copies_all_ctes;

void
flake_cte_copies_init(void)
{
	DefineCustomBoolVariable(
		"flake.debug_copy_ctes",
		"Gives each reader of a shared CTE a copy whatever that costs, for tests.", NULL,
		&flake_copies_all_ctes, false, PGC_USERSET, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
}

static void
give_copy(const CommonTableExpr *cte, const FlakeCteReader *reader)
{
	RangeTblEntry *entry = reader->entry;
	Query *copy = flake_filtered_cte(cte, copyObject((Query *) cte->ctequery), reader->conditions);

	copy->limitOffset = (Node *) flake_make_constant(INT8OID, Int64GetDatum(0));
	copy->limitOption = LIMIT_OPTION_COUNT;
	IncrementVarSublevelsUp((Node *) copy, (int) entry->ctelevelsup, 1);
	entry->rtekind = RTE_SUBQUERY;
	entry->subquery = copy;
	entry->ctename = NULL;
	entry->ctelevelsup = 0;
	entry->coltypes = entry->coltypmods = entry->colcollations = NIL;
}

/* The parser makes a cast of the 0 in a user's OFFSET 0. */
bool
flake_is_cte_copy(const RangeTblEntry *entry)
{
	const Const *offset =
		entry->rtekind == RTE_SUBQUERY ? (Const *) entry->subquery->limitOffset : NULL;

	return offset != NULL && IsA(offset, Const) && offset->constvalue == 0 && offset->location < 0;
}

/* A copy would be computed for each rescan, and how many there are is the least sure of estimates.
 */
static bool
any_may_be_rescanned(List *readers)
{
	ListCell *cell;

	foreach(cell, readers)
	{
		if (((FlakeCteReader *) lfirst(cell))->may_be_rescanned)
			return true;
	}
	return false;
}

/* Groups are few for their work, so copies of them pay only if the readers want different ones. */
static bool
may_pay(const Query *query, List *readers)
{
	ListCell *cell;

	if (flake_copies_all_ctes || (!query->hasAggs && query->groupClause == NIL))
		return true;
	foreach(cell, readers)
	{
		if (((FlakeCteReader *) lfirst(cell))->conditions == NIL)
			return false;
	}
	return true;
}

/* A query with a WITH is not merged with the one around it, so an empty CTE stays in the list. */
static void
leave_empty(CommonTableExpr *cte)
{
	Query *empty = makeNode(Query);

	empty->commandType = CMD_SELECT;
	empty->jointree = makeFromExpr(NIL, NULL);
	cte->ctequery = (Node *) empty;
	cte->cterefcount = 0;
}

static void
copy_cte(const FlakeScope *scope, CommonTableExpr *cte, Search *search)
{
	List *readers = flake_cte_readers(scope, cte);
	int most_entries =
		(MOST_COPIED_ENTRIES - search->copied_entries) / Max(list_length(readers), 1);
	int entries;
	ListCell *cell;

	if (!may_pay((Query *) cte->ctequery, readers) || any_may_be_rescanned(readers) ||
		flake_reaches_up(cte->ctequery, 1) || flake_may_fail(scope, cte->ctequery) ||
		!flake_is_repeatable(scope, (Query *) cte->ctequery, most_entries, &entries) ||
		!flake_has_privileges(scope->rewrite))
		return;
	foreach(cell, readers)
		give_copy(cte, lfirst(cell));
	search->copied_entries += entries * list_length(readers);
	leave_empty(cte);
}

/* Only through queries that run once, and not into expressions, since every statement comes here.
 */
static void
search_query(const FlakeScope *scope, Search *search)
{
	ListCell *cell;

	check_stack_depth();
	if (scope->query->hasRecursive)
		return;
	foreach(cell, scope->query->cteList)
	{
		CommonTableExpr *cte = lfirst(cell);
		FlakeScope body = flake_scope_below(scope, (Query *) cte->ctequery);

		search_query(&body, search);
		if (!flake_is_open_cte(scope, cte))
			continue;
		if (search->wanted == NULL && !list_member(search->names, makeString(cte->ctename)))
			search->names = lcons(makeString(cte->ctename), search->names);
		else if (search->wanted != NULL && strcmp(cte->ctename, search->wanted) == 0)
			copy_cte(scope, cte, search);
	}
	foreach(cell, scope->query->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);
		FlakeScope below = flake_scope_below(scope, entry->subquery);

		if (entry->rtekind == RTE_SUBQUERY && !entry->lateral)
			search_query(&below, search);
	}
}

List *
flake_open_cte_names(Query *statement)
{
	Search search = {0};

	search_query(&(FlakeScope){.query = statement}, &search);
	return search.names;
}

bool
flake_copy_ctes(FlakeRewrite *rewrite, const char *name)
{
	Search search = {.wanted = name};

	search_query(&(FlakeScope){rewrite, rewrite->statement, NULL}, &search);
	return search.copied_entries > 0;
}
