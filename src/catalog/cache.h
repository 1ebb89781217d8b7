/*
 * This process's cache of the catalog: the states of the stores that it has read.
 */
#ifndef FLAKE_CACHE_H
#define FLAKE_CACHE_H

#include "src/catalog/state.h"

/* A state that answers for "seen". It is valid until the next call. */
extern FlakeState *flake_cached_state(Relation relation, uint64 store_id,
									  const FlakeFinished *seen);

extern void flake_cache_forget(uint64 store_id);
extern void flake_cache_init(void);

#endif
