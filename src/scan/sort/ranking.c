/*
 * Sorting by a key whose comparisons are expensive.
 *
 * The distinct values are sorted once, and the rows then by their values' ranks. Text is first put
 * in the order that alphabet.c guesses. A merge sort with real comparisons has the last word: it
 * needs one comparison for each value that is in place, and a few more for each that is not.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "src/base/collation.h"
#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/scan/sort/alphabet.h"
#include "src/scan/sort/distinct.h"
#include "src/scan/sort/gallop.h"
#include "src/scan/sort/ranking.h"

/* What ranking a string costs, in comparisons. */
#define GUESSED_COMPARISONS 2

struct FlakeRanking
{
	const FlakeSortKey *key;
	FlakeDistinct values; /* their bytes */
	Datum *datums;		  /* for FLAKE_ORDER_OTHER */
	bool has_equal_values;
	FlakeArena *arena;
};

/* Asks which of some sorted items go before a pivot from the other half of a merge. */
typedef struct Search
{
	const FlakeRanking *ranking;
	const FlakeSortItem *items;
	uint32 pivot;
	bool takes_equal;
} Search;

FlakeRanking *
flake_ranking_create(const FlakeSortKey *key, uint32 most, FlakeArena *arena)
{
	FlakeRanking *ranking = flake_arena_array(arena, FlakeRanking, 1);
	bool is_text = key->ordering == FLAKE_ORDER_COLLATED;

	*ranking = (FlakeRanking){.key = key,
							  .values = flake_distinct_create(most, arena),
							  .datums = is_text ? NULL : flake_arena_array(arena, Datum, most),
							  .has_equal_values =
								  !is_text || !flake_collation_equals_bytewise(key->collation),
							  .arena = arena};
	return ranking;
}

/* Bytes that are the same only for the same value, and last as long as the ranking. */
static const FlakeString *
value_images(FlakeRanking *ranking, FlakeVector vector, int count, FlakeArena *arena)
{
	FlakeString *images = flake_arena_array(arena, FlakeString, count);
	const char *words = NULL;

	if (vector.kind == FLAKE_DECIMAL)
		flake_vector_to_numeric_bytes(&vector, count, arena);
	if (vector.kind != FLAKE_BYTES)
		words =
			flake_string_copy((FlakeString){vector.lanes, count * sizeof(int64)}, ranking->arena)
				.data;
	for (int row = 0; row < count; row++)
	{
		if (flake_vector_is_null(&vector, row))
			images[row] = flake_empty_string;
		else if (words != NULL)
			images[row] = (FlakeString){words + row * sizeof(int64), sizeof(int64)};
		else if (ranking->key->type.kind == FLAKE_DECIMAL)
			images[row] = flake_string_copy(flake_vector_string(&vector, row), ranking->arena);
		else
			images[row] = flake_key_string(ranking->key, &vector, row);
	}
	return images;
}

const uint32 *
flake_ranking_add(FlakeRanking *ranking, const FlakeVector *vector, int count, FlakeArena *arena)
{
	const FlakeString *images = value_images(ranking, *vector, count, arena);
	FlakeString *present = flake_arena_array(arena, FlakeString, count);
	uint32 *numbers = flake_arena_array(arena, uint32, count);
	uint32 known = ranking->values.count;
	int present_count = 0;

	for (int row = 0; row < count; row++)
	{
		present[present_count] = images[row];
		present_count += !flake_vector_is_null(vector, row);
	}
	flake_distinct_add(&ranking->values, present, present_count, numbers);
	for (int row = count - 1; vector->nulls != NULL && row >= 0; row--)
		numbers[row] = vector->nulls[row] ? PG_UINT32_MAX : numbers[--present_count];

	for (int row = 0; ranking->datums != NULL && row < count; row++)
	{
		if (numbers[row] == known)
			ranking->datums[known++] =
				flake_vector_datum(&ranking->key->type, vector, row, ranking->arena);
	}
	return numbers;
}

static int
compare_values(const FlakeRanking *ranking, uint32 left, uint32 right)
{
	const FlakeSortKey *key = ranking->key;
	uint32 first = key->descending ? right : left;
	uint32 second = key->descending ? left : right;

	if (left == right)
		return 0;
	CHECK_FOR_INTERRUPTS();
	if (ranking->datums != NULL)
		return key->support->comparator(ranking->datums[first], ranking->datums[second],
										key->support);
	return flake_collation_compare(ranking->values.strings[first], ranking->values.strings[second],
								   key->collation);
}

static bool
goes_before_pivot(const void *state, uint32 index)
{
	const Search *search = state;

	return compare_values(search->ranking, search->items[index].value, search->pivot) <
		   (int) search->takes_equal;
}

/* Takes a stretch from each half in turn. Its first item is known to be the next. */
static void
merge_halves(const FlakeRanking *ranking, FlakeSortRange range, uint32 middle)
{
	FlakeSortItem *items = range.items;
	Search search = {ranking, items, items[middle].value, true};
	uint32 start = flake_gallop(goes_before_pivot, &search, 0, middle - 1);
	uint32 next[2] = {start, middle};
	const uint32 ends[2] = {middle, range.count};
	uint32 merged = 0;

	for (int side = 1; next[0] < middle; side = !side)
	{
		uint32 end = ends[side];

		if (next[!side] < ends[!side])
		{
			search = (Search){ranking, items, items[next[!side]].value, side == 0};
			end = flake_gallop(goes_before_pivot, &search, next[side] + 1, end);
		}
		while (next[side] < end)
			range.scratch[merged++] = items[next[side]++];
	}
	memcpy(items + start, range.scratch, merged * sizeof(FlakeSortItem));
}

static void
merge_sort(const FlakeRanking *ranking, FlakeSortRange range)
{
	uint32 middle = range.count / 2;

	if (range.count < 2)
		return;
	merge_sort(ranking, flake_sort_subrange(range, 0, middle));
	merge_sort(ranking, flake_sort_subrange(range, middle, range.count - middle));
	if (compare_values(ranking, range.items[middle - 1].value, range.items[middle].value) > 0)
		merge_halves(ranking, range, middle);
}

static void
sort_by_comparisons(const FlakeRanking *ranking, FlakeSortRange range)
{
	merge_sort(ranking, range);
	for (uint32 index = 1; index < range.count; index++)
	{
		uint32 left = range.items[index - 1].value;
		uint32 right = range.items[index].value;

		range.tied[index] =
			ranking->has_equal_values ? compare_values(ranking, left, right) == 0 : left == right;
	}
}

static const uint32 *
rank_values(const FlakeRanking *ranking)
{
	const FlakeSortKey *key = ranking->key;
	uint32 count = ranking->values.count;
	FlakeSortRange range = flake_sort_range_create(NULL, count, ranking->arena);
	uint32 *ranks = flake_arena_array(ranking->arena, uint32, count);
	const FlakeString *guesses = NULL;

	if (key->ordering == FLAKE_ORDER_COLLATED)
		guesses =
			flake_guess_sort_keys(ranking->values.strings, count, key->collation, ranking->arena);
	if (guesses != NULL)
		flake_sort_strings(range, guesses, flake_key_flip(key));
	sort_by_comparisons(ranking, range);
	for (uint32 index = 0, rank = 0; index < count; index++)
	{
		rank += index > 0 && !range.tied[index];
		ranks[range.items[index].value] = rank;
	}
	return ranks;
}

static uint64
sorting_cost(uint32 count)
{
	return count < 2 ? 0 : (uint64) (count - 1) * pg_leftmost_one_pos32(count);
}

/* Earlier keys may have left such small ranges that ranking all values would be more work. */
void
flake_ranking_sort(FlakeRanking *ranking, const FlakeSortRange *ranges, int64 count)
{
	uint64 ranking_cost = sorting_cost(ranking->values.count);
	uint64 direct_cost = 0;
	const uint32 *ranks;

	if (ranking->key->ordering == FLAKE_ORDER_COLLATED)
		ranking_cost = Min(ranking_cost, (uint64) ranking->values.count * GUESSED_COMPARISONS);
	for (int64 index = 0; index < count; index++)
		direct_cost += sorting_cost(ranges[index].count);
	ranks = ranking_cost < direct_cost ? rank_values(ranking) : NULL;

	for (const FlakeSortRange *range = ranges; range < ranges + count; range++)
	{
		if (ranks == NULL)
		{
			sort_by_comparisons(ranking, *range);
			continue;
		}
		for (FlakeSortItem *item = range->items; item < range->items + range->count; item++)
			item->word = ranks[item->value];
		flake_sort_words(*range);
	}
}
