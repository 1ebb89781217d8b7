/*
 * Every row of a table that some snapshot may still see, for index builds, rewrites and VACUUM. The
 * caller holds a lock that keeps compaction out.
 */
#ifndef FLAKE_VERSIONS_H
#define FLAKE_VERSIONS_H

#include "src/catalog/state.h"

typedef struct FlakeVersions FlakeVersions;

/* Lives in the current memory context. Works in parallel mode. */
extern FlakeVersions *flake_versions_open(Relation relation, TransactionId oldest_xmin);

/*
 * The committed rows and this transaction's, without those deleted before "oldest_xmin". While no
 * writer runs, all processes that have no unpublished rows get the same for the same "oldest_xmin".
 */
extern FlakeManifest *flake_versions_manifest(FlakeVersions *versions);

/* Of a row of that manifest. Either transaction may be this one. */
extern FlakeLife flake_versions_life(FlakeVersions *versions, uint64 row_number);

/* Of any row number: is it not in the manifest, and can it never become a row? */
extern bool flake_versions_row_is_dead(FlakeVersions *versions, uint64 row_number);

#endif
