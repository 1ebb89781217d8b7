/*
 * Upkeep, as the rest of the library sees it. docs/maintenance.md argues for each of its steps.
 */
#ifndef FLAKE_UPKEEP_H
#define FLAKE_UPKEEP_H

#include "utils/relcache.h"

/* Counts a commit to a store, and now and then starts a worker for it. Never waits. */
extern void flake_upkeep_note_commit(Relation relation, uint64 store_id);

#endif
