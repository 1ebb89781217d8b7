/*
 * Pieces of query trees.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"

#include "src/history/stream/build.h"

Query *
flake_select_from(RangeTblEntry *entry)
{
	Query *query = makeNode(Query);
	RangeTblRef *reference = makeNode(RangeTblRef);

	reference->rtindex = 1;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->rtable = entry != NULL ? list_make1(entry) : NIL;
	query->jointree = makeFromExpr(entry != NULL ? list_make1(reference) : NIL, NULL);
	return query;
}

RangeTblEntry *
flake_subquery_entry(Query *query, const Alias *names)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);

	entry->rtekind = RTE_SUBQUERY;
	entry->subquery = query;
	entry->eref = makeAlias(names->aliasname, list_copy(names->colnames));
	return entry;
}

void
flake_add_column(Query *query, Expr *value)
{
	AttrNumber number = (AttrNumber) (list_length(query->targetList) + 1);

	query->targetList = lappend(query->targetList, makeTargetEntry(value, number, "column", false));
}

Expr *
flake_text_constant(const char *value)
{
	return (Expr *) makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1, CStringGetTextDatum(value),
							  false, false);
}
