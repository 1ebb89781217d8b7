/*
 * A transaction's work shows in its claims while it runs, and in the catalog from before it gives
 * those up. The commit rows that a snapshot does not see cannot be purged while it lasts.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/base/array.h"
#include "src/catalog/commits.h"
#include "src/catalog/unseen.h"
#include "src/store/claims.h"

typedef struct Ranges
{
	FlakeRange *items;
	int64 count;
	int64 capacity;
} Ranges;

typedef struct Prepared
{
	TransactionId xid;
	Ranges inserted;
	FlakeRowSet deleted;
} Prepared;

/* The prepared transactions of one store, for as long as no transaction has ended or prepared. */
static struct
{
	MemoryContext context;
	uint64 store_id; /* or 0 */
	uint64 completions;
	List *transactions;
} prepared;

static void
begin_unseen(FlakeOwnScan *scan, uint64 store_id, const FlakeFinished *seen)
{
	flake_commit_scan_begin(scan, store_id,
							(FlakeRange){flake_finished_first_missing(seen), PG_UINT64_MAX},
							AccessShareLock);
}

/* Moves to the next commit, finished or not, that changed rows and is not in "seen". */
static bool
next_unseen(FlakeOwnScan *scan, const FlakeFinished *seen, FlakeCommit *commit)
{
	while (flake_next_commit_outside(scan, FLAKE_ALL_XIDS, seen, commit))
		if (!(commit->flags & FLAKE_COMMIT_CHECKPOINT))
			return true;
	return false;
}

int
flake_unseen_flags(uint64 store_id, const FlakeFinished *seen)
{
	FlakeOwnScan scan;
	FlakeCommit commit;
	int flags = 0;

	begin_unseen(&scan, store_id, seen);
	while (next_unseen(&scan, seen, &commit))
		if (!TransactionIdIsValid(scan.dirty.xmin))
			flags |= commit.flags;
	flake_own_scan_end(&scan);
	return flags;
}

static void
add_range(Ranges *ranges, FlakeRange range)
{
	ranges->items = flake_array_grow(CurrentMemoryContext, ranges->items, ranges->count,
									 &ranges->capacity, sizeof(FlakeRange));
	ranges->items[ranges->count++] = range;
}

static void
add_partition_ranges(Ranges *ranges, Relation relation, const FlakeCommit *commit)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake partition", ALLOCSET_DEFAULT_SIZES);
	FlakeOwnScan scan;

	flake_partition_scan_begin(&scan, commit->store_id, (FlakeRange){commit->xid, commit->xid + 1},
							   AccessShareLock);
	while (flake_own_scan_next(&scan))
	{
		if (flake_partition_scan_is_compacted(&scan))
			continue;
		add_range(
			ranges,
			flake_partition_scan_read(&scan, RelationGetRelationName(relation), scratch).range);
		MemoryContextReset(scratch);
	}
	flake_own_scan_end(&scan);
	MemoryContextDelete(scratch);
}

/* Adds the rows that the current commit inserted, and returns those that it deleted. */
static FlakeRowSet
add_inserted(Ranges *ranges, Relation relation, FlakeOwnScan *scan, const FlakeCommit *commit)
{
	FlakeChanges changes = flake_commit_scan_changes(scan, RelationGetRelationName(relation));

	for (int64 i = 0; i < changes.row_count; i++)
		add_range(ranges, (FlakeRange){changes.rows[i].number, changes.rows[i].number + 1});
	if (commit->flags & FLAKE_COMMIT_PARTITIONS)
		add_partition_ranges(ranges, relation, commit);
	return changes.deleted;
}

int64
flake_unseen_rows(Relation relation, uint64 store_id, const FlakeFinished *seen,
				  FlakeRange **result)
{
	Ranges ranges;
	FlakeOwnScan scan;
	FlakeCommit commit;

	ranges.count = ranges.capacity = flake_store_open_rows(relation, &ranges.items);
	begin_unseen(&scan, store_id, seen);
	while (next_unseen(&scan, seen, &commit))
		add_inserted(&ranges, relation, &scan, &commit);
	flake_own_scan_end(&scan);
	*result = ranges.items;
	return flake_ranges_normalize(ranges.items, ranges.count);
}

static List *
read_prepared(Relation relation, uint64 store_id, const FlakeFinished *seen)
{
	List *transactions = NIL;
	FlakeOwnScan scan;
	FlakeCommit commit;

	begin_unseen(&scan, store_id, seen);
	while (next_unseen(&scan, seen, &commit))
	{
		Prepared *transaction = palloc0(sizeof(Prepared));
		Ranges *inserted = &transaction->inserted;

		transaction->xid = (TransactionId) commit.xid;
		transaction->deleted = add_inserted(inserted, relation, &scan, &commit);
		inserted->count = flake_ranges_normalize(inserted->items, inserted->count);
		transactions = lappend(transactions, transaction);
	}
	flake_own_scan_end(&scan);
	return transactions;
}

/* They include those that have committed since "moment", for whom a wait ends at once. */
static List *
prepared_transactions(Relation relation, uint64 store_id, const FlakeMoment *moment)
{
	MemoryContext caller;

	if (max_prepared_xacts == 0)
		return NIL;
	if (prepared.store_id == store_id && prepared.completions == moment->completions)
		return prepared.transactions;
	if (prepared.context == NULL)
		prepared.context = AllocSetContextCreate(TopMemoryContext, "flake prepared transactions",
												 ALLOCSET_DEFAULT_SIZES);
	prepared.store_id = 0;
	MemoryContextReset(prepared.context);
	caller = MemoryContextSwitchTo(prepared.context);
	prepared.transactions = read_prepared(relation, store_id, moment->finished);
	MemoryContextSwitchTo(caller);
	prepared.store_id = store_id;
	prepared.completions = moment->completions;
	return prepared.transactions;
}

TransactionId
flake_prepared_inserter(Relation relation, uint64 store_id, const FlakeMoment *moment, uint64 row)
{
	List *transactions = prepared_transactions(relation, store_id, moment);
	ListCell *cell;

	foreach(cell, transactions)
	{
		const Prepared *transaction = lfirst(cell);

		if (flake_ranges_overlap(transaction->inserted.items, transaction->inserted.count,
								 (FlakeRange){row, row + 1}))
			return transaction->xid;
	}
	return InvalidTransactionId;
}

TransactionId
flake_prepared_deleter(Relation relation, uint64 store_id, const FlakeMoment *moment, uint64 row)
{
	List *transactions = prepared_transactions(relation, store_id, moment);
	ListCell *cell;

	foreach(cell, transactions)
	{
		const Prepared *transaction = lfirst(cell);

		if (flake_rowset_contains(&transaction->deleted, row))
			return transaction->xid;
	}
	return InvalidTransactionId;
}

/* A writer claims its commit before it takes a stamp, and keeps that until its row can be found. */
void
flake_await_stamped(Relation relation, uint64 store_id, TimestampTz stamp)
{
	FlakeFinished finished = flake_finished_copy(flake_finished_now(), CurrentMemoryContext);
	List *writers = RecoveryInProgress() ? NIL : flake_find_committers(store_id, stamp);
	FlakeOwnScan scan;
	FlakeCommit commit;
	ListCell *cell;

	begin_unseen(&scan, store_id, &finished);
	while (next_unseen(&scan, &finished, &commit))
		if (commit.stamp <= stamp && TransactionIdIsValid(scan.dirty.xmin))
			writers = lappend_oid(writers, scan.dirty.xmin);
	flake_own_scan_end(&scan);
	foreach(cell, writers)
		XactLockTableWait(lfirst_oid(cell), relation, NULL, XLTW_None);
	list_free(writers);
	flake_finished_free(&finished);
}

/*
 * A writer claims and then looks for our predicate lock; we lock and then look for claims and
 * commits. So one of the two notices the conflict.
 */
void
flake_note_serializable_read(Relation relation, Snapshot snapshot)
{
	FlakeFinished seen;
	FlakeOwnScan scan;
	FlakeCommit commit;
	uint64 store_id;
	List *writers;
	ListCell *cell;

	if (!CheckForSerializableConflictOutNeeded(relation, snapshot))
		return;
	PredicateLockRelation(relation, snapshot);
	store_id = flake_store_id(relation);
	if (store_id == 0)
		return;
	writers = flake_find_writers(store_id);
	foreach(cell, writers)
		CheckForSerializableConflictOut(relation, lfirst_oid(cell), snapshot);
	list_free(writers);

	seen = flake_finished_from_snapshot(snapshot);
	begin_unseen(&scan, store_id, &seen);
	while (next_unseen(&scan, &seen, &commit))
		CheckForSerializableConflictOut(relation, (TransactionId) commit.xid, snapshot);
	flake_own_scan_end(&scan);
	flake_finished_free(&seen);
}
