/*
 * TABLESAMPLE. A method picks TIDs, so its blocks are the 256 row numbers that share a TID's block
 * number. Compaction keeps row numbers, and with them a REPEATABLE sample. The method
 * flake.past is one block, which is read like a sequential scan.
 */
#include "postgres.h"

#include "access/tsmapi.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "pgstat.h"
#include "tcop/pquery.h"

#include "src/am/callbacks.h"
#include "src/am/past/as_of.h"
#include "src/am/past/scan.h"
#include "src/am/reader.h"
#include "src/am/table.h"

/* Up to the last visible row, since compaction drops the hidden ones behind it. */
static BlockNumber
block_count(const FlakeManifest *manifest)
{
	const FlakePartition *last;
	uint32 position;

	if (manifest->count == 0)
		return 0;
	last = &manifest->partitions[manifest->count - 1];
	for (position = last->ref.rows - 1; flake_row_is_hidden(last->hidden, position);)
		position--;
	return (BlockNumber) (flake_partition_row_number(last, position) / FLAKE_ROWS_PER_TID_BLOCK +
						  1);
}

/* The first block from "block" on that stores a row, or InvalidBlockNumber. */
static BlockNumber
next_used_block(const FlakeManifest *manifest, BlockNumber block)
{
	uint64 first = (uint64) block * FLAKE_ROWS_PER_TID_BLOCK;

	for (int index = flake_manifest_seek(manifest, first); index < manifest->count; index++)
	{
		const FlakePartition *partition = &manifest->partitions[index];
		uint32 position =
			first > partition->range.first ? flake_partition_rank(partition, first) : 0;

		if (position < partition->ref.rows)
			return (BlockNumber) (flake_partition_row_number(partition, position) /
								  FLAKE_ROWS_PER_TID_BLOCK);
	}
	return InvalidBlockNumber;
}

static BlockNumber
next_chosen_block(const FlakeRowScan *scan, SampleScanState *state)
{
	BlockNumber block;

	do
	{
		CHECK_FOR_INTERRUPTS();
		block = state->tsmroutine->NextSampleBlock(state, scan->tid_blocks);
	} while (block != InvalidBlockNumber && next_used_block(scan->manifest, block) != block);
	return block;
}

static bool
next_block(TableScanDesc base, SampleScanState *state)
{
	FlakeRowScan *scan = (FlakeRowScan *) base;
	bool is_first = scan->partition < 0;

	CHECK_FOR_INTERRUPTS();
	if (flake_past_of_sample(state) != NULL)
	{
		scan->manifest = flake_past_of_sample(state);
		return is_first && scan->manifest->count > 0;
	}
	if (scan->manifest == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scan->context);

		scan->manifest = flake_as_of_manifest(base->rs_rd);
		if (scan->manifest == NULL)
			scan->manifest = flake_table_manifest(base->rs_rd, base->rs_snapshot);
		scan->tid_blocks = block_count(scan->manifest);
		MemoryContextSwitchTo(caller);
	}
	if (scan->tid_blocks == 0)
		return false;
	scan->partition = 0;
	scan->tid_block = state->tsmroutine->NextSampleBlock != NULL
						  ? next_chosen_block(scan, state)
						  : next_used_block(scan->manifest, is_first ? 0 : scan->tid_block + 1);
	return scan->tid_block != InvalidBlockNumber;
}

/* Rows are decoded in stretches of a sampled block's length. */
static void
store_row(FlakeRowScan *scan, const FlakePartition *partition, uint32 position, bool reads_on,
		  TupleTableSlot *slot)
{
	FlakeRowGroup *group = &scan->group;
	int index = (int) (position % FLAKE_ROWS_PER_TID_BLOCK);
	int first = (int) position - index;

	if (group->partition != partition || scan->index != first)
	{
		int block = first / FLAKE_BATCH_ROWS;
		int count = Min((int) partition->ref.rows - first, FLAKE_ROWS_PER_TID_BLOCK);
		FlakePosition *positions;

		flake_arena_reset(scan->arena);
		positions = flake_arena_array(scan->arena, FlakePosition, count);
		for (int row = 0; row < count; row++)
			positions[row] = (FlakePosition) (first % FLAKE_BATCH_ROWS + row);
		*group = (FlakeRowGroup){.partition = partition,
								 .blocks = reads_on ? flake_all_blocks(partition->ref.rows)
													: UINT64CONST(1) << block,
								 .block = block,
								 .positions = positions,
								 .count = count};
		scan->index = first;
	}
	flake_slot_store(slot, scan->base.rs_rd, group, index);
}

static bool
next_past_row(TableScanDesc base, TupleTableSlot *slot)
{
	if (!table_scan_getnextslot(base, ForwardScanDirection, slot))
		return false;
	if (ActivePortal != NULL && ActivePortal->visible && ActivePortal->name[0] != '\0')
		flake_hide_past_tid(&slot->tts_tid);
	return true;
}

static bool
next_row(TableScanDesc base, SampleScanState *state, TupleTableSlot *slot)
{
	FlakeRowScan *scan = (FlakeRowScan *) base;
	const TsmRoutine *method = state->tsmroutine;
	OffsetNumber offset;

	if (flake_past_of_sample(state) != NULL)
		return next_past_row(base, slot);
	while ((offset = method->NextSampleTuple(state, scan->tid_block, FLAKE_ROWS_PER_TID_BLOCK)) !=
		   InvalidOffsetNumber)
	{
		ItemPointerData tid;
		const FlakePartition *partition;
		uint32 position;

		CHECK_FOR_INTERRUPTS();
		ItemPointerSet(&tid, scan->tid_block, offset);
		partition = flake_manifest_find(scan->manifest, flake_tid_row(&tid), &position);
		if (partition == NULL)
			continue;
		store_row(scan, partition, position, method->NextSampleBlock == NULL, slot);
		pgstat_count_heap_getnext(base->rs_rd);
		return true;
	}
	ExecClearTuple(slot);
	return false;
}

void
flake_add_sample_callbacks(TableAmRoutine *routine)
{
	routine->scan_sample_next_block = next_block;
	routine->scan_sample_next_tuple = next_row;
}
