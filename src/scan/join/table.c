/*
 * Build rows in memory. They are indexed only once all are there, when the range of their keys and
 * their number are known, so nothing is ever resized.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/base/cpu.h"
#include "src/scan/join/table.h"

#define HASH_SPAN PG_UINT64_MAX

/* Empty while low > high. */
typedef struct FlakeKeyRange
{
	int64 low;
	int64 high;
} FlakeKeyRange;

FlakeJoinTable *
flake_join_table_create(FlakeStage *stage, FlakeJoinKeys *keys, MemoryContext parent)
{
	FlakeStage *build = flake_stage_input(stage, FLAKE_BUILD);
	MemoryContext context = AllocSetContextCreate(parent, "flake join table", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FlakeJoinTable *table = palloc(sizeof(FlakeJoinTable));

	*table =
		(FlakeJoinTable){.stage = stage,
						 .keys = keys,
						 .context = context,
						 .rows = flake_row_store_create(build->target_types, build->target_count),
						 .ranges = palloc(sizeof(FlakeKeyRange) * keys->count)};
	for (int key = 0; key < keys->count; key++)
		table->ranges[key] = (FlakeKeyRange){PG_INT64_MAX, PG_INT64_MIN};
	MemoryContextSwitchTo(caller);
	return table;
}

void
flake_join_table_free(FlakeJoinTable *table)
{
	MemoryContextDelete(table->context);
}

static const FlakeJoinPlan *
plan_of(const FlakeJoinTable *table)
{
	return (const FlakeJoinPlan *) table->stage->plan;
}

static bool
is_integer(const FlakeJoinTable *table, int key)
{
	return table->keys->sides[FLAKE_BUILD][key].equality == FLAKE_EQUALITY_WORD;
}

static FLAKE_INLINE FlakeKeyRange
include_values(FlakeKeyRange range, const int64 *values, const bool *nulls, int count)
{
	for (int row = 0; row < count; row++)
	{
		if (nulls != NULL && nulls[row])
			continue;
		range.low = Min(range.low, values[row]);
		range.high = Max(range.high, values[row]);
	}
	return range;
}

FLAKE_DISPATCH(FlakeKeyRange, widen_range, (FlakeKeyRange range, const FlakeVector *key, int count),
			   (range, key, count),
			   (key->nulls ? include_values(range, key->ints, key->nulls, count)
						   : include_values(range, key->ints, NULL, count)))

void
flake_join_table_append(FlakeJoinTable *table, const FlakeVector *columns, int count)
{
	for (int key = 0; key < table->keys->count; key++)
	{
		if (is_integer(table, key))
			table->ranges[key] = widen_range(table->ranges[key], &columns[key], count);
		if (key >= table->keys->strict_count && columns[key].nulls != NULL)
			table->has_null_rows |= memchr(columns[key].nulls, true, count) != NULL;
	}
	flake_row_store_append(table->rows, columns, NULL, count);
}

static uint64
range_size(FlakeKeyRange range)
{
	return range.low > range.high ? 0 : Min((uint64) range.high - range.low, HASH_SPAN - 1) + 1;
}

/* The number of words that the first keys pack into, or HASH_SPAN if they do not. */
static uint64
span_of(const FlakeJoinTable *table, int key_count)
{
	uint64 span = 1;

	for (int key = 0; key < key_count; key++)
		if (!is_integer(table, key) ||
			__builtin_mul_overflow(span, range_size(table->ranges[key]), &span) ||
			span == HASH_SPAN)
			return HASH_SPAN;
	return span;
}

/* If any row with a word will do as well as the next, an index need not list the others. */
static bool
needs_runs(const FlakeJoinTable *table, int key_count, uint64 span)
{
	const FlakeJoinPlan *plan = plan_of(table);

	if (span == HASH_SPAN || key_count < table->keys->count || plan->residuals != NIL)
		return true;
	return !flake_join_filters(plan->type, FLAKE_PROBE);
}

static Size
index_memory(const FlakeJoinTable *table, int key_count)
{
	uint32 count = flake_join_table_count(table);
	uint64 span = span_of(table, key_count);
	const FlakeJoinIndex *made = table->indexes[FLAKE_BY_ALL_KEYS];
	bool has_runs = made && key_count == made->key_count ? made->runs != NULL
														 : needs_runs(table, key_count, span);

	return flake_directory_memory(span, count) +
		   (has_runs ? (sizeof(FlakeJoinRun) + sizeof(uint32)) * count : 0);
}

Size
flake_join_table_memory(const FlakeJoinTable *table)
{
	const FlakeJoinKeys *keys = table->keys;
	Size bytes = flake_row_store_memory(table->rows) + index_memory(table, keys->count);

	if (keys->strict_count < keys->count)
		bytes += index_memory(table, keys->strict_count) * (table->has_null_rows ? 2 : 1);
	return bytes + (flake_join_marks(plan_of(table)->type) ? flake_join_table_count(table) : 0);
}

static int
read_columns(const FlakeJoinTable *table, int column_count, uint32 first,
			 const FlakeVector **columns, FlakeArena *arena)
{
	int count = (int) Min(flake_join_table_count(table) - first, FLAKE_BATCH_ROWS);
	FlakeVector *slices = flake_arena_array(arena, FlakeVector, column_count);

	CHECK_FOR_INTERRUPTS();
	for (int column = 0; count > 0 && column < column_count; column++)
		slices[column] = flake_row_store_slice(table->rows, column, first, count, arena);
	*columns = slices;
	return count;
}

int
flake_join_table_read(const FlakeJoinTable *table, uint32 first, const FlakeVector **columns,
					  FlakeArena *arena)
{
	return read_columns(table, flake_stage_input(table->stage, FLAKE_BUILD)->target_count, first,
						columns, arena);
}

/* Words */

static FLAKE_INLINE uint64 *
pack_keys(const FlakeKeyRange *ranges, const FlakeVector *keys, int key_count, uint64 span,
		  int count, uint64 *restrict words)
{
	for (int key = 0; key < key_count; key++)
	{
		const int64 *values = keys[key].ints;
		uint64 low = ranges[key].low;
		uint64 size = range_size(ranges[key]);

		if (key == 0)
			for (int row = 0; row < count; row++)
				words[row] = values[row] - low < size ? values[row] - low : span;
		else
			for (int row = 0; row < count; row++)
				words[row] = (values[row] - low < size) & (words[row] != span)
								 ? words[row] * size + (values[row] - low)
								 : span;
	}
	return words;
}

FLAKE_DISPATCH(uint64 *, packed_words,
			   (const FlakeKeyRange *ranges, const FlakeVector *keys, int key_count, uint64 span,
				int count, uint64 *words),
			   (ranges, keys, key_count, span, count, words),
			   pack_keys(ranges, keys, key_count, span, count, words))

/* Those whose flag is "left_out" get the word that is never in the directory. */
static void
leave_out(const FlakeJoinIndex *index, uint64 *restrict words, const bool *flags, bool left_out,
		  int count)
{
	uint64 span = index->directory.span;

	for (int row = 0; row < count; row++)
		words[row] = (flags != NULL && flags[row]) == left_out ? span : words[row];
}

static uint64 *
words_of(FlakeJoinTable *table, const FlakeJoinIndex *index, FlakeJoinSide side,
		 const FlakeVector *keys, int count, FlakeArena *arena)
{
	const bool *nulls = flake_any_null(keys, index->key_count, count, arena);
	uint64 span = index->directory.span;
	uint64 *words;

	if (!index->is_exact)
	{
		words = flake_join_hash(table->keys, side, keys, index->key_count, count, arena);
		for (int row = 0; row < count; row++)
			words[row] >>= 1;
	}
	else if (index->key_count == 0 || span == 0)
		words = flake_arena_zeroed(arena, sizeof(uint64) * count);
	else
		words = packed_words(table->ranges, keys, index->key_count, span, count,
							 flake_arena_array(arena, uint64, count));
	if (nulls != NULL)
		leave_out(index, words, nulls, true, count);
	return words;
}

/* Those of up to a batch of rows. Returns how many. */
static int
stored_words(FlakeJoinTable *table, FlakeJoinLookup lookup, uint32 first, uint64 **words,
			 FlakeArena *arena)
{
	const FlakeJoinIndex *index = table->indexes[lookup];
	const FlakeVector *keys;
	int count;

	flake_arena_reset(arena);
	count = read_columns(table, table->keys->count, first, &keys, arena);
	*words = words_of(table, index, FLAKE_BUILD, keys, count, arena);
	if (lookup == FLAKE_AMONG_NULL_ROWS)
		leave_out(index, *words, flake_any_null(keys, table->keys->count, count, arena), false,
				  count);
	return count;
}

int
flake_join_table_find(FlakeJoinTable *table, const FlakeJoinIndex *index, const FlakeVector *keys,
					  const bool *skipped, int count, FlakePosition *positions, uint32 *heads,
					  FlakeArena *arena)
{
	uint64 *words = words_of(table, index, FLAKE_PROBE, keys, count, arena);

	if (skipped != NULL)
		leave_out(index, words, skipped, true, count);
	return flake_directory_find(&index->directory, words, count, positions, heads);
}

/* Indexes */

static bool
has_repeats(const uint32 *heads, uint32 first, int count)
{
	uint32 differences = 0;

	for (int row = 0; row < count; row++)
		differences |= heads[row] ^ (first + row);
	return differences != 0;
}

/* Sorts the rows by their heads. */
static void
make_runs(FlakeJoinIndex *index, const uint32 *heads, uint32 count)
{
	void *block;
	FlakeJoinRun *runs =
		flake_alloc_large(CurrentMemoryContext, sizeof(FlakeJoinRun) * count, &block);
	uint32 *members = flake_alloc_large(CurrentMemoryContext, sizeof(uint32) * count, &block);
	uint32 end = 0;

	memset(runs, 0, sizeof(FlakeJoinRun) * count);
	for (uint32 row = 0; row < count; row++)
		runs[heads[row]].count++;
	CHECK_FOR_INTERRUPTS();
	for (uint32 row = 0; row < count; row++)
		runs[row].start = end += runs[row].count;
	CHECK_FOR_INTERRUPTS();
	for (uint32 row = count; row-- > 0;)
		members[--runs[heads[row]].start] = row;
	index->runs = runs;
	index->members = members;
}

static void
add_rows(FlakeJoinTable *table, FlakeJoinLookup lookup, FlakeArena *arena)
{
	FlakeJoinIndex *index = table->indexes[lookup];
	bool wants_runs = needs_runs(table, index->key_count, index->directory.span);
	uint32 total = flake_join_table_count(table);
	uint32 *all_heads = NULL; /* made only when a word first repeats */
	void *block = NULL;

	for (uint32 first = 0; first < total; first += FLAKE_BATCH_ROWS)
	{
		uint64 *words;
		int count = stored_words(table, lookup, first, &words, arena);
		uint32 *heads = all_heads ? all_heads + first : flake_arena_array(arena, uint32, count);

		flake_directory_add(&index->directory, words, first, count, heads);
		if (all_heads != NULL || !wants_runs || !has_repeats(heads, first, count))
			continue;
		all_heads = flake_alloc_large(CurrentMemoryContext, sizeof(uint32) * total, &block);
		for (uint32 row = 0; row < first; row++)
			all_heads[row] = row;
		memcpy(all_heads + first, heads, sizeof(uint32) * count);
	}
	if (all_heads == NULL)
		return;
	make_runs(index, all_heads, total);
	pfree(block);
}

static void
announce_rows(FlakeJoinTable *table, FlakeJoinLookup lookup, FlakeArena *arena)
{
	FlakeDirectory *directory = &table->indexes[lookup]->directory;

	for (uint32 first = 0; first < flake_join_table_count(table); first += FLAKE_BATCH_ROWS)
	{
		uint64 *words;
		int count = stored_words(table, lookup, first, &words, arena);

		flake_directory_announce(directory, words, count);
	}
	flake_directory_rank(directory);
}

FlakeJoinIndex *
flake_join_table_index(FlakeJoinTable *table, FlakeJoinLookup lookup)
{
	int key_count = lookup == FLAKE_BY_ALL_KEYS ? table->keys->count : table->keys->strict_count;
	FlakeJoinIndex *index = table->indexes[lookup];
	FlakeArena arena = {.context = table->context};
	MemoryContext caller;
	uint64 span;

	if (index != NULL)
		return index;
	caller = MemoryContextSwitchTo(table->context);
	span = span_of(table, key_count);
	index = table->indexes[lookup] = palloc(sizeof(FlakeJoinIndex));
	*index =
		(FlakeJoinIndex){.key_count = key_count,
						 .is_exact = span != HASH_SPAN,
						 .directory = flake_directory_create(span, flake_join_table_count(table))};
	if (index->directory.layout == FLAKE_DIRECTORY_BITMAP)
		announce_rows(table, lookup, &arena);
	add_rows(table, lookup, &arena);
	flake_arena_free(&arena);
	MemoryContextSwitchTo(caller);
	return index;
}

void
flake_join_table_finish(FlakeJoinTable *table)
{
	FlakeJoinIndex *index = flake_join_table_index(table, FLAKE_BY_ALL_KEYS);
	uint32 count = flake_join_table_count(table);
	void *block;

	if (count > 0)
		table->stage->counters.own[FLAKE_JOIN_ARRAYS + index->directory.layout]++;
	if (flake_join_marks(plan_of(table)->type))
		table->marks = memset(flake_alloc_large(table->context, count, &block), false, count);
}
