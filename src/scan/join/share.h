/*
 * Reads the build side of a join, and gets its rows to the processes that need them.
 */
#ifndef FLAKE_JOIN_SHARE_H
#define FLAKE_JOIN_SHARE_H

#include "src/scan/join/passes.h"

typedef struct FlakeBuildOutcome
{
	bool is_empty; /* and all processes know it */

	/*
	 * If every process has all the rows of a join that marks them: how many came from each. The
	 * table has this one's first, and then those of the next processes in turn. Otherwise NULL.
	 */
	const uint32 *origins;
} FlakeBuildOutcome;

/* Adds the rows to the first pass, publishes the sieve, and settles the probe side's exchange. */
extern FlakeBuildOutcome flake_join_read_build(FlakeJoinPasses *passes);

/* Gives each process all the marks of its own rows, and returns how many those are. */
extern uint32 flake_join_pool_marks(FlakeJoinTable *table, const uint32 *origins);

#endif
