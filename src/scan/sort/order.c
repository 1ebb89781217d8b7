/*
 * Finds the order of rows that are in memory, one key after the other.
 *
 * A key is fetched only for the rows that earlier keys have left tied. Its values are put into a
 * form that a radix sort can take: words, strings in byte order, or ranks.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/base/array.h"
#include "src/base/decimal.h"
#include "src/scan/memory/row_store.h"
#include "src/scan/sort/alphabet.h"
#include "src/scan/sort/order.h"
#include "src/scan/sort/ranking.h"

/* An item's "value". */
#define NULL_VALUE PG_UINT32_MAX

/* Ranks pay off over many rows, while words and strings should be sorted while they are cached. */
#define ROWS_RANKED_AT_ONCE (1024 * 1024)

/* For each distinct value: its string, Datum, hash slots, items and rank. */
#define RANKING_BYTES 96

typedef enum Form
{
	FORM_WORDS,
	FORM_DECIMALS, /* words at one scale */
	FORM_STRINGS,
	FORM_RANKS
} Form;

/* Sorts some ranges of tied rows by one key. */
typedef struct Pass
{
	FlakeRowGatherer gather;
	const void *state;
	const FlakeSortKey *key;

	FlakeSortRange *ranges;
	int64 range_count;
	int64 range_capacity;
	uint32 rows; /* in those */

	Form form;
	int scale;
	FlakeString *strings;
	FlakeRanking *ranking;
	uint32 loaded;
	bool has_nulls;

	FlakeArena *arena; /* for the pass */
	FlakeArena *batch_arena;
} Pass;

struct FlakeOrderer
{
	FlakeSortKeys keys;
	Pass pass;
	FlakeArena *item_arena;
	MemoryContext context;
};

FlakeVector
flake_gather_stored(const void *store, int column, const uint32 *rows, int count, FlakeArena *arena)
{
	return flake_row_store_gather(store, column, rows, count, false, arena);
}

static void
set_words(const FlakeSortKey *key, const FlakeVector *vector, FlakeSortItem **items, int count,
		  FlakeArena *arena)
{
	const uint64 *words = flake_key_words(key, vector, count, arena);

	for (int row = 0; row < count; row++)
	{
		items[row]->word = words[row];
		items[row]->value = 0;
	}
}

/* False if the pass must start again, with the larger scale or other form that this has set. */
static bool
set_decimals(Pass *pass, FlakeVector vector, FlakeSortItem **items, int count)
{
	FlakeSortKey as_integer = *pass->key;
	bool fits = flake_vector_to_decimal(&vector, count, pass->batch_arena);

	if (fits && vector.scale > pass->scale)
	{
		pass->scale = vector.scale;
		if (pass->loaded > 0)
			return false;
	}
	if (fits && vector.scale < pass->scale)
	{
		int64 *scaled = flake_arena_array(pass->batch_arena, int64, count);

		for (int row = 0; row < count; row++)
			fits &=
				flake_decimal_rescale(vector.ints[row], pass->scale - vector.scale, &scaled[row]);
		vector.ints = scaled;
	}
	if (!fits)
	{
		pass->form = FORM_STRINGS;
		return false;
	}
	as_integer.ordering = FLAKE_ORDER_SIGNED;
	set_words(&as_integer, &vector, items, count, pass->batch_arena);
	return true;
}

static void
set_strings(Pass *pass, FlakeVector vector, FlakeSortItem **items, int count)
{
	FlakeString *strings = pass->strings + pass->loaded;
	bool is_numeric = pass->key->ordering == FLAKE_ORDER_NUMERIC;

	if (is_numeric)
		flake_vector_to_numeric_bytes(&vector, count, pass->batch_arena);
	for (int row = 0; row < count; row++)
	{
		strings[row] = flake_key_string(pass->key, &vector, row);
		__builtin_prefetch(strings[row].data);
		items[row]->value = pass->loaded + row;
	}
	for (int row = 0; is_numeric && row < count; row++)
	{
		if (!flake_vector_is_null(&vector, row))
			strings[row] = flake_numeric_sort_key(strings[row], pass->arena);
	}
}

static void
set_numbers(Pass *pass, const FlakeVector *vector, FlakeSortItem **items, int count)
{
	const uint32 *numbers = flake_ranking_add(pass->ranking, vector, count, pass->batch_arena);

	for (int row = 0; row < count; row++)
		items[row]->value = numbers[row];
}

static bool
load_batch(Pass *pass, FlakeSortItem **items, int count)
{
	uint32 *rows;
	FlakeVector vector;

	CHECK_FOR_INTERRUPTS();
	flake_arena_reset(pass->batch_arena);
	rows = flake_arena_array(pass->batch_arena, uint32, count);
	for (int row = 0; row < count; row++)
		rows[row] = items[row]->row;
	vector = pass->gather(pass->state, pass->key->column, rows, count, pass->batch_arena);

	if (pass->form == FORM_WORDS)
		set_words(pass->key, &vector, items, count, pass->batch_arena);
	else if (pass->form == FORM_STRINGS)
		set_strings(pass, vector, items, count);
	else if (pass->form == FORM_RANKS)
		set_numbers(pass, &vector, items, count);
	else if (!set_decimals(pass, vector, items, count))
		return false;

	for (int row = 0; vector.nulls != NULL && row < count; row++)
		items[row]->value = vector.nulls[row] ? NULL_VALUE : items[row]->value;
	pass->has_nulls |= vector.nulls != NULL;
	pass->loaded += count;
	return true;
}

static bool
load_values(Pass *pass)
{
	FlakeSortItem *items[FLAKE_BATCH_ROWS];
	int count = 0;

	flake_arena_reset(pass->arena);
	pass->loaded = 0;
	pass->has_nulls = false;
	if (pass->form == FORM_STRINGS)
		pass->strings = flake_arena_array(pass->arena, FlakeString, pass->rows);
	if (pass->form == FORM_RANKS)
		pass->ranking = flake_ranking_create(pass->key, pass->rows, pass->arena);

	for (int64 index = 0; index < pass->range_count; index++)
	{
		FlakeSortRange range = pass->ranges[index];

		for (FlakeSortItem *item = range.items; item < range.items + range.count; item++)
		{
			items[count++] = item;
			if (count < FLAKE_BATCH_ROWS)
				continue;
			if (!load_batch(pass, items, count))
				return false;
			count = 0;
		}
	}
	return count == 0 || load_batch(pass, items, count);
}

/* Moves the NULLs to their end of the range, where they stay tied. Returns the rest of it. */
static FlakeSortRange
set_nulls_aside(FlakeSortRange range, bool nulls_first)
{
	uint32 front = 0;
	uint32 back = 0;

	for (uint32 index = 0; index < range.count; index++)
	{
		FlakeSortItem item = range.items[index];

		if ((item.value == NULL_VALUE) == nulls_first)
			range.items[front++] = item;
		else
			range.scratch[back++] = item;
	}
	memcpy(range.items + front, range.scratch, back * sizeof(FlakeSortItem));
	if (front > 0 && back > 0)
		range.tied[front] = false;
	return nulls_first ? flake_sort_subrange(range, front, back)
					   : flake_sort_subrange(range, 0, front);
}

static Form
first_form(FlakeOrdering ordering)
{
	switch (ordering)
	{
		case FLAKE_ORDER_NUMERIC:
			return FORM_DECIMALS;
		case FLAKE_ORDER_BYTES:
			return FORM_STRINGS;
		case FLAKE_ORDER_COLLATED:
		case FLAKE_ORDER_OTHER:
			return FORM_RANKS;
		default:
			return FORM_WORDS;
	}
}

static void
run_pass(Pass *pass)
{
	bool loaded = false;

	while (!loaded)
		loaded = load_values(pass);
	for (FlakeSortRange *range = pass->ranges; range < pass->ranges + pass->range_count; range++)
	{
		if (pass->has_nulls)
			*range = set_nulls_aside(*range, pass->key->nulls_first);
		if (range->count < 2 || pass->form == FORM_RANKS)
			continue;
		if (pass->form == FORM_STRINGS)
			flake_sort_strings(*range, pass->strings, flake_key_flip(pass->key));
		else
			flake_sort_words(*range);
	}
	if (pass->form == FORM_RANKS)
		flake_ranking_sort(pass->ranking, pass->ranges, pass->range_count);
	pass->range_count = 0;
	pass->rows = 0;
}

static void
break_ties(Pass *pass, const FlakeSortKey *key, FlakeSortRange all)
{
	uint32 enough_rows;

	pass->key = key;
	pass->form = first_form(key->ordering);
	pass->scale = 0;
	enough_rows = pass->form == FORM_RANKS ? ROWS_RANKED_AT_ONCE : FLAKE_BATCH_ROWS / 2;

	for (uint32 first = 0, end; first < all.count; first = end)
	{
		end = flake_end_of_ties(all, first);
		if (end - first == 1)
			continue;
		pass->ranges = flake_array_grow(CurrentMemoryContext, pass->ranges, pass->range_count,
										&pass->range_capacity, sizeof(FlakeSortRange));
		pass->ranges[pass->range_count++] = flake_sort_subrange(all, first, end - first);
		pass->rows += end - first;
		if (pass->rows >= enough_rows)
			run_pass(pass);
	}
	if (pass->rows > 0)
		run_pass(pass);
}

FlakeOrderer *
flake_orderer_create(FlakeSortKeys keys, FlakeRowGatherer gather)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake order", ALLOCSET_DEFAULT_SIZES);
	FlakeOrderer *orderer = MemoryContextAlloc(context, sizeof(FlakeOrderer));

	*orderer = (FlakeOrderer){.keys = keys,
							  .pass = {.gather = gather,
									   .arena = flake_arena_create(context),
									   .batch_arena = flake_arena_create(context)},
							  .item_arena = flake_arena_create(context),
							  .context = context};
	return orderer;
}

void
flake_orderer_free(FlakeOrderer *orderer)
{
	MemoryContextDelete(orderer->context);
}

uint32
flake_order_rows(FlakeOrderer *orderer, FlakeSortLimit limit, const void *state, uint32 *rows,
				 uint32 count)
{
	MemoryContext caller = MemoryContextSwitchTo(orderer->context);
	FlakeSortRange all = flake_sort_range_create(rows, count, orderer->item_arena);

	orderer->pass.state = state;
	for (int key = 0; key < orderer->keys.count; key++)
	{
		break_ties(&orderer->pass, &orderer->keys.keys[key], all);
		if (limit.rows < all.count)
			all.count = flake_end_of_ties(all, (uint32) limit.rows - 1);
	}
	count = limit.with_ties ? all.count : (uint32) Min(all.count, limit.rows);
	for (uint32 index = 0; index < count; index++)
		rows[index] = all.items[index].row;

	flake_arena_reset(orderer->item_arena);
	flake_arena_reset(orderer->pass.arena);
	MemoryContextSwitchTo(caller);
	return count;
}

Size
flake_order_row_bytes(FlakeSortKeys keys, Size width)
{
	Size most = 0;

	for (const FlakeSortKey *key = keys.keys; key < keys.keys + keys.count; key++)
	{
		if (key->ordering == FLAKE_ORDER_OTHER)
			most = Max(most, RANKING_BYTES + width);
		else if (key->ordering == FLAKE_ORDER_COLLATED)
			most = Max(most, RANKING_BYTES + Min(width, FLAKE_GUESSED_BYTES));
		else if (key->type.length < 0 || key->ordering == FLAKE_ORDER_BYTES)
			most = Max(most, sizeof(FlakeString));
	}
	return 2 * sizeof(FlakeSortItem) + sizeof(bool) + most;
}
