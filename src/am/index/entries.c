/*
 * From an index entry to its row: fetching it, and deciding whether the entry may go.
 */
#include "postgres.h"

#include "access/transam.h"

#include "src/am/callbacks.h"
#include "src/am/index/index.h"
#include "src/am/table.h"
#include "src/am/visibility.h"

static IndexFetchTableData *
begin_fetch(Relation relation)
{
	IndexFetchTableData *fetch = palloc0(sizeof(IndexFetchTableData));

	fetch->rel = relation;
	return fetch;
}

/* What was read belongs to the slot. */
static void
reset_fetch(IndexFetchTableData *fetch)
{
}

static void
end_fetch(IndexFetchTableData *fetch)
{
	pfree(fetch);
}

static bool
fetch_row(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot,
		  bool *call_again, bool *all_dead)
{
	FlakeRow row;
	FlakeVerdict verdict = flake_tid_is_valid(tid)
							   ? flake_find_row(fetch->rel, flake_tid_row(tid), snapshot, &row)
							   : FLAKE_ROW_INVISIBLE;

	*call_again = false;
	if (all_dead != NULL)
		*all_dead = verdict == FLAKE_ROW_DEAD;
	if (verdict == FLAKE_ROW_IN_FLIGHT)
		return flake_fetch_in_flight(fetch, tid, snapshot, slot, call_again);
	if (verdict != FLAKE_ROW_VISIBLE)
		return false;
	flake_slot_fetch(slot, fetch->rel, &row);
	return true;
}

/* A standby is too far behind to matter for an id that no longer fits in 32 bits. */
static TransactionId
conflict_for(uint64 death)
{
	return death >= FirstNormalTransactionId &&
				   death + PG_INT32_MAX / 2 > U64FromFullTransactionId(ReadNextFullTransactionId())
			   ? (TransactionId) death
			   : InvalidTransactionId;
}

/*
 * Judging a row reads no page of the table, so every entry that the index offers is judged. One
 * that is marked as dead may not look so any more, if a recent compaction has dropped its row.
 */
static TransactionId
find_dead_entries(Relation relation, TM_IndexDeleteOp *operation)
{
	uint64 last_death = 0;
	int kept = 0;

	for (int i = 0; i < operation->ndeltids; i++)
	{
		TM_IndexDelete *entry = &operation->deltids[i];
		TM_IndexStatus *status = &operation->status[entry->id];
		uint64 death;

		if (!flake_tid_is_valid(&entry->tid) ||
			!flake_row_is_dead(relation, flake_tid_row(&entry->tid), &death))
		{
			if (!status->knowndeletable)
				continue;
			death = flake_newest_death();
		}
		last_death = Max(last_death, death);
		status->knowndeletable = true;
		operation->deltids[kept++] = *entry;
	}
	operation->ndeltids = kept;
	return conflict_for(last_death);
}

void
flake_add_index_callbacks(TableAmRoutine *routine)
{
	routine->index_fetch_begin = begin_fetch;
	routine->index_fetch_reset = reset_fetch;
	routine->index_fetch_end = end_fetch;
	routine->index_fetch_tuple = fetch_row;
	routine->index_delete_tuples = find_dead_entries;
	flake_add_build_callbacks(routine);
	flake_add_bitmap_callbacks(routine);
}
