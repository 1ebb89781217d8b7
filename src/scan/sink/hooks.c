/*
 * Recognizes the statements that load a flake table from a query.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "tcop/pquery.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "src/am/parallel_write.h"
#include "src/am/table.h"
#include "src/base/calls.h"
#include "src/base/settings.h"
#include "src/scan/fuse/tree.h"
#include "src/scan/plan/leaf.h"
#include "src/scan/plan/plan.h"
#include "src/scan/sink/lead_in.h"
#include "src/scan/sink/shape.h"
#include "src/scan/sink/target.h"

/* Less than the default estimate of a function's rows. */
#define FEW_ROWS 1000

static planner_hook_type next_planner;
static ProcessUtility_hook_type next_process_utility;

/* The text of the utility statement that is filling a table. Its query is planned with it. */
static const char *filling_text;

static void
process_utility(PlannedStmt *statement, const char *text, bool is_read_only,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *completion)
{
	const char *outer = filling_text;

	filling_text = flake_fills_new_table(statement->utilityStmt) ? text : NULL;
	PG_TRY();
	{
		(next_process_utility ? next_process_utility : standard_ProcessUtility)(
			statement, text, is_read_only, context, parameters, environment, receiver, completion);
	}
	PG_FINALLY();
	{
		filling_text = outer;
	}
	PG_END_TRY();
}

/* The statement that loads the library has missed the hook. */
static bool
is_for_new_table(const char *text)
{
	const PlannedStmt *running;

	if (text != NULL && text == filling_text)
		return true;
	if (ActivePortal == NULL || ActivePortal->sourceText != text ||
		list_length(ActivePortal->stmts) != 1)
		return false;
	running = linitial(ActivePortal->stmts);
	return running->utilityStmt != NULL && flake_fills_new_table(running->utilityStmt);
}

/* A partitioned table may have flake partitions. */
static bool
may_be_flake(Index table, List *range_table)
{
	Relation relation = table_open(rt_fetch(table, range_table)->relid, NoLock);
	bool is_flake =
		flake_is_table(relation) || relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;

	table_close(relation, NoLock);
	return is_flake;
}

/* A volatile function that runs a query sees the rows that the statement has inserted so far. */
static bool
may_see_earlier_rows(Oid function, void *unused)
{
	if (func_volatile(function) != PROVOLATILE_VOLATILE)
		return false;
	return function >= FirstNormalObjectId ||
		   (func_parallel(function) == PROPARALLEL_UNSAFE && function != F_NEXTVAL);
}

static bool
is_parallel_unsafe(Oid function, void *unused)
{
	return func_parallel(function) == PROPARALLEL_UNSAFE;
}

/* PostgreSQL's test for parallel safety skips these, and a cached plan outlives their changes. */
static bool
has_domain_check(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, has_domain_check, NULL, 0);
	return node != NULL &&
		   (IsA(node, CoerceToDomain) || expression_tree_walker(node, has_domain_check, NULL));
}

static bool
is_unsafe(Query *query)
{
	return max_parallel_hazard(query) == PROPARALLEL_UNSAFE ||
		   has_domain_check((Node *) query, NULL) ||
		   flake_expression_calls((Node *) query, is_parallel_unsafe);
}

/* Such as generate_series(), whose support function counts the rows for constant arguments. */
static bool
is_counted_call(const FunctionScan *scan)
{
	const FuncExpr *call =
		(const FuncExpr *) linitial_node(RangeTblFunction, scan->functions)->funcexpr;
	ListCell *cell;

	if (list_length(scan->functions) != 1 || !IsA(call, FuncExpr) ||
		call->funcid >= FirstNormalObjectId || !OidIsValid(get_func_support(call->funcid)))
		return false;
	foreach(cell, call->args)
	{
		if (!IsA(lfirst(cell), Const))
			return false;
	}
	return true;
}

static bool
has_reliable_estimate(const Plan *source)
{
	check_stack_depth();
	switch (nodeTag(source))
	{
		case T_Result:
		case T_Sort:
			return outerPlan(source) == NULL || has_reliable_estimate(outerPlan(source));
		case T_SubqueryScan:
			return source->qual == NIL &&
				   has_reliable_estimate(((const SubqueryScan *) source)->subplan);
		case T_ValuesScan:
			return source->qual == NIL;
		case T_FunctionScan:
			return source->qual == NIL && flake_skew_handling != FLAKE_SKEW_FORCE &&
				   is_counted_call((const FunctionScan *) source);
		case T_Agg:
			return ((const Agg *) source)->aggstrategy == AGG_PLAIN;
		default:
			return false;
	}
}

/* Planning a load takes longer than inserting a few rows. */
static bool
is_surely_small(const Plan *source)
{
	return source->plan_rows < FEW_ROWS && has_reliable_estimate(source);
}

static bool
describe_insert(PlannedStmt *statement, const ModifyTable *insert, FlakeLoadSpec *spec)
{
	Relation relation;
	bool qualifies;

	if (insert->onConflictAction != ONCONFLICT_NONE || insert->returningLists != NIL ||
		insert->withCheckOptionLists != NIL)
		return false;
	spec->table = linitial_int(insert->resultRelations);
	spec->sets_tag = insert->canSetTag;
	relation = table_open(rt_fetch(spec->table, statement->rtable)->relid, NoLock);
	spec->most_workers = flake_parallel_write_most_workers(relation);
	qualifies = flake_parallel_write_obstacle(relation) == NULL &&
				flake_row_rules(relation, statement, &spec->rules);
	table_close(relation, NoLock);
	return qualifies;
}

/* Also among the row sources of flake's nodes. */
static bool
has_gather(List *trees)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, flake_list_nodes(trees))
	{
		const Plan *node = lfirst(cell);

		if (IsA(node, Gather) || IsA(node, GatherMerge) ||
			(flake_is_node(node) &&
			 has_gather(lcons(outerPlan(node),
							  list_copy(flake_leaf_extra_trees((const CustomScan *) node))))))
			return true;
	}
	return false;
}

static void
add_load(PlannedStmt *statement, FlakeLoadSpec spec, bool is_row_by_row)
{
	bool is_insert = statement->commandType == CMD_INSERT;
	Plan **source = is_insert ? &outerPlan(statement->planTree) : &statement->planTree;

	if ((is_insert && !IsA(statement->planTree, ModifyTable)) || is_surely_small(*source))
		return;
	if (is_row_by_row || statement->hasModifyingCTE ||
		(is_insert && !describe_insert(statement, (ModifyTable *) statement->planTree, &spec)))
		flake_keep_scan_order(*source);
	else
	{
		/* A load begins and ends outside parallel mode, which the engine can enter by itself. */
		if (!has_gather(lcons(*source, list_copy(statement->subplans))))
			statement->parallelModeNeeded = false;
		*source = flake_plan_load(*source, &spec);
	}
}

static void
keep_order_in_ctes(const PlannedStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->subplans)
	{
		const ModifyTable *insert = lfirst(cell);

		if (insert != NULL && IsA(insert, ModifyTable) && insert->operation == CMD_INSERT &&
			may_be_flake(linitial_int(insert->resultRelations), statement->rtable))
			flake_keep_scan_order(outerPlan(insert));
	}
}

static bool
is_load(const Query *query, const char *text)
{
	return query->commandType == CMD_INSERT
			   ? query->jointree->fromlist != NIL &&
					 may_be_flake(query->resultRelation, query->rtable)
			   : query->commandType == CMD_SELECT && is_for_new_table(text);
}

/* Planning changes the query, so it is looked at first. */
static PlannedStmt *
plan_statement(Query *query, const char *text, int cursor_options, ParamListInfo parameters)
{
	planner_hook_type plan = next_planner ? next_planner : standard_planner;
	FlakeLoadSpec spec = {.sets_tag = true, .most_workers = max_parallel_workers_per_gather};
	PlannedStmt *statement;
	bool is_row_by_row;
	bool loads;

	if (flake_skew_handling == FLAKE_SKEW_OFF || flake_planner_mode() == FLAKE_ENGINE_OFF ||
		max_parallel_workers_per_gather == 0)
		return plan(query, text, cursor_options, parameters);
	loads = is_load(query, text);
	spec.must_drain = loads && is_unsafe(query);
	is_row_by_row = loads && (query->commandType == CMD_INSERT || spec.must_drain) &&
					flake_expression_calls((Node *) query, may_see_earlier_rows);
	statement = plan(query, text, cursor_options, parameters);
	keep_order_in_ctes(statement);
	if (loads)
		add_load(statement, spec, is_row_by_row);
	return statement;
}

void
flake_sink_init(void)
{
	RegisterCustomScanMethods(&flake_lead_in_methods);
	next_planner = planner_hook;
	planner_hook = plan_statement;
	next_process_utility = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}
