/*
 * Spreads the rows of dominant keys over all processes of a local sort.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/scan/memory/parts.h"
#include "src/scan/memory/spool.h"
#include "src/scan/operator/wire.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/parallel/exchange.h"
#include "src/scan/sort/buckets.h"
#include "src/scan/sort/merge.h"
#include "src/scan/sort/plan.h"
#include "src/scan/sort/sample.h"
#include "src/scan/sort/splitters.h"
#include "src/scan/sort/spread.h"
#include "src/scan/sort/top_n.h"

/* So many rows are sorted within the CPU's cache. */
#define RANGE_ROWS 32768

struct FlakeSpread
{
	FlakeSource sifted;
	FlakeStage *stage;
	MemoryContext context;
	FlakeArena *arena;
	int column_count;		   /* without a hash */
	FlakeSortKeys keys;		   /* likewise */
	FlakeDominance *dominance; /* NULL without cluster keys */
	FlakeTopN top;

	FlakeAccount account;
	FlakeSpool *held;
	FlakeKeySample *sample;

	List *split_hashes; /* ascending; those that "sorted" has passed are gone */
	FlakeSource *sorted;
	const FlakePosition *kept; /* of its block */

	/* A piece has several ranges, whose numbers take the place of the hash in the sorter. */
	FlakeSplitters *splitters;
	int piece_ranges;
	FlakeSorter *sorter;
	FlakeChannel *channel;
};

static void
report_memory(FlakeSpread *spread)
{
	FlakeCounters *counters = &spread->stage->counters;

	flake_account_set(&spread->account, flake_spool_memory(spread->held));
	counters->peak_bytes =
		Max(counters->peak_bytes, spread->account.used + spread->stage->account.used);
}

static void
hold_rows(FlakeSpread *spread, const FlakeVector *columns, int count, FlakeArena *arena)
{
	FlakeParts parts = {columns, spread->column_count, count, arena};

	while (flake_parts_next(&parts))
	{
		flake_key_sample_add(spread->sample, parts.columns, parts.count);
		flake_spool_append(spread->held, parts.columns, NULL, parts.count);
	}
	report_memory(spread);
}

static FlakeBatch *
drop_useless_rows(FlakeSpread *spread, FlakeStage *input, FlakeBatch *batch)
{
	const FlakeSortPlan *plan = (const FlakeSortPlan *) spread->stage->plan;
	FlakeBatch *kept;

	if (plan->rows_per_cluster == 0 || plan->rows_per_cluster > batch->count / 2)
		return batch;
	spread->top.input = input;
	spread->top.keys = spread->keys;
	spread->top.limit = (FlakeSortLimit){plan->rows_per_cluster, plan->with_ties};
	kept = flake_top_n_of_groups(&spread->top, batch, plan->clustered);
	spread->stage->counters.own[FLAKE_SORT_ROWS_DROPPED] += batch->count - kept->count;
	return kept;
}

static FlakeBatch *
hold_dominant_rows(void *state, FlakeStage *input, FlakeBatch *batch)
{
	FlakeSpread *spread = state;
	MemoryContext caller = MemoryContextSwitchTo(spread->context);
	FlakeBatch *held = batch;

	if (spread->dominance != NULL)
		held = flake_take_dominant_rows(spread->dominance, input, &batch);
	else
		batch = NULL;
	if (held != NULL)
	{
		held = drop_useless_rows(spread, input, held);
		hold_rows(spread, flake_stage_targets(input, held, 0, spread->column_count), held->count,
				  held->arena);
	}
	MemoryContextSwitchTo(caller);
	return batch;
}

FlakeSpread *
flake_spread_create(FlakeStage *sort, FlakeSortKeys keys, FlakeClusterKeys cluster)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake spread", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FlakeStage *exchange = flake_stage_input(sort, 0);
	FlakeSpread *spread = palloc(sizeof(FlakeSpread));

	*spread = (FlakeSpread){.stage = sort,
							.context = context,
							.arena = flake_arena_create(context),
							.column_count = exchange->target_count,
							.keys = keys,
							.account = {sort->account.budget, &sort->counters}};
	if (cluster.count > 0)
	{
		spread->keys = (FlakeSortKeys){keys.keys + 1, keys.count - 1};
		spread->dominance = flake_dominance_create(cluster, flake_processes(sort));
	}
	spread->held =
		flake_spool_create(&spread->account, exchange->target_types, spread->column_count,
						   flake_account_allowance(&spread->account) / 2);
	spread->sample = flake_key_sample_create(sort, spread->keys);
	flake_exchange_filter(exchange, hold_dominant_rows, spread);
	MemoryContextSwitchTo(caller);
	return spread;
}

bool
flake_spread_agree(FlakeSpread *spread)
{
	List *own = spread->dominance ? flake_dominant_hashes(spread->dominance) : NIL;
	int *hashes = flake_arena_array(spread->arena, int, list_length(own));
	const FlakeString *messages;

	if (spread->dominance == NULL)
		return true;
	for (int index = 0; index < list_length(own); index++)
		hashes[index] = list_nth_int(own, index);
	messages = flake_all_gather(
		spread->stage, (FlakeString){(const char *) hashes, sizeof(int) * list_length(own)},
		spread->arena);
	for (int process = 0; process < flake_processes(spread->stage); process++)
	{
		for (Size index = 0; index < messages[process].length / sizeof(int); index++)
			spread->split_hashes =
				lappend_int(spread->split_hashes, ((const int *) messages[process].data)[index]);
	}
	list_sort(spread->split_hashes, list_int_cmp);
	return spread->split_hashes != NIL;
}

/* The hashes come in ascending order. */
static inline bool
is_split(FlakeSpread *spread, int64 hash)
{
	while (spread->split_hashes != NIL && linitial_int(spread->split_hashes) < hash)
		spread->split_hashes = list_delete_first(spread->split_hashes);
	return spread->split_hashes != NIL && linitial_int(spread->split_hashes) == hash;
}

/* Returns how many rows of the sorted block are kept. */
static int
sift_block(FlakeSpread *spread)
{
	FlakeSource *sorted = spread->sorted;
	FlakeArena *arena = spread->arena;
	const int64 *hashes =
		sorted->load(sorted, (AttrNumber) spread->column_count, NULL, sorted->count, arena).ints;
	FlakePosition *kept = flake_positions_alloc(arena, sorted->count);
	FlakePosition *held = flake_positions_alloc(arena, sorted->count);
	FlakeVector *columns = flake_arena_array(arena, FlakeVector, spread->column_count);
	int count = 0;

	for (int row = 0; row < sorted->count; row++)
	{
		held[count] = kept[row - count] = (FlakePosition) row;
		count += is_split(spread, hashes[row]);
	}
	spread->kept = count > 0 ? kept : NULL;
	if (count == 0)
		return sorted->count;
	for (int column = 0; column < spread->column_count; column++)
		columns[column] = sorted->load(sorted, (AttrNumber) column, held, count, arena);
	hold_rows(spread, columns, count, arena);
	return sorted->count - count;
}

static bool
advance_sifted(FlakeSource *source)
{
	FlakeSpread *spread = (FlakeSpread *) source;

	source->count = 0;
	while (source->count == 0 && spread->sorted->advance(spread->sorted))
	{
		flake_arena_reset(spread->arena);
		source->count = sift_block(spread);
	}
	return source->count > 0;
}

static FlakeVector
load_sifted(FlakeSource *source, AttrNumber column, const FlakePosition *positions, int count,
			FlakeArena *arena)
{
	FlakeSpread *spread = (FlakeSpread *) source;

	return spread->sorted->load(spread->sorted, column,
								flake_positions_compose(spread->kept, positions, count, arena),
								count, arena);
}

FlakeSource *
flake_spread_sift(FlakeSpread *spread, FlakeSource *sorted)
{
	spread->sorted = sorted;
	spread->sifted = (FlakeSource){.advance = advance_sifted, .load = load_sifted};
	return &spread->sifted;
}

/* A sort without a hash finds its own ranges, and some keys cost too much to search by. */
static int
count_piece_ranges(const FlakeSpread *spread, uint64 rows)
{
	uint64 processes = flake_processes(spread->stage);

	for (int key = 0; key < spread->keys.count; key++)
	{
		FlakeOrdering ordering = spread->keys.keys[key].ordering;

		if (spread->dominance == NULL || ordering == FLAKE_ORDER_COLLATED ||
			ordering == FLAKE_ORDER_OTHER)
			return 1;
	}
	return (int) Min(rows / processes / RANGE_ROWS + 1,
					 Min(FLAKE_BUCKETS, FLAKE_BATCH_ROWS / processes));
}

static int
sorted_column_count(const FlakeSpread *spread)
{
	return spread->column_count + (spread->dominance != NULL);
}

/* The rows at "positions", with their ranges in the piece, scaled so that each fills a bucket. */
static FlakeVector *
gather_piece(FlakeSpread *spread, const FlakeVector *columns, const int *ranges,
			 const FlakePosition *positions, int count, int process)
{
	FlakeVector *gathered = flake_arena_array(spread->arena, FlakeVector, spread->column_count + 1);
	int64 *hashes = flake_arena_array(spread->arena, int64, count);
	int first_range = process * spread->piece_ranges;

	for (int column = 0; column < spread->column_count; column++)
		gathered[column] = flake_vector_gather(&columns[column], positions, count, spread->arena);
	for (int index = 0; index < count; index++)
		hashes[index] = (ranges[positions[index]] - first_range) *
						((INT64CONST(1) << FLAKE_CLUSTER_HASH_BITS) / FLAKE_BUCKETS);
	gathered[spread->column_count] = (FlakeVector){.kind = FLAKE_INT, .ints = hashes};
	return gathered;
}

static void
deal_rows(FlakeSpread *spread, const FlakeVector *columns, int count)
{
	FlakeStage *stage = spread->stage;
	const int *ranges = flake_find_ranges(spread->splitters, columns, count, spread->arena);
	FlakePosition *positions = flake_positions_alloc(spread->arena, count);

	for (int process = 0; process < flake_processes(stage); process++)
	{
		uint32 first_range = process * spread->piece_ranges;
		const FlakeVector *piece;
		int taken = 0;

		for (int row = 0; row < count; row++)
		{
			positions[taken] = (FlakePosition) row;
			taken += (uint32) ranges[row] - first_range < (uint32) spread->piece_ranges;
		}
		if (taken == 0)
			continue;
		piece = gather_piece(spread, columns, ranges, positions, taken, process);
		if (process == flake_own_process(stage))
		{
			flake_sorter_add(spread->sorter, piece, taken);
			continue;
		}
		flake_channel_send_rows(spread->channel, process, piece, sorted_column_count(spread), taken,
								spread->arena);
		stage->counters.own[FLAKE_SORT_ROWS_REDISTRIBUTED] += taken;
	}
}

static void
take_dealt_rows(FlakeSpread *spread, bool wait)
{
	int column_count = sorted_column_count(spread);
	FlakeString message;

	while (flake_channel_receive(spread->channel, FLAKE_ANY_PROCESS, wait, &message))
	{
		FlakeVector *columns;

		flake_arena_reset(spread->arena);
		columns = flake_arena_array(spread->arena, FlakeVector, column_count);
		flake_sorter_add(spread->sorter, columns,
						 flake_wire_unpack(message, columns, column_count, spread->arena));
	}
}

/* False if there are no rows at all. */
static bool
choose_splitters(FlakeSpread *spread)
{
	MemoryContext caller = MemoryContextSwitchTo(spread->context);
	FlakeArena *arena = flake_arena_create(spread->context);
	uint64 rows = flake_key_sample_share(spread->sample);
	int ranges;

	spread->piece_ranges = count_piece_ranges(spread, rows);
	ranges = spread->piece_ranges * flake_processes(spread->stage);
	if (rows > 0)
		spread->splitters = flake_splitters_create(
			spread->keys, flake_key_quantiles(spread->sample, ranges, arena), ranges - 1, arena);
	MemoryContextSwitchTo(caller);
	return rows > 0;
}

void
flake_spread_deal(FlakeSpread *spread, FlakeSorter *sorter)
{
	FlakeSpoolReader *reader;
	const FlakeVector *columns;
	int count;

	if (!choose_splitters(spread))
		return;
	spread->sorter = sorter;
	spread->channel = flake_channel_create(spread->stage);
	reader = flake_spool_read(spread->held);
	while ((count = flake_spool_next(reader, &columns)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		flake_arena_reset(spread->arena);
		deal_rows(spread, columns, count);
		take_dealt_rows(spread, false);
	}
	flake_channel_finish(spread->channel);
	take_dealt_rows(spread, true);
	report_memory(spread);
}

void
flake_spread_end(FlakeSpread *spread)
{
	flake_spool_free(spread->held);
	flake_account_set(&spread->account, 0);
	MemoryContextDelete(spread->context);
}
