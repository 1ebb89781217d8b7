/*
 * The bytes of partitions that are not a table's present but are kept on its account.
 */
#ifndef FLAKE_FOOTPRINT_H
#define FLAKE_FOOTPRINT_H

#include "utils/relcache.h"

#include "src/catalog/manifest.h"

/* Those that only its past has. "present" is NULL for a dropped table's history. */
extern uint64 flake_past_bytes(int64 history_id, const FlakeManifest *present);

/* Those in its files that only other tables have. */
extern uint64 flake_lent_bytes(int64 history_id);

#endif
