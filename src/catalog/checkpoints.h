/*
 * The list of a store's checkpoints. Their contents are in their commit rows.
 */
#ifndef FLAKE_CHECKPOINTS_H
#define FLAKE_CHECKPOINTS_H

#include "src/base/tables.h"

typedef struct FlakeListed
{
	uint64 xid;
	TimestampTz stamp;
	uint64 next_xid; /* all transactions with earlier stamps are below it */

	/* The present needs it: no purge has followed a later one. These are the last by stamp. */
	bool is_current;
	bool is_floor;	/* what came before it cannot be read */
	bool is_purged; /* a purge has followed its settling */
} FlakeListed;

/* Call it after taking the stamp. */
extern void flake_list_checkpoint(uint64 store_id, uint64 xid, TimestampTz stamp, bool is_floor);

/* By ascending stamp. The caller's lock keeps compaction out. */
extern void flake_checkpoint_scan_begin(FlakeOwnScan *scan, uint64 store_id, LOCKMODE lock);

/* What a flake_own_snapshot() sees: the current ones by ascending stamp, or all, newest first. */
extern void flake_current_checkpoint_scan_begin(FlakeOwnScan *scan, Snapshot snapshot,
												uint64 store_id);
extern void flake_past_checkpoint_scan_begin(FlakeOwnScan *scan, Snapshot snapshot,
											 uint64 store_id);

extern FlakeListed flake_checkpoint_scan_read(FlakeOwnScan *scan);

/* Changes the flags of the current row. */
extern void flake_checkpoint_scan_mark(FlakeOwnScan *scan, const FlakeListed *listed);

#endif
