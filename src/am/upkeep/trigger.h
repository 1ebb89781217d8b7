/*
 * When a worker starts without VACUUM.
 */
#ifndef FLAKE_TRIGGER_H
#define FLAKE_TRIGGER_H

#include "utils/relcache.h"

/* Would autovacuum look after this table? If not, no worker does unasked. */
extern bool flake_upkeep_is_automatic(Relation relation);

/* After flake.compact() has committed. Cannot fail once the above has returned true. */
extern void flake_upkeep_follow_up(Oid relation_id, uint64 store_id);

/* Does much of its file belong to no catalog row? The caller keeps compaction out. */
extern bool flake_has_unnamed_pages(Relation relation);

/* Starts a worker that only gives back space. False if there are enough of them at the moment. */
extern bool flake_upkeep_start_shrinking(Oid relation_id);

/* A worker has got the table's lock, so the commits until now are taken care of. */
extern void flake_upkeep_note_start(uint64 store_id);

/* Counts this process among the workers that started unasked, until it exits. */
extern void flake_upkeep_count_worker(void);

#endif
