/*
 * The stage that sorts. Each process sorts its own rows, and unless the sort is local the workers
 * then send theirs to the leader, which merges them. One that spreads dominant keys sorts twice:
 * first the keys that stay whole, and then its piece of the others.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "src/base/settings.h"
#include "src/scan/engine.h"
#include "src/scan/memory/parts.h"
#include "src/scan/operator/wire.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/prune/sieve.h"
#include "src/scan/sort/merge.h"
#include "src/scan/sort/plan.h"
#include "src/scan/sort/spread.h"
#include "src/scan/sort/top_n.h"

typedef struct SortStage
{
	FlakeStage base;
	ExprState *limit_count;
	ExprState *limit_offset;

	/* Made for the first execution. A hash of clustered keys is the last column and first key. */
	FlakeSortKeys keys;
	FlakeType *types;
	int column_count;
	FlakeClusterKeys cluster;

	/* Of an execution. */
	FlakeSorter *sorter;
	MemoryContext sorter_context;
	FlakeSource *sorted;
	FlakeSpread *spread; /* while rows may be held */
	bool is_at_piece;
	FlakeChannel *to_leader; /* in a worker */
	List *workers;			 /* in the leader, of WorkerRows */
	uint64 rows_left;
} SortStage;

typedef struct WorkerRows
{
	FlakeLoadedSource loaded;
	FlakeChannel *channel;
	int process;
	int column_count;
	FlakeArena *arena;
} WorkerRows;

static const FlakeSortPlan *
plan_of(const SortStage *sort)
{
	return (const FlakeSortPlan *) sort->base.plan;
}

static void
init_sort(FlakeStage *stage)
{
	SortStage *sort = (SortStage *) stage;

	sort->limit_count = ExecInitExpr(plan_of(sort)->limit_count, stage->engine->parent);
	sort->limit_offset = ExecInitExpr(plan_of(sort)->limit_offset, stage->engine->parent);
}

/*
 * Clustered keys are brought together by their hash. They stay keys after it,
 * which separates those that collide, and costs one comparison for each row where none do.
 */
static void
cluster_key(SortStage *sort, FlakeSortKey *key, Oid equals_operator)
{
	FlakeHashKey *hash_key = &sort->cluster.keys[sort->cluster.count];

	if (!op_hashjoinable(equals_operator, key->type.oid))
		return;
	flake_hash_key_init(hash_key, key->type, equals_operator, false, key->collation);
	sort->cluster.columns[sort->cluster.count++] = key->column;
	if (hash_key->equality == FLAKE_EQUALITY_BYTES || hash_key->equality == FLAKE_EQUALITY_PADDED)
	{
		key->ordering = FLAKE_ORDER_BYTES;
		key->padded = hash_key->equality == FLAKE_EQUALITY_PADDED;
	}
}

static void
make_keys(SortStage *sort, const FlakeStage *input)
{
	const FlakeSortPlan *plan = plan_of(sort);
	MemoryContext caller = MemoryContextSwitchTo(sort->base.engine->context);
	int count = list_length(plan->keys);
	FlakeSortKey *keys = (FlakeSortKey *) palloc((count + 1) * sizeof(FlakeSortKey)) + 1;

	sort->column_count = input->target_count;
	sort->types = palloc((sort->column_count + 1) * sizeof(FlakeType));
	memcpy(sort->types, input->target_types, sort->column_count * sizeof(FlakeType));
	sort->cluster = (FlakeClusterKeys){.keys = palloc(plan->clustered * sizeof(FlakeHashKey)),
									   .columns = palloc(plan->clustered * sizeof(int))};
	for (int index = 0; index < count; index++)
	{
		const SortGroupClause *clause = list_nth(plan->keys, index);

		keys[index] = flake_sort_key(clause, sort->types[clause->tleSortGroupRef - 1],
									 flake_sort_key_collation(plan, clause));
		if (index < plan->clustered)
			cluster_key(sort, &keys[index], clause->eqop);
	}
	if (sort->cluster.count > 0)
	{
		*--keys = (FlakeSortKey){.column = sort->column_count,
								 .type = flake_type(INT4OID),
								 .ordering = FLAKE_ORDER_SIGNED,
								 .is_hash = true};
		sort->types[sort->column_count++] = keys->type;
		count++;
	}
	sort->keys = (FlakeSortKeys){keys, count};
	MemoryContextSwitchTo(caller);
}

/* Limit has evaluated these before it asks for a row, and has refused negative ones. */
static FlakeSortLimit
evaluate_limit(const SortStage *sort)
{
	ExprContext *econtext = sort->base.program->econtext;
	bool is_null = true;
	Datum count = sort->limit_count ? ExecEvalExpr(sort->limit_count, econtext, &is_null) : 0;
	Datum offset;

	if (is_null)
		return FLAKE_NO_LIMIT;
	offset = sort->limit_offset ? ExecEvalExpr(sort->limit_offset, econtext, &is_null) : 0;
	return (FlakeSortLimit){Max(DatumGetUInt64(count) + (is_null ? 0 : DatumGetUInt64(offset)), 1),
							plan_of(sort)->with_ties};
}

static const FlakeVector *
stored_columns(const SortStage *sort, FlakeStage *input, FlakeBatch *batch)
{
	FlakeVector *columns = flake_arena_array(batch->arena, FlakeVector, sort->column_count);

	for (int target = 0; target < input->target_count; target++)
		columns[target] = *flake_stage_target(input, batch, target);
	if (sort->cluster.count > 0)
		columns[input->target_count] =
			(FlakeVector){.kind = FLAKE_INT,
						  .lanes = flake_cluster_hashes(sort->cluster, columns, NULL, batch->count,
														batch->arena)};
	return columns;
}

static void
add_batch(SortStage *sort, FlakeTopN *top, FlakeBatch *batch)
{
	FlakeParts parts = {stored_columns(sort, top->input, batch), sort->column_count, batch->count,
						batch->arena};
	int sieve = plan_of(sort)->bound_sieve;

	while (flake_parts_next(&parts))
	{
		const FlakeVector *bound = flake_sorter_add(sort->sorter, parts.columns, parts.count);

		if (bound == NULL)
			continue;
		top->bound = bound;
		if (sieve != 0)
			flake_bound_sieve_tighten(&sort->base, sieve, bound, 0);
	}
}

static void
read_input(SortStage *sort, FlakeStage *input, FlakeSortLimit limit)
{
	FlakeTopN top = {.input = input, .keys = sort->keys, .limit = limit};
	FlakeBatch *batch;

	flake_stage_open(input, false);
	while ((batch = flake_stage_next(input)) != NULL)
	{
		FlakeBatch *kept = flake_top_n_filter(&top, batch);

		sort->base.counters.own[FLAKE_SORT_ROWS_DROPPED] += batch->count - (kept ? kept->count : 0);
		if (kept != NULL)
			add_batch(sort, &top, kept);
	}
	flake_stage_close(input);
}

static bool
receive_rows(FlakeSource *source)
{
	WorkerRows *worker = (WorkerRows *) source;
	FlakeString message;
	FlakeVector *columns;

	if (!flake_channel_receive(worker->channel, worker->process, true, &message))
		return false;
	flake_arena_reset(worker->arena);
	columns = flake_arena_array(worker->arena, FlakeVector, worker->column_count);
	source->count = flake_wire_unpack(message, columns, worker->column_count, worker->arena);
	worker->loaded.columns = columns;
	return true;
}

static void
merge_workers(SortStage *sort, FlakeChannel *channel)
{
	flake_channel_finish(channel);
	for (int process = 1; process < flake_processes(&sort->base); process++)
	{
		WorkerRows *worker = palloc(sizeof(WorkerRows));

		*worker =
			(WorkerRows){.loaded.source = {.advance = receive_rows, .load = flake_loaded_column},
						 .channel = channel,
						 .process = process,
						 .column_count = sort->column_count,
						 .arena = flake_arena_create(CurrentMemoryContext)};
		sort->workers = lappend(sort->workers, worker);
	}
	sort->sorted = flake_merge_sorted(lcons(sort->sorted, list_copy(sort->workers)), sort->keys,
									  sort->column_count);
}

static void
start_sorter(SortStage *sort, FlakeSortLimit limit)
{
	sort->keys.keys->only_divides = sort->is_at_piece && sort->cluster.count > 0;
	sort->sorter_context =
		AllocSetContextCreate(sort->base.context, "flake sorter", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(sort->sorter_context);
	sort->sorter = flake_sorter_create(&sort->base.account, sort->types, sort->column_count,
									   sort->keys, limit);
	MemoryContextSwitchTo(sort->base.context);
}

static void
finish_sorter(SortStage *sort)
{
	MemoryContextSwitchTo(sort->sorter_context);
	sort->sorted = flake_sorter_finish(sort->sorter);
	MemoryContextSwitchTo(sort->base.context);
	sort->base.counters.own[FLAKE_SORT_RUNS] += flake_sorter_runs(sort->sorter);
}

static void
end_sorter(SortStage *sort)
{
	if (sort->sorter == NULL)
		return;
	flake_sorter_end(sort->sorter);
	sort->sorter = NULL;
	MemoryContextDelete(sort->sorter_context);
	flake_account_set(&sort->base.account, 0);
}

static void
end_spread(SortStage *sort)
{
	if (sort->spread != NULL)
		flake_spread_end(sort->spread);
	sort->spread = NULL;
}

static void
sort_piece(SortStage *sort)
{
	end_sorter(sort);
	sort->is_at_piece = true;
	start_sorter(sort, FLAKE_NO_LIMIT);
	flake_spread_deal(sort->spread, sort->sorter);
	end_spread(sort);
	finish_sorter(sort);
}

bool
flake_sort_is_at_piece(const FlakeStage *stage)
{
	return ((const SortStage *) stage)->is_at_piece;
}

static void
open_sort(FlakeStage *stage)
{
	SortStage *sort = (SortStage *) stage;
	FlakeStage *input = flake_stage_input(stage, 0);
	FlakeSortLimit limit = evaluate_limit(sort);

	if (sort->keys.keys == NULL)
		make_keys(sort, input);
	if (plan_of(sort)->may_spread && stage->team && flake_skew_handling != FLAKE_SKEW_OFF)
		sort->spread = flake_spread_create(stage, sort->keys, sort->cluster);
	sort->is_at_piece = false;
	start_sorter(sort, limit);
	read_input(sort, input, limit);
	if (sort->spread != NULL && !flake_spread_agree(sort->spread))
		end_spread(sort);
	finish_sorter(sort);
	if (sort->spread != NULL)
		sort->sorted = flake_spread_sift(sort->spread, sort->sorted);

	sort->rows_left = limit.with_ties ? FLAKE_ALL_ROWS : limit.rows;
	sort->to_leader = NULL;
	sort->workers = NIL;
	if (stage->team == NULL || plan_of(sort)->is_local)
		return;
	if (flake_own_process(stage) == 0)
		merge_workers(sort, flake_channel_create(stage));
	else
		sort->to_leader = flake_channel_create(stage);
}

static int
next_block(SortStage *sort)
{
	int count;

	if (sort->rows_left == 0 || !sort->sorted->advance(sort->sorted))
		return 0;
	count = (int) Min((uint64) sort->sorted->count, sort->rows_left);
	sort->rows_left -= count;
	return count;
}

static void
send_rows(SortStage *sort)
{
	FlakeArena *arena = flake_arena_create(CurrentMemoryContext);
	int count;

	while ((count = next_block(sort)) > 0)
	{
		flake_arena_reset(arena);
		flake_channel_send_rows(sort->to_leader, 0,
								flake_source_columns(sort->sorted, sort->column_count, arena),
								sort->column_count, count, arena);
	}
	flake_channel_finish(sort->to_leader);
}

/* Each worker sends as many rows as the limit allows, and cannot go on until they are taken. */
static void
drain_workers(const SortStage *sort)
{
	ListCell *cell;

	foreach(cell, sort->workers)
	{
		while (receive_rows(lfirst(cell)))
			continue;
	}
}

static int
advance_sort(FlakeStage *stage)
{
	SortStage *sort = (SortStage *) stage;
	int count;

	if (sort->to_leader != NULL)
	{
		send_rows(sort);
		return 0;
	}
	count = next_block(sort);
	if (count == 0 && sort->spread != NULL)
	{
		sort_piece(sort);
		count = next_block(sort);
	}
	if (count == 0)
		drain_workers(sort);
	return count;
}

static FlakeVector
load_sorted(FlakeStage *stage, int column, const FlakePosition *positions, int count,
			FlakeArena *arena)
{
	FlakeSource *sorted = ((SortStage *) stage)->sorted;

	return sorted->load(sorted, (AttrNumber) column, positions, count, arena);
}

static void
close_sort(FlakeStage *stage)
{
	end_spread((SortStage *) stage);
	end_sorter((SortStage *) stage);
}

static int
trace_sort(const FlakePlan *plan, int column, int input)
{
	return ((const FlakeSortPlan *) plan)->limit_count == NULL ? column : -1;
}

const FlakePlanKind flake_sort_kind = {
	.expression_members = {offsetof(FlakeSortPlan, limit_count),
						   offsetof(FlakeSortPlan, limit_offset)},
	.node_members = {offsetof(FlakeSortPlan, keys)},
	.streaming = FLAKE_STREAMS_NONE,
	.row_cost = 4,
	.stage_size = sizeof(SortStage),
	.init = init_sort,
	.open = open_sort,
	.advance = advance_sort,
	.load = load_sorted,
	.close = close_sort,
	.explain = flake_sort_explain,
	.trace = trace_sort,
};
