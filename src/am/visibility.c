/*
 * Who sees a row. Work that is in flight shows in claims first and in the catalog later, so they
 * are consulted in that order, and the moment for the catalog is taken in between.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xlog.h"
#include "storage/predicate.h"
#include "storage/proc.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/pending.h"
#include "src/am/table.h"
#include "src/am/visibility.h"
#include "src/base/shared.h"
#include "src/catalog/cache.h"
#include "src/catalog/unseen.h"
#include "src/store/claims.h"

typedef struct Lookup
{
	Relation relation;
	uint64 store_id;
	uint64 number;
	FlakeRow *row;
	FlakeFate fate;
	FlakeState *state; /* the last that was searched; NULL for a row of our own */
} Lookup;

static bool
locate(Lookup *lookup, const FlakeFinished *seen)
{
	const FlakePending *pending = flake_pending_find(lookup->store_id);
	FlakeFate *fate = &lookup->fate;

	fate->inserted_by = fate->deleted_by = InvalidCommandId;
	lookup->state = NULL;
	if (pending != NULL)
	{
		fate->deleted_by = flake_pending_deleter(pending, lookup->number);
		if (flake_pending_find_row(pending, lookup->number, lookup->row, &fate->life))
		{
			fate->inserted_by =
				pending->spans[flake_pending_span_of(pending, lookup->number)].command;
			return true;
		}
	}
	lookup->state = flake_cached_state(lookup->relation, lookup->store_id, seen);
	return flake_state_find(lookup->state, lookup->number, lookup->row, &fate->life);
}

static bool
all_see(Relation relation, uint64 xid)
{
	return xid == 0 || (xid != flake_own_xid() &&
						GlobalVisTestIsRemovableFullXid(GlobalVisTestFor(relation),
														FullTransactionIdFromU64(xid)));
}

static bool
is_deleted(const FlakeFate *fate)
{
	return fate->life.deleter != 0 || fate->deleted_by != InvalidCommandId;
}

/* Of a row that was found. Our own unpublished rows may yet be rolled back, so they never are. */
static bool
is_dead(const Lookup *lookup)
{
	return lookup->state != NULL && lookup->fate.life.deleter != 0 &&
		   all_see(lookup->relation, lookup->fate.life.deleter);
}

/*
 * Looks for the row as things stand now, and whether another transaction is at work on it.
 * "xid" is the one inserting it if the verdict is FLAKE_ROW_IN_FLIGHT, and otherwise, if
 * "wants_deleter", the one deleting it.
 */
static FlakeVerdict
judge_now(Lookup *lookup, bool wants_deleter, FlakeClaimant *other)
{
	Relation relation = lookup->relation;
	FlakeMoment moment;

	if (flake_find_inserter(lookup->store_id, lookup->number, other))
		return FLAKE_ROW_IN_FLIGHT;
	if (!wants_deleter || !flake_find_deleter(lookup->store_id, lookup->number, other))
		*other = (FlakeClaimant){0};
	moment = flake_moment_now();
	if (!locate(lookup, moment.finished))
	{
		TransactionId xid =
			flake_prepared_inserter(relation, lookup->store_id, &moment, lookup->number);

		*other = (FlakeClaimant){xid, xid};
		if (TransactionIdIsValid(xid))
			return FLAKE_ROW_IN_FLIGHT;

		/* A standby cannot know what is in flight on its primary, nor a worker in its leader. */
		return !RecoveryInProgress() && !IsParallelWorker() &&
					   all_see(relation, flake_state_checkpoint(lookup->state))
				   ? FLAKE_ROW_DEAD
				   : FLAKE_ROW_INVISIBLE;
	}
	if (is_deleted(&lookup->fate) || lookup->state == NULL)
		*other = (FlakeClaimant){0};
	else if (wants_deleter && !TransactionIdIsValid(other->xid))
		other->xid = other->top_xid =
			flake_prepared_deleter(relation, lookup->store_id, &moment, lookup->number);
	if (is_dead(lookup))
		return FLAKE_ROW_DEAD;
	return is_deleted(&lookup->fate) ? FLAKE_ROW_INVISIBLE : FLAKE_ROW_VISIBLE;
}

static bool
sees(const FlakeFinished *seen, uint64 xid)
{
	return flake_finished_contains(seen, xid) || xid == flake_own_xid();
}

static FlakeVerdict
judge_mvcc(Lookup *lookup, Snapshot snapshot)
{
	const FlakeFinished *seen = flake_finished_for(snapshot);
	const FlakeFate *fate = &lookup->fate;
	FlakeClaimant other;

	if (!locate(lookup, seen))
		return judge_now(lookup, false, &other) == FLAKE_ROW_DEAD ? FLAKE_ROW_DEAD
																  : FLAKE_ROW_INVISIBLE;
	if (fate->life.deleter != 0 && sees(seen, fate->life.deleter))
		return is_dead(lookup) ? FLAKE_ROW_DEAD : FLAKE_ROW_INVISIBLE;
	if (fate->deleted_by < snapshot->curcid || !sees(seen, fate->life.inserter) ||
		(fate->inserted_by != InvalidCommandId && fate->inserted_by >= snapshot->curcid))
		return FLAKE_ROW_INVISIBLE;
	return FLAKE_ROW_VISIBLE;
}

static void
note_conflict(Relation relation, Snapshot snapshot, uint64 xid)
{
	if (xid != 0 && !sees(flake_finished_for(snapshot), xid))
		CheckForSerializableConflictOut(relation, (TransactionId) xid, snapshot);
}

/* Locks the row if the snapshot sees it, and then looks for a writer that it does not see. */
static void
note_serializable_read(Lookup *lookup, Snapshot snapshot, bool visible)
{
	Relation relation = lookup->relation;
	FlakeClaimant other;
	ItemPointerData tid;
	FlakeVerdict verdict;

	flake_row_tid(lookup->number, &tid);
	if (visible)
		PredicateLockTID(relation, &tid, snapshot, (TransactionId) lookup->row->xid);
	lookup->fate.life = (FlakeLife){0};
	verdict = judge_now(lookup, visible, &other);
	if (TransactionIdIsValid(other.top_xid))
		CheckForSerializableConflictOut(relation, other.top_xid, snapshot);
	if (verdict == FLAKE_ROW_IN_FLIGHT || lookup->state == NULL)
		return;

	/* A checkpoint has made anonymous what it folded in, but the commit rows are still there. */
	if (!flake_finished_contains(flake_finished_for(snapshot),
								 flake_state_checkpoint(lookup->state)))
		flake_note_serializable_read(relation, snapshot);
	else
		note_conflict(relation, snapshot,
					  visible ? lookup->fate.life.deleter : lookup->fate.life.inserter);
}

/* A row that compaction has dropped lives on in older states, for the snapshots that see it. */
static bool
find_any(Lookup *lookup)
{
	FlakeFinished now;

	if (locate(lookup, flake_finished_now()))
		return true;
	if (ActiveSnapshotSet() && IsMVCCSnapshot(GetActiveSnapshot()) &&
		locate(lookup, flake_finished_for(GetActiveSnapshot())))
		return true;
	now = flake_finished_copy(flake_finished_now(), CurrentMemoryContext);
	lookup->state =
		flake_state_load(lookup->relation, lookup->store_id, &now, flake_widen_xid(MyProc->xmin));
	return flake_state_find(lookup->state, lookup->number, lookup->row, &lookup->fate.life);
}

static FlakeVerdict
judge_dirty(Lookup *lookup, Snapshot snapshot)
{
	FlakeClaimant other;
	FlakeVerdict verdict = judge_now(lookup, true, &other);

	snapshot->xmin = verdict == FLAKE_ROW_IN_FLIGHT ? other.xid : InvalidTransactionId;
	snapshot->xmax = verdict == FLAKE_ROW_VISIBLE ? other.xid : InvalidTransactionId;
	snapshot->speculativeToken = verdict == FLAKE_ROW_IN_FLIGHT ? other.speculative_token : 0;
	return verdict;
}

/* For the snapshots that see all that is committed, and nothing that is in flight. */
static FlakeVerdict
judge_latest(Lookup *lookup, bool sees_deleted)
{
	FlakeClaimant other;

	if (!locate(lookup, flake_finished_now()))
	{
		FlakeVerdict verdict = judge_now(lookup, false, &other);

		return verdict == FLAKE_ROW_IN_FLIGHT ? FLAKE_ROW_INVISIBLE : verdict;
	}
	if (is_dead(lookup))
		return FLAKE_ROW_DEAD;
	return sees_deleted || !is_deleted(&lookup->fate) ? FLAKE_ROW_VISIBLE : FLAKE_ROW_INVISIBLE;
}

static FlakeVerdict
judge(Lookup *lookup, Snapshot snapshot)
{
	FlakeVerdict verdict;

	if (snapshot->snapshot_type == SNAPSHOT_DIRTY)
		return judge_dirty(lookup, snapshot);
	if (snapshot->snapshot_type == SNAPSHOT_ANY)
		return find_any(lookup) ? FLAKE_ROW_VISIBLE : FLAKE_ROW_INVISIBLE;
	if (!IsMVCCSnapshot(snapshot))
		return judge_latest(lookup, snapshot->snapshot_type == SNAPSHOT_NON_VACUUMABLE);

	verdict = judge_mvcc(lookup, snapshot);
	if (verdict == FLAKE_ROW_DEAD ||
		!CheckForSerializableConflictOutNeeded(lookup->relation, snapshot))
		return verdict;

	/* That reads on in the cache, which may move the row. */
	note_serializable_read(lookup, snapshot, verdict == FLAKE_ROW_VISIBLE);
	return verdict == FLAKE_ROW_VISIBLE ? judge_mvcc(lookup, snapshot) : verdict;
}

bool
flake_find_latest(Relation relation, uint64 number, FlakeRow *row, FlakeFate *fate)
{
	Lookup lookup = {relation, flake_store_id(relation), number, row};
	bool found = lookup.store_id != 0 && locate(&lookup, flake_finished_now());

	*fate = lookup.fate;
	return found;
}

/* A transaction that has made a dead row so, or a later one that is below the horizon too. */
static uint64
death_of(const Lookup *lookup)
{
	return lookup->fate.life.deleter != 0 ? lookup->fate.life.deleter
										  : flake_state_forgotten(lookup->state);
}

/* What was reported before the server started is earlier than the next transaction. */
static void
initialize_newest_death(void *place)
{
	pg_atomic_init_u64(place, U64FromFullTransactionId(ReadNextFullTransactionId()) - 1);
}

static pg_atomic_uint64 *
newest_death(void)
{
	static pg_atomic_uint64 *shared = NULL;

	if (shared == NULL)
		shared = flake_shared_struct("flake newest death", sizeof(pg_atomic_uint64),
									 initialize_newest_death);
	return shared;
}

static void
note_death(uint64 xid)
{
	uint64 newest = pg_atomic_read_u64(newest_death());

	while (newest < xid && !pg_atomic_compare_exchange_u64(newest_death(), &newest, xid))
		continue;
}

uint64
flake_newest_death(void)
{
	return pg_atomic_read_u64(newest_death());
}

FlakeVerdict
flake_find_row(Relation relation, uint64 number, Snapshot snapshot, FlakeRow *row)
{
	Lookup lookup = {relation, flake_store_id(relation), number, row};
	FlakeVerdict verdict = lookup.store_id != 0 ? judge(&lookup, snapshot) : FLAKE_ROW_INVISIBLE;

	if (verdict == FLAKE_ROW_DEAD && RelationIsPermanent(relation))
		note_death(death_of(&lookup));
	return verdict;
}

bool
flake_row_is_dead(Relation relation, uint64 number, uint64 *death)
{
	FlakeRow row;
	Lookup lookup = {relation, flake_store_id(relation), number, &row};

	if (lookup.store_id == 0 || judge_latest(&lookup, true) != FLAKE_ROW_DEAD)
		return false;
	*death = death_of(&lookup);
	return true;
}
