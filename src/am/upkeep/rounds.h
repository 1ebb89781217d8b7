/*
 * Upkeep of one table in transactions of its own: rounds of settling, purging and merging.
 */
#ifndef FLAKE_ROUNDS_H
#define FLAKE_ROUNDS_H

#include "src/am/upkeep/merge.h"

typedef struct FlakeTally
{
	int64 replaced_partitions;
	int64 recorded_partitions;
	int64 purged_rows;
	int64 freed_pages;
	int64 truncated_pages;
} FlakeTally;

/*
 * Call it outside of any transaction, with ShareUpdateExclusiveLock held for the session. It adds
 * to "tally" as it goes. False if a snapshot still needs what its last round retired.
 */
extern bool flake_run_rounds(Oid relation_id, FlakePolicy policy, FlakeTally *tally);

/* The table, or NULL if it is gone, has no store, or is not ours to read. Close it with NoLock. */
extern Relation flake_open_for_upkeep(Oid relation_id);

/* The table's options vacuum_truncate and vacuum_index_cleanup. */
extern bool flake_may_truncate(Relation relation);
extern bool flake_may_clean_indexes(Relation relation);

/* Waits a moment for all snapshots to see a transaction. False if they do not. Call it outside of
 * any transaction. */
extern bool flake_await_horizon(TransactionId xid);

#endif
