/*
 * Goes through a statement's queries, from the innermost out. Where a rewrite may not pay, it plans
 * the statement both ways: with subqueries on indexes or joined, and with CTEs shared or copied.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "jit/jit.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "src/scan/plan/demand.h"
#include "src/scan/plan/planning.h"
#include "src/scan/rewrite/cte_copies.h"
#include "src/scan/rewrite/cte_filter.h"
#include "src/scan/rewrite/join.h"
#include "src/scan/rewrite/rewrite.h"
#include "src/scan/rewrite/row_order.h"

/*
 * Planning takes some 10,000 times cpu_operator_cost for an entry of the range table. Further plans
 * may take a small part of what the statement costs, and must promise a clear gain.
 */
#define LEAST_COST_PER_ENTRY 400000.0
#define MOST_PLANS 8
#define MOST_COST_OF_COPIES 0.9

typedef struct Planner
{
	planner_hook_type plan;
	const char *text;
	int cursor_options;
	ParamListInfo parameters;
} Planner;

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
plan_rewritten(const Planner *planner, Query *query, const FlakeRewrite *rewrite, Cost *cost)
{
	PlannedStmt *statement;

	flake_planning.cte_surcharge = 0;
	statement = planner->plan(query, planner->text, planner->cursor_options, planner->parameters);
	*cost = statement->planTree->total_cost - flake_planning.cte_surcharge;
	statement->dependsOnRole |= rewrite->depends_on_role;

	/* The planner charges a fallback for every row, which is no reason to compile the plan. */
	if (rewrite->has_fallback)
		statement->jitFlags = PGJIT_NONE;
	return statement;
}

static FlakeRewrite
begin_rewrite(const Planner *planner, Query *query)
{
	return (FlakeRewrite){.statement = query,
						  .knows_parameters = planner->parameters != NULL,
						  .spares_indexed = !flake_engine_is_forced()};
}

/* Where an index could serve a correlated subquery, it plans both forms. */
static PlannedStmt *
plan_subqueries(const Planner *planner, Query *query, Cost *cost)
{
	FlakeRewrite rewrite = begin_rewrite(planner, query);
	FlakeScope scope = {&rewrite, query, NULL};
	bool is_cursor = (planner->cursor_options & CURSOR_OPT_FAST_PLAN) != 0;
	PlannedStmt *correlated;
	PlannedStmt *joined;
	Cost joined_cost;

	if (flake_planner_mode() != FLAKE_ENGINE_OFF)
		rewrite_query(&scope, is_cursor);
	if (!rewrite.has_spared)
		return plan_rewritten(planner, query, &rewrite, cost);

	/* What costs less than reading the smallest large table is not worth planning twice. */
	correlated = plan_rewritten(planner, copyObject(query), &rewrite, cost);
	if (correlated->planTree->total_cost < FLAKE_SMALL_TABLE_ROWS * cpu_tuple_cost)
		return correlated;
	rewrite.spares_indexed = false;
	rewrite.join_count = 0;
	rewrite_query(&scope, is_cursor);
	if (rewrite.join_count == 0)
		return correlated;
	joined = plan_rewritten(planner, query, &rewrite, &joined_cost);
	if (joined->planTree->total_cost >= correlated->planTree->total_cost)
		return correlated;
	*cost = joined_cost;
	return joined;
}

static bool
is_worth_planning_again(const PlannedStmt *statement, Cost cost, int plans)
{
	return plans < MOST_PLANS &&
		   (flake_copies_all_ctes || cost > plans * list_length(statement->rtable) *
												LEAST_COST_PER_ENTRY * cpu_operator_cost);
}

/* Tries the CTEs in turn, and keeps the copies of those that make the statement cheaper. */
static PlannedStmt *
plan_ctes(const Planner *planner, Query *query, List *names)
{
	Cost least;
	PlannedStmt *best = plan_subqueries(planner, copyObject(query), &least);
	int plans = 1;
	ListCell *cell;

	foreach(cell, names)
	{
		FlakeRewrite rewrite;
		PlannedStmt *statement;
		Cost cost;

		if (!is_worth_planning_again(best, least, plans))
			break;
		rewrite = begin_rewrite(planner, copyObject(query));
		if (!flake_copy_ctes(&rewrite, strVal(lfirst(cell))))
			continue;
		plans++;
		statement = plan_subqueries(planner, copyObject(rewrite.statement), &cost);
		if (cost >= least * MOST_COST_OF_COPIES && !flake_copies_all_ctes)
			continue;
		statement->dependsOnRole |= rewrite.depends_on_role;
		query = rewrite.statement;
		best = statement;
		least = cost;
	}
	return best;
}

PlannedStmt *
flake_rewrite_and_plan(planner_hook_type plan, Query *query, const char *text, int cursor_options,
					   ParamListInfo parameters)
{
	const Planner planner = {plan, text, cursor_options, parameters};
	List *names = flake_planner_mode() != FLAKE_ENGINE_OFF ? flake_open_cte_names(query) : NIL;

	if (names == NIL || may_recheck_rows(query))
		return plan_subqueries(&planner, query, &(Cost){0});
	return plan_ctes(&planner, query, names);
}
