/*
 * A row's lineage is an id that survives UPDATE, compaction, reclustering and rewrites.
 */
#ifndef FLAKE_LINEAGE_H
#define FLAKE_LINEAGE_H

#include "src/catalog/manifest.h"

/* That of a row which stores none. Store ids are random, so no two stores' ranges meet. */
static inline uint64
flake_implied_lineage(uint64 home_store_id, uint64 row_number)
{
	return home_store_id + row_number;
}

#endif
