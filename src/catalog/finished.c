/*
 * Sets of finished transactions.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"

#include "src/catalog/finished.h"

int
flake_compare_ids(const void *left, const void *right)
{
	uint64 a = *(const uint64 *) left;
	uint64 b = *(const uint64 *) right;

	return (a > b) - (a < b);
}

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

FlakeFinished
flake_finished_from_snapshot(Snapshot snapshot)
{
	FullTransactionId next = ReadNextFullTransactionId();
	FullTransactionId own = GetTopFullTransactionIdIfAny();

	/* A standby lists top-level ids among the subtransactions, even when those have overflowed. */
	const TransactionId *running = snapshot->takenDuringRecovery ? snapshot->subxip : snapshot->xip;
	int count = snapshot->takenDuringRecovery ? snapshot->subxcnt : (int) snapshot->xcnt;
	FlakeFinished set = {.end = widen(snapshot->xmax, next)};

	set.running = palloc((count + 1) * sizeof(uint64));
	for (int i = 0; i < count; i++)
		set.running[set.running_count++] = widen(running[i], next);
	if (FullTransactionIdIsValid(own) && U64FromFullTransactionId(own) < set.end)
		set.running[set.running_count++] = U64FromFullTransactionId(own);
	qsort(set.running, set.running_count, sizeof(uint64), flake_compare_ids);
	return set;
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
	return xid < set->end && bsearch(&xid, set->running, set->running_count, sizeof(uint64),
									 flake_compare_ids) == NULL;
}

bool
flake_finished_equal(const FlakeFinished *left, const FlakeFinished *right)
{
	return left->end == right->end && left->running_count == right->running_count &&
		   memcmp(left->running, right->running, left->running_count * sizeof(uint64)) == 0;
}
