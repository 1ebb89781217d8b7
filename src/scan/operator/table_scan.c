/*
 * The stage that reads a table.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "port/pg_bitutils.h"
#include "utils/rel.h"

#include "src/am/reader.h"
#include "src/am/table.h"
#include "src/scan/engine.h"
#include "src/scan/operator/scan_explain.h"
#include "src/scan/operator/system_columns.h"
#include "src/scan/operator/table_scan.h"
#include "src/scan/prune/pruner.h"

/* In a node with no more stages, a scan that is run again and again keeps what it has read. */
#define FEW_STAGES 16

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

typedef struct TableScan
{
	FlakeStage stage;
	Relation relation;
	FlakeSummarizer summarizer;
	void *summarizer_state;
	uint64 executions;

	/* Made when first needed. */
	FlakeManifest *manifest;
	FlakePruner *pruner;
	Bitmapset *first_columns;

	FlakeScanList *list; /* NULL if there is nothing to claim */
	int claim_blocks;
	Lane *current;
	Lane *ahead;
	bool blocks_get_pruned; /* in the last morsel */
} TableScan;

static const FlakeScanPlan *
plan_of(const TableScan *scan)
{
	return (const FlakeScanPlan *) scan->stage.plan;
}

Relation
flake_scan_relation(FlakeStage *stage)
{
	TableScan *scan = (TableScan *) stage;
	PlanState *parent = stage->engine->parent;

	if (scan->relation != NULL)
		return scan->relation;
	scan->relation =
		table_open(plan_of(scan)->table, IsParallelWorker() ? AccessShareLock : NoLock);
	if (parent != NULL && !RelationIsScannable(scan->relation) &&
		!(parent->state->es_top_eflags & (EXEC_FLAG_EXPLAIN_ONLY | EXEC_FLAG_WITH_NO_DATA)))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("materialized view \"%s\" has not been populated",
							   RelationGetRelationName(scan->relation)),
						errhint("Use the REFRESH MATERIALIZED VIEW command.")));
	return scan->relation;
}

static void
close_reader(Lane *lane)
{
	if (lane != NULL && lane->reader != NULL)
	{
		flake_reader_close(lane->reader);
		lane->reader = NULL;
	}
}

void
flake_scan_end(FlakeStage *stage)
{
	TableScan *scan = (TableScan *) stage;

	if (scan->relation == NULL)
		return;
	close_reader(scan->current);
	close_reader(scan->ahead);
	if (stage->engine->parent != NULL && pgstat_should_count_relation(scan->relation))
		flake_pgstat_tuples_returned(scan->relation) +=
			(PgStat_Counter) stage->counters.source.rows;
	table_close(scan->relation, NoLock);
	scan->relation = NULL;
}

void
flake_scan_set_summarizer(FlakeStage *stage, FlakeSummarizer summarizer, void *state)
{
	((TableScan *) stage)->summarizer = summarizer;
	((TableScan *) stage)->summarizer_state = state;
}

FlakeScanList *
flake_scan_list(FlakeStage *stage)
{
	return ((TableScan *) stage)->list;
}

void
flake_scan_set_list(FlakeStage *stage, FlakeScanList *list)
{
	((TableScan *) stage)->list = list;
}

static FlakePruner *
pruner_of(TableScan *scan)
{
	if (scan->pruner == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scan->stage.engine->context);

		scan->pruner =
			flake_pruner_create(scan->stage.plan->conditions, plan_of(scan)->prunable,
								scan->stage.engine->parent, scan->stage.program->econtext);
		MemoryContextSwitchTo(caller);
	}
	return scan->pruner;
}

static void
init(FlakeStage *stage)
{
	flake_scan_relation(stage);
}

static void
list_partition(const FlakePartition *partition, uint64 proven, void *state)
{
	flake_scan_list_add(state, partition, proven);
}

/* Takes out of the list what the consumer can answer from metadata. */
static void
summarize(TableScan *scan)
{
	const FlakePartition *first = scan->manifest->partitions;
	const FlakeScanList *all = scan->list;
	int condition_count = list_length(scan->stage.plan->conditions);
	List *matching = NIL;
	Bitmapset *to_read = NULL;
	ListCell *cell;

	for (const FlakeScanItem *item = all->items; item < all->items + all->count; item++)
	{
		if (flake_all_are_proven(item->proven, condition_count))
			matching = lappend(matching, (void *) item->partition);
	}
	if (matching == NIL)
		return;
	foreach(cell, scan->summarizer(scan->summarizer_state, scan->relation, matching))
		to_read = bms_add_member(to_read, (int) ((const FlakePartition *) lfirst(cell) - first));

	scan->list = flake_scan_list_create();
	for (const FlakeScanItem *item = all->items; item < all->items + all->count; item++)
	{
		if (!flake_all_are_proven(item->proven, condition_count) ||
			bms_is_member((int) (item->partition - first), to_read))
			flake_scan_list_add(scan->list, item->partition, item->proven);
	}
	scan->stage.counters.own[FLAKE_PARTITIONS_SUMMARIZED] += all->count - scan->list->count;
}

static void
prepare(FlakeStage *stage)
{
	TableScan *scan = (TableScan *) stage;
	FlakeMeter *caller_meter = flake_clock_switch(&stage->engine->clock, &stage->counters.source);

	if (scan->manifest == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(stage->engine->context);

		scan->manifest =
			flake_table_manifest(scan->relation, stage->engine->parent->state->es_snapshot);
		MemoryContextSwitchTo(caller);
	}
	pgstat_count_heap_scan(scan->relation);
	flake_pruner_reset(pruner_of(scan));
	scan->list = flake_scan_list_create();
	flake_prune_partitions(scan->pruner, scan->relation, scan->manifest, list_partition,
						   scan->list);
	if (scan->summarizer != NULL)
		summarize(scan);
	stage->counters.own[FLAKE_PARTITIONS_TOTAL] += scan->manifest->count;
	stage->counters.own[FLAKE_PARTITIONS_SCANNED] += scan->list->count;
	flake_clock_switch(&stage->engine->clock, caller_meter);
}

/* The columns that the scan will surely read: the first condition's, or else all that are used. */
static Bitmapset *
first_columns(const TableScan *scan)
{
	const FlakePlan *plan = scan->stage.plan;
	Node *exprs = plan->conditions ? linitial(plan->conditions) : (Node *) plan->targets;
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, flake_compile_columns(scan->stage.program, exprs))
	{
		AttrNumber column = ((FlakeExpr *) lfirst(cell))->column;

		if (column > 0)
			columns = bms_add_member(columns, column);
	}
	return columns;
}

static void
open_scan(FlakeStage *stage)
{
	TableScan *scan = (TableScan *) stage;

	if (scan->executions++ == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(stage->engine->context);

		scan->first_columns = first_columns(scan);
		scan->current = palloc0(sizeof(Lane));
		scan->ahead = palloc0(sizeof(Lane));
		MemoryContextSwitchTo(caller);
	}
	pruner_of(scan);
	scan->current->claimed = scan->ahead->claimed = false;
	scan->claim_blocks = stage->may_stop ? 1 : FLAKE_PARTITION_BLOCKS;
	scan->blocks_get_pruned = true;
}

static void
get_block_zone(void *state, AttrNumber column, FlakeZone *zone)
{
	Lane *lane = state;

	flake_reader_block_zone(lane->reader, column, lane->block, zone);
}

static void
prune_blocks(TableScan *scan, Lane *lane)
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
	scan->stage.counters.own[FLAKE_BLOCKS_PRUNED] += pg_popcount64(claimed & ~lane->morsel.blocks);
	if (scan->blocks_get_pruned)
		flake_reader_narrow(lane->reader, lane->morsel.blocks);
	lane->pruned = true;
}

/* Pruning blocks waits for the chunks' heads, so it goes ahead of the reads only while it pays. */
static void
claim(TableScan *scan, Lane *lane)
{
	const FlakePartition *partition;

	lane->claimed = scan->list && flake_morsel_claim(scan->list, scan->claim_blocks, &lane->morsel);
	if (!lane->claimed)
		return;
	if (lane->reader == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scan->stage.engine->context);

		lane->reader = flake_reader_create(scan->relation);
		MemoryContextSwitchTo(caller);
	}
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
next_morsel(TableScan *scan)
{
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

static int
advance(FlakeStage *stage)
{
	TableScan *scan = (TableScan *) stage;

	for (;;)
	{
		Lane *lane = scan->current;

		CHECK_FOR_INTERRUPTS();
		if (!lane->claimed || lane->morsel.blocks == 0)
		{
			if (!next_morsel(scan))
				return 0;
			continue;
		}
		lane->block = pg_rightmost_one_pos64(lane->morsel.blocks);
		lane->morsel.blocks &= lane->morsel.blocks - 1;
		stage->source.proven = lane->proven[lane->block];
		count_rows(&stage->source, lane->morsel.item->partition, lane->block);
		if (stage->source.count > 0)
		{
			stage->counters.own[FLAKE_BLOCKS_SCANNED]++;
			return stage->source.count;
		}
	}
}

static FlakeVector
load(FlakeStage *stage, int column, const FlakePosition *positions, int count, FlakeArena *arena)
{
	TableScan *scan = (TableScan *) stage;
	const Lane *lane = scan->current;
	AttrNumber attribute = (AttrNumber) (column + 1);
	FlakePick pick = {.count = count, .positions = positions};

	if (attribute < 0)
		return flake_system_column(scan->relation, lane->morsel.item->partition, attribute,
								   lane->block, positions, count, arena);
	if (positions == stage->source.visible && count == stage->source.count)
		pick.skipped = (const uint8 *) stage->source.hidden;
	return flake_reader_pick(lane->reader, attribute, lane->block, pick, arena);
}

static void
close_scan(FlakeStage *stage)
{
	TableScan *scan = (TableScan *) stage;

	scan->list = NULL;
	if (scan->executions > 1 && list_length(stage->engine->stages) <= FEW_STAGES)
		return;
	close_reader(scan->current);
	close_reader(scan->ahead);
}

static void
explain_scan(FlakeExplain *explain, FlakeStage *stage)
{
	flake_explain_scan(explain, stage, flake_pruner_conditions(pruner_of((TableScan *) stage)));
}

const FlakePlanKind flake_scan_kind = {
	.node_members = {offsetof(FlakeScanPlan, prunable)},
	.stage_size = sizeof(TableScan),
	.init = init,
	.prepare = prepare,
	.open = open_scan,
	.advance = advance,
	.load = load,
	.close = close_scan,
	.explain = explain_scan,
};
