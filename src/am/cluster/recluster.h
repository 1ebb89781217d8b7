/*
 * One round of reclustering. The caller holds ShareUpdateExclusiveLock on a table that has a store,
 * and has an active snapshot.
 */
#ifndef FLAKE_RECLUSTER_H
#define FLAKE_RECLUSTER_H

#include "src/am/cluster/choice.h"

/* Is there anything to do? Needs no write lock. */
extern bool flake_recluster_pays(Relation relation, FlakeEffort effort, FlakeRangeCache *cache);

/* Under the write lock. Returns how many partitions it replaced. */
extern int64 flake_recluster_round(Relation relation, FlakeEffort *effort, FlakeRangeCache *cache);

#endif
