/*
 * A checkpoint in the making, and what upkeep leaves for the end of its transaction.
 */
#ifndef FLAKE_CHECKPOINT_H
#define FLAKE_CHECKPOINT_H

#include "src/catalog/changes.h"
#include "src/catalog/manifest.h"

typedef struct FlakeCheckpoint
{
	MemoryContext context; /* holds it, and all that its partitions point to */
	FlakeChanges changes;
	int64 retired_capacity;
	FlakePartition *partitions;
	int64 partition_count;
	int64 partition_capacity;
} FlakeCheckpoint;

/* In the current memory context, which becomes its own. */
extern FlakeCheckpoint *flake_checkpoint_create(const FlakeFinished *covered);

extern void flake_checkpoint_add(FlakeCheckpoint *checkpoint, FlakePartition partition);
extern void flake_checkpoint_retire(FlakeCheckpoint *checkpoint, const FlakePartition *partition);

/* These take effect at commit, unless the subtransaction is rolled back or the store is lost. */
extern void flake_defer_checkpoint(Relation relation, FlakeCheckpoint *checkpoint);
extern void flake_defer_purge(Relation relation);

/* For a user's transaction: sets the count of dead rows, and has a worker give their space back. */
extern void flake_defer_follow_up(Relation relation, uint64 dead_rows);

/* The transaction's checkpoint, if it has one, keeps no past. A worker gives the space back. */
extern void flake_defer_erasure(Relation relation);

extern bool flake_has_deferred_checkpoint(Relation relation);

#endif
