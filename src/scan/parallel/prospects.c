/*
 * Estimating a Gather's work from what run-time filters leave of its scans.
 */
#include "postgres.h"

#include "src/scan/operator/table_scan.h"
#include "src/scan/parallel/prospects.h"
#include "src/scan/parallel/scan_lists.h"
#include "src/scan/prune/skipping.h"

/* Other scans may have to be done twice. So many rows take about a millisecond. */
#define MOST_ROWS_AT_RISK 250000

/* Starting again must promise more than it throws away. */
#define ROWS_AHEAD_PER_ROW_DONE 2

/* The plan's estimates above the joins allow for the filters already. */
static double
work_with(const FlakeProspects *prospects, double pruned_scans_rows)
{
	const FlakeGatherPlan *plan = prospects->plan;

	return plan->cost_per_row * (prospects->all_rows * (1 - plan->scans_share) +
								 (prospects->sure_rows + pruned_scans_rows) * plan->scans_share);
}

bool
flake_prospects_find(FlakeProspects *prospects, List *stages)
{
	const FlakePlan *gather = ((FlakeStage *) linitial(stages))->plan;
	double rows_at_risk = 0;
	ListCell *cell;

	*prospects = (FlakeProspects){.plan = (const FlakeGatherPlan *) gather};

	/* Once a row has left, it is too late to start again. */
	if (!flake_plan_reads_all_first(flake_plan_input(gather, 0)))
		return false;
	foreach(cell, stages)
	{
		FlakeStage *scan = lfirst(cell);
		const FlakeScanList *list =
			scan->plan->kind == &flake_scan_kind ? flake_scan_list(scan) : NULL;
		double rows = list != NULL ? (double) list->rows : 0;

		if (list != NULL && flake_is_shared_scan(scan) &&
			flake_gather_above(scan) == linitial(stages) && flake_sieves_may_prune(scan))
		{
			prospects->scans = lappend(prospects->scans, scan);
			prospects->waiting_rows += rows;
			continue;
		}
		rows_at_risk += rows;
		prospects->sure_rows += flake_is_shared_scan(scan) ? rows : 0;
	}
	prospects->all_rows = prospects->sure_rows + prospects->waiting_rows;
	if (rows_at_risk > MOST_ROWS_AT_RISK ||
		flake_workers_for_work(prospects->plan, work_with(prospects, 1)) > 0)
		prospects->scans = NIL;
	return prospects->scans != NIL;
}

/* The scans that have not begun are taken to be pruned like this one. */
double
flake_prospects_weigh(FlakeProspects *prospects, FlakeStage *scan)
{
	double rows_done = prospects->begun_rows;
	double listed;
	double left;
	double ahead;

	if (!list_member_ptr(prospects->scans, scan))
		return 0;
	listed = (double) flake_scan_list(scan)->rows;
	left = (double) flake_rows_left_by_sieves(scan);
	ahead = prospects->waiting_rows * left / Max(listed, 1);
	prospects->scans = list_delete_ptr(prospects->scans, scan);
	prospects->waiting_rows -= listed;
	prospects->begun_rows += left;
	return ahead >= ROWS_AHEAD_PER_ROW_DONE * rows_done ? work_with(prospects, ahead) : 0;
}
