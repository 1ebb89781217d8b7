/*
 * The commits are replayed into an empty state, where a deletion of an older row finds nothing.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/am/lineage.h"
#include "src/am/past/travel.h"
#include "src/catalog/contents.h"
#include "src/history/stream/additions.h"
#include "src/history/stream/deletions.h"

typedef struct Xids
{
	uint64 *items; /* ascending */
	int64 count;
	int64 capacity;
} Xids;

typedef struct Replay
{
	const FlakePeriod *period;
	Relation relation;
	FlakeState *state;
	MemoryContext scratch;
	Xids writers;  /* of partitions */
	uint64 opener; /* who gave the store rows that it did not have before, or 0 */

	/* If the transaction that rewrote the table also changed rows: those in frozen partitions. */
	FlakeRowSet born;
} Replay;

static const FlakeFinished everyone = {.end = PG_UINT64_MAX};

static void
add_xid(Xids *xids, uint64 xid)
{
	xids->items = flake_array_grow(CurrentMemoryContext, xids->items, xids->count, &xids->capacity,
								   sizeof(uint64));
	xids->items[xids->count++] = xid;
}

static bool
has_xid(const Xids *xids, uint64 xid)
{
	return xids->count > 0 &&
		   bsearch(&xid, xids->items, xids->count, sizeof(uint64), flake_compare_ids) != NULL;
}

/* Valid until the next call. */
static FlakeChanges
read_changes(const Replay *replay, FlakeOwnScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(replay->scratch);
	FlakeChanges changes;

	MemoryContextReset(replay->scratch);
	changes = flake_commit_scan_changes(scan, RelationGetRelationName(replay->relation));
	MemoryContextSwitchTo(caller);
	return changes;
}

static void
add_commit(Replay *replay, FlakeOwnScan *scan, const FlakeCommit *commit)
{
	FlakeChanges changes = read_changes(replay, scan);

	flake_state_apply_inserts(replay->state, commit->xid, &changes);
	if (commit->flags & FLAKE_COMMIT_PARTITIONS)
		add_xid(&replay->writers, commit->xid);
	if (changes.born.count > 0)
		replay->born = *flake_rowset_copy(&changes.born);
}

static void
add_partitions(Replay *replay)
{
	bool takes_frozen = replay->opener != 0 || replay->born.count > 0;
	const Xids *writers = &replay->writers;
	FlakeRange xids = FLAKE_ALL_XIDS;
	FlakeOwnScan scan;

	if (writers->count == 0 && !takes_frozen)
		return;
	if (!takes_frozen)
		xids = (FlakeRange){writers->items[0], writers->items[writers->count - 1] + 1};
	flake_added_partition_scan_begin(&scan, replay->period->snapshot, replay->state->store_id,
									 xids);
	while (flake_own_scan_next(&scan))
	{
		uint64 xid = flake_partition_scan_key(&scan).xid;

		if ((xid == FrozenTransactionId ? takes_frozen : has_xid(writers, xid)) &&
			!flake_partition_scan_is_compacted(&scan))
			flake_state_add_partition(
				replay->state,
				flake_partition_scan_read(&scan, RelationGetRelationName(replay->relation),
										  replay->state->root->context));
	}
	flake_own_scan_end(&scan);
	flake_state_sort_partitions(replay->state);
}

static Replay
replay_inserts(const FlakePeriod *period, Relation relation, uint64 store_id, uint64 opener)
{
	Replay replay = {
		period, relation, flake_state_create(store_id),
		AllocSetContextCreate(CurrentMemoryContext, "flake commit", ALLOCSET_SMALL_SIZES),
		.opener = opener};
	FlakeOwnScan scan;
	FlakeCommit commit;

	flake_period_scan_begin(&scan, period, store_id, RelationGetRelationName(relation));
	while (flake_period_scan_next(&scan, period, &commit))
		add_commit(&replay, &scan, &commit);
	flake_own_scan_end(&scan);
	add_partitions(&replay);
	return replay;
}

static FlakeManifest *
finish(Replay *replay)
{
	MemoryContextDelete(replay->scratch);
	return flake_manifest_lend(flake_state_manifest(replay->state, &everyone));
}

FlakeManifest *
flake_gained_by_store(const FlakePeriod *period, Relation relation, uint64 store_id)
{
	Replay replay = replay_inserts(period, relation, store_id, 0);
	FlakeRowSet deleted = flake_deleted_from_store(period, relation, store_id);

	flake_state_apply_deletions(replay.state, FrozenTransactionId, &deleted);
	flake_rowset_free(&deleted);
	return finish(&replay);
}

static uint64
writer_of(const FlakeManifest *manifest, uint64 number)
{
	uint32 position;
	const FlakePartition *partition = flake_manifest_find(manifest, number, &position);

	return partition->inlined != NULL ? partition->inlined->entries[position].xid : partition->xid;
}

/* A clone begins with its source's lineages, and a rewrite's store with the older rows. */
static bool
is_later_version(const Replay *replay, FlakeWalk *walk, uint64 number, uint64 xid)
{
	if (xid == FrozenTransactionId && !flake_rowset_contains(&replay->born, number))
		return replay->opener == 0;
	return flake_walk_has_own_lineage(walk);
}

/* Leaves out the partitions of plain inserts, which are all that a landing table has. */
static FlakeManifest
doubtful_partitions(const Replay *replay)
{
	const FlakeManifest *all = flake_manifest_lend(flake_state_manifest(replay->state, &everyone));
	FlakeManifest doubtful = {.partitions = palloc(all->count * sizeof(FlakePartition))};

	for (const FlakePartition *one = all->partitions; one < all->partitions + all->count; one++)
		if (one->xid == FrozenTransactionId
				? replay->born.count > 0
				: one->inlined != NULL || flake_summary_has_lineage(one->summary))
			flake_manifest_add(&doubtful, one);
	return doubtful;
}

static void
hide_later_versions(Replay *replay)
{
	FlakeManifest manifest = doubtful_partitions(replay);
	FlakeRowSet hidden = {0};
	FlakeWalk *walk;
	uint64 number;

	flake_lock_homes(replay->relation, &manifest);
	walk = flake_walk_begin(replay->relation, &manifest, NULL);
	while (flake_walk_next(walk, &number))
		if (is_later_version(replay, walk, number, writer_of(&manifest, number)))
			flake_rowset_append(&hidden, number);
	flake_walk_end(walk);

	/* The state takes deletions only as a part of a commit. */
	flake_state_apply_inserts(replay->state, FrozenTransactionId, &(FlakeChanges){0});
	flake_state_apply_deletions(replay->state, FrozenTransactionId, &hidden);
}

FlakeManifest *
flake_appended_to_store(const FlakePeriod *period, Relation relation, uint64 store_id,
						uint64 opener)
{
	Replay replay = replay_inserts(period, relation, store_id, opener);

	hide_later_versions(&replay);
	return finish(&replay);
}
