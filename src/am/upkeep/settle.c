/*
 * Settling and truncating. docs/maintenance.md argues why nothing that is needed is lost.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/upkeep/settle.h"
#include "src/am/upkeep/superseded.h"
#include "src/base/array.h"
#include "src/base/clock.h"
#include "src/store/home.h"
#include "src/store/space.h"

/* As for a heap table, a tail is worth an exclusive lock at either of these sizes. */
#define TRUNCATED_PAGES 1000
#define TRUNCATED_SHARE 16

#define LOCK_ATTEMPTS 10
#define PATIENT_LOCK_ATTEMPTS 400
#define LOCK_ATTEMPT_MILLISECONDS 5

typedef struct Pages
{
	FlakeRange *ranges;
	int64 count;
	int64 capacity;
} Pages;

/* The pages that catalog rows name. */
typedef struct Usage
{
	Pages used;
	Pages expired;		 /* their rows are deleted, and no snapshot here sees them */
	uint64 last_deleter; /* of those rows */
} Usage;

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

static void
add_pages(Pages *pages, FlakeOwnScan *scan)
{
	pages->ranges = flake_array_grow(CurrentMemoryContext, pages->ranges, pages->count,
									 &pages->capacity, sizeof(FlakeRange));
	pages->ranges[pages->count++] = flake_location_pages(flake_partition_scan_location(scan));
}

static bool
was_never_in_past(const FlakeSuperseded *superseded, FlakeOwnScan *scan)
{
	return flake_partition_scan_store(scan) == flake_partition_scan_home(scan) &&
		   flake_partition_scan_retired_at(scan) == DT_NOEND &&
		   flake_retired_at(&superseded->retired, flake_partition_scan_key(scan)) <=
			   superseded->unread_before;
}

/* A row counts for as long as any snapshot sees it, whichever store it belongs to. */
static Usage
read_usage(uint64 store_id, const FlakeSuperseded *superseded, TransactionId horizon)
{
	Usage usage = {0};
	FlakeOwnScan scan;

	flake_home_scan_begin(&scan, NULL, store_id);
	while (flake_own_scan_next(&scan))
	{
		TransactionId deleter;

		if (was_never_in_past(superseded, &scan))
			continue;
		if (!flake_own_scan_is_dead(&scan, horizon, &deleter))
			add_pages(&usage.used, &scan);
		else if (TransactionIdIsValid(deleter))
		{
			add_pages(&usage.expired, &scan);
			usage.last_deleter = Max(usage.last_deleter, flake_widen_xid(deleter));
		}
	}
	flake_own_scan_end(&scan);
	return usage;
}

static bool
any_overlaps(const Pages *pages, const FlakeRange *normalized, int64 count)
{
	for (int64 i = 0; i < pages->count; i++)
		if (flake_ranges_overlap(normalized, count, pages->ranges[i]))
			return true;
	return false;
}

static void
free_unused_pages(Relation relation, const FlakeSuperseded *superseded, FlakeSurvey *survey)
{
	/* Before the catalog: a transaction gives up its claims only after writing its rows there. */
	FlakeSpace space = flake_space_read(relation);
	uint64 store_id = flake_store_id(relation);
	FlakeRange *unused;
	Usage usage;
	int64 count;

	if (!flake_try_exclude_pins(store_id))
		return;
	usage = read_usage(store_id, superseded, survey->horizon);
	flake_admit_pins(store_id);

	count = flake_space_others(&space, usage.used.ranges, usage.used.count, &unused);
	survey->freed_pages = (BlockNumber) flake_ranges_total(unused, count);
	if (any_overlaps(&usage.expired, unused, count))
		flake_store_log_conflict(relation, usage.last_deleter);
	if (count > 0 || space.is_damaged)
		flake_space_free(relation, unused, count);
}

/* The old number of a reclustered row is as dead as that of a deleted one. */
static uint64
dead_numbers(Relation relation, FlakeOwnScan *scan, const FlakeCommit *commit)
{
	FlakeChanges changes;

	if (!(commit->flags & FLAKE_COMMIT_MOVES))
		return flake_commit_scan_deleted(scan);
	changes = flake_commit_scan_changes(scan, RelationGetRelationName(relation));
	return flake_rowset_rows(&changes.deleted);
}

static void
survey_commits(Relation relation, const FlakeSuperseded *superseded,
			   const FlakeCommits *checkpoints, FlakeSurvey *survey)
{
	FlakeFinished folded = checkpoints->count > 0
							   ? checkpoints->items[checkpoints->count - 1].changes.covered
							   : (FlakeFinished){0};
	uint64 horizon = flake_widen_xid(survey->horizon);
	FlakeRange xids = {flake_finished_first_missing(&superseded->covered), PG_UINT64_MAX};
	FlakeOwnScan scan;
	FlakeCommit commit;

	flake_commit_scan_begin(&scan, flake_store_id(relation), xids, AccessShareLock);
	while (flake_next_commit_outside(&scan, xids, &superseded->covered, &commit))
	{
		uint64 deleted = dead_numbers(relation, &scan, &commit);

		if (deleted > 0 && !is_in_progress(&scan))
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
	FlakeSuperseded superseded;

	/* If that is this process's only snapshot, it need not hold the horizon back. */
	InvalidateCatalogSnapshot();
	survey.horizon = GetOldestNonRemovableTransactionId(relation);

	checkpoints = read_checkpoints(relation);
	advance_settled(relation, &checkpoints, flake_widen_xid(survey.horizon));
	superseded = flake_find_superseded(relation, &checkpoints);
	survey.purged = flake_count_purged(relation, &superseded);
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
	FlakeSuperseded superseded = flake_find_superseded(relation, &checkpoints);
	FlakeSurvey survey = {.horizon = GetOldestNonRemovableTransactionId(relation)};

	survey_commits(relation, &superseded, &checkpoints, &survey);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return survey.dead_rows;
}

BlockNumber
flake_give_back_tail(Relation relation, BlockNumber least_pages, bool is_patient)
{
	FlakeSpace space = flake_space_read(relation);
	BlockNumber pages = flake_space_tail(&space);

	if (pages < least_pages || pages < Min(TRUNCATED_PAGES, space.length / TRUNCATED_SHARE))
		return 0;

	/* Waiting in the lock's queue would make everyone else wait behind us. */
	for (int attempt = 1; !ConditionalLockRelation(relation, AccessExclusiveLock); attempt++)
	{
		if (attempt == (is_patient ? PATIENT_LOCK_ATTEMPTS : LOCK_ATTEMPTS))
			return 0;
		InvalidateCatalogSnapshot();
		flake_nap(LOCK_ATTEMPT_MILLISECONDS);
	}
	pages = flake_space_truncate(relation);
	UnlockRelation(relation, AccessExclusiveLock);
	return pages;
}
