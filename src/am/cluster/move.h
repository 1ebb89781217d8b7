/*
 * Replacing partitions by sorted ones.
 */
#ifndef FLAKE_MOVE_H
#define FLAKE_MOVE_H

#include "src/am/cluster/keys.h"
#include "src/catalog/manifest.h"

/*
 * Deletes the batch's visible rows and inserts them again in the keys' order. The caller is the
 * table's owner, and has held the write lock since before it took the batch's manifest.
 */
extern void flake_move_batch(Relation relation, const FlakeKeys *keys, const FlakeManifest *batch);

/* Counts this transaction's changes to a table. The second raises an error if that has grown. */
extern int64 flake_change_count(Relation relation);
extern void flake_check_unchanged(Relation relation, int64 count);

#endif
