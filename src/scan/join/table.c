/*
 * Build rows in memory. They are indexed only once all are there, when the range of their keys and
 * their number are known, so nothing is ever resized.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/scan/join/table.h"

/* For each row, about, while the runs of rows with equal words are made. */
#define RUN_BYTES (3 * sizeof(uint32))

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
						 .scratch = flake_arena_create(context),
						 .ranges = flake_key_ranges_create(keys)};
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

void
flake_join_table_append(FlakeJoinTable *table, const FlakeVector *columns, int count)
{
	const FlakeJoinKeys *keys = table->keys;

	flake_arena_reset(table->scratch);
	flake_key_ranges_widen(table->ranges, columns, keys->count, count, table->scratch);
	table->has_null_rows |=
		flake_any_null(columns + keys->strict_count, keys->count - keys->strict_count, count,
					   table->scratch) != NULL;
	flake_row_store_append(table->rows, columns, NULL, count);
}

/* If any row with a word will do as well as the next, an index need not list the others. */
static bool
needs_runs(const FlakeJoinTable *table, int key_count, uint64 span)
{
	const FlakeJoinPlan *plan = plan_of(table);

	if (span == FLAKE_HASH_SPAN || key_count < table->keys->count || plan->residuals != NIL)
		return true;
	return !flake_join_filters(plan->type, FLAKE_PROBE);
}

static Size
index_memory(const FlakeJoinTable *table, int key_count)
{
	uint32 count = flake_join_table_count(table);
	uint64 span = flake_packed_span(table->ranges, key_count);
	const FlakeJoinIndex *made = table->indexes[FLAKE_BY_ALL_KEYS];
	bool has_runs = made && key_count == made->key_count ? made->members != NULL
														 : needs_runs(table, key_count, span);

	return flake_directory_memory(span, count) + (has_runs ? RUN_BYTES * count : 0);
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

uint64 *
flake_join_words(FlakeJoinTable *table, const FlakeJoinIndex *index, FlakeJoinSide side,
				 const FlakeVector *keys, int count, FlakeArena *arena)
{
	uint64 *words;

	if (index->is_exact)
		return flake_pack_keys(table->ranges, keys, index->key_count, count, arena);
	words = flake_join_hash(table->keys, side, keys, index->key_count, count, arena);
	for (int row = 0; row < count; row++)
		words[row] >>= 1;
	flake_leave_out_words(words, FLAKE_HASH_SPAN,
						  flake_any_null(keys, index->key_count, count, arena), true, count);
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
	*words = flake_join_words(table, index, FLAKE_BUILD, keys, count, arena);
	if (lookup == FLAKE_AMONG_NULL_ROWS)
		flake_leave_out_words(*words, index->directory.span,
							  flake_any_null(keys, table->keys->count, count, arena), false, count);
	return count;
}

static bool
has_repeats(const uint32 *heads, uint32 first, int count)
{
	uint32 differences = 0;

	for (int row = 0; row < count; row++)
		differences |= heads[row] ^ (first + row);
	return differences != 0;
}

/* Sorts the rows by their heads, from the last one, so that each place ends at its run's start. */
static void
make_runs(FlakeJoinIndex *index, const uint32 *heads, uint32 count)
{
	void *places_block;
	void *members_block;
	uint32 *places = flake_alloc_large(CurrentMemoryContext, sizeof(uint32) * count, &places_block);
	uint32 *members;
	uint32 length = count;

	memset(places, 0, sizeof(uint32) * count);
	for (uint32 row = 0; row < count; row++)
	{
		places[heads[row]]++;
		length += heads[row] == row;
	}
	CHECK_FOR_INTERRUPTS();
	members = flake_alloc_large(CurrentMemoryContext, sizeof(uint32) * ((Size) length + 1),
								&members_block);
	for (uint32 row = 0, next = 0; row < count; row++)
	{
		uint32 run = places[row];

		members[next] = run;
		places[row] = next + run;
		next += run + (run > 0);
	}
	CHECK_FOR_INTERRUPTS();
	for (uint32 row = count; row-- > 0;)
		members[places[heads[row]]--] = row;
	flake_directory_renumber(&index->directory, places);
	index->members = members;
	pfree(places_block);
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
	MemoryContext caller;
	uint64 span;

	if (index != NULL)
		return index;
	caller = MemoryContextSwitchTo(table->context);
	span = flake_packed_span(table->ranges, key_count);
	index = table->indexes[lookup] = palloc(sizeof(FlakeJoinIndex));
	*index =
		(FlakeJoinIndex){.key_count = key_count,
						 .is_exact = span != FLAKE_HASH_SPAN,
						 .directory = flake_directory_create(span, flake_join_table_count(table))};
	if (index->directory.layout == FLAKE_DIRECTORY_BITMAP)
		announce_rows(table, lookup, table->scratch);
	add_rows(table, lookup, table->scratch);
	flake_arena_free(table->scratch);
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
