/*
 * A table's history is a chain of stores. Each had an era, which a transaction ended under the
 * table's exclusive lock. docs/catalog.md describes them.
 */
#ifndef FLAKE_CATALOG_HISTORY_H
#define FLAKE_CATALOG_HISTORY_H

#include "datatype/timestamp.h"
#include "utils/snapshot.h"

/* How an era ended. These reach disk. */
typedef enum FlakeEnding
{
	FLAKE_ENDING_BIRTH = 1, /* the table was created; a history's first, and has no store */
	FLAKE_ENDING_CUT,		/* the same, if what came before is lost */
	FLAKE_ENDING_EMPTY,		/* all rows went, as in TRUNCATE */
	FLAKE_ENDING_REWRITE,	/* they live on in the next store's frozen partitions */
	FLAKE_ENDING_DROP		/* a dropped table's last */
} FlakeEnding;

typedef struct FlakeEra
{
	TimestampTz stamp;
	uint64 xid;
	FlakeEnding ending;
	uint64 store_id; /* or 0 if the table had none */
} FlakeEra;

/* The eras that have ended, by stamp, in the current memory context. */
typedef struct FlakeHistory
{
	FlakeEra *eras;
	int64 count;
} FlakeHistory;

/* What is kept: all that a transaction ended which is later than "stamp" or not below "xid". */
typedef struct FlakeKeep
{
	TimestampTz stamp;
	uint64 xid;
} FlakeKeep;

#define FLAKE_KEEP_NOTHING ((FlakeKeep){DT_NOEND, PG_UINT64_MAX})

static inline bool
flake_is_kept(FlakeKeep keep, uint64 xid, TimestampTz stamp)
{
	return stamp > keep.stamp || xid >= keep.xid;
}

static inline bool
flake_keeps_any(FlakeKeep keep)
{
	return keep.stamp != DT_NOEND || keep.xid != PG_UINT64_MAX;
}

/* A table's history has its OID as the id. A dropped one's has this. */
static inline int64
flake_dropped_history(int64 dropped_id)
{
	return -dropped_id;
}

/* Without its beginning a history has been cut, and nothing of it may be read. */
static inline bool
flake_history_is_readable(const FlakeHistory *history)
{
	return history->count > 0 && history->eras[0].ending <= FLAKE_ENDING_CUT;
}

/* By a flake_own_snapshot(). */
extern FlakeHistory flake_read_history(Snapshot snapshot, int64 history_id);

/* With all that this transaction has done to it. */
extern FlakeHistory flake_current_history(int64 history_id);

/* The least id of a history after this one, or 0. Dropped tables' are negative. */
extern int64 flake_next_history(int64 after);

/* The others need a lock that keeps other writers of the history out. */
extern void flake_record_era(int64 history_id, FlakeEra era);

/* Removes one era's row, and leaves its store alone. */
extern void flake_remove_era(int64 history_id, TimestampTz stamp);

extern void flake_move_history(int64 from_id, int64 to_id);

/* Removes all eras and their stores. */
extern void flake_forget_history(int64 history_id);

/* How many stores or empty eras flake_expire_eras() would remove. */
extern int64 flake_count_expired_eras(int64 history_id, FlakeKeep keep);

/* Makes the history begin where the last era ended that is not kept. */
extern void flake_expire_eras(int64 history_id, FlakeKeep keep);

#endif
