/*
 * The stage that reads a table.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "pgstat.h"
#include "utils/rel.h"

#include "src/am/past/scan.h"
#include "src/am/reader.h"
#include "src/am/table.h"
#include "src/base/progress.h"
#include "src/scan/engine.h"
#include "src/scan/explain.h"
#include "src/scan/operator/scan_explain.h"
#include "src/scan/operator/scan_walk.h"
#include "src/scan/operator/table_scan.h"
#include "src/scan/parallel/gather.h"
#include "src/scan/prune/skipping.h"

/* In a node with no more stages, a scan that is run again and again keeps what it has read. */
#define FEW_STAGES 16

/* A Top-N has no bound before it has seen rows. Join filters are known from the start. */
#define BLOCKS_TO_FIND_BOUND 32

typedef struct TableScan
{
	FlakeStage stage;
	Relation relation;
	FlakePaths paths;
	FlakeSummarizer summarizer;
	void *summarizer_state;
	uint64 executions;
	int blocks_until_weighed;
	int64 rows_announced; /* to the progress, before it was prepared */
	ExprState *point;
	FlakePastScan past;

	/* Made when first needed. */
	FlakeManifest *manifest;
	FlakePruner *pruner;
	FlakeScanWalk *walk;

	FlakeScanList *list; /* NULL if there is nothing to claim */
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

static bool
has_whole_row(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Var))
		return ((Var *) node)->varattno == InvalidAttrNumber;
	return expression_tree_walker(node, has_whole_row, NULL);
}

FlakeProgram *
flake_scan_program(FlakeStage *stage, List **conditions, List **targets, List **sieves)
{
	Relation relation = flake_scan_relation(stage);
	FlakePaths *paths = flake_scan_paths(stage);

	*paths = (FlakePaths){RelationGetNumberOfAttributes(relation), .parent = stage->engine->parent,
						  .checks_privileges = true};

	/* The whole row must have just the table's columns, and needs the documents anyway. */
	if (!has_whole_row((Node *) *conditions, NULL) && !has_whole_row((Node *) *targets, NULL))
	{
		*conditions = flake_paths_for_conditions(paths, *conditions);
		*targets = (List *) flake_paths_for_rows(paths, (Node *) *targets);
		*sieves = (List *) flake_paths_for_rows(paths, (Node *) *sieves);
	}
	return flake_program_create(flake_paths_descriptor(paths, RelationGetDescr(relation)),
								RelationGetRelid(relation), stage->engine->parent);
}

FlakePaths *
flake_scan_paths(FlakeStage *stage)
{
	return stage->plan->kind == &flake_scan_kind ? &((TableScan *) stage)->paths : NULL;
}

void
flake_scan_end(FlakeStage *stage)
{
	TableScan *scan = (TableScan *) stage;

	if (scan->relation == NULL)
		return;
	if (scan->walk != NULL)
		flake_scan_walk_release(scan->walk);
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

		scan->pruner = flake_pruner_create(scan->stage.plan->conditions, plan_of(scan)->prunable,
										   &scan->paths, scan->stage.program->econtext);
		MemoryContextSwitchTo(caller);
	}
	return scan->pruner;
}

static FlakeScanWalk *
walk_of(TableScan *scan)
{
	if (scan->walk == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scan->stage.engine->context);

		scan->walk = flake_scan_walk_create(&scan->stage, scan->relation, pruner_of(scan));
		MemoryContextSwitchTo(caller);
	}
	return scan->walk;
}

static void
release_buffers(TableScan *scan)
{
	if (scan->walk != NULL &&
		(scan->executions <= 1 || list_length(scan->stage.engine->stages) > FEW_STAGES))
		flake_scan_walk_release(scan->walk);
}

static void
init(FlakeStage *stage)
{
	TableScan *scan = (TableScan *) stage;

	flake_scan_relation(stage);
	if (stage->engine->parent == NULL)
		return;
	scan->point = ExecInitExpr(plan_of(scan)->point, stage->engine->parent);
	scan->rows_announced = (int64) plan_of(scan)->facts.unpruned_rows;
	flake_progress_add(FLAKE_COUNT_ROWS_DUE, scan->rows_announced);
}

/* For each partition that min-max leaves. */
static void
list_partition(const FlakePartition *partition, uint64 proven, void *state)
{
	TableScan *scan = state;
	FlakeScanItem item = {.partition = partition, .proven = proven, .blocks = PG_UINT64_MAX};

	scan->stage.counters.own[FLAKE_PARTITIONS_BY_MIN_MAX]--;
	flake_scan_list_add(scan->list, item);
}

static void
prune_by_blooms(TableScan *scan)
{
	int listed = scan->list->count;

	scan->list = flake_scan_walk_look_up(walk_of(scan), scan->list);
	scan->stage.counters.own[FLAKE_PARTITIONS_BY_BLOOM] += listed - scan->list->count;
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
			flake_scan_list_add(scan->list, *item);
	}
	scan->stage.counters.own[FLAKE_PARTITIONS_SUMMARIZED] += all->count - scan->list->count;
}

/* The walk may have kept what it read of an earlier manifest. */
static void
turn_to_point(TableScan *scan)
{
	PlanState *parent = scan->stage.engine->parent;
	TimestampTz earlier = scan->past.time;
	bool is_null;
	Datum point = ExecEvalExpr(scan->point, parent->ps_ExprContext, &is_null);

	if (is_null)
		ereport(ERROR, (errcode(ERRCODE_INVALID_TABLESAMPLE_ARGUMENT),
						errmsg("point of time travel cannot be null")));
	flake_past_scan_turn(&scan->past, scan->relation, *(const FlakePoint *) DatumGetPointer(point),
						 parent->state, plan_of(scan)->range_index);
	if (scan->walk != NULL && scan->past.time != earlier)
		flake_scan_walk_release(scan->walk);
	scan->manifest = scan->past.manifest;
}

static void
announce_list(TableScan *scan)
{
	flake_progress_add(FLAKE_COUNT_PARTITIONS_TOTAL, scan->manifest->count);
	flake_progress_add(FLAKE_COUNT_ROWS_DUE,
					   (int64) scan->list->blocks * FLAKE_BATCH_ROWS - scan->rows_announced);
	scan->rows_announced = 0;
}

static void
prepare(FlakeStage *stage)
{
	TableScan *scan = (TableScan *) stage;
	FlakeSifter *top_n = flake_sieves_top_n(stage->sieves);
	FlakeMeter *caller_meter = flake_clock_switch(&stage->engine->clock, &stage->counters.source);

	if (scan->point != NULL)
		turn_to_point(scan);
	else if (scan->manifest == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(stage->engine->context);

		scan->manifest =
			flake_table_manifest(scan->relation, stage->engine->parent->state->es_snapshot);
		MemoryContextSwitchTo(caller);
	}
	pgstat_count_heap_scan(scan->relation);
	flake_pruner_reset(pruner_of(scan));
	scan->list = flake_scan_list_create();
	stage->counters.own[FLAKE_PARTITIONS_TOTAL] += scan->manifest->count;
	stage->counters.own[FLAKE_PARTITIONS_BY_MIN_MAX] += scan->manifest->count;
	flake_prune_partitions(scan->pruner, scan->relation, scan->manifest, list_partition, scan);
	if (flake_pruner_has_lookups(scan->pruner) && scan->list->count > 0)
		prune_by_blooms(scan);
	if (scan->summarizer != NULL)
		summarize(scan);
	if (top_n != NULL)
		scan->list = flake_top_n_order(top_n, scan->relation, scan->list);
	announce_list(scan);

	release_buffers(scan);
	flake_clock_switch(&stage->engine->clock, caller_meter);
}

static void
open_scan(FlakeStage *stage)
{
	TableScan *scan = (TableScan *) stage;

	scan->executions++;
	scan->blocks_until_weighed = flake_sieves_top_n(stage->sieves) ? BLOCKS_TO_FIND_BOUND : 0;
	flake_scan_walk_start(walk_of(scan), scan->list);
}

static int
advance(FlakeStage *stage)
{
	TableScan *scan = (TableScan *) stage;

	if (scan->blocks_until_weighed >= 0 && scan->blocks_until_weighed-- == 0 &&
		stage->sieves != NULL && stage->team == NULL)
		flake_gather_weigh_scan(stage);
	return flake_scan_walk_advance(scan->walk);
}

static FlakeVector
load(FlakeStage *stage, int column, const FlakePosition *positions, int count, FlakeArena *arena)
{
	return flake_scan_walk_load(((TableScan *) stage)->walk, (AttrNumber) (column + 1), positions,
								count, arena);
}

static void
close_scan(FlakeStage *stage)
{
	TableScan *scan = (TableScan *) stage;

	scan->list = NULL;
	if (scan->walk != NULL)
		flake_scan_walk_stop(scan->walk);
	release_buffers(scan);
}

static void
explain_scan(FlakeExplain *explain, FlakeStage *stage)
{
	flake_explain_scan(explain, stage,
					   explain->outline ? NIL
										: flake_pruner_conditions(pruner_of((TableScan *) stage)));
}

const FlakePlanKind flake_scan_kind = {
	.node_members = {offsetof(FlakeScanPlan, prunable), offsetof(FlakeScanPlan, point)},
	.stage_size = sizeof(TableScan),
	.init = init,
	.prepare = prepare,
	.open = open_scan,
	.advance = advance,
	.load = load,
	.close = close_scan,
	.explain = explain_scan,
};
