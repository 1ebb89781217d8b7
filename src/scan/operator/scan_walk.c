/*
 * A scan's way through its list. It has two lanes, so that the next morsel is read from the disk
 * while the current one is scanned. Objects are fetched much further ahead, by a forecast.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "src/base/progress.h"
#include "src/format/layout.h"
#include "src/scan/engine.h"
#include "src/scan/operator/pipeline.h"
#include "src/scan/operator/scan_lane.h"
#include "src/scan/operator/system_columns.h"
#include "src/store/cache/download.h"

/* Leaves out the later arms of a CASE, such as the cast of a jsonb path that is stored. */
static bool
collect_columns(Node *node, List **vars)
{
	const CaseWhen *arm =
		node != NULL && IsA(node, CaseExpr) ? linitial(((CaseExpr *) node)->args) : NULL;

	if (node != NULL && IsA(node, Var))
		*vars = lappend(*vars, node);
	if (arm != NULL && IsA(arm->expr, Var))
		node = (Node *) list_make2(arm->expr, arm->result);
	return expression_tree_walker(node, collect_columns, vars);
}

static Bitmapset *
columns_of(const FlakeStage *scan, List *expressions, bool with_targets)
{
	List *vars = NIL;
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, expressions)
		collect_columns((Node *) ((FlakeExpr *) lfirst(cell))->source, &vars);
	for (int target = 0; with_targets && target < scan->target_count; target++)
		collect_columns((Node *) scan->targets[target]->source, &vars);
	foreach(cell, flake_compile_columns(scan->program, (Node *) vars))
	{
		AttrNumber column = ((FlakeExpr *) lfirst(cell))->column;

		if (column > 0)
			columns = bms_add_member(columns, column);
	}
	return columns;
}

/* The columns that the scan will surely read: those of the condition that goes first, or else all
 * that are used. */
static Bitmapset *
first_columns(const FlakeStage *scan, int condition)
{
	return scan->conditions != NIL
			   ? columns_of(scan, list_make1(list_nth(scan->conditions, condition)), false)
			   : columns_of(scan, NIL, true);
}

FlakeScanWalk *
flake_scan_walk_create(FlakeStage *scan, Relation relation, FlakePruner *pruner)
{
	FlakeScanWalk *walk = palloc0(sizeof(FlakeScanWalk));

	walk->stage = scan;
	walk->relation = relation;
	walk->paths = flake_scan_paths(scan);
	walk->pruner = pruner;
	walk->top_n = flake_sieves_top_n(scan->sieves);
	walk->context = CurrentMemoryContext;
	walk->current = &walk->lanes[0];
	walk->ahead = &walk->lanes[1];
	for (int number = 0;
		 number < Min(Max(list_length(scan->conditions), 1), FLAKE_ORDERED_CONDITIONS); number++)
		walk->first_columns[number] = first_columns(scan, number);
	for (FlakeLane *lane = walk->lanes; lane < walk->lanes + lengthof(walk->lanes); lane++)
	{
		lane->walk = walk;
		lane->places = walk->top_n ? palloc(sizeof(FlakePlace) * FLAKE_PARTITION_BLOCKS) : NULL;
	}
	return walk;
}

static void
turn_to_list(FlakeScanWalk *walk, FlakeScanList *list, bool only_looks_up)
{
	walk->list = list;
	walk->only_looks_up = only_looks_up;
	if (walk->forecast != NULL)
		flake_forecast_start(walk->forecast, list, only_looks_up);
}

static void
report_progress(FlakeLane *lane)
{
	flake_progress_add(FLAKE_COUNT_ROWS_DONE, (int64) lane->blocks_claimed * FLAKE_BATCH_ROWS);
	flake_progress_add(FLAKE_COUNT_ROWS_SCANNED, lane->rows_scanned);
	lane->blocks_claimed = lane->rows_scanned = 0;
}

void
flake_scan_walk_stop(FlakeScanWalk *walk)
{
	report_progress(walk->current);
	report_progress(walk->ahead);
	turn_to_list(walk, NULL, false);
}

void
flake_scan_walk_start(FlakeScanWalk *walk, FlakeScanList *list)
{
	turn_to_list(walk, list, false);
	walk->current->claimed = walk->ahead->claimed = false;
	walk->claim_blocks = walk->stage->may_stop ? 1 : FLAKE_PARTITION_BLOCKS;
	walk->blocks_get_pruned = true;
	walk->awaits_bound = walk->top_n != NULL;
}

void
flake_scan_walk_release(FlakeScanWalk *walk)
{
	for (FlakeLane *lane = walk->lanes; lane < walk->lanes + lengthof(walk->lanes); lane++)
	{
		if (lane->reader != NULL)
			flake_reader_close(lane->reader);
		lane->reader = NULL;
	}
	if (walk->forecast_context != NULL)
		MemoryContextDelete(walk->forecast_context);
	walk->forecast_context = NULL;
	walk->forecast = NULL;
}

static void
create_forecast(FlakeScanWalk *walk)
{
	FlakeStage *scan = walk->stage;
	MemoryContext caller = MemoryContextSwitchTo(walk->context);

	if (walk->likely_columns == NULL)
		walk->likely_columns = columns_of(scan, scan->conditions, true);
	walk->forecast_context =
		AllocSetContextCreate(walk->context, "flake forecast", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(walk->forecast_context);
	walk->forecast = flake_forecast_create(scan, walk->pruner, walk->likely_columns);
	flake_forecast_start(walk->forecast, walk->list, walk->only_looks_up);
	MemoryContextSwitchTo(caller);
}

static void
announce_morsel(const FlakeLane *lane)
{
	FlakeScanWalk *walk = lane->walk;

	if (walk->forecast == NULL &&
		flake_location_is_object(lane->morsel.item->partition->ref.location))
		create_forecast(walk);
	if (walk->forecast != NULL)
		flake_forecast_open(walk->forecast, flake_lane_number(lane), lane->morsel);
}

/* Each process counts what it has requested itself since "earlier". */
static void
count_requests(const FlakeScanWalk *walk, FlakeDownloadCounters earlier)
{
	uint64 *counters = walk->stage->counters.own;

	counters[FLAKE_OBJECT_REQUESTS] += flake_download_counters.requests - earlier.requests;
	counters[FLAKE_OBJECT_BYTES] += flake_download_counters.bytes - earlier.bytes;
}

static uint64
look_up_item(FlakeLane *lane, const FlakeScanItem *item)
{
	const FlakeSummary *summary = item->partition->summary;

	if (summary == NULL || !flake_summary_has_blooms(summary))
		return item->blocks;
	lane->morsel = (FlakeMorsel){item, flake_all_blocks(item->partition->ref.rows)};
	announce_morsel(lane);
	return flake_lane_look_up(lane);
}

FlakeScanList *
flake_scan_walk_look_up(FlakeScanWalk *walk, FlakeScanList *list)
{
	FlakeDownloadCounters earlier = flake_download_counters;
	FlakeScanList *left = flake_scan_list_create();

	turn_to_list(walk, list, true);
	for (const FlakeScanItem *item = list->items; item < list->items + list->count; item++)
	{
		uint64 blocks = look_up_item(walk->current, item);

		CHECK_FOR_INTERRUPTS();
		if (blocks != 0)
			flake_scan_list_add(left, (FlakeScanItem){item->partition, item->proven, blocks});
	}
	flake_scan_walk_stop(walk);
	count_requests(walk, earlier);
	return left;
}

static bool
claim_morsel(FlakeLane *lane)
{
	FlakeScanWalk *walk = lane->walk;
	bool is_early = lane == walk->ahead;

	if (walk->forecast != NULL)
		return flake_forecast_claim(walk->forecast, walk->claim_blocks, is_early, &lane->morsel);
	return flake_morsel_claim(walk->list, walk->claim_blocks, is_early, &lane->morsel);
}

static bool
claim_useful(FlakeLane *lane)
{
	while (lane->walk->list != NULL && claim_morsel(lane))
	{
		CHECK_FOR_INTERRUPTS();
		announce_morsel(lane);
		lane->blocks_claimed += pg_popcount64(lane->morsel.blocks);
		lane->starts_partition = lane->morsel.blocks & 1;
		flake_lane_open(lane, lane->morsel.item->partition, lane->morsel.blocks);
		if (!flake_lane_ends_top_n(lane) && flake_lane_may_join(lane))
			return true;
	}
	if (lane->walk->forecast != NULL)
		flake_forecast_close(lane->walk->forecast, flake_lane_number(lane));
	return false;
}

/* The reader adds the columns that it has found in use. A proven condition reads none. */
static const Bitmapset *
columns_to_prefetch(const FlakeLane *lane)
{
	const FlakeScanWalk *walk = lane->walk;
	const FlakeSifter *first = walk->stage->sieves ? flake_sieves_first(walk->stage->sieves) : NULL;
	int condition = flake_pipeline_first_condition(walk->stage->pipeline);

	if (first != NULL)
		return first->attributes;
	return lane->morsel.item->proven >> condition & 1 ? NULL : walk->first_columns[condition];
}

static void
prefetch(const FlakeLane *lane)
{
	const FlakePaths *paths = lane->walk->paths;
	const Bitmapset *columns = columns_to_prefetch(lane);

	for (int column = paths->attribute_count;
		 paths->columns != NIL && (column = bms_next_member(columns, column)) >= 0;)
		flake_path_prefetch(flake_path_column(paths, (AttrNumber) column), lane->reader);
	flake_reader_prefetch(lane->reader, columns);
}

/* Pruning blocks waits for the chunks' heads, so it goes ahead of the reads only while it pays. */
static void
claim(FlakeLane *lane, bool prefetches)
{
	lane->claimed = claim_useful(lane);
	lane->pruned = false;
	if (!lane->claimed)
		return;
	lane->morsel.blocks = flake_visible_blocks(lane->morsel.item->partition, lane->morsel.blocks);
	flake_reader_narrow(lane->reader, lane->morsel.blocks);
	if (lane->walk->blocks_get_pruned)
		flake_lane_prune(lane);
	if (prefetches && lane->morsel.blocks != 0)
		prefetch(lane);
}

static bool
next_morsel(FlakeScanWalk *walk)
{
	FlakeLane *finished = walk->current;
	bool reads_ahead = !walk->awaits_bound;
	bool is_of_use = true;

	if (finished->claimed)
		flake_lane_announce_end(finished);
	report_progress(finished);
	finished->claimed = walk->awaits_bound = false;
	if (walk->ahead->claimed)
	{
		walk->current = walk->ahead;
		walk->ahead = finished;
		is_of_use = !flake_lane_ends_top_n(walk->current);
	}
	else
		claim(walk->current, reads_ahead);
	if (!walk->current->claimed || !is_of_use)
		return false;

	if (walk->claim_blocks < FLAKE_PARTITION_BLOCKS)
		walk->claim_blocks *= 4;
	else if (reads_ahead)
		claim(walk->ahead, true);
	if (!walk->current->pruned)
		flake_lane_prune(walk->current);
	flake_walk_tally(walk, FLAKE_PARTITIONS_SCANNED, walk->current->starts_partition);
	flake_progress_add(FLAKE_COUNT_PARTITIONS_SCANNED, walk->current->starts_partition);
	return true;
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
next_block(FlakeScanWalk *walk)
{
	FlakeSource *source = &walk->stage->source;

	for (;;)
	{
		FlakeLane *lane = walk->current;

		CHECK_FOR_INTERRUPTS();
		if (!flake_lane_take_block(lane))
		{
			if (!next_morsel(walk))
				return 0;
			continue;
		}
		source->proven = lane->proven[lane->block];
		count_rows(source, lane->morsel.item->partition, lane->block);
		if (source->count > 0)
		{
			flake_walk_tally(walk, FLAKE_BLOCKS_SCANNED, 1);
			lane->rows_scanned += source->count;
			return source->count;
		}
	}
}

int
flake_scan_walk_advance(FlakeScanWalk *walk)
{
	FlakeDownloadCounters earlier = flake_download_counters;
	int count = next_block(walk);

	if (walk->forecast == NULL)
		return count;
	if (count > 0)
		flake_forecast_poll(walk->forecast);
	else
		flake_forecast_finish(walk->forecast);
	count_requests(walk, earlier);
	return count;
}

FlakeVector
flake_scan_walk_load(FlakeScanWalk *walk, AttrNumber attribute, const FlakePosition *positions,
					 int count, FlakeArena *arena)
{
	const FlakeLane *lane = walk->current;
	const FlakePathColumn *path = flake_path_column(walk->paths, attribute);
	FlakePick pick = {.count = count, .positions = positions, .skipped = walk->stage->source.gaps};
	FlakeDownloadCounters earlier = flake_download_counters;
	FlakeVector vector;

	if (attribute < 0)
		return flake_system_column(walk->relation, lane->morsel.item->partition, attribute,
								   lane->block, positions, count, arena);
	flake_lane_announce_use(lane, attribute, FLAKE_USES_VALUES);
	vector = path != NULL ? flake_path_pick(path, lane->reader, lane->block, pick, arena)
						  : flake_reader_pick(lane->reader, attribute, lane->block, pick, arena);
	count_requests(walk, earlier);
	return vector;
}
