/*
 * The rows that a period's commits deleted from one store.
 */
#ifndef FLAKE_STREAM_DELETIONS_H
#define FLAKE_STREAM_DELETIONS_H

#include "src/catalog/backlog.h"

/* Has the commit at which a scan stands deleted or moved rows? */
static inline bool
flake_commit_deletes(FlakeOwnScan *scan, const FlakeCommit *commit)
{
	return (commit->flags & FLAKE_COMMIT_MOVES) || flake_commit_scan_deleted(scan) > 0;
}

/* Their numbers, in the current memory context. */
extern FlakeRowSet flake_deleted_from_store(const FlakePeriod *period, Relation relation,
											uint64 store_id);

/* Those of some rows that a past has. Good only for a walk: its inline partitions hide rows. */
extern FlakeManifest *flake_pick_past_rows(Snapshot snapshot, const FlakePast *past,
										   const FlakeRowSet *rows, const char *table_name);

#endif
