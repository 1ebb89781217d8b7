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

	/* Several volatile calls must alternate as they do on heap, so their pipelines go row by row.
	 */
	bool alternates_calls;
};

/* Returns the root's stage. */
extern FlakeStage *flake_engine_create(const FlakePlan *root, PlanState *parent);

/* Closes the stages, so that they can be opened again. */
extern void flake_engine_reset(FlakeEngine *engine);

/* Closes the stages and their tables. */
extern void flake_engine_end(FlakeEngine *engine);

#endif
