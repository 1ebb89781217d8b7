/*
 * The committed partitions of a table, through this process's cache of the catalog.
 */
#ifndef FLAKE_CACHE_H
#define FLAKE_CACHE_H

#include "src/catalog/manifest.h"

/*
 * The partitions that other transactions had committed for an MVCC snapshot. The result is valid
 * until the next call, unless the caller adds a reference.
 */
extern FlakeManifest *flake_committed_manifest(Relation relation, uint64 store_id,
											   Snapshot snapshot);

/* Under SERIALIZABLE, records that the transaction reads the whole table. */
extern void flake_note_serializable_read(Relation relation, Snapshot snapshot);

extern void flake_cache_forget(uint64 store_id);
extern void flake_cache_init(void);

#endif
