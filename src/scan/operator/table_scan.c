/*
 * The source that reads a table.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/rel.h"

#include "src/am/reader.h"
#include "src/scan/operator/system_columns.h"
#include "src/scan/operator/table_scan.h"

/* A claimed morsel with its reader. */
typedef struct Lane
{
	FlakeReader *reader;
	FlakeMorsel morsel; /* its blocks are those not yet scanned */
	bool claimed;
	bool pruned;
	int block;
	uint64 proven[FLAKE_PARTITION_BLOCKS];
} Lane;

struct FlakeTableScan
{
	FlakeSource source;
	Relation relation;
	FlakePruner *pruner;
	Bitmapset *first_columns;
	FlakeProfile *profile;
	MemoryContext context;

	FlakeScanList *list; /* NULL when there is nothing more to claim */
	int claim_blocks;
	Lane lanes[2];
	Lane *current;
	Lane *ahead;
	bool blocks_get_pruned; /* in the last morsel */
};

static void
get_block_zone(void *state, AttrNumber column, FlakeZone *zone)
{
	Lane *lane = state;

	flake_reader_block_zone(lane->reader, column, lane->block, zone);
}

static void
prune_blocks(FlakeTableScan *scan, Lane *lane)
{
	uint64 proven = lane->morsel.item->proven;
	uint64 claimed = lane->morsel.blocks;
	bool worth_testing = lane->morsel.item->partition->ref.rows > FLAKE_BATCH_ROWS &&
						 flake_pruner_has_work(scan->pruner, proven);

	for (uint64 left = claimed; left != 0; left &= left - 1)
	{
		lane->block = pg_rightmost_one_pos64(left);
		lane->proven[lane->block] = proven;
		if (worth_testing &&
			!flake_pruner_test(scan->pruner, get_block_zone, lane, &lane->proven[lane->block]))
			lane->morsel.blocks &= ~(UINT64CONST(1) << lane->block);
	}
	scan->blocks_get_pruned = lane->morsel.blocks != claimed;
	scan->profile->counters.blocks_pruned += pg_popcount64(claimed & ~lane->morsel.blocks);
	if (scan->blocks_get_pruned)
		flake_reader_narrow(lane->reader, lane->morsel.blocks);
	lane->pruned = true;
}

/* Pruning blocks waits for the chunks' heads, so it goes ahead of the reads only while it pays. */
static void
claim(FlakeTableScan *scan, Lane *lane)
{
	const FlakePartition *partition;

	lane->claimed = scan->list && flake_morsel_claim(scan->list, scan->claim_blocks, &lane->morsel);
	if (!lane->claimed)
		return;
	if (lane->reader == NULL)
		lane->reader = flake_reader_create(scan->relation);
	partition = lane->morsel.item->partition;
	if (partition->inlined != NULL)
		flake_reader_open_inline(lane->reader, &partition->ref, partition->inlined);
	else
		flake_reader_open(lane->reader, &partition->ref, lane->morsel.blocks);
	lane->pruned = false;
	if (scan->blocks_get_pruned)
		prune_blocks(scan, lane);

	/* The reader adds the columns that it has found in use. A proven condition reads none. */
	if (lane->morsel.blocks != 0)
		flake_reader_prefetch(lane->reader,
							  lane->morsel.item->proven & 1 ? NULL : scan->first_columns);
}

static bool
next_morsel(FlakeTableScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	Lane *finished = scan->current;

	finished->claimed = false;
	if (scan->ahead->claimed)
	{
		scan->current = scan->ahead;
		scan->ahead = finished;
	}
	else
		claim(scan, scan->current);

	if (scan->claim_blocks < FLAKE_PARTITION_BLOCKS)
		scan->claim_blocks *= 4;
	else
		claim(scan, scan->ahead);
	if (scan->current->claimed && !scan->current->pruned)
		prune_blocks(scan, scan->current);
	MemoryContextSwitchTo(caller);
	return scan->current->claimed;
}

static void
count_rows(FlakeSource *source, const FlakePartition *partition, int block)
{
	int rows = flake_rows_in_block(partition->ref.rows, block);

	source->count = source->stored_rows = rows;
	source->hidden = NULL;
	if (partition->hidden != NULL)
	{
		const uint64 *words = partition->hidden + block * (FLAKE_BATCH_ROWS / 64);

		source->count -= (int) pg_popcount((const char *) words, rows / 64 * (int) sizeof(uint64));
		if (rows % 64 != 0)
			source->count -= pg_popcount64(words[rows / 64] << (64 - rows % 64));
		if (source->count < rows)
			source->hidden = words;
	}
}

static bool
advance(FlakeSource *source)
{
	FlakeTableScan *scan = (FlakeTableScan *) source;

	for (;;)
	{
		Lane *lane = scan->current;

		CHECK_FOR_INTERRUPTS();
		if (!lane->claimed || lane->morsel.blocks == 0)
		{
			if (!next_morsel(scan))
				return false;
			continue;
		}
		lane->block = pg_rightmost_one_pos64(lane->morsel.blocks);
		lane->morsel.blocks &= lane->morsel.blocks - 1;
		source->proven = lane->proven[lane->block];
		count_rows(source, lane->morsel.item->partition, lane->block);
		if (source->count > 0)
		{
			scan->profile->counters.blocks_scanned++;
			return true;
		}
	}
}

static FlakeVector
load(FlakeSource *source, AttrNumber column, const FlakePosition *positions, int count,
	 FlakeArena *arena)
{
	FlakeTableScan *scan = (FlakeTableScan *) source;
	FlakeStep caller = flake_profile_switch(scan->profile, FLAKE_STEP_SCAN);
	const Lane *lane = scan->current;
	FlakePick pick = {.count = count, .positions = positions};
	FlakeVector vector;

	if (positions == source->visible && count == source->count)
		pick.skipped = (const uint8 *) source->hidden;
	if (column < 0)
		vector = flake_system_column(scan->relation, lane->morsel.item->partition, column,
									 lane->block, positions, count, arena);
	else
		vector = flake_reader_pick(lane->reader, column, lane->block, pick, arena);
	flake_profile_switch(scan->profile, caller);
	return vector;
}

FlakeTableScan *
flake_table_scan_create(Relation relation, FlakePruner *pruner, Bitmapset *first_columns,
						FlakeProfile *profile)
{
	FlakeTableScan *scan = palloc0(sizeof(FlakeTableScan));

	scan->source.advance = advance;
	scan->source.load = load;
	scan->relation = relation;
	scan->pruner = pruner;
	scan->profile = profile;
	scan->context = CurrentMemoryContext;
	scan->current = &scan->lanes[0];
	scan->ahead = &scan->lanes[1];
	scan->first_columns = first_columns;
	return scan;
}

FlakeSource *
flake_table_scan_source(FlakeTableScan *scan)
{
	return &scan->source;
}

void
flake_table_scan_start(FlakeTableScan *scan, FlakeScanList *list, bool may_stop)
{
	flake_table_scan_stop(scan);
	scan->list = list;
	scan->claim_blocks = may_stop ? 1 : FLAKE_PARTITION_BLOCKS;
	scan->blocks_get_pruned = true;
}

void
flake_table_scan_stop(FlakeTableScan *scan)
{
	scan->list = NULL;
	scan->current->claimed = scan->ahead->claimed = false;
}

void
flake_table_scan_close(FlakeTableScan *scan)
{
	flake_table_scan_stop(scan);
	for (Lane *lane = scan->lanes; lane < scan->lanes + lengthof(scan->lanes); lane++)
	{
		if (lane->reader != NULL)
			flake_reader_close(lane->reader);
		lane->reader = NULL;
	}
}
