/*
 * The rows that a period's commits wrote into one store, in the partitions and commit rows that
 * they wrote them to. The manifests are valid until the current memory context is reset or deleted.
 */
#ifndef FLAKE_STREAM_ADDITIONS_H
#define FLAKE_STREAM_ADDITIONS_H

#include "src/catalog/backlog.h"

/* Those that are left at the end. The store's era must have begun before the period. */
extern FlakeManifest *flake_gained_by_store(const FlakePeriod *period, Relation relation,
											uint64 store_id);

/*
 * Those that are no version of another row, deleted or not. If the store began anew in the
 * period, "opener" is the transaction that did so, and the frozen rows are new too.
 */
extern FlakeManifest *flake_appended_to_store(const FlakePeriod *period, Relation relation,
											  uint64 store_id, uint64 opener);

#endif
