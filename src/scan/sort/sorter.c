/*
 * Sorts the rows of one process.
 *
 * Rows stay in the store as they came, and are gathered in order as they are read. With a limit,
 * those of no use are dropped each time that the store has doubled. When memory is full, the store
 * becomes a sorted run. Runs are merged as soon as there are enough of one generation, so there are
 * never many, and each row is written a logarithmic number of times.
 */
#include "postgres.h"

#include "catalog/pg_operator_d.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/base/settings.h"
#include "src/scan/memory/spool.h"
#include "src/scan/sort/buckets.h"
#include "src/scan/sort/merge.h"
#include "src/scan/sort/sorter.h"

/* A store is divided once it has this many rows, and sorted in parts of at least so many. */
#define DIVIDED_ROWS (32 * 1024)
#define LEAST_PART_ROWS (8 * 1024)

#define LEAST_FAN_IN 4
#define MOST_FAN_IN 128

/* A run that is being read holds about two batches, and buffers of this size. */
#define READER_BYTES ((Size) 96 * 1024)

/* A spool cuts a batch that is larger. */
#define LARGE_BATCH_BYTES ((Size) 4 * 1024 * 1024)

typedef struct Run
{
	FlakeLoadedSource loaded;
	FlakeSpool *spool;
	FlakeSpoolReader *reader;
	int generation; /* the merges that its rows have been through */
} Run;

struct FlakeSorter
{
	FlakeSource source; /* the store's rows in order */
	FlakeAccount *account;
	const FlakeType *types;
	int column_count;
	FlakeSortKeys keys;
	FlakeSortKey *bucket_key;
	FlakeSortLimit limit;

	FlakeRowStore *store;
	FlakeRowStore *spare; /* gets the rows that are kept */
	uint64 trim_at;		  /* rows in the store */

	FlakeBuckets *buckets; /* or NULL */
	FlakeOrderer *orderer;

	/* The store's rows. Those before "ordered_rows" are in order, and the others by bucket. */
	uint32 *order;
	uint32 ordered_rows;
	uint32 next_row; /* after the current block */
	uint32 bucket_ends[FLAKE_BUCKETS];
	int next_bucket;

	List *runs; /* the oldest first */
	uint64 runs_written;
	Size widest_row; /* on average in any run */

	MemoryContext context;
	FlakeArena *bucket_arena;
	FlakeArena *order_arena;
	FlakeArena *batch_arena;
	FlakeArena *bound_arena;
};

static void
order_next_part(FlakeSorter *sorter)
{
	uint32 start = sorter->ordered_rows;
	uint32 end = start;

	while (sorter->next_bucket < FLAKE_BUCKETS && end - start < LEAST_PART_ROWS)
		end = sorter->bucket_ends[sorter->next_bucket++];
	sorter->ordered_rows += flake_order_rows(sorter->orderer, sorter->limit, sorter->store,
											 sorter->order + start, end - start);
}

static bool
advance_store(FlakeSource *source)
{
	FlakeSorter *sorter = (FlakeSorter *) source;

	CHECK_FOR_INTERRUPTS();
	if (sorter->next_row == sorter->ordered_rows && sorter->next_bucket < FLAKE_BUCKETS)
		order_next_part(sorter);
	source->count = (int) Min((uint32) flake_batch_rows, sorter->ordered_rows - sorter->next_row);
	sorter->next_row += source->count;
	return source->count > 0;
}

static FlakeVector
load_store(FlakeSource *source, AttrNumber column, const FlakePosition *positions, int count,
		   FlakeArena *arena)
{
	FlakeSorter *sorter = (FlakeSorter *) source;
	const uint32 *block = sorter->order + sorter->next_row - source->count;
	uint32 *rows;

	if (positions == NULL)
		return flake_gather_stored(sorter->store, column, block, count, arena);
	rows = flake_arena_array(arena, uint32, count);
	for (int index = 0; index < count; index++)
		rows[index] = block[positions[index]];
	return flake_gather_stored(sorter->store, column, rows, count, arena);
}

static FlakeSource *
sort_store(FlakeSorter *sorter)
{
	uint32 count = flake_row_store_count(sorter->store);

	flake_arena_reset(sorter->order_arena);
	sorter->order = flake_arena_array(sorter->order_arena, uint32, count);
	sorter->ordered_rows = sorter->next_row = 0;
	if (sorter->buckets != NULL)
	{
		flake_buckets_list(sorter->buckets, sorter->order, sorter->bucket_ends);
		sorter->next_bucket = 0;
	}
	else
	{
		for (uint32 row = 0; row < count; row++)
			sorter->order[row] = row;
		sorter->next_bucket = FLAKE_BUCKETS - 1;
		sorter->bucket_ends[sorter->next_bucket] = count;
	}
	order_next_part(sorter);
	return &sorter->source;
}

FlakeSorter *
flake_sorter_create(FlakeAccount *account, const FlakeType *types, int column_count,
					FlakeSortKeys keys, FlakeSortLimit limit)
{
	FlakeSorter *sorter = palloc(sizeof(FlakeSorter));
	bool is_small = limit.rows <= FLAKE_BATCH_ROWS;
	FlakeSortKey *bucket_key = keys.keys;

	if (bucket_key->only_divides)
		keys = (FlakeSortKeys){keys.keys + 1, keys.count - 1};

	/* A small limit gets its first bound at once, so that the input can skip from the start. */
	*sorter = (FlakeSorter){.source = {.advance = advance_store, .load = load_store},
							.account = account,
							.types = types,
							.column_count = column_count,
							.keys = keys,
							.bucket_key = bucket_key,
							.limit = limit,
							.store = flake_row_store_create(types, column_count),
							.spare = flake_row_store_create(types, column_count),
							.trim_at = is_small ? limit.rows : 2 * Min(limit.rows, PG_UINT32_MAX),
							.orderer = flake_orderer_create(keys, flake_gather_stored),
							.context = CurrentMemoryContext,
							.bucket_arena = flake_arena_create(CurrentMemoryContext),
							.order_arena = flake_arena_create(CurrentMemoryContext),
							.batch_arena = flake_arena_create(CurrentMemoryContext),
							.bound_arena = flake_arena_create(CurrentMemoryContext)};
	return sorter;
}

FlakeSorter *
flake_sorter_by_ordinal(FlakeAccount *account, const FlakeType *types, int column_count)
{
	FlakeSortKey *key = palloc(sizeof(FlakeSortKey));
	SortGroupClause clause = {.tleSortGroupRef = column_count, .sortop = Int8LessOperator};

	*key = flake_sort_key(&clause, types[column_count - 1], InvalidOid);
	return flake_sorter_create(account, types, column_count, (FlakeSortKeys){key, 1},
							   FLAKE_NO_LIMIT);
}

static const FlakeVector *
block_columns(FlakeSorter *sorter, FlakeSource *source)
{
	flake_arena_reset(sorter->batch_arena);
	return flake_source_columns(source, sorter->column_count, sorter->batch_arena);
}

/* A copy of the keys of the last row in order. */
static const FlakeVector *
copy_bound(FlakeSorter *sorter)
{
	FlakeArena *arena = sorter->bound_arena;
	FlakeVector *bound;

	flake_arena_reset(arena);
	bound = flake_arena_array(arena, FlakeVector, sorter->keys.count);
	for (int key = 0; key < sorter->keys.count; key++)
	{
		FlakeVector value = flake_gather_stored(sorter->store, sorter->keys.keys[key].column,
												&sorter->order[sorter->ordered_rows - 1], 1, arena);

		if (value.kind == FLAKE_BYTES)
		{
			FlakeString *string = flake_arena_array(arena, FlakeString, 1);

			*string = flake_string_copy(flake_vector_string(&value, 0), arena);
			value.dictionary = NULL;
			value.strings = string;
		}
		bound[key] = flake_vector_repeat(&value, 0, 1, arena);
	}
	return bound;
}

static const FlakeVector *
trim_store(FlakeSorter *sorter)
{
	FlakeSource *sorted = sort_store(sorter);
	const FlakeVector *bound = copy_bound(sorter);
	FlakeRowStore *kept = sorter->spare;

	sorter->trim_at = 2 * (uint64) sorter->ordered_rows;
	if (sorter->ordered_rows == flake_row_store_count(sorter->store))
		return bound;
	while (sorted->advance(sorted))
		flake_row_store_append(kept, block_columns(sorter, sorted), NULL, sorted->count);
	flake_row_store_reset(sorter->store);
	sorter->spare = sorter->store;
	sorter->store = kept;
	return bound;
}

static bool
advance_run(FlakeSource *source)
{
	Run *run = (Run *) source;

	source->count = flake_spool_next(run->reader, &run->loaded.columns);
	return source->count > 0;
}

static void
write_run(FlakeSorter *sorter, FlakeSource *sorted, int generation)
{
	Run *run = palloc(sizeof(Run));

	*run =
		(Run){.loaded.source = {.advance = advance_run, .load = flake_loaded_column},
			  .spool = flake_spool_create(sorter->account, sorter->types, sorter->column_count, 0),
			  .generation = generation};
	sorter->runs = lappend(sorter->runs, run);
	while (sorted->advance(sorted))
	{
		flake_spool_append(run->spool, block_columns(sorter, sorted), NULL, sorted->count);
		if (!sorter->limit.with_ties && flake_spool_rows(run->spool) >= sorter->limit.rows)
			break;
	}
	flake_spool_flush(run->spool);
}

static Size
reader_bytes(const FlakeSorter *sorter)
{
	Size width = sorter->widest_row;

	return READER_BYTES + 2 * Min(width * FLAKE_BATCH_ROWS, Max(width, LARGE_BATCH_BYTES));
}

static int
fan_in(const FlakeSorter *sorter)
{
	Size readers = flake_account_allowance(sorter->account) / reader_bytes(sorter);

	return (int) Max(Min(readers, MOST_FAN_IN), LEAST_FAN_IN);
}

static FlakeSource *
read_runs(FlakeSorter *sorter, List *runs)
{
	ListCell *cell;

	foreach(cell, runs)
	{
		Run *run = lfirst(cell);

		run->reader = flake_spool_read(run->spool);
	}
	return flake_merge_sorted(runs, sorter->keys, sorter->column_count);
}

static void
delete_runs(FlakeSorter *sorter, int first, int count)
{
	for (int index = first + count - 1; index >= first; index--)
	{
		Run *run = list_nth(sorter->runs, index);

		sorter->runs = list_delete_nth_cell(sorter->runs, index);
		flake_spool_free(run->spool);
		pfree(run);
	}
}

static void
merge_last_runs(FlakeSorter *sorter, int count)
{
	MemoryContext context =
		AllocSetContextCreate(sorter->context, "flake merge", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	int first = list_length(sorter->runs) - count;
	FlakeSource *merged = read_runs(sorter, list_copy_tail(sorter->runs, first));

	MemoryContextSwitchTo(caller);
	write_run(sorter, merged, ((Run *) list_nth(sorter->runs, first))->generation + 1);
	delete_runs(sorter, first, count);
	MemoryContextDelete(context);
}

static bool
has_full_generation(const FlakeSorter *sorter, int count)
{
	int first = list_length(sorter->runs) - count;

	return first >= 0 && ((Run *) list_nth(sorter->runs, first))->generation ==
							 ((Run *) llast(sorter->runs))->generation;
}

static Size
row_width(const FlakeSorter *sorter)
{
	return flake_row_store_memory(sorter->store) / Max(flake_row_store_count(sorter->store), 1);
}

static void
spill_store(FlakeSorter *sorter)
{
	write_run(sorter, sort_store(sorter), 0);
	sorter->runs_written++;
	sorter->buckets = NULL;
	flake_arena_free(sorter->bucket_arena);
	flake_arena_free(sorter->order_arena);
	flake_row_store_reset(sorter->store);
}

/* With what it will take to sort the store. */
static Size
needed_memory(const FlakeSorter *sorter)
{
	uint32 rows = flake_row_store_count(sorter->store);
	uint32 part = sorter->buckets ? flake_largest_bucket(sorter->buckets) + LEAST_PART_ROWS : rows;

	return flake_row_store_memory(sorter->store) + flake_row_store_memory(sorter->spare) +
		   sorter->bucket_arena->reserved + rows * sizeof(uint32) +
		   part * flake_order_row_bytes(sorter->keys, row_width(sorter));
}

static void
append_rows(FlakeSorter *sorter, const FlakeVector *columns, int count)
{
	uint32 before = flake_row_store_count(sorter->store);

	if (sorter->buckets != NULL)
	{
		flake_arena_reset(sorter->batch_arena);
		flake_buckets_append(sorter->buckets, sorter->store, columns, count, sorter->batch_arena);
		return;
	}
	flake_row_store_append(sorter->store, columns, NULL, count);
	if (before < DIVIDED_ROWS && before + count >= DIVIDED_ROWS &&
		sorter->limit.rows == FLAKE_ALL_ROWS)
		sorter->buckets =
			flake_buckets_create(sorter->bucket_key, sorter->store, sorter->bucket_arena);
}

const FlakeVector *
flake_sorter_add(FlakeSorter *sorter, const FlakeVector *columns, int count)
{
	const FlakeVector *bound = NULL;
	uint32 rows;

	append_rows(sorter, columns, count);
	if (flake_row_store_count(sorter->store) >= sorter->trim_at)
		bound = trim_store(sorter);
	rows = flake_row_store_count(sorter->store);
	flake_account_set(sorter->account, needed_memory(sorter));
	if (sorter->account->used <= flake_account_allowance(sorter->account) &&
		rows < FLAKE_MOST_STORED_ROWS)
		return bound;

	sorter->widest_row = Max(sorter->widest_row, row_width(sorter));
	spill_store(sorter);
	flake_account_set(sorter->account, needed_memory(sorter));
	while (has_full_generation(sorter, fan_in(sorter)))
		merge_last_runs(sorter, fan_in(sorter));
	return bound;
}

FlakeSource *
flake_sorter_finish(FlakeSorter *sorter)
{
	int most_runs;

	if (sorter->runs == NIL)
	{
		sort_store(sorter);
		if (sorter->buckets == NULL)
			flake_account_set(sorter->account, flake_row_store_memory(sorter->store) +
												   sorter->order_arena->reserved);
		return &sorter->source;
	}
	if (flake_row_store_count(sorter->store) > 0)
		spill_store(sorter);
	flake_row_store_free(sorter->store);
	flake_row_store_free(sorter->spare);
	flake_orderer_free(sorter->orderer);

	most_runs = fan_in(sorter);
	while (list_length(sorter->runs) > most_runs)
		merge_last_runs(sorter, Min(most_runs, list_length(sorter->runs) - most_runs + 1));
	flake_account_set(sorter->account, Min(list_length(sorter->runs) * reader_bytes(sorter),
										   flake_account_allowance(sorter->account)));
	return read_runs(sorter, sorter->runs);
}

uint64
flake_sorter_runs(const FlakeSorter *sorter)
{
	return sorter->runs_written;
}

void
flake_sorter_end(FlakeSorter *sorter)
{
	delete_runs(sorter, 0, list_length(sorter->runs));
}
