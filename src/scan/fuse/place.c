/*
 * Decides which of a node's plans run on workers too.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"

#include "src/base/settings.h"
#include "src/scan/expr/function.h"
#include "src/scan/fuse/edges.h"
#include "src/scan/fuse/fuse.h"
#include "src/scan/fuse/place.h"
#include "src/scan/operator/cte.h"
#include "src/scan/parallel/gather.h"
#include "src/scan/plan/cost.h"
#include "src/scan/plan/costly.h"
#include "src/scan/plan/plan.h"
#include "src/scan/prune/site.h"

/* So few results may as well be projected by the leader. */
#define FEW_RESULTS 10000

/* Of parallel_tuple_cost, for a row that travels in a batch. */
#define BATCHED_TRANSFER_SHARE 0.02

typedef struct Placing
{
	Bitmapset *leader_ctes;	  /* those whose readers would not all be in one team */
	Bitmapset *parallel_ctes; /* those that have a scan for workers */
	bool allows_volatile;	  /* see flake_needs_leader() */
	bool wants_parallel_mode;
} Placing;

/* Where a plan stands. */
typedef struct Spot
{
	bool in_team;
	bool is_bound; /* its consumer relies on which process has a row, or on their order there */
	FlakeDrain drain;
} Spot;

/* What the plans that a team runs add up to. */
typedef struct Work
{
	double cost;
	double scans_cost; /* the part for scans, and for handing their rows on */
	double scanned_rows;
	int most_workers;
	bool plan_is_safe;
	bool has_join;
	bool calls_user_code;
	bool is_volatile;
} Work;

static const FlakeScanFacts *
scan_facts(const FlakePlan *plan)
{
	return plan->kind == &flake_scan_kind ? &((const FlakeScanPlan *) plan)->facts : NULL;
}

static int
cte_read_by(const FlakePlan *plan)
{
	return plan->kind == &flake_cte_reader_kind ? ((const FlakeCtePlan *) plan)->cte : 0;
}

static bool
is_local_step(const FlakePlan *plan)
{
	return plan->kind == &flake_exchange_kind || (plan->kind == &flake_sort_kind && !plan->ordered);
}

/* Stacked windows share one local sort. */
bool
flake_binds_input(const FlakePlan *plan, bool is_bound, const FlakePlan *input)
{
	if (is_local_step(input))
		return true;
	if (plan->kind != &flake_window_kind && !(is_bound && plan->kind == &flake_subquery_kind))
		return false;
	return (input->kind == &flake_window_kind || input->kind == &flake_subquery_kind) &&
		   flake_binds_input(input, true, linitial(input->inputs));
}

static bool is_safe(const Placing *placing, const FlakePlan *plan, bool is_bound);

/* Apart from its conditions and targets. */
static bool
operator_is_safe(const Placing *placing, const FlakePlan *plan, bool is_bound)
{
	ListCell *cell;

	check_stack_depth();

	/* Each process would evaluate a frame's offset or a limit for itself. */
	if (plan->kind != &flake_join_kind &&
		flake_may_be_volatile((Node *) flake_kind_expressions(plan)))
		return false;
	if (plan->needs_leader ||
		flake_needs_leader((Node *) flake_kind_expressions(plan), placing->allows_volatile) ||
		bms_is_member(cte_read_by(plan), placing->leader_ctes) ||
		(scan_facts(plan) != NULL && scan_facts(plan)->most_workers == 0))
		return false;
	foreach(cell, plan->inputs)
	{
		if (flake_binds_input(plan, is_bound, lfirst(cell)) &&
			!is_safe(placing, lfirst(cell), true))
			return false;
	}
	return true;
}

static bool
is_safe(const Placing *placing, const FlakePlan *plan, bool is_bound)
{
	return operator_is_safe(placing, plan, is_bound) &&
		   !flake_needs_leader((Node *) list_make2(plan->conditions, plan->targets),
							   placing->allows_volatile);
}

/* Would workers get rows from its inputs? */
static bool
has_shared_scan(const Placing *placing, const FlakePlan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (plan->replicated)
		return false;
	if (scan_facts(plan) != NULL || bms_is_member(cte_read_by(plan), placing->parallel_ctes))
		return true;
	foreach(cell, plan->inputs)
	{
		if (is_safe(placing, lfirst(cell), false) && has_shared_scan(placing, lfirst(cell)))
			return true;
	}
	return false;
}

/* A scan was costed before it was known which parts of its jsonb columns are needed. */
static Cost
target_cost(const FlakePlan *plan)
{
	const FlakeScanFacts *facts = scan_facts(plan);
	Node *targets = (Node *) plan->targets;
	Cost cost;

	if (facts == NULL)
		return plan->rows * flake_expr_cost(NULL, targets);
	cost = plan->rows * flake_scan_expr_cost(NULL, &targets, false);
	return flake_jsonb_columns(targets) == NIL ? cost - facts->document_cost * facts->unpruned_rows
											   : cost;
}

/* Are its rows those of scans, which have met no join or grouping yet? */
static bool
hands_on_scans(const FlakePlan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (plan->inputs == NIL || plan->kind->streaming != FLAKE_STREAMS_ALL)
		return scan_facts(plan) != NULL;
	foreach(cell, plan->inputs)
	{
		if (!hands_on_scans(lfirst(cell)))
			return false;
	}
	return true;
}

static void
add_work(Work *work, const FlakePlan *plan)
{
	const FlakeScanFacts *facts = scan_facts(plan);
	ListCell *cell;

	check_stack_depth();
	if (plan->kind == &flake_leader_kind)
		return;
	work->has_join |= plan->kind == &flake_join_kind;
	work->calls_user_code |= flake_calls_user_code(plan);
	work->is_volatile |= flake_may_be_volatile((Node *) flake_plan_expressions(plan));
	if (facts != NULL && !plan->replicated)
	{
		work->cost += facts->cost_per_row * facts->unpruned_rows;
		work->scans_cost += facts->cost_per_row * facts->unpruned_rows + target_cost(plan);
		work->scanned_rows += facts->unpruned_rows;
		work->most_workers = Max(work->most_workers, facts->most_workers);
		work->plan_is_safe = facts->plan_is_safe;
	}
	if (!plan->replicated)
		work->cost += target_cost(plan);
	foreach(cell, plan->inputs)
	{
		const FlakePlan *input = lfirst(cell);
		double cost =
			input->replicated ? 0 : input->rows * plan->kind->row_cost * cpu_operator_cost;

		work->cost += cost;
		work->scans_cost += hands_on_scans(input) ? cost : 0;
		add_work(work, input);
	}
}

static bool
has_plain_results(const FlakePlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->targets)
	{
		if (!flake_is_plain(lfirst(cell)))
			return false;
	}
	return plan->conditions == NIL;
}

static FlakePlan *
gather(Placing *placing, FlakePlan *input)
{
	FlakeGatherPlan *plan = flake_plan_over(&flake_gather_kind, input);
	Work work = {0};

	add_work(&work, input);
	if (!flake_plan_reads_all_first(input))
		work.cost -= input->rows * parallel_tuple_cost * BATCHED_TRANSFER_SHARE;
	plan->most_workers = work.most_workers;
	plan->cost_per_row = work.cost / Max(work.scanned_rows, 1);
	plan->scans_share = work.scans_cost / Max(Max(work.cost, work.scans_cost), 1);
	plan->has_join = work.has_join;
	plan->planned_workers = flake_workers_for(plan, work.scanned_rows);
	plan->calls_user_code = work.calls_user_code;
	plan->is_volatile = work.is_volatile;
	plan->may_run_ahead = flake_plan_reads_all_first(input) && has_plain_results(input);
	placing->wants_parallel_mode |= plan->planned_workers > 0 && work.plan_is_safe;
	return &plan->base;
}

/* A sieve that had to wait for the conditions cannot stay below them. */
static void
drop_late_sieves(FlakePlan *plan)
{
	ListCell *cell;
	List *columns;

	foreach(cell, plan->sieves)
	{
		if (flake_site_open(lfirst(cell), &columns)->role == FLAKE_SITE_LATE)
			plan->sieves = foreach_delete_current(plan->sieves, cell);
	}
}

FlakePlan *
flake_hoist_results(FlakePlan *plan, int kept)
{
	List *conditions = list_copy_tail(plan->conditions, kept);
	List *targets = plan->targets;
	int varno = scan_facts(plan) ? (int) ((FlakeScanPlan *) plan)->range_index : INDEX_VAR;
	FlakePlan *above;

	plan->targets = flake_collect_vars(NIL, (Node *) list_make2(conditions, targets), varno);
	plan->conditions = list_truncate(list_copy(plan->conditions), kept);
	if (conditions != NIL)
		drop_late_sieves(plan);
	above = flake_plan_stack(plan);
	above->conditions = (List *) flake_bind((Node *) conditions, plan->targets);
	above->targets = (List *) flake_bind((Node *) targets, plan->targets);
	return above;
}

/* Workers run ahead, so they must not evaluate what could fail for a row that nobody fetches. */
static bool
must_wait_for_demand(const FlakePlan *plan, FlakeDrain drain)
{
	return flake_plan_reads_all_first(plan) && !has_plain_results(plan) &&
		   (drain == FLAKE_DRAIN_UNKNOWN || (drain == FLAKE_DRAIN_WITH_PLAN &&
											 plan->conditions == NIL && plan->rows <= FEW_RESULTS));
}

/* In a team only the leader would have these rows. Above it, helpers can share them out. */
static bool
has_costly_ordered_results(const FlakePlan *plan)
{
	return plan->ordered && flake_skew_handling != FLAKE_SKEW_OFF &&
		   flake_edge_before((Node *) list_make2(plan->conditions, plan->targets)) ==
			   FLAKE_EDGE_TO_ANY_CODE;
}

static FlakePlan *place(Placing *placing, FlakePlan *plan, Spot spot);

static FlakePlan *
place_inputs(Placing *placing, FlakePlan *plan, Spot spot)
{
	ListCell *cell;

	foreach(cell, plan->inputs)
	{
		FlakePlan *input = lfirst(cell);
		bool streams = flake_plan_streams(plan, foreach_current_index(cell)) && !spot.in_team;

		lfirst(cell) = place(placing, input,
							 (Spot){.in_team = spot.in_team,
									.is_bound = input->kind == &flake_cte_kind ||
												flake_binds_input(plan, spot.is_bound, input),
									.drain = streams ? spot.drain : FLAKE_DRAIN_ALWAYS});
	}
	return plan;
}

static FlakePlan *
place_in_leader(Placing *placing, FlakePlan *plan, Spot spot)
{
	FlakePlan *above = NULL;

	if (spot.is_bound || !operator_is_safe(placing, plan, false) ||
		!has_shared_scan(placing, plan) ||
		(spot.drain == FLAKE_DRAIN_UNKNOWN && !flake_plan_reads_all_first(plan)))
		return place_inputs(placing, plan, spot);
	if (must_wait_for_demand(plan, spot.drain) || has_costly_ordered_results(plan))
		above = flake_hoist_results(plan, 0);
	else if (!is_safe(placing, plan, false))
	{
		if (scan_facts(plan) != NULL)
			return plan;
		above = flake_hoist_results(
			plan, flake_needs_leader((Node *) plan->conditions, placing->allows_volatile)
					  ? 0
					  : list_length(plan->conditions));
	}
	plan = gather(placing, place_inputs(placing, plan, (Spot){.in_team = true}));
	if (above == NULL)
		return plan;
	above->inputs = list_make1(plan);
	return above;
}

static FlakePlan *
place(Placing *placing, FlakePlan *plan, Spot spot)
{
	check_stack_depth();
	if (!spot.in_team)
		return place_in_leader(placing, plan, spot);
	if (is_safe(placing, plan, spot.is_bound))
		return place_inputs(placing, plan, spot);
	return flake_plan_over(&flake_leader_kind,
						   place_in_leader(placing, plan, (Spot){.drain = FLAKE_DRAIN_ALWAYS}));
}

static void
find_parallel_ctes(Placing *placing, const FlakePlan *plan)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, plan->inputs)
		find_parallel_ctes(placing, lfirst(cell));
	if (plan->kind == &flake_cte_kind && has_shared_scan(placing, plan))
		placing->parallel_ctes =
			bms_add_member(placing->parallel_ctes, ((const FlakeCtePlan *) plan)->cte);
}

/* Notes each CTE that is read in two teams, or inside and outside one. "seen" has pairs. */
static void
find_split_ctes(Placing *placing, const FlakePlan *plan, const FlakePlan *team, List **seen)
{
	ListCell *cell;

	check_stack_depth();
	if (plan->kind == &flake_gather_kind || plan->kind == &flake_leader_kind)
		team = plan->kind == &flake_gather_kind ? plan : NULL;
	if (cte_read_by(plan) != 0)
	{
		foreach(cell, *seen)
		{
			if (cte_read_by(linitial(lfirst(cell))) == cte_read_by(plan) &&
				lsecond(lfirst(cell)) != team)
				placing->leader_ctes = bms_add_member(placing->leader_ctes, cte_read_by(plan));
		}
		*seen = lappend(*seen, list_make2((void *) plan, (void *) team));
	}
	foreach(cell, plan->inputs)
		find_split_ctes(placing, lfirst(cell), team, seen);
}

static bool
reads_cte(const FlakePlan *plan)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, plan->inputs)
	{
		if (reads_cte(lfirst(cell)))
			return true;
	}
	return cte_read_by(plan) != 0;
}

/* Tries on a copy, until each CTE's readers are in one team or all in the leader. */
static void
settle_ctes(Placing *placing, FlakePlan *root, Spot spot)
{
	int split;

	do
	{
		List *seen = NIL;

		split = bms_num_members(placing->leader_ctes);
		placing->parallel_ctes = NULL;
		find_parallel_ctes(placing, root);
		find_split_ctes(placing, place(placing, copyObject(root), spot), NULL, &seen);
	} while (bms_num_members(placing->leader_ctes) > split);
	placing->wants_parallel_mode = false;
}

/* Would PostgreSQL itself run the statement's volatile functions in workers? */
static bool
statement_is_safe(const FlakePlan *plan)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, plan->inputs)
	{
		if (statement_is_safe(lfirst(cell)))
			return true;
	}
	return scan_facts(plan) != NULL && scan_facts(plan)->plan_is_safe;
}

FlakePlan *
flake_place(FlakePlan *root, FlakeDrain drain, bool *wants_parallel_mode)
{
	Placing placing = {.allows_volatile = statement_is_safe(root)};
	Spot spot = {.drain = drain};

	if (reads_cte(root))
		settle_ctes(&placing, root, spot);
	root = place(&placing, root, spot);
	*wants_parallel_mode |= placing.wants_parallel_mode;
	return flake_mark_edges(root, placing.allows_volatile);
}

bool
flake_is_safe_in_worker(const FlakePlan *plan)
{
	return cte_read_by(plan) == 0 && is_safe(&(Placing){0}, plan, false);
}

Cost
flake_plan_work(const FlakePlan *plan)
{
	Work work = {0};

	add_work(&work, plan);
	return work.cost;
}
