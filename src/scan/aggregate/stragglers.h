/*
 * Rows that come out of turn in a large ascent, as updated ones do. They bypass the table, which so
 * needs no index. In the end only the groups that they may belong to leave the table to meet them.
 */
#ifndef FLAKE_STRAGGLERS_H
#define FLAKE_STRAGGLERS_H

#include "src/scan/operator/stage.h"

/* Those of one process. Zeros are none. */
typedef struct FlakeStragglers
{
	uint64 rows;
	uint32 *hashes;
	int64 count;
	int64 capacity;
} FlakeStragglers;

/* A bit for the hash of each straggler of any process. "bits" is NULL if there is none. */
typedef struct FlakeStragglerFilter
{
	uint64 *bits;
	uint32 mask;
} FlakeStragglerFilter;

extern void flake_stragglers_add(FlakeStragglers *stragglers, const uint64 *hashes, int count,
								 MemoryContext context);

/* In every process of the team. */
extern FlakeStragglerFilter flake_stragglers_exchange(FlakeStage *stage,
													  const FlakeStragglers *own);

static inline bool
flake_may_have_stragglers(FlakeStragglerFilter filter, uint64 group_hash)
{
	uint32 bit = (uint32) group_hash & filter.mask;

	return filter.bits != NULL && (filter.bits[bit / 64] >> (bit % 64)) & 1;
}

#endif
