/*
 * Filling a new table with another one's rows, by naming the pages that they are in.
 */
#ifndef FLAKE_SHARE_H
#define FLAKE_SHARE_H

#include "src/catalog/manifest.h"

/*
 * Gives an empty table the manifest's rows, as frozen ones and without index entries. Both tables
 * have the same columns under the same numbers. Rows that cannot be shared are copied, with their
 * lineage. The snapshot under which the manifest was found must last for the call. For a dropped
 * table's manifest, "source" is the new table itself.
 */
extern void flake_share_rows(Relation table, Relation source, const FlakeManifest *manifest);

/* The table has all its source's rows, as frozen ones. Those that follow are changes to it. */
extern void flake_end_cloning(Relation table);

#endif
