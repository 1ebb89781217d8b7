/*
 * Sets of finished transactions.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "storage/procarray.h"
#include "utils/memutils.h"

#include "src/catalog/finished.h"

/* A set, with the snapshot that it was made from. */
typedef struct Converted
{
	TimestampTz transaction_start; /* 32-bit ids come round again */
	uint64 own_xid;
	TransactionId xmax;
	TransactionId *running;
	int running_count;
	FlakeFinished set;
} Converted;

static uint64
widen(TransactionId xid, FullTransactionId next)
{
	return U64FromFullTransactionId(next) + (int32) (xid - XidFromFullTransactionId(next));
}

uint64
flake_widen_xid(TransactionId xid)
{
	return widen(xid, ReadNextFullTransactionId());
}

uint64
flake_own_xid(void)
{
	return U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
}

/* A standby lists top-level ids among the subtransactions, even when those have overflowed. */
static const TransactionId *
running_ids(Snapshot snapshot, int *count)
{
	*count = snapshot->takenDuringRecovery ? snapshot->subxcnt : (int) snapshot->xcnt;
	return snapshot->takenDuringRecovery ? snapshot->subxip : snapshot->xip;
}

FlakeFinished
flake_finished_from_snapshot(Snapshot snapshot)
{
	FullTransactionId next = ReadNextFullTransactionId();
	uint64 own = flake_own_xid();
	int count;
	const TransactionId *running = running_ids(snapshot, &count);
	FlakeFinished set = {.end = widen(snapshot->xmax, next)};

	set.running = palloc((count + 1) * sizeof(uint64));
	for (int i = 0; i < count; i++)
		set.running[set.running_count++] = widen(running[i], next);
	if (own != 0 && own < set.end)
		set.running[set.running_count++] = own;
	qsort(set.running, set.running_count, sizeof(uint64), flake_compare_ids);
	return set;
}

static const FlakeFinished *
convert(Converted *last, Snapshot snapshot)
{
	Converted next = {GetCurrentTransactionStartTimestamp(), flake_own_xid(), snapshot->xmax};
	const TransactionId *running = running_ids(snapshot, &next.running_count);
	Size bytes = next.running_count * sizeof(TransactionId);
	MemoryContext caller;

	if (last->transaction_start == next.transaction_start && last->own_xid == next.own_xid &&
		last->xmax == next.xmax && last->running_count == next.running_count &&
		(bytes == 0 || memcmp(last->running, running, bytes) == 0))
		return &last->set;

	caller = MemoryContextSwitchTo(TopMemoryContext);
	next.set = flake_finished_from_snapshot(snapshot);
	if (bytes > 0)
		next.running = memcpy(palloc(bytes), running, bytes);
	MemoryContextSwitchTo(caller);
	flake_finished_free(&last->set);
	if (last->running != NULL)
		pfree(last->running);
	*last = next;
	return &last->set;
}

const FlakeFinished *
flake_finished_for(Snapshot snapshot)
{
	static Converted last;

	return convert(&last, snapshot);
}

/* GetLatestSnapshot() refuses parallel mode, and could fix the transaction's own snapshot. */
FlakeMoment
flake_moment_now(void)
{
	static SnapshotData snapshot = {SNAPSHOT_MVCC};
	static Converted last;

	GetSnapshotData(&snapshot);
	return (FlakeMoment){convert(&last, &snapshot), snapshot.snapXactCompletionCount};
}

const FlakeFinished *
flake_finished_now(void)
{
	return flake_moment_now().finished;
}

FlakeFinished
flake_finished_copy(const FlakeFinished *set, MemoryContext context)
{
	return flake_finished_union(set, &(FlakeFinished){0}, context);
}

FlakeFinished
flake_finished_union(const FlakeFinished *left, const FlakeFinished *right, MemoryContext context)
{
	const FlakeFinished *later = left->end > right->end ? left : right;
	const FlakeFinished *earlier = later == left ? right : left;
	FlakeFinished set = {.end = later->end};

	set.running = MemoryContextAlloc(context, later->running_count * sizeof(uint64));
	for (int i = 0; i < later->running_count; i++)
		if (!flake_finished_contains(earlier, later->running[i]))
			set.running[set.running_count++] = later->running[i];
	return set;
}

void
flake_finished_free(FlakeFinished *set)
{
	if (set->running != NULL)
		pfree(set->running);
	*set = (FlakeFinished){0};
}

bool
flake_finished_contains(const FlakeFinished *set, uint64 xid)
{
	return xid < set->end && (set->running_count == 0 || xid < set->running[0] ||
							  bsearch(&xid, set->running, set->running_count, sizeof(uint64),
									  flake_compare_ids) == NULL);
}

uint64
flake_finished_first_missing(const FlakeFinished *set)
{
	return set->running_count > 0 ? set->running[0] : set->end;
}

bool
flake_finished_includes(const FlakeFinished *set, const FlakeFinished *part)
{
	for (int i = 0; i < set->running_count; i++)
		if (flake_finished_contains(part, set->running[i]))
			return false;
	return part->end <= set->end;
}

bool
flake_finished_equal(const FlakeFinished *left, const FlakeFinished *right)
{
	return left->end == right->end && left->running_count == right->running_count &&
		   memcmp(left->running, right->running, left->running_count * sizeof(uint64)) == 0;
}
