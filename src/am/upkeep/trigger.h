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

/*
 * One worker at a time, the "clusterer", serves the tables that want it. Each takes one table, and
 * starts the next as it ends. None of these can fail once flake_upkeep_is_automatic() has been
 * true.
 */
extern void flake_upkeep_want_clustering(Oid relation_id, uint64 store_id);
extern void flake_upkeep_start_clusterer(void);

/* The clusterer's part. It is one from the first call until the last, or until it exits. */
extern void flake_upkeep_begin_clusterer(void);
extern void flake_upkeep_note_survey(uint64 store_id);
extern void flake_upkeep_note_clustered(uint64 store_id, int64 survey_microseconds);
extern void flake_upkeep_end_clusterer(void);

/* Counts this process among the workers that started unasked, until it exits. */
extern void flake_upkeep_count_worker(void);

#endif
