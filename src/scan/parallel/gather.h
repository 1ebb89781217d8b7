/*
 * The stages at a team's edges. A Gather launches workers for the stages below it, and brings their
 * rows to the leader. Below a Leader, only the leader runs, and before there are workers.
 */
#ifndef FLAKE_GATHER_H
#define FLAKE_GATHER_H

#include "src/scan/query.h"

typedef struct FlakeGatherPlan
{
	FlakePlan base;
	int most_workers;
	int planned_workers; /* for the rows that plan-time pruning left */
	double cost_per_row; /* of the work that workers share, for each row that is scanned */
	FlakeEdgeKind costliest_edge;
	bool has_join;
	bool calls_user_code;
	bool may_run_ahead; /* its input's first row costs as much as all, and the rest cannot fail */
} FlakeGatherPlan;

/* In FlakeCounters.own. */
#define FLAKE_WORKERS_LAUNCHED 0

/* The workers that pay for their start on this many rows. */
extern int flake_workers_for(const FlakeGatherPlan *plan, double rows);

#endif
