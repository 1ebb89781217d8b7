/*
 * Reading chosen commits of a store.
 */
#include "postgres.h"

#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/base/array.h"
#include "src/catalog/checkpoints.h"
#include "src/catalog/commits.h"

/* Reading this many commits costs about as much as beginning a scan beyond them. */
#define MOST_STEPS 16

typedef struct FlakeRetirement
{
	FlakePartitionKey key;
	TimestampTz stamp;
} FlakeRetirement;

void
flake_commits_add(FlakeCommits *commits, FlakeOwnScan *scan, const char *table_name)
{
	FlakeCommit commit = flake_commit_scan_read(scan);

	commit.changes = flake_commit_scan_changes(scan, table_name);
	commits->items = flake_array_grow(CurrentMemoryContext, commits->items, commits->count,
									  &commits->capacity, sizeof(FlakeCommit));
	commits->items[commits->count++] = commit;
}

void
flake_retired_add(FlakeRetired *retired, const FlakeCommit *checkpoint)
{
	for (int64 i = 0; i < checkpoint->changes.retired_count; i++)
	{
		retired->items = flake_array_grow(CurrentMemoryContext, retired->items, retired->count,
										  &retired->capacity, sizeof(FlakeRetirement));
		retired->items[retired->count++] =
			(FlakeRetirement){checkpoint->changes.retired[i], checkpoint->stamp};
	}
}

void
flake_retired_sort(FlakeRetired *retired)
{
	if (retired->count > 0)
		qsort(retired->items, retired->count, sizeof(FlakeRetirement),
			  flake_compare_partition_keys);
}

TimestampTz
flake_retired_at(const FlakeRetired *retired, FlakePartitionKey key)
{
	const FlakeRetirement *found =
		retired->count > 0 ? bsearch(&key, retired->items, retired->count, sizeof(FlakeRetirement),
									 flake_compare_partition_keys)
						   : NULL;

	return found != NULL ? found->stamp : DT_NOEND;
}

void
flake_add_checkpoint(FlakeCommits *checkpoints, Relation relation, uint64 store_id, uint64 xid)
{
	FlakeOwnScan scan;

	flake_commit_scan_begin(&scan, store_id, (FlakeRange){xid, xid + 1}, AccessShareLock);
	while (flake_own_scan_next(&scan))
		if (flake_commit_scan_read(&scan).flags & FLAKE_COMMIT_CHECKPOINT)
			flake_commits_add(checkpoints, &scan, RelationGetRelationName(relation));
	flake_own_scan_end(&scan);
}

FlakeCommits
flake_read_checkpoints(Relation relation, uint64 store_id, const FlakeFinished *seen)
{
	Snapshot snapshot = flake_own_snapshot();
	FlakeCommits checkpoints = {0};
	FlakeOwnScan scan;

	flake_current_checkpoint_scan_begin(&scan, snapshot, store_id);
	while (flake_own_scan_next(&scan))
	{
		uint64 xid = flake_checkpoint_scan_read(&scan).xid;

		if (flake_finished_contains(seen, xid))
			flake_add_checkpoint(&checkpoints, relation, store_id, xid);
	}
	flake_own_scan_end(&scan);
	UnregisterSnapshot(snapshot);
	return checkpoints;
}

bool
flake_next_commit_outside(FlakeOwnScan *scan, FlakeRange xids, const FlakeFinished *skipped,
						  FlakeCommit *commit)
{
	for (int steps = 1; flake_own_scan_next(scan); steps++)
	{
		int64 next;

		*commit = flake_commit_scan_read(scan);
		if (!flake_finished_contains(skipped, commit->xid))
			return true;
		if (steps % MOST_STEPS != 0)
			continue;
		next = flake_seek_number(skipped->running, skipped->running_count, sizeof(uint64),
								 commit->xid);
		xids.first = next < skipped->running_count ? skipped->running[next] : skipped->end;
		flake_own_scan_end(scan);
		flake_commit_scan_begin(scan, commit->store_id, xids, AccessShareLock);
	}
	return false;
}
