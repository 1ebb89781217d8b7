/*
 * The leader's side of a parallel execution. The process must be in parallel mode throughout.
 */
#ifndef FLAKE_TEAM_H
#define FLAKE_TEAM_H

#include "src/scan/engine.h"

typedef struct FlakeTeam FlakeTeam;

typedef struct FlakeTeamPlan
{
	int workers;
	Size memory; /* for each process */
	bool workers_return_rows;
	const char *query; /* from flake_query_serialize() */
} FlakeTeamPlan;

/*
 * Starts workers on a copy of "list", and points the engine's scan at that. NULL if there is no
 * worker to be had.
 */
extern FlakeTeam *flake_team_launch(FlakeEngine *engine, FlakeScanList *list, FlakeTeamPlan plan,
									PlanState *parent);

/* Once the leader has grouped its share of the input. */
extern void flake_team_merge_groups(FlakeTeam *team);

/*
 * Rows from a worker, as in FlakeOutlet; they last until the next call. Returns 0 when the workers
 * have no more, or none yet unless "wait" is set.
 */
extern int flake_team_receive(FlakeTeam *team, bool wait, FlakeVector **columns);

/* Stops the workers if they are not done, and adds their counters to the engine's. */
extern void flake_team_finish(FlakeTeam *team);

#endif
