/*
 * Reading a row at a time, for what does not run in the engine: sequential scans and fetches by
 * TID.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/relscan.h"
#include "access/skey.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "src/am/callbacks.h"
#include "src/am/reader.h"
#include "src/am/refuse.h"
#include "src/am/table.h"
#include "src/catalog/cache.h"

static void
restart(FlakeRowScan *scan)
{
	scan->partition = -1;
	scan->group = (FlakeRowGroup){0};
	scan->index = 0;
	if (scan->bitmap_page != NULL)
		pfree(scan->bitmap_page);
	scan->bitmap_page = NULL;
	if (scan->base.rs_flags & SO_TYPE_SEQSCAN)
		pgstat_count_heap_scan(scan->base.rs_rd);
}

static TableScanDesc
begin_scan(Relation relation, Snapshot snapshot, int key_count, ScanKey keys,
		   ParallelTableScanDesc shared, uint32 flags)
{
	MemoryContext context;
	FlakeRowScan *scan;

	if (key_count > 0)
		flake_refuse(relation, FLAKE_SCAN_KEYS);
	if (flags & SO_TYPE_SAMPLESCAN)
		flake_refuse(relation, FLAKE_TABLESAMPLE);
	if (flags & (SO_TYPE_SEQSCAN | SO_TYPE_TIDSCAN))
		flake_note_serializable_read(relation, snapshot);

	context = AllocSetContextCreate(CurrentMemoryContext, "flake row scan", ALLOCSET_SMALL_SIZES);
	scan = MemoryContextAllocZero(context, sizeof(FlakeRowScan));
	scan->base.rs_rd = relation;
	scan->base.rs_snapshot = snapshot;
	scan->base.rs_flags = flags;
	scan->base.rs_parallel = shared;
	scan->context = context;
	scan->arena = flake_arena_create(context);
	RelationIncrementReferenceCount(relation);
	restart(scan);
	return &scan->base;
}

static void
end_scan(TableScanDesc base)
{
	RelationDecrementReferenceCount(base->rs_rd);
	if (base->rs_flags & SO_TEMP_SNAPSHOT)
		UnregisterSnapshot(base->rs_snapshot);
	MemoryContextDelete(((FlakeRowScan *) base)->context);
}

static void
rescan(TableScanDesc base, ScanKey keys, bool set_options, bool allow_strategy, bool allow_sync,
	   bool allow_page_mode)
{
	restart((FlakeRowScan *) base);
}

/* Moves to the next partition in the direction of "step", which is 1 or -1. */
static bool
next_partition(FlakeRowScan *scan, int step)
{
	FlakeSharedScan *shared = (FlakeSharedScan *) scan->base.rs_parallel;
	int count = scan->manifest->count;
	int next = scan->partition + step;

	if (shared != NULL && shared->leader_only && IsParallelWorker())
		next = count;
	else if (shared != NULL)
		next = (int) pg_atomic_fetch_add_u32(&shared->next_partition, 1);
	scan->partition = Max(Min(next, count), -1);
	scan->group = (FlakeRowGroup){0};
	if (next < 0 || next >= count)
		return false;
	scan->group.partition = &scan->manifest->partitions[next];
	scan->group.blocks = flake_all_blocks(scan->group.partition->ref.rows);
	scan->group.block = step > 0 ? 0 : flake_block_count(scan->group.partition->ref.rows) - 1;
	return true;
}

/* Moves to the next block that has visible rows, and to the first of them in that direction. */
static bool
next_group(FlakeRowScan *scan, int step)
{
	FlakeRowGroup *group = &scan->group;

	if (scan->manifest == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scan->context);

		scan->manifest = flake_table_manifest_quietly(scan->base.rs_rd, scan->base.rs_snapshot);
		MemoryContextSwitchTo(caller);
		scan->partition = step > 0 ? -1 : scan->manifest->count;
	}
	do
	{
		CHECK_FOR_INTERRUPTS();
		group->block += step;
		if ((group->partition == NULL || group->block < 0 ||
			 group->block >= flake_block_count(group->partition->ref.rows)) &&
			!next_partition(scan, step))
			return false;
		flake_arena_reset(scan->arena);
		group->count =
			flake_block_visible_rows(group->partition->ref.rows, group->partition->hidden,
									 group->block, scan->arena, &group->positions);
		group->serial = 0;
	} while (group->count == 0);
	scan->index = step > 0 ? 0 : group->count - 1;
	return true;
}

static bool
next_row(TableScanDesc base, ScanDirection direction, TupleTableSlot *slot)
{
	FlakeRowScan *scan = (FlakeRowScan *) base;

	scan->index += direction;
	if ((scan->index < 0 || scan->index >= scan->group.count) &&
		(ScanDirectionIsNoMovement(direction) || !next_group(scan, direction)))
	{
		ExecClearTuple(slot);
		return false;
	}
	flake_slot_store(slot, base->rs_rd, &scan->group, scan->index);
	pgstat_count_heap_getnext(base->rs_rd);
	return true;
}

static Size
shared_size(Relation relation)
{
	return sizeof(FlakeSharedScan);
}

static void
restart_shared(Relation relation, ParallelTableScanDesc base)
{
	pg_atomic_init_u32(&((FlakeSharedScan *) base)->next_partition, 0);
	pg_atomic_init_u64(&((FlakeSharedScan *) base)->next_row, 0);
}

static Size
initialize_shared(Relation relation, ParallelTableScanDesc base)
{
	FlakeSharedScan *shared = (FlakeSharedScan *) base;

	shared->oldest_xmin = GetOldestNonRemovableTransactionId(relation);
	shared->leader_only = flake_table_has_unpublished_rows(relation);
	flake_parallel_scan_identify(base, relation);
	base->phs_syncscan = false;
	restart_shared(relation, base);
	return sizeof(FlakeSharedScan);
}

static bool
tid_is_valid(TableScanDesc base, ItemPointer tid)
{
	return ItemPointerIsValid(tid) && ItemPointerGetOffsetNumber(tid) <= FLAKE_ROWS_PER_TID_BLOCK;
}

static uint64
row_number(ItemPointer tid)
{
	return (uint64) ItemPointerGetBlockNumber(tid) * FLAKE_ROWS_PER_TID_BLOCK +
		   (ItemPointerGetOffsetNumber(tid) - FirstOffsetNumber);
}

static const FlakePartition *
find_row(Relation relation, ItemPointer tid, Snapshot snapshot)
{
	return tid_is_valid(NULL, tid) ? flake_table_find_row(relation, row_number(tid), snapshot)
								   : NULL;
}

static bool
fetch_row(Relation relation, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot)
{
	const FlakePartition *partition = find_row(relation, tid, snapshot);

	if (partition == NULL)
	{
		ExecClearTuple(slot);
		return false;
	}
	flake_slot_fetch(slot, relation, partition, (uint32) (row_number(tid) - partition->ref.id));
	return true;
}

static bool
row_is_visible(Relation relation, TupleTableSlot *slot, Snapshot snapshot)
{
	return find_row(relation, &slot->tts_tid, snapshot) != NULL;
}

/* A row has one version, so its TID is already the latest. */
static void
find_latest_version(TableScanDesc base, ItemPointer tid)
{
}

void
flake_add_scan_callbacks(TableAmRoutine *routine)
{
	routine->scan_begin = begin_scan;
	routine->scan_end = end_scan;
	routine->scan_rescan = rescan;
	routine->scan_getnextslot = next_row;
	routine->parallelscan_estimate = shared_size;
	routine->parallelscan_initialize = initialize_shared;
	routine->parallelscan_reinitialize = restart_shared;
	routine->tuple_tid_valid = tid_is_valid;
	routine->tuple_fetch_row_version = fetch_row;
	routine->tuple_satisfies_snapshot = row_is_visible;
	routine->tuple_get_latest_tid = find_latest_version;
}
