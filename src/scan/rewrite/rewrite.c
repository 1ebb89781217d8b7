/*
 * Goes through a statement's queries, from the innermost out, and chooses between the rewritten
 * statement and one that keeps its subqueries on indexes.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "jit/jit.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "src/scan/plan/demand.h"
#include "src/scan/plan/plan.h"
#include "src/scan/rewrite/cte_filter.h"
#include "src/scan/rewrite/join.h"
#include "src/scan/rewrite/rewrite.h"
#include "src/scan/rewrite/row_order.h"

static void rewrite_query(const FlakeScope *scope, bool is_cursor);

/* Which children a table has is known only after planning, so any counts as a heap table. */
static bool
may_have_heap_rows(const Query *query, Index number)
{
	const RangeTblEntry *entry = rt_fetch(number, query->rtable);

	return entry->rtekind != RTE_RELATION || (entry->inh && has_subclass(entry->relid)) ||
		   !flake_entry_is_table(query->rtable, number);
}

/*
 * A heap row that changed meanwhile is tested again, and could then need another row of a join.
 * This foresees FlakeDemand.is_rechecked.
 */
static bool
may_recheck_rows(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rowMarks)
	{
		if (may_have_heap_rows(query, lfirst_node(RowMarkClause, cell)->rti))
			return true;
	}
	return query->commandType != CMD_SELECT && query->commandType != CMD_INSERT &&
		   (query->resultRelation == 0 || may_have_heap_rows(query, query->resultRelation));
}

static bool
is_positioned(const Query *query)
{
	ListCell *cell;

	foreach(cell, flake_conjuncts(query->jointree->quals))
	{
		if (IsA(lfirst(cell), CurrentOfExpr))
			return true;
	}
	return false;
}

/* A join would lose the order of FROM, and a cursor its use for WHERE CURRENT OF. */
static bool
takes_joins(const FlakeScope *scope, bool is_cursor)
{
	const Query *query = scope->query;

	if (query->commandType == CMD_UPDATE || query->commandType == CMD_DELETE)
		return !is_positioned(query);
	if (query->commandType != CMD_SELECT || flake_shows_row_order(scope))
		return false;
	return !is_cursor || query->hasAggs || flake_streamed_entry(query) == NULL;
}

static bool
rewrite_below(Node *node, FlakeScope *scope)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		FlakeScope below = flake_scope_below(scope, (Query *) node);

		rewrite_query(&below, false);
		return false;
	}
	return expression_tree_walker(node, rewrite_below, scope);
}

static void
rewrite_query(const FlakeScope *scope, bool is_cursor)
{
	Query *query = scope->query;
	FlakeScope own = *scope;
	ListCell *cell;

	check_stack_depth();
	if ((!query->hasSubLinks && query->cteList == NIL && query->commandType != CMD_SELECT &&
		 list_length(query->rtable) == 1) ||
		may_recheck_rows(query))
		return;
	flake_filter_ctes(scope);
	rewrite_below((Node *) query->cteList, &own);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);
		FlakeScope below = flake_scope_below(scope, entry->subquery);

		if (entry->rtekind == RTE_SUBQUERY)
			rewrite_query(&below, is_cursor && entry == flake_streamed_entry(query));
	}
	if (!query->hasSubLinks)
		return;
	query_tree_walker(query, rewrite_below, &own, QTW_IGNORE_RC_SUBQUERIES);
	if (takes_joins(scope, is_cursor))
		flake_rewrite_clauses(scope);
}

static PlannedStmt *
finish_statement(PlannedStmt *statement, const FlakeRewrite *rewrite)
{
	statement->dependsOnRole |= rewrite->depends_on_role;

	/* The planner charges a fallback for every row, which is no reason to compile the plan. */
	if (rewrite->has_fallback)
		statement->jitFlags = PGJIT_NONE;
	return statement;
}

PlannedStmt *
flake_rewrite_and_plan(planner_hook_type plan, Query *query, const char *text, int cursor_options,
					   ParamListInfo parameters)
{
	FlakeRewrite rewrite = {.statement = query,
							.knows_parameters = parameters != NULL,
							.spares_indexed = !flake_engine_is_forced()};
	FlakeScope scope = {&rewrite, query, NULL};
	bool is_cursor = (cursor_options & CURSOR_OPT_FAST_PLAN) != 0;
	PlannedStmt *correlated;
	PlannedStmt *joined;

	if (flake_planner_mode() != FLAKE_ENGINE_OFF)
		rewrite_query(&scope, is_cursor);
	if (!rewrite.has_spared)
		return finish_statement(plan(query, text, cursor_options, parameters), &rewrite);

	/* What costs less than reading the smallest large table is not worth planning twice. */
	correlated =
		finish_statement(plan(copyObject(query), text, cursor_options, parameters), &rewrite);
	if (correlated->planTree->total_cost < FLAKE_SMALL_TABLE_ROWS * cpu_tuple_cost)
		return correlated;
	rewrite.spares_indexed = false;
	rewrite.join_count = 0;
	rewrite_query(&scope, is_cursor);
	if (rewrite.join_count == 0)
		return correlated;
	joined = finish_statement(plan(query, text, cursor_options, parameters), &rewrite);
	return joined->planTree->total_cost < correlated->planTree->total_cost ? joined : correlated;
}
