/*
 * Reading chosen commits of a store.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "src/base/array.h"
#include "src/catalog/commits.h"

/* Reading this many commits costs about as much as beginning a scan beyond them. */
#define MOST_STEPS 16

void
flake_commits_add(FlakeCommits *commits, FlakeOwnScan *scan, Relation relation)
{
	FlakeCommit commit = flake_commit_scan_read(scan);

	commit.changes = flake_commit_scan_changes(scan, RelationGetRelationName(relation));
	commits->items = flake_array_grow(CurrentMemoryContext, commits->items, commits->count,
									  &commits->capacity, sizeof(FlakeCommit));
	commits->items[commits->count++] = commit;
}

static int
compare_stamps(const void *left, const void *right)
{
	TimestampTz a = ((const FlakeCommit *) left)->stamp;
	TimestampTz b = ((const FlakeCommit *) right)->stamp;

	return (a > b) - (a < b);
}

/* Adds nothing if a purge has just removed it. */
static void
add_checkpoint(FlakeCommits *checkpoints, Relation relation, uint64 store_id, uint64 xid)
{
	FlakeOwnScan scan;

	flake_commit_scan_begin(&scan, store_id, (FlakeRange){xid, xid + 1}, AccessShareLock);
	while (flake_own_scan_next(&scan))
		if (flake_commit_scan_read(&scan).flags & FLAKE_COMMIT_CHECKPOINT)
			flake_commits_add(checkpoints, &scan, relation);
	flake_own_scan_end(&scan);
}

FlakeCommits
flake_read_checkpoints(Relation relation, uint64 store_id, const FlakeFinished *seen)
{
	FlakeCommits checkpoints = {0};
	FlakeOwnScan scan;

	flake_checkpoint_scan_begin(&scan, store_id, (FlakeRange){0, seen->end}, AccessShareLock);
	while (flake_own_scan_next(&scan))
		if (flake_finished_contains(seen, flake_checkpoint_scan_xid(&scan)))
			add_checkpoint(&checkpoints, relation, store_id, flake_checkpoint_scan_xid(&scan));
	flake_own_scan_end(&scan);
	qsort(checkpoints.items, checkpoints.count, sizeof(FlakeCommit), compare_stamps);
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
