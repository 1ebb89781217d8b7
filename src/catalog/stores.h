/*
 * A store's catalog rows as a whole.
 */
#ifndef FLAKE_STORES_H
#define FLAKE_STORES_H

/*
 * Records that a relation now has this store, or none if it is 0, and removes the rows of every
 * store that it had before. Returns whether a finished transaction had recorded that already.
 */
extern bool flake_record_store(Oid relation_id, uint64 store_id, bool temporary);

/* Removes a store's partitions, commits and checkpoints. Clones keep the pages that they use. */
extern void flake_remove_store(uint64 store_id);

/* Removes the rows of temporary tables that were dropped by a process without this library. */
extern void flake_remove_orphaned_stores(void);

#endif
