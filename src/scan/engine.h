/*
 * One process's share of a flake node. The leader and each worker make the same stages.
 */
#ifndef FLAKE_ENGINE_H
#define FLAKE_ENGINE_H

#include "src/scan/operator/stage.h"

struct FlakeEngine
{
	PlanState *parent;	   /* NULL in a worker */
	MemoryContext context; /* of the stages */
	FlakeClock clock;
	FlakeBudget *budget;
	List *stages; /* each before its inputs */
	List *sieves; /* for prune/sieve.h */

	/* Volatile calls must alternate as they do on heap, so their pipelines go row by row. */
	bool alternates_calls; /* with each other */
	bool calls_reach_top;  /* with the node's consumer, unless they run in a team */

	/* Grows whenever the process may have reset its latch or filed a message. See team.h. */
	uint64 steps;

	List *process_times; /* for parallel/edge_explain.h */
};

/* Returns the root's stage. */
extern FlakeStage *flake_engine_create(const FlakePlan *root, PlanState *parent);

/* Closes the stages, so that they can be opened again. */
extern void flake_engine_reset(FlakeEngine *engine);

/* Closes the stages and their tables. */
extern void flake_engine_end(FlakeEngine *engine);

#endif
