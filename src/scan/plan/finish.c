/*
 * Decides what depends on a flake node's place in the finished plan: whether all its rows will be
 * fetched, whether it takes over the sort above it, and whether the plan runs in parallel mode.
 *
 * The library can be loaded in the middle of planning, too late for this. A node is right without
 * it, only slower.
 */
#include "postgres.h"

#include "access/table.h"
#include "jit/jit.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "src/am/table.h"
#include "src/base/vector.h"
#include "src/scan/plan/plan.h"

typedef struct Finishing
{
	PlannedStmt *statement;
	Cost flake_cost;
	Bitmapset *flake_subplans; /* the ids of those whose rows come from a flake table */
} Finishing;

/* What a node's parent will do with its rows. */
typedef struct Demand
{
	FlakeDrain drain;
	const Limit *limit; /* that bounds them, or NULL */
	bool may_mark;		/* it may go back to a marked row */
} Demand;

static bool finish_node(Finishing *finishing, Plan **link, Demand demand);

static bool
is_flake_node(const Plan *plan)
{
	return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &flake_scan_methods;
}

static bool
is_fixed(Node *expr)
{
	return !contain_volatile_functions(expr) && !contain_subplans(expr);
}

static void
add_top_n(FlakePlanFacts *facts, const CustomScan *scan, const Sort *sort)
{
	TargetEntry *key = list_nth(scan->scan.plan.targetlist, sort->sortColIdx[0] - 1);
	Oid type = getBaseType(exprType((Node *) key->expr));
	TypeCacheEntry *operators = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	if (!flake_has_numeric_order(type) || (sort->sortOperators[0] != operators->lt_opr &&
										   sort->sortOperators[0] != operators->gt_opr))
		return;
	facts->top_n_target = sort->sortColIdx[0];
	facts->top_n_descending = sort->sortOperators[0] == operators->gt_opr;
	facts->top_n_nulls_first = sort->nullsFirst[0];
}

/* A Sort returns its child's columns unchanged, so the child can stand in its place. */
static Plan *
absorb_sort(Sort *sort, const Limit *limit)
{
	CustomScan *scan = (CustomScan *) outerPlan(sort);
	Plan *plan = &scan->scan.plan;

	if (limit != NULL && limit->limitCount != NULL &&
		limit->limitOption != LIMIT_OPTION_WITH_TIES && is_fixed(limit->limitCount) &&
		is_fixed(limit->limitOffset))
	{
		lfirst(list_nth_cell(scan->custom_private, FLAKE_PRIVATE_LIMIT)) =
			limit->limitOffset ? list_make2(limit->limitCount, limit->limitOffset)
							   : list_make1(limit->limitCount);
		add_top_n(flake_private_facts(scan->custom_private), scan, sort);
	}
	apply_tlist_labeling(plan->targetlist, sort->plan.targetlist);
	plan->startup_cost = sort->plan.startup_cost;
	plan->total_cost = sort->plan.total_cost;
	plan->initPlan = list_concat(sort->plan.initPlan, plan->initPlan);
	plan->extParam = sort->plan.extParam;
	plan->allParam = bms_union(plan->allParam, sort->plan.allParam);
	scan->flags |= CUSTOMPATH_SUPPORT_BACKWARD_SCAN;

	sort->plan = (Plan){.type = T_Sort};
	lfirst(list_nth_cell(scan->custom_private, FLAKE_PRIVATE_SORT)) = sort;
	return plan;
}

static void
finish_flake_node(Finishing *finishing, CustomScan *scan, FlakeDrain drain)
{
	FlakePlanFacts *facts = flake_private_facts(scan->custom_private);
	Plan *plan = &scan->scan.plan;
	bool sorts = list_nth(scan->custom_private, FLAKE_PRIVATE_SORT) != NULL;
	bool streams = drain != FLAKE_DRAIN_UNKNOWN && facts->parallel_plan_is_safe;

	finishing->flake_cost += plan->total_cost;
	scan->custom_relids = bms_make_singleton((int) scan->scan.scanrelid);
	facts->drain = sorts ? FLAKE_DRAIN_ALWAYS : drain;
	facts->results_safe =
		facts->most_workers > 0 &&
		!flake_needs_leader((Node *) list_make2(plan->targetlist, scan->custom_exprs));
	if (!facts->groups)
		facts->cost_per_row += flake_projection_cost(facts, plan->targetlist);
	if (facts->groups || (facts->results_safe && (sorts || streams)))
		facts->planned_workers = flake_workers_for(facts, facts->scanned_rows);
	if (facts->planned_workers > 0 && streams && !sorts)
		finishing->statement->parallelModeNeeded = true;
}

/* The demand on a node's outer child, or its inner one. */
static Demand
child_demand(const Plan *plan, Demand demand, bool inner)
{
	const Demand all = {FLAKE_DRAIN_ALWAYS};
	const Demand unknown = {FLAKE_DRAIN_UNKNOWN};
	const Demand same = {demand.drain};

	switch (nodeTag(plan))
	{
		case T_Sort:
		case T_Hash:
		case T_ModifyTable:
			return all;
		case T_Agg:
			return ((const Agg *) plan)->aggstrategy == AGG_SORTED ? same : all;
		case T_Limit:
			return (Demand){FLAKE_DRAIN_UNKNOWN, (const Limit *) plan};
		case T_Result:
			return plan->qual == NIL ? demand : (Demand){demand.drain, NULL, demand.may_mark};
		case T_HashJoin:
			/* An empty hash table ends the join after one outer row. */
			return inner ? all : unknown;
		case T_NestLoop:
			return inner ? unknown : same;
		case T_MergeJoin:
			return (Demand){FLAKE_DRAIN_UNKNOWN, NULL, inner};
		case T_Append:
		case T_MergeAppend:
			return (Demand){demand.drain, demand.limit, demand.may_mark};
		case T_SubqueryScan:
			return (Demand){demand.drain, plan->qual == NIL ? demand.limit : NULL};
		case T_LockRows:
		case T_Material:
		case T_ProjectSet:
		case T_Unique:
		case T_Group:
		case T_IncrementalSort:
			return same;
		default:
			return unknown;
	}
}

static bool
finish_list(Finishing *finishing, List *plans, Demand demand)
{
	bool reads_flake = false;
	ListCell *cell;

	foreach(cell, plans)
		reads_flake |= finish_node(finishing, (Plan **) &lfirst(cell), demand);
	return reads_flake;
}

static bool
finish_children(Finishing *finishing, Plan *plan, Demand demand)
{
	Demand outer = child_demand(plan, demand, false);
	bool reads_flake = finish_node(finishing, &outerPlan(plan), outer);

	reads_flake |= finish_node(finishing, &innerPlan(plan), child_demand(plan, demand, true));
	if (IsA(plan, Append))
		reads_flake |= finish_list(finishing, ((Append *) plan)->appendplans, outer);
	else if (IsA(plan, MergeAppend))
		reads_flake |= finish_list(finishing, ((MergeAppend *) plan)->mergeplans, outer);
	else if (IsA(plan, SubqueryScan))
		reads_flake |= finish_node(finishing, &((SubqueryScan *) plan)->subplan, outer);
	return reads_flake;
}

/* The work that flake.engine = require wants in the engine, or NULL. */
static const char *
engine_work(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_SeqScan:
		case T_SampleScan:
			return "a scan";
		case T_NestLoop:
		case T_MergeJoin:
		case T_HashJoin:
			return "a join";
		case T_Agg:
		case T_Group:
		case T_Unique:
		case T_SetOp:
			return "a grouping";
		case T_WindowAgg:
			return "a window";
		case T_Sort:
		case T_IncrementalSort:
			return "a sort";
		default:
			return NULL;
	}
}

static void
require_engine(const Plan *plan)
{
	const Plan *child = outerPlan(plan);
	FlakeObstacle obstacle =
		child != NULL && is_flake_node(child)
			? flake_private_facts(((CustomScan *) child)->custom_private)->obstacle
			: FLAKE_OBSTACLE_NONE;

	if (engine_work(plan) != NULL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("%s of flake data would run outside the engine", engine_work(plan)),
						obstacle ? errdetail("The engine cannot group these rows: %s.",
											 flake_obstacle_text(obstacle))
								 : 0,
						errhint("Set flake.engine to \"auto\" to let PostgreSQL run it.")));
}

static bool
scans_flake_table(const PlannedStmt *statement, const Scan *scan)
{
	Relation relation = table_open(rt_fetch(scan->scanrelid, statement->rtable)->relid, NoLock);
	bool is_flake = flake_is_table(relation);

	table_close(relation, NoLock);
	return is_flake;
}

/* Returns whether the node's rows come from a flake table. */
static bool
finish_node(Finishing *finishing, Plan **link, Demand demand)
{
	Plan *plan = *link;
	bool reads_flake;

	check_stack_depth();
	if (plan == NULL)
		return false;
	if (IsA(plan, Sort) && is_flake_node(outerPlan(plan)) && !demand.may_mark)
		*link = plan = absorb_sort((Sort *) plan, demand.limit);
	if (is_flake_node(plan))
	{
		finish_flake_node(finishing, (CustomScan *) plan, demand.drain);
		return true;
	}

	reads_flake = finish_children(finishing, plan, demand);
	if (flake_planner_mode() != FLAKE_ENGINE_REQUIRE)
		return reads_flake;
	if (IsA(plan, CteScan))
		reads_flake = bms_is_member(((CteScan *) plan)->ctePlanId, finishing->flake_subplans);
	else if (engine_work(plan) != NULL && outerPlan(plan) == NULL)
		reads_flake = scans_flake_table(finishing->statement, (Scan *) plan);
	if (reads_flake)
		require_engine(plan);
	return reads_flake;
}

void
flake_finish_plan(PlannedStmt *statement)
{
	Finishing finishing = {.statement = statement};
	ListCell *cell;

	foreach(cell, statement->subplans)
	{
		if (finish_node(&finishing, (Plan **) &lfirst(cell), (Demand){FLAKE_DRAIN_UNKNOWN}))
			finishing.flake_subplans =
				bms_add_member(finishing.flake_subplans, foreach_current_index(cell) + 1);
	}
	finish_node(&finishing, &statement->planTree, (Demand){FLAKE_DRAIN_WITH_PLAN});

	/* JIT compilation does nothing for the engine's share of the work. */
	if (statement->planTree->total_cost - finishing.flake_cost < jit_above_cost)
		statement->jitFlags = PGJIT_NONE;
}
