/*
 * What a new table needs in order to read another one's stored rows, and copying where it cannot.
 */
#ifndef FLAKE_CLONE_ROWS_H
#define FLAKE_CLONE_ROWS_H

#include "src/catalog/manifest.h"

/* The columns' types, and what they read as in rows from before they were added. Reaches disk. */
extern bytea *flake_save_columns(Relation relation);

/* Gives the table those values. Does nothing and returns false if it stores other types. */
extern bool flake_restore_columns(Relation relation, const bytea *saved);

/*
 * Copies, as frozen rows, into a new table that has no index yet, through text where the types
 * differ: the manifest's rows, or without one those that the snapshot sees. Fires no trigger and
 * checks no constraint.
 */
extern void flake_copy_rows(Relation table, Relation source, const FlakeManifest *manifest,
							Snapshot snapshot);

#endif
