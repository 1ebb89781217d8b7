/*
 * SQL leaves open which rows a LIMIT takes, how ties are numbered, and which of several equal
 * values stands for them. All readers of a CTE see one choice, so a CTE that has any must stay
 * shared.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "src/scan/rewrite/repeatable.h"
#include "src/scan/rewrite/total_calls.h"

typedef struct Search
{
	const FlakeScope *scope;
	const FlakeScope *origin;
	int entries_left;
} Search;

static bool has_choice(Node *node, Search *search);

/* Unlike 1.0 and 1.00, 0 and -0, or a and A under some collations. */
static bool
has_one_spelling(Node *expr)
{
	int32 modifier = exprTypmod(expr);
	Oid collation = exprCollation(expr);

	if (OidIsValid(collation) && !get_collation_isdeterministic(collation))
		return false;
	switch (getBaseTypeAndTypmod(exprType(expr), &modifier))
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case UUIDOID:
		case BYTEAOID:
		case TEXTOID:
		case VARCHAROID:
			return true;
		case NUMERICOID:
		case BPCHAROID:
			return modifier >= 0;
		default:
			return false;
	}
}

/* Those that return an exact number do not depend on the order of their rows. */
static bool
aggregate_has_choice(const Aggref *call)
{
	Node *argument = call->args ? (Node *) linitial_node(TargetEntry, call->args)->expr : NULL;

	if (flake_picks_extreme(call->aggfnoid))
		return !has_one_spelling(argument);
	if (call->aggtype == NUMERICOID)
		return call->aggdistinct != NIL && !has_one_spelling(argument);
	return call->aggtype != INT8OID && call->aggtype != INT4OID && call->aggtype != BOOLOID;
}

static bool
merges_rows(Node *operation)
{
	const SetOperationStmt *set = (SetOperationStmt *) operation;

	return operation != NULL && IsA(operation, SetOperationStmt) &&
		   (set->op != SETOP_UNION || !set->all || merges_rows(set->larg) ||
			merges_rows(set->rarg));
}

static bool
has_ambiguous_key(const Query *query)
{
	bool all_are_keys = merges_rows(query->setOperations);
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		const TargetEntry *target = lfirst(cell);

		if ((all_are_keys || target->ressortgroupref != 0) &&
			!has_one_spelling((Node *) target->expr))
			return true;
	}
	return false;
}

/* A reader may rely on the order of a sorted CTE, in which ties are a choice. */
static bool
query_has_choice(const FlakeScope *parent, Query *query, Search *search)
{
	const FlakeScope *caller = search->scope;
	FlakeScope scope = flake_scope_below(parent, query);
	bool found;

	if (query->sortClause != NIL || query->limitCount != NULL ||
		(query->limitOffset != NULL && flake_constant_limit(query->limitOffset) != 0) ||
		query->hasDistinctOn || query->hasWindowFuncs || has_ambiguous_key(query))
		return true;
	search->scope = &scope;
	found = query_tree_walker(query, has_choice, search,
							  QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_CTE_SUBQUERIES);
	search->scope = caller;
	return found;
}

/* A CTE from outside that is computed once gives all copies the same rows. */
static bool
cte_has_choice(const RangeTblEntry *entry, Search *search)
{
	const FlakeScope *definer;
	const CommonTableExpr *cte = flake_find_cte(search->scope, entry, &definer);
	bool is_shared = cte->ctematerialized == CTEMaterializeAlways ||
					 (cte->ctematerialized == CTEMaterializeDefault && cte->cterefcount > 1);

	for (const FlakeScope *outside = search->origin; is_shared && outside != NULL;
		 outside = outside->parent)
	{
		if (outside == definer)
			return false;
	}
	return query_has_choice(definer, (Query *) cte->ctequery, search);
}

static bool
has_choice(Node *node, Search *search)
{
	const RangeTblEntry *entry = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_has_choice(search->scope, (Query *) node, search);
	if (IsA(node, Aggref) && aggregate_has_choice((Aggref *) node))
		return true;
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, has_choice, search);
	if (--search->entries_left < 0)
		return true;
	if (entry->rtekind == RTE_CTE)
		return cte_has_choice(entry, search);

	/* No snapshot holds a sequence still. */
	return entry->rtekind == RTE_RELATION && entry->relkind == RELKIND_SEQUENCE;
}

bool
flake_is_repeatable(const FlakeScope *scope, Query *query, int most_entries, int *entries)
{
	Search search = {scope, scope, most_entries};
	bool is_repeatable = !query_has_choice(scope, query, &search);

	*entries = most_entries - search.entries_left;
	return is_repeatable;
}
