/*
 * Reading the catalog into a state.
 *
 * A purge may commit at any point of this. It removes only what a checkpoint that we see has
 * superseded, and commits are read before partitions: so a retired partition is either gone, or
 * the checkpoint that retired it was still there to say so.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/catalog/commits.h"
#include "src/catalog/contents.h"

/* What a state starts from. */
typedef struct Base
{
	FlakeFinished covered;
	FlakeRetired retired;
	const FlakeCommit *later; /* the checkpoints that are disregarded */
	int64 later_count;
} Base;

/* How many of the checkpoints count. A horizon can move back, but not past what was settled. */
static int64
choose_checkpoints(Relation relation, const FlakeCommits *checkpoints, uint64 horizon)
{
	TimestampTz settled = flake_store_settled(relation);
	int64 count = checkpoints->count;

	while (horizon != 0 && count > 0 && checkpoints->items[count - 1].xid >= horizon &&
		   checkpoints->items[count - 1].stamp > settled)
		count--;
	if (settled > (count > 0 ? checkpoints->items[count - 1].stamp : 0))
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("snapshot is too old for table \"%s\"", RelationGetRelationName(relation)),
				 errdetail("Compaction has reused the space of rows that it might see."),
				 errhint("Run the transaction again.")));
	return count;
}

static Base
read_base(FlakeState *state, Relation relation, const FlakeFinished *seen, uint64 horizon)
{
	FlakeCommits checkpoints = flake_read_checkpoints(relation, state->store_id, seen);
	int64 count = choose_checkpoints(relation, &checkpoints, horizon);
	Base base = {.later = checkpoints.items + count, .later_count = checkpoints.count - count};

	for (const FlakeCommit *checkpoint = checkpoints.items; checkpoint < base.later; checkpoint++)
	{
		state->checkpoint = state->newest_xid = checkpoint->xid;
		base.covered = checkpoint->changes.covered;
		flake_retired_add(&base.retired, checkpoint);
	}
	flake_retired_sort(&base.retired);
	return base;
}

/* Adds the ordinary commits in "seen" and not in "skipped". Returns whether it met a checkpoint. */
static bool
read_commits(Relation relation, uint64 store_id, FlakeRange xids, const FlakeFinished *seen,
			 const FlakeFinished *skipped, FlakeCommits *commits)
{
	bool met_checkpoint = false;
	FlakeOwnScan scan;
	FlakeCommit commit;

	flake_commit_scan_begin(&scan, store_id, xids, AccessShareLock);
	while (flake_next_commit_outside(&scan, xids, skipped, &commit))
	{
		if (!flake_finished_contains(seen, commit.xid))
			continue;
		if (commit.flags & FLAKE_COMMIT_CHECKPOINT)
			met_checkpoint = true;
		else
			flake_commits_add(commits, &scan, RelationGetRelationName(relation));
	}
	flake_own_scan_end(&scan);
	return met_checkpoint;
}

static bool
belongs_to_base(FlakeOwnScan *scan, const Base *base, FlakePartitionKey key)
{
	if (flake_retired_at(&base->retired, key) != DT_NOEND)
		return false;
	for (int64 i = 0; i < base->later_count; i++)
		if (base->later[i].xid == key.xid && flake_partition_scan_is_compacted(scan))
			return false;
	return true;
}

static void
read_partitions(FlakeState *state, Relation relation, FlakeRange xids, const FlakeFinished *seen,
				const Base *base)
{
	FlakeOwnScan scan;

	flake_partition_scan_begin(&scan, state->store_id, xids, AccessShareLock);
	while (flake_own_scan_next(&scan))
	{
		FlakePartitionKey key = flake_partition_scan_key(&scan);

		if (flake_finished_contains(seen, key.xid) && belongs_to_base(&scan, base, key))
			flake_state_add_partition(
				state, flake_partition_scan_read(&scan, RelationGetRelationName(relation),
												 state->root->context));
	}
	flake_own_scan_end(&scan);
}

void
flake_state_apply_commits(FlakeState *state, const FlakeCommits *commits, const FlakeFinished *seen)
{
	FlakeFinished known = flake_finished_union(&state->known, seen, state->root->context);

	for (int64 i = 0; i < commits->count; i++)
		flake_state_apply_inserts(state, commits->items[i].xid, &commits->items[i].changes);
	for (int64 i = 0; i < commits->count; i++)
		flake_state_apply_deletions(state, commits->items[i].xid,
									&commits->items[i].changes.deleted);
	flake_finished_free(&state->known);
	state->known = known;
}

/*
 * A rewrite's partitions are frozen, so its births matter most to those who do not see them. All of
 * them are there from a store's beginning.
 */
static void
read_unseen_births(FlakeState *state, Relation relation, const FlakeFinished *seen)
{
	FlakeRange xids = {flake_finished_first_missing(seen), PG_UINT64_MAX};
	FlakeOwnScan scan;
	FlakeCommit commit;

	flake_commit_scan_begin(&scan, state->store_id, xids, AccessShareLock);
	while (flake_next_commit_outside(&scan, xids, seen, &commit))
	{
		if (!(commit.flags & FLAKE_COMMIT_BIRTHS))
			continue;
		commit.changes = flake_commit_scan_changes(&scan, RelationGetRelationName(relation));
		flake_state_apply_births(state, commit.xid, &commit.changes.born);
	}
	flake_own_scan_end(&scan);
}

static MemoryContext
enter_scratch(void)
{
	return MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "flake replay", ALLOCSET_DEFAULT_SIZES));
}

FlakeState *
flake_state_load(Relation relation, uint64 store_id, const FlakeFinished *seen, uint64 horizon)
{
	FlakeState *state = flake_state_create(store_id);
	MemoryContext caller = enter_scratch();
	Base base = read_base(state, relation, seen, horizon);
	FlakeRange uncovered = {flake_finished_first_missing(&base.covered), seen->end};
	FlakeCommits commits = {0};

	read_commits(relation, store_id, uncovered, seen, &base.covered, &commits);
	read_partitions(state, relation, (FlakeRange){0, seen->end}, seen, &base);
	flake_state_sort_partitions(state);
	flake_state_apply_commits(state, &commits, seen);
	read_unseen_births(state, relation, seen);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return state;
}

/*
 * Costs an index probe only for transactions that have finished since the last time, however long
 * others stay open. Returns whether it met a checkpoint.
 */
static bool
read_unknown(FlakeState *state, Relation relation, const FlakeFinished *seen, FlakeCommits *commits)
{
	const FlakeFinished *known = &state->known;
	FlakeRange rest = {known->end, seen->end};

	for (int i = 0; i < known->running_count; i++)
	{
		uint64 xid = known->running[i];

		if (!flake_finished_contains(seen, xid))
			continue;

		/* From here on, one range covers the rest and meets no known commit. */
		if (xid > state->newest_xid)
		{
			rest.first = xid;
			break;
		}
		if (read_commits(relation, state->store_id, (FlakeRange){xid, xid + 1}, seen, known,
						 commits))
			return true;
	}
	return rest.first < rest.end &&
		   read_commits(relation, state->store_id, rest, seen, known, commits);
}

static void
read_partitions_of(FlakeState *state, Relation relation, const FlakeCommits *commits,
				   const FlakeFinished *seen)
{
	int64 before = state->stored_count;

	for (const FlakeCommit *commit = commits->items; commit < commits->items + commits->count;
		 commit++)
		if (commit->flags & FLAKE_COMMIT_PARTITIONS)
			read_partitions(state, relation, (FlakeRange){commit->xid, commit->xid + 1}, seen,
							&(Base){0});
	if (state->stored_count > before)
		flake_state_sort_partitions(state);
}

bool
flake_state_catch_up(FlakeState *state, Relation relation, const FlakeFinished *seen)
{
	FlakeCommits commits = {0};
	MemoryContext caller;
	bool met_checkpoint;

	if (flake_finished_includes(&state->known, seen))
		return true;
	caller = enter_scratch();
	met_checkpoint = read_unknown(state, relation, seen, &commits);
	if (!met_checkpoint)
	{
		read_partitions_of(state, relation, &commits, seen);
		flake_state_apply_commits(state, &commits, seen);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return !met_checkpoint;
}
