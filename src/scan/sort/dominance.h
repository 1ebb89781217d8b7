/*
 * Finds, from a sample of one process's rows, the keys that are too frequent for one process to
 * own. Keys are known by their hashes alone, so one that collides with a dominant key counts as it.
 */
#ifndef FLAKE_DOMINANCE_H
#define FLAKE_DOMINANCE_H

#include "src/scan/expr/hash.h"
#include "src/scan/operator/stage.h"

/* The keys whose equal values belong together. */
typedef struct FlakeClusterKeys
{
	FlakeHashKey *keys;
	int *columns;
	int count;
} FlakeClusterKeys;

/* Of FLAKE_CLUSTER_HASH_BITS each, for the rows at "positions". Only the keys' columns are read. */
extern uint64 *flake_cluster_hashes(FlakeClusterKeys keys, const FlakeVector *columns,
									const FlakePosition *positions, int count, FlakeArena *arena);

typedef struct FlakeDominance FlakeDominance;

/* A key is dominant, for good, once it has had half a process's share of the rows so far. */
extern FlakeDominance *flake_dominance_create(FlakeClusterKeys keys, int processes);

/* Returns the rows of dominant keys, and leaves the others in "*batch". Either may be NULL. */
extern FlakeBatch *flake_take_dominant_rows(FlakeDominance *dominance, FlakeStage *input,
											FlakeBatch **batch);

/* Their cluster hashes, as an integer List. */
extern List *flake_dominant_hashes(const FlakeDominance *dominance);

#endif
