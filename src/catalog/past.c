/*
 * Finding a store's past costs a look at the checkpoints since and at the commits between two of
 * them. Loading it costs as much as loading the present.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "src/base/settings.h"
#include "src/catalog/contents.h"
#include "src/catalog/past.h"
#include "src/store/home.h"

#define CACHED_PASTS 16

/* They share this part of flake.catalog_cache, on top of it. */
#define CACHE_SHARE 4

typedef struct Cached
{
	MemoryContext context;
	FlakePast past; /* without its sets and lists */
	FlakeState *state;
	FlakeLookup lookup; /* the last that found it, or all zero */
} Cached;

/* The most recent first. */
static Cached cache[CACHED_PASTS];
static int cached_count;

static const FlakeFinished everyone = {.end = PG_UINT64_MAX};

int64
flake_era_at(const FlakeHistory *history, FlakeInstant instant)
{
	int64 era = 0;

	while (era < history->count && history->eras[era].ending != FLAKE_ENDING_DROP &&
		   flake_instant_includes(instant, history->eras[era].xid, history->eras[era].stamp))
		era++;
	return era;
}

/* Not by the relation's file, which this transaction may have replaced. */
uint64
flake_store_of_era(Snapshot snapshot, Oid relation_id, const FlakeHistory *history, int64 era)
{
	return era < history->count ? history->eras[era].store_id
								: flake_home_of_relation(snapshot, relation_id).store_id;
}

static FlakeCommit *
read_checkpoint(Snapshot snapshot, uint64 store_id, uint64 xid, const char *table_name)
{
	FlakeCommit *checkpoint = palloc0(sizeof(FlakeCommit));
	FlakeOwnScan scan;

	flake_past_commit_scan_begin(&scan, snapshot, store_id, (FlakeRange){xid, xid + 1});
	while (!(checkpoint->flags & FLAKE_COMMIT_CHECKPOINT))
	{
		if (!flake_own_scan_next(&scan))
			ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
							errmsg("catalog lacks a compaction of table \"%s\"", table_name),
							errhint("Restore the table from a backup.")));
		*checkpoint = flake_commit_scan_read(&scan);
	}
	checkpoint->changes = flake_commit_scan_changes(&scan, table_name);
	flake_own_scan_end(&scan);
	return checkpoint;
}

/* Lowers "xid_end" to where the instant's commits end. False if a floor lies after the instant. */
static bool
find_base(Snapshot snapshot, FlakeInstant instant, const char *table_name, FlakePast *past,
		  uint64 *xid_end)
{
	bool is_lost = false;
	FlakeOwnScan scan;

	flake_past_checkpoint_scan_begin(&scan, snapshot, past->store_id);
	while (!is_lost && flake_own_scan_next(&scan))
	{
		FlakeListed listed = flake_checkpoint_scan_read(&scan);
		FlakeCommit *checkpoint;

		if (past->purged_xid == 0 && listed.is_purged)
			past->purged_xid = listed.xid;
		if (past->base.xid == 0 && !flake_instant_includes(instant, listed.xid, listed.stamp))
		{
			is_lost = listed.is_floor;
			past->next_stamp = Min(past->next_stamp, listed.stamp);
			if (instant.seen == NULL)
				*xid_end = listed.next_xid;
			continue;
		}
		if (past->base.xid != 0 && !listed.is_current)
			break;
		checkpoint = read_checkpoint(snapshot, past->store_id, listed.xid, table_name);
		if (past->base.xid == 0)
		{
			past->base = listed;
			past->covered = checkpoint->changes.covered;
		}
		if (listed.is_current)
			past->unpurged = lappend(past->unpurged, checkpoint);
	}
	flake_own_scan_end(&scan);
	return !is_lost;
}

/* Does it change rows of the store, and has the base not folded it in? */
static bool
follows_base(const FlakePast *past, const FlakeCommit *commit)
{
	return !(commit->flags & (FLAKE_COMMIT_CHECKPOINT | FLAKE_COMMIT_EMPTIES)) &&
		   !flake_finished_contains(&past->covered, commit->xid);
}

bool
flake_find_past(Snapshot snapshot, uint64 store_id, FlakeInstant instant, const char *table_name,
				FlakePast *past)
{
	FlakeRange xids = {0, instant.seen != NULL ? instant.seen->end : PG_UINT64_MAX};
	int64 capacity = 0;
	FlakeOwnScan scan;

	*past = (FlakePast){store_id, .next_stamp = DT_NOEND};
	if (store_id == 0)
		return true;
	if (!find_base(snapshot, instant, table_name, past, &xids.end))
		return false;
	xids.first = flake_finished_first_missing(&past->covered);
	flake_past_commit_scan_begin(&scan, snapshot, store_id, xids);
	while (flake_own_scan_next(&scan))
	{
		FlakeCommit commit = flake_commit_scan_read(&scan);

		if (!follows_base(past, &commit))
			continue;
		if (!flake_instant_includes(instant, commit.xid, commit.stamp))
		{
			past->next_stamp = Min(past->next_stamp, commit.stamp);
			continue;
		}
		past->xids = flake_array_grow(CurrentMemoryContext, past->xids, past->xid_count, &capacity,
									  sizeof(uint64));
		past->xids[past->xid_count++] = commit.xid;
	}
	flake_own_scan_end(&scan);
	return true;
}

TimestampTz
flake_store_floor(Snapshot snapshot, uint64 store_id)
{
	FlakeListed listed = {0};
	FlakeOwnScan scan;

	flake_past_checkpoint_scan_begin(&scan, snapshot, store_id);
	while (!listed.is_floor && flake_own_scan_next(&scan))
		listed = flake_checkpoint_scan_read(&scan);
	flake_own_scan_end(&scan);
	return listed.is_floor ? listed.stamp : DT_NOBEGIN;
}

static bool
has_commit(const FlakePast *past, uint64 xid)
{
	return past->xid_count > 0 &&
		   bsearch(&xid, past->xids, past->xid_count, sizeof(uint64), flake_compare_ids) != NULL;
}

static bool
was_added(const FlakePast *past, uint64 xid, bool is_compacted)
{
	if (xid == FrozenTransactionId || flake_finished_contains(&past->covered, xid))
		return true;
	return is_compacted ? xid == past->base.xid : has_commit(past, xid);
}

/* Over the rows of the partitions that a past has. */
typedef struct PartitionScan
{
	FlakeOwnScan rows;
	const FlakePast *past;
	FlakeRetired retired;
} PartitionScan;

static void
begin_partitions(PartitionScan *scan, Snapshot snapshot, const FlakePast *past)
{
	ListCell *cell;

	*scan = (PartitionScan){.past = past};
	foreach(cell, past->unpurged)
		flake_retired_add(&scan->retired, lfirst(cell));
	flake_retired_sort(&scan->retired);
	flake_past_partition_scan_begin(&scan->rows, snapshot, past->store_id, past->base.stamp);
}

static bool
next_partition(PartitionScan *scan)
{
	while (flake_own_scan_next(&scan->rows))
	{
		FlakePartitionKey key = flake_partition_scan_key(&scan->rows);

		if (was_added(scan->past, key.xid, flake_partition_scan_is_compacted(&scan->rows)) &&
			flake_retired_at(&scan->retired, key) == DT_NOEND)
			return true;
	}
	return false;
}

/* Unless "first_rows" is NULL, only the partitions that begin with one of those. */
static void
load_partitions(FlakeState *state, Snapshot snapshot, const FlakePast *past,
				const FlakeRowSet *first_rows, const char *table_name)
{
	uint64 missing = first_rows != NULL ? flake_rowset_rows(first_rows) : PG_UINT64_MAX;
	PartitionScan scan;

	begin_partitions(&scan, snapshot, past);
	while (missing > 0 && next_partition(&scan))
	{
		if (first_rows != NULL &&
			!flake_rowset_contains(first_rows, flake_partition_scan_first_row(&scan.rows)))
			continue;
		flake_state_add_partition(
			state, flake_partition_scan_read(&scan.rows, table_name, state->root->context));
		missing--;
	}
	flake_own_scan_end(&scan.rows);
	flake_state_sort_partitions(state);
}

static void
load_commits(FlakeState *state, Snapshot snapshot, const FlakePast *past, const char *table_name)
{
	FlakeCommits commits = {0};
	FlakeOwnScan scan;

	if (past->xid_count == 0)
		return;
	flake_past_commit_scan_begin(&scan, snapshot, past->store_id,
								 (FlakeRange){past->xids[0], past->xids[past->xid_count - 1] + 1});
	while (flake_own_scan_next(&scan))
	{
		FlakeCommit commit = flake_commit_scan_read(&scan);

		if (follows_base(past, &commit) && has_commit(past, commit.xid))
			flake_commits_add(&commits, &scan, table_name);
	}
	flake_own_scan_end(&scan);
	flake_state_apply_commits(state, &commits, &everyone);
}

static Cached
load(Snapshot snapshot, const FlakePast *past, const char *table_name)
{
	Cached cached = {
		AllocSetContextCreate(CurrentMemoryContext, "flake past", ALLOCSET_SMALL_SIZES),
		{past->store_id, past->base, .xid_count = past->xid_count, .purged_xid = past->purged_xid}};
	MemoryContext caller = MemoryContextSwitchTo(cached.context);

	cached.past.xids = MemoryContextAllocHuge(cached.context, past->xid_count * sizeof(uint64));
	for (int64 i = 0; i < past->xid_count; i++)
		cached.past.xids[i] = past->xids[i];
	cached.state = flake_state_create(past->store_id);
	MemoryContextSwitchTo(
		AllocSetContextCreate(cached.context, "flake past rows", ALLOCSET_DEFAULT_SIZES));
	load_partitions(cached.state, snapshot, past, NULL, table_name);
	load_commits(cached.state, snapshot, past, table_name);
	flake_state_manifest(cached.state, &everyone);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	MemoryContextSetParent(cached.context, CacheMemoryContext);
	return cached;
}

static bool
is_same(const FlakePast *left, const FlakePast *right)
{
	return left->store_id == right->store_id && left->base.xid == right->base.xid &&
		   left->purged_xid == right->purged_xid && left->xid_count == right->xid_count &&
		   (left->xid_count == 0 ||
			memcmp(left->xids, right->xids, left->xid_count * sizeof(uint64)) == 0);
}

/* Keeps the first in any case. */
static void
trim_cache(void)
{
	Size bytes = flake_state_bytes(cache[0].state);
	int kept = 1;

	while (kept < Min(cached_count, CACHED_PASTS - 1) &&
		   (bytes += flake_state_bytes(cache[kept].state)) <=
			   (Size) flake_catalog_cache_kb * 1024 / CACHE_SHARE)
		kept++;
	while (cached_count > kept)
		MemoryContextDelete(cache[--cached_count].context);
}

static FlakeManifest *
use_cached(Cached found, int index)
{
	memmove(&cache[1], &cache[0], index * sizeof(Cached));
	cache[0] = found;
	trim_cache();
	return flake_manifest_lend(flake_state_manifest(found.state, &everyone));
}

FlakeManifest *
flake_past_manifest(Snapshot snapshot, const FlakePast *past, const char *table_name)
{
	int index = 0;
	Cached found;

	if (past->store_id == 0)
		return flake_manifest_empty();
	while (index < cached_count && !is_same(&cache[index].past, past))
		index++;
	found = index < cached_count ? cache[index] : load(snapshot, past, table_name);
	cached_count = Max(cached_count, index + 1);
	return use_cached(found, index);
}

/* The rollback of a subtransaction that has written counts as a completion too. */
FlakeCatalogVersion
flake_catalog_version(void)
{
	uint64 own_xid = flake_own_xid();

	return (FlakeCatalogVersion){flake_moment_now().completions, own_xid,
								 own_xid != 0 ? GetCurrentCommandId(false) : InvalidCommandId};
}

void
flake_remember_lookup(const FlakePast *past, FlakeLookup lookup)
{
	if (past->store_id == 0)
		return;
	Assert(is_same(&cache[0].past, past));
	cache[0].lookup = lookup;
}

FlakeManifest *
flake_recall_past(Oid relation_id, FlakeCatalogVersion version, TimestampTz time)
{
	for (int index = 0; index < cached_count; index++)
	{
		const FlakeLookup *lookup = &cache[index].lookup;

		if (lookup->relation_id == relation_id && time >= lookup->first && time < lookup->end &&
			lookup->version.completions == version.completions &&
			lookup->version.own_xid == version.own_xid &&
			lookup->version.command == version.command)
			return use_cached(cache[index], index);
	}
	return NULL;
}

/* A partition ends before the next begins, so choosing some needs none of their headers. */
static FlakeRowSet
first_rows_around(Snapshot snapshot, const FlakePast *past, const FlakeRange *ranges,
				  int64 range_count)
{
	FlakeRowSet chosen = {0};
	uint64 *firsts = NULL;
	int64 count = 0;
	int64 capacity = 0;
	PartitionScan scan;

	begin_partitions(&scan, snapshot, past);
	while (next_partition(&scan))
	{
		firsts = flake_array_grow(CurrentMemoryContext, firsts, count, &capacity, sizeof(uint64));
		firsts[count++] = flake_partition_scan_first_row(&scan.rows);
	}
	flake_own_scan_end(&scan.rows);
	if (count > 0)
		qsort(firsts, count, sizeof(uint64), flake_compare_ids);
	for (int64 i = 0; i < count; i++)
		if (flake_ranges_overlap(
				ranges, range_count,
				(FlakeRange){firsts[i], i + 1 < count ? firsts[i + 1] : PG_UINT64_MAX}))
			flake_rowset_append(&chosen, firsts[i]);
	return chosen;
}

FlakeManifest *
flake_past_manifest_around(Snapshot snapshot, const FlakePast *past, const FlakeRange *ranges,
						   int64 range_count, const char *table_name)
{
	FlakeState *state = flake_state_create(past->store_id);
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "flake past rows", ALLOCSET_DEFAULT_SIZES));
	FlakeRowSet first_rows = first_rows_around(snapshot, past, ranges, range_count);

	load_partitions(state, snapshot, past, &first_rows, table_name);
	load_commits(state, snapshot, past, table_name);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return flake_manifest_lend(flake_state_manifest(state, &everyone));
}

/* A process takes ids in ranges, so its transaction's last statement is seldom far from the others.
 */
bool
flake_find_statement(uint64 statement_id, TimestampTz *first, TimestampTz *last)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake statements", ALLOCSET_SMALL_SIZES);
	Snapshot snapshot = flake_own_snapshot();
	uint64 last_id = 0;
	FlakeOwnScan scan;

	*first = DT_NOEND;
	*last = DT_NOBEGIN;
	flake_statement_scan_begin(&scan, snapshot, Max(statement_id, 1));
	while (flake_own_scan_next(&scan))
	{
		TimestampTz stamp = flake_commit_scan_read(&scan).stamp;
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		int count;
		const uint64 *ids = flake_commit_scan_statements(&scan, &count);

		MemoryContextSwitchTo(caller);
		if (count == 0 || (last_id != 0 && ids[count - 1] != last_id))
			break;
		if (bsearch(&statement_id, ids, count, sizeof(uint64), flake_compare_ids) != NULL)
		{
			last_id = ids[count - 1];
			*first = Min(*first, stamp);
			*last = Max(*last, stamp);
		}
		MemoryContextReset(scratch);
	}
	flake_own_scan_end(&scan);
	UnregisterSnapshot(snapshot);
	MemoryContextDelete(scratch);
	return last_id != 0;
}
