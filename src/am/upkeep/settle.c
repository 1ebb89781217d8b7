/*
 * Settling, purging and truncating. docs/maintenance.md argues why nothing that is needed is lost.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/upkeep/settle.h"
#include "src/base/array.h"
#include "src/base/clock.h"
#include "src/catalog/commits.h"
#include "src/store/space.h"

/* As for a heap table, a tail is worth an exclusive lock at either of these sizes. */
#define TRUNCATED_PAGES 1000
#define TRUNCATED_SHARE 16

#define LOCK_ATTEMPTS 10
#define LOCK_ATTEMPT_MILLISECONDS 5

/* What the settled checkpoint supersedes. All zero is nothing. */
typedef struct Superseded
{
	TimestampTz stamp;
	FlakeFinished covered;
	FlakePartitionKey *retired; /* sorted; with those of earlier checkpoints */
	int64 retired_count;
} Superseded;

/* Was the row written by another transaction that is prepared or just committing? */
static bool
is_in_progress(const FlakeOwnScan *scan)
{
	return TransactionIdIsValid(scan->dirty.xmin);
}

static FlakeCommits
read_checkpoints(Relation relation)
{
	return flake_read_checkpoints(relation, flake_store_id(relation), flake_finished_now());
}

/* Who sees a checkpoint sees all with earlier stamps, though their ids may be greater. */
static void
advance_settled(Relation relation, const FlakeCommits *checkpoints, uint64 horizon)
{
	const FlakeCommit *last = NULL;

	for (int64 i = 0; i < checkpoints->count; i++)
	{
		const FlakeCommit *checkpoint = &checkpoints->items[i];

		if (checkpoint->xid < horizon && (last == NULL || checkpoint->stamp > last->stamp))
			last = checkpoint;
	}
	if (last != NULL && last->stamp > flake_store_settled(relation))
		flake_store_settle(relation, last->stamp, last->xid);
}

/* Goes by the first page, which unlike a horizon never moves back. */
static Superseded
find_superseded(Relation relation, const FlakeCommits *checkpoints)
{
	Superseded superseded = {.stamp = flake_store_settled(relation)};
	bool found = superseded.stamp == 0;
	int64 capacity = 0;

	for (int64 i = 0; i < checkpoints->count; i++)
	{
		const FlakeCommit *checkpoint = &checkpoints->items[i];

		if (checkpoint->stamp > superseded.stamp)
			continue;
		if (checkpoint->stamp == superseded.stamp)
		{
			superseded.covered = checkpoint->changes.covered;
			found = true;
		}
		for (int64 key = 0; key < checkpoint->changes.retired_count; key++)
		{
			superseded.retired =
				flake_array_grow(CurrentMemoryContext, superseded.retired, superseded.retired_count,
								 &capacity, sizeof(FlakePartitionKey));
			superseded.retired[superseded.retired_count++] = checkpoint->changes.retired[key];
		}
	}

	/* A catalog that has lost this row may have lost others, whose pages we would free. */
	if (!found)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("catalog lacks the last compaction of table \"%s\"",
							   RelationGetRelationName(relation)),
						errhint("Restore the table from a backup.")));
	if (superseded.retired_count > 0)
		qsort(superseded.retired, superseded.retired_count, sizeof(FlakePartitionKey),
			  flake_compare_partition_keys);
	return superseded;
}

static bool
supersedes_partition(const Superseded *superseded, FlakeOwnScan *scan)
{
	FlakePartitionKey key = flake_partition_scan_key(scan);

	return superseded->retired_count > 0 &&
		   bsearch(&key, superseded->retired, superseded->retired_count, sizeof(key),
				   flake_compare_partition_keys) != NULL;
}

static bool
supersedes_commit(const Superseded *superseded, const FlakeCommit *commit)
{
	if (commit->flags & FLAKE_COMMIT_CHECKPOINT)
		return commit->stamp < superseded->stamp;
	return flake_finished_contains(&superseded->covered, commit->xid);
}

static void
free_unused_pages(Relation relation, const Superseded *superseded, FlakeSurvey *survey)
{
	/* Before the catalog: a transaction gives up its claims only after writing its rows there. */
	FlakeSpace space = flake_space_read(relation);
	FlakeRange *used = NULL;
	FlakeRange *unused;
	int64 count = 0;
	int64 capacity = 0;
	FlakeOwnScan scan;

	flake_partition_scan_begin(&scan, flake_store_id(relation), FLAKE_ALL_XIDS, AccessShareLock);
	while (flake_own_scan_next(&scan))
	{
		if (supersedes_partition(superseded, &scan))
		{
			survey->superseded_rows++;
			continue;
		}
		used = flake_array_grow(CurrentMemoryContext, used, count, &capacity, sizeof(FlakeRange));
		used[count++] = flake_location_pages(flake_partition_scan_location(&scan));
	}
	flake_own_scan_end(&scan);

	count = flake_space_others(&space, used, count, &unused);
	survey->freed_pages = (BlockNumber) flake_ranges_total(unused, count);
	if (count > 0 || space.is_damaged)
		flake_space_free(relation, unused, count);
}

static void
survey_commits(Relation relation, const Superseded *superseded, const FlakeCommits *checkpoints,
			   FlakeSurvey *survey)
{
	FlakeFinished folded = checkpoints->count > 0
							   ? checkpoints->items[checkpoints->count - 1].changes.covered
							   : (FlakeFinished){0};
	uint64 horizon = flake_widen_xid(survey->horizon);
	FlakeOwnScan scan;

	flake_commit_scan_begin(&scan, flake_store_id(relation), FLAKE_ALL_XIDS, AccessShareLock);
	while (flake_own_scan_next(&scan))
	{
		FlakeCommit commit = flake_commit_scan_read(&scan);
		uint64 deleted = flake_commit_scan_deleted(&scan);

		if (supersedes_commit(superseded, &commit))
			survey->superseded_rows++;
		else if (deleted > 0 && !is_in_progress(&scan))
		{
			survey->dead_rows += deleted;
			if (!flake_finished_contains(&folded, commit.xid))
				survey->unfolded_rows += deleted;
			if (commit.xid >= horizon)
				survey->recent_rows += deleted;
			else
				survey->last_deleter = Max(survey->last_deleter, commit.xid);
		}
	}
	flake_own_scan_end(&scan);
}

static MemoryContext
enter_scratch(void)
{
	return MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "flake settling", ALLOCSET_DEFAULT_SIZES));
}

FlakeSurvey
flake_settle(Relation relation)
{
	MemoryContext caller = enter_scratch();
	FlakeSurvey survey = {0};
	FlakeCommits checkpoints;
	Superseded superseded;

	/* If that is this process's only snapshot, it need not hold the horizon back. */
	InvalidateCatalogSnapshot();
	survey.horizon = GetOldestNonRemovableTransactionId(relation);

	checkpoints = read_checkpoints(relation);
	advance_settled(relation, &checkpoints, flake_widen_xid(survey.horizon));
	superseded = find_superseded(relation, &checkpoints);
	free_unused_pages(relation, &superseded, &survey);
	survey_commits(relation, &superseded, &checkpoints, &survey);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return survey;
}

uint64
flake_count_dead_rows(Relation relation)
{
	MemoryContext caller = enter_scratch();
	FlakeCommits checkpoints = read_checkpoints(relation);
	Superseded superseded = find_superseded(relation, &checkpoints);
	FlakeSurvey survey = {.horizon = GetOldestNonRemovableTransactionId(relation)};

	survey_commits(relation, &superseded, &checkpoints, &survey);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return survey.dead_rows;
}

/* Leaving one row behind would bring a retired partition back, once its checkpoint is gone. */
static void
delete_row(FlakeOwnScan *scan, Relation relation)
{
	if (!flake_own_scan_delete(scan))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE),
						errmsg("catalog rows of table \"%s\" were changed during compaction",
							   RelationGetRelationName(relation))));
}

static void
unlist_checkpoint(Relation relation, const FlakeCommit *checkpoint)
{
	FlakeOwnScan scan;

	flake_checkpoint_scan_begin(&scan, checkpoint->store_id,
								(FlakeRange){checkpoint->xid, checkpoint->xid + 1},
								RowExclusiveLock);
	while (flake_own_scan_next(&scan))
		delete_row(&scan, relation);
	flake_own_scan_end(&scan);
}

void
flake_purge(Relation relation)
{
	MemoryContext caller = enter_scratch();
	FlakeCommits checkpoints = read_checkpoints(relation);
	Superseded superseded = find_superseded(relation, &checkpoints);
	FlakeOwnScan scan;

	flake_partition_scan_begin(&scan, flake_store_id(relation), FLAKE_ALL_XIDS, RowExclusiveLock);
	while (flake_own_scan_next(&scan))
		if (supersedes_partition(&superseded, &scan))
			delete_row(&scan, relation);
	flake_own_scan_end(&scan);

	flake_commit_scan_begin(&scan, flake_store_id(relation), FLAKE_ALL_XIDS, RowExclusiveLock);
	while (flake_own_scan_next(&scan))
	{
		FlakeCommit commit = flake_commit_scan_read(&scan);

		if (supersedes_commit(&superseded, &commit))
			delete_row(&scan, relation);
	}
	flake_own_scan_end(&scan);
	for (int64 i = 0; i < checkpoints.count && checkpoints.items[i].stamp < superseded.stamp; i++)
		unlist_checkpoint(relation, &checkpoints.items[i]);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

BlockNumber
flake_give_back_tail(Relation relation, BlockNumber least_pages)
{
	FlakeSpace space = flake_space_read(relation);
	BlockNumber pages = flake_space_tail(&space);

	if (pages < least_pages || pages < Min(TRUNCATED_PAGES, space.length / TRUNCATED_SHARE))
		return 0;

	/* Waiting in the lock's queue would make everyone else wait behind us. */
	for (int attempt = 1; !ConditionalLockRelation(relation, AccessExclusiveLock); attempt++)
	{
		if (attempt == LOCK_ATTEMPTS)
			return 0;
		flake_nap(LOCK_ATTEMPT_MILLISECONDS);
	}
	pages = flake_space_truncate(relation);
	UnlockRelation(relation, AccessExclusiveLock);
	return pages;
}
