/*
 * The stages at a team's edges. A Gather launches workers for the stages below it, and brings their
 * rows to the leader. Below a Leader, only the leader runs, and before there are workers.
 */
#ifndef FLAKE_GATHER_H
#define FLAKE_GATHER_H

#include "src/scan/operator/stage.h"

typedef struct FlakeGatherPlan
{
	FlakePlan base;
	int most_workers;
	int planned_workers; /* for the rows that plan-time pruning left */
	double cost_per_row; /* of the work that workers share, for each row that is scanned */
	double scans_share;	 /* of that cost: what goes when a row is pruned at run time */
	FlakeEdgeKind costliest_edge;
	bool has_join;
	bool calls_user_code;
	bool is_volatile;
	bool may_run_ahead; /* its input's first row costs as much as all, and the rest cannot fail */
} FlakeGatherPlan;

/* In FlakeCounters.own. */
#define FLAKE_WORKERS_LAUNCHED 0

/* The one whose team would run the stage, or NULL. */
extern FlakeStage *flake_gather_above(FlakeStage *stage);

/* The workers that pay for their start on this much work, and on this many rows. */
extern int flake_workers_for_work(const FlakeGatherPlan *plan, double work);
extern int flake_workers_for(const FlakeGatherPlan *plan, double rows);

/*
 * For a stage without a team that has found this much work ahead, in the planner's units. If that
 * pays for workers and no row has left the Gather above, all below it starts again with a team, and
 * this does not return.
 */
extern void flake_gather_reconsider(FlakeStage *stage, double work);

/* The same for a table's scan, by what its run-time filters leave. */
extern void flake_gather_weigh_scan(FlakeStage *scan);

/* Before a Gather is opened: the workers that it would launch, and another number to launch. */
extern int flake_gather_choose_workers(FlakeStage *stage);
extern void flake_gather_set_workers(FlakeStage *stage, int workers);

#endif
