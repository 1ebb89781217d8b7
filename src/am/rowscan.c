/*
 * Reading a row at a time, for what does not run in the engine: sequential and TID range scans.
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

#include "src/am/ahead/manifest_ahead.h"
#include "src/am/callbacks.h"
#include "src/am/past/as_of.h"
#include "src/am/past/scan.h"
#include "src/am/reader.h"
#include "src/am/table.h"
#include "src/base/progress.h"
#include "src/catalog/unseen.h"

static void
restart(FlakeRowScan *scan)
{
	scan->partition = -1;
	scan->group = (FlakeRowGroup){0};
	scan->index = 0;
	if (scan->bitmap_page != NULL)
		pfree(scan->bitmap_page);
	scan->bitmap_page = NULL;
	if (scan->objects != NULL)
		MemoryContextDelete(scan->objects->context);
	scan->objects = NULL;
	if (scan->base.rs_flags & SO_TYPE_SEQSCAN)
		pgstat_count_heap_scan(scan->base.rs_rd);
}

static void
set_keys(FlakeRowScan *scan, ScanKey keys)
{
	if (keys != NULL && scan->base.rs_nkeys > 0)
		memcpy(scan->base.rs_key, keys, scan->base.rs_nkeys * sizeof(ScanKeyData));
}

/*
 * COPY TO has no plan, and may have missed every hook. Commands that check or rewrite a table scan
 * under a snapshot of their own. The executor uses the active one too, but has registered it, which
 * for COPY only an SQL function does.
 */
static bool
is_copy(Snapshot snapshot, uint32 flags, MemoryContext caller)
{
	static const char function[] = "SQL function";

	return (flags & SO_TYPE_SEQSCAN) && ActiveSnapshotSet() && snapshot == GetActiveSnapshot() &&
		   (snapshot->regd_count == 0 || strncmp(caller->name, function, strlen(function)) == 0);
}

static TableScanDesc
begin_scan(Relation relation, Snapshot snapshot, int key_count, ScanKey keys,
		   ParallelTableScanDesc shared, uint32 flags)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake row scan", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FlakeRowScan *scan = palloc0(sizeof(FlakeRowScan));

	if (is_copy(snapshot, flags, caller))
		scan->manifest = flake_as_of_manifest(relation);
	MemoryContextSwitchTo(caller);
	if (scan->manifest == NULL && (flags & (SO_TYPE_SEQSCAN | SO_TYPE_TIDRANGESCAN)))
		flake_note_serializable_read(relation, snapshot);

	scan->base.rs_rd = relation;
	scan->base.rs_snapshot = snapshot;
	scan->base.rs_flags = flags;
	scan->base.rs_parallel = shared;
	scan->context = context;
	scan->range = (FlakeRange){0, PG_UINT64_MAX};
	if (key_count > 0)
	{
		scan->base.rs_nkeys = key_count;
		scan->base.rs_key = MemoryContextAlloc(context, key_count * sizeof(ScanKeyData));
		set_keys(scan, keys);
	}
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
	set_keys((FlakeRowScan *) base, keys);
	restart((FlakeRowScan *) base);

	/* Only an MVCC snapshot sees the same rows again. */
	if (base->rs_snapshot != NULL && !IsMVCCSnapshot(base->rs_snapshot))
		((FlakeRowScan *) base)->manifest = NULL;
}

/* How many row numbers have a TID below this one, or below or at it. */
static uint64
rows_below(ItemPointer tid, bool inclusive)
{
	int offsets = ItemPointerGetOffsetNumberNoCheck(tid) - FirstOffsetNumber + inclusive;

	return (uint64) ItemPointerGetBlockNumberNoCheck(tid) * FLAKE_ROWS_PER_TID_BLOCK +
		   Max(Min(offsets, FLAKE_ROWS_PER_TID_BLOCK), 0);
}

static void
set_tid_range(TableScanDesc base, ItemPointer least, ItemPointer greatest)
{
	((FlakeRowScan *) base)->range =
		(FlakeRange){rows_below(least, false), rows_below(greatest, true)};
}

/* The positions of a partition's rows that are in the scan's range. */
static FlakeRange
positions_in_range(const FlakeRowScan *scan, const FlakePartition *partition)
{
	FlakeRange positions = {0, partition->ref.rows};

	if (scan->range.first > partition->range.first)
		positions.first = flake_partition_rank(partition, scan->range.first);
	if (scan->range.end < partition->range.end)
		positions.end = flake_partition_rank(partition, scan->range.end);
	return positions;
}

static uint64
blocks_in_range(const FlakeRowScan *scan, const FlakePartition *partition)
{
	FlakeRange positions = positions_in_range(scan, partition);

	if (positions.first >= positions.end)
		return 0;
	return flake_all_blocks((uint32) positions.end) & PG_UINT64_MAX
														  << (positions.first / FLAKE_BATCH_ROWS);
}

/* The index of the next partition in the direction of "step", which is 1 or -1. */
static int
choose_partition(FlakeRowScan *scan, int step)
{
	FlakeSharedScan *shared = (FlakeSharedScan *) scan->base.rs_parallel;
	const FlakeManifest *manifest = scan->manifest;
	int next = scan->partition + step;

	if (shared != NULL && shared->leader_only && IsParallelWorker())
		return manifest->count;
	if (shared != NULL)
		return flake_manifest_take(manifest, &shared->next_row, &scan->range.first);
	if (step > 0)
	{
		if (next == 0)
			next = flake_manifest_seek(manifest, scan->range.first);
		if (next < manifest->count && manifest->partitions[next].range.first >= scan->range.end)
			return manifest->count;
		return next;
	}
	if (next == manifest->count - 1)
		next = Min(next, flake_manifest_seek(manifest, scan->range.end));
	return next >= 0 && manifest->partitions[next].range.end <= scan->range.first ? -1 : next;
}

static void
begin_reading_ahead(FlakeRowScan *scan)
{
	MemoryContext context =
		AllocSetContextCreate(scan->context, "flake read-ahead", ALLOCSET_DEFAULT_SIZES);

	scan->objects = MemoryContextAlloc(context, sizeof(FlakeManifestAhead));
	*scan->objects = (FlakeManifestAhead){
		scan->base.rs_rd, scan->manifest, context, FLAKE_MAY_STOP, scan->base.rs_parallel != NULL,
		scan->range.end};
}

/* For each block of a scan that goes forward. */
static void
read_ahead(FlakeRowScan *scan)
{
	FlakeManifestAhead *objects = scan->objects;

	if (scan->decoded_columns > bms_num_members(objects->attributes))
	{
		MemoryContext caller = MemoryContextSwitchTo(objects->context);

		objects->attributes = bms_add_range(objects->attributes, 1, scan->decoded_columns);
		MemoryContextSwitchTo(caller);
		if (objects->ahead != NULL)
			flake_ahead_revise(objects->ahead);
	}
	flake_manifest_ahead_open(objects, scan->group.partition);
	flake_ahead_poll(objects->ahead);
}

/* Going back, as a cursor may, is no progress. */
static void
count_step(const FlakeRowScan *scan, int next)
{
	const FlakeManifest *manifest = scan->manifest;

	if (scan->partition < 0 && !IsParallelWorker())
	{
		flake_progress_add(FLAKE_COUNT_PARTITIONS_TOTAL, manifest->count);
		flake_progress_add(FLAKE_COUNT_ROWS_DUE, (int64) manifest->rows);
	}
	if (scan->group.partition != NULL)
	{
		flake_progress_add(FLAKE_COUNT_ROWS_DONE, scan->group.partition->visible_rows);
		flake_progress_add(FLAKE_COUNT_ROWS_SCANNED, scan->group.partition->visible_rows);
	}
	flake_progress_add(FLAKE_COUNT_PARTITIONS_SCANNED, next < manifest->count);
}

static bool
next_partition(FlakeRowScan *scan, int step)
{
	int count = scan->manifest->count;
	int next = choose_partition(scan, step);

	if (step > 0)
		count_step(scan, next);
	scan->partition = Max(Min(next, count), -1);
	scan->group = (FlakeRowGroup){0};
	if (next < 0 || next >= count)
		return false;
	scan->group.partition = &scan->manifest->partitions[next];
	scan->group.blocks =
		flake_visible_blocks(scan->group.partition, blocks_in_range(scan, scan->group.partition));
	scan->group.block = step > 0 ? 0 : flake_blocks_of(scan->group.partition->ref.rows) - 1;
	return true;
}

/* Leaves out the group's rows that are not in the scan's range. */
static void
clip_group(FlakeRowScan *scan)
{
	FlakeRowGroup *group = &scan->group;
	FlakeRange wanted = positions_in_range(scan, group->partition);
	uint64 first_row = (uint64) group->block * FLAKE_BATCH_ROWS;
	FlakePosition *kept;
	int count = 0;

	if (wanted.first <= first_row &&
		wanted.end >= Min(first_row + FLAKE_BATCH_ROWS, group->partition->ref.rows))
		return;
	kept = flake_arena_array(scan->arena, FlakePosition, group->count);
	for (int i = 0; i < group->count; i++)
	{
		FlakePosition position = group->positions != NULL ? group->positions[i] : (FlakePosition) i;

		if (first_row + position >= wanted.first && first_row + position < wanted.end)
			kept[count++] = position;
	}
	group->positions = kept;
	group->count = count;
}

static void
fill_group(FlakeRowScan *scan)
{
	FlakeRowGroup *group = &scan->group;

	Assert(group->block >= 0);
	group->serial = 0;
	group->count = 0;
	if ((group->blocks >> group->block & 1) == 0)
		return;
	flake_arena_reset(scan->arena);
	group->count = flake_block_visible_rows(group->partition->ref.rows, group->partition->hidden,
											group->block, scan->arena, &group->positions);
	clip_group(scan);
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
	}

	/* A scan that starts backwards starts at the end, as a TID range's does after its last row. */
	if (scan->partition < 0 && step < 0)
		scan->partition = scan->manifest->count;
	do
	{
		CHECK_FOR_INTERRUPTS();
		group->block += step;
		if ((group->partition == NULL || group->block < 0 ||
			 group->block >= flake_blocks_of(group->partition->ref.rows)) &&
			!next_partition(scan, step))
			return false;
		fill_group(scan);
	} while (group->count == 0);
	if (scan->objects == NULL && flake_location_is_object(group->partition->ref.location))
		begin_reading_ahead(scan);
	if (scan->objects != NULL && step > 0)
		read_ahead(scan);
	scan->index = step > 0 ? 0 : group->count - 1;
	return true;
}

static bool
passes_keys(TableScanDesc scan, TupleTableSlot *slot)
{
	for (ScanKey key = scan->rs_key; key < scan->rs_key + scan->rs_nkeys; key++)
	{
		bool is_null;
		Datum value = slot_getattr(slot, key->sk_attno, &is_null);

		if (is_null || (key->sk_flags & SK_ISNULL) ||
			!DatumGetBool(
				FunctionCall2Coll(&key->sk_func, key->sk_collation, value, key->sk_argument)))
			return false;
	}
	return true;
}

static bool
next_row(TableScanDesc base, ScanDirection direction, TupleTableSlot *slot)
{
	FlakeRowScan *scan = (FlakeRowScan *) base;

	scan->decoded_columns = Max(scan->decoded_columns, slot->tts_nvalid);
	do
	{
		scan->index += direction;
		if (ScanDirectionIsNoMovement(direction) ||
			((scan->index < 0 || scan->index >= scan->group.count) && !next_group(scan, direction)))
		{
			ExecClearTuple(slot);
			return false;
		}
		flake_slot_store(slot, base->rs_rd, &scan->group, scan->index);
	} while (unlikely(base->rs_nkeys > 0) && !passes_keys(base, slot));

	/* No row of a scan is in flight. A caller meets its deleter when it locks it. */
	if (unlikely(base->rs_snapshot->snapshot_type == SNAPSHOT_DIRTY))
		base->rs_snapshot->xmin = base->rs_snapshot->xmax = InvalidTransactionId;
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
	flake_refuse_past_tid(tid);
	return flake_tid_is_valid(tid) && flake_store_id(base->rs_rd) != 0;
}

void
flake_add_scan_callbacks(TableAmRoutine *routine)
{
	routine->scan_begin = begin_scan;
	routine->scan_end = end_scan;
	routine->scan_rescan = rescan;
	routine->scan_getnextslot = next_row;
	routine->scan_set_tidrange = set_tid_range;
	routine->scan_getnextslot_tidrange = next_row;
	routine->parallelscan_estimate = shared_size;
	routine->parallelscan_initialize = initialize_shared;
	routine->parallelscan_reinitialize = restart_shared;
	routine->tuple_tid_valid = tid_is_valid;
}
