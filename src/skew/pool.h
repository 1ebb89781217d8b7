/*
 * The slices that a team's processes have put up for each other, in shared memory. Nothing here
 * waits: a giver that finds no room keeps its rows.
 */
#ifndef FLAKE_SKEW_POOL_H
#define FLAKE_SKEW_POOL_H

#include "src/base/vector.h"

typedef struct FlakePool FlakePool;

typedef struct FlakeSliceLabel
{
	int edge;
	int giver;
	uint64 ordinal; /* of its first row among the giver's */
} FlakeSliceLabel;

/* For slices of "bytes" in all. */
extern Size flake_pool_size(Size bytes);
extern void flake_pool_initialize(FlakePool *pool, Size bytes, int processes);

/* How many slices are waiting. */
extern int flake_pool_count(FlakePool *pool);

/* The largest slice that would fit now, or 0. */
extern Size flake_pool_room(FlakePool *pool);

/* False if there is no room. */
extern bool flake_pool_put(FlakePool *pool, FlakeSliceLabel label, FlakeString slice);

/* Moves the edge's oldest slice into "arena", but none of "unwanted_giver", which may be -1. */
extern bool flake_pool_take(FlakePool *pool, int edge, int unwanted_giver, FlakeArena *arena,
							FlakeSliceLabel *label, FlakeString *slice);

#endif
