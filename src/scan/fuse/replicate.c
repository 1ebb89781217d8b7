/*
 * Decides which build sides each process reads for itself.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"

#include "src/scan/expr/function.h"
#include "src/scan/fuse/edges.h"
#include "src/scan/fuse/fuse.h"
#include "src/scan/fuse/place.h"
#include "src/scan/plan/costly.h"

/*
 * Reading a few rows again in each process takes less time than waiting for a worker to start. So
 * does reading more, if they are only filtered or joined, and at little cost.
 */
#define FEW_REPLICATED_ROWS 20000
#define MOST_REPLICATED_ROWS 262144

/* Is what it makes of its inputs' rows the same in whatever order they come? */
static bool
ignores_order(const FlakePlan *plan)
{
	return plan->kind == &flake_scan_kind || plan->kind == &flake_join_kind ||
		   plan->kind == &flake_subquery_kind || plan->kind == &flake_append_kind;
}

/* One that spills returns its rows in another order, and only some processes may have to. */
static bool
keeps_its_order(const FlakePlan *plan)
{
	return plan->kind != &flake_join_kind && plan->kind != &flake_aggregate_kind &&
		   plan->kind != &flake_set_op_kind;
}

static bool
holds_throughout(const FlakePlan *plan, bool (*holds)(const FlakePlan *plan))
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, plan->inputs)
	{
		if (!holds_throughout(lfirst(cell), holds))
			return false;
	}
	return holds(plan);
}

/* The rows that it scans, or a great many if a process could not run it alone. */
static double
rows_if_replicated(const FlakePlan *plan)
{
	double rows =
		plan->kind == &flake_scan_kind ? ((const FlakeScanPlan *) plan)->facts.unpruned_rows : 0;
	ListCell *cell;

	check_stack_depth();
	if (!flake_is_safe_in_worker(plan) ||
		flake_may_be_volatile((Node *) flake_plan_expressions(plan)) ||
		flake_edge_before((Node *) flake_plan_expressions(plan)) == FLAKE_EDGE_TO_ANY_CODE)
		return MOST_REPLICATED_ROWS + 1;
	foreach(cell, plan->inputs)
	{
		if (!ignores_order(plan) && !holds_throughout(lfirst(cell), keeps_its_order))
			return MOST_REPLICATED_ROWS + 1;
		rows += rows_if_replicated(lfirst(cell));
	}
	return Max(rows, plan->rows);
}

static void
mark_replicated(FlakePlan *plan)
{
	ListCell *cell;

	plan->replicated = true;
	foreach(cell, plan->inputs)
		mark_replicated(lfirst(cell));
}

/* Where workers cost nothing to start, neither does waiting for them. */
bool
flake_plan_replicate(FlakePlan *plan)
{
	double share = Min(parallel_setup_cost / DEFAULT_PARALLEL_SETUP_COST, 1);
	double rows = rows_if_replicated(plan);

	if (rows > MOST_REPLICATED_ROWS * share)
		return false;
	if (rows > FEW_REPLICATED_ROWS * share &&
		(flake_plan_work(plan) > DEFAULT_PARALLEL_SETUP_COST * share ||
		 !holds_throughout(plan, ignores_order)))
		return false;
	mark_replicated(plan);
	return true;
}
