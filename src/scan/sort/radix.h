/*
 * Stable radix sorts, of words and of strings in byte order.
 */
#ifndef FLAKE_RADIX_H
#define FLAKE_RADIX_H

#include "src/base/vector.h"

typedef struct FlakeSortItem
{
	uint64 word;
	uint32 row;
	uint32 value; /* an index into the strings or other values that are being sorted */
} FlakeSortItem;

/* Items to sort among themselves. */
typedef struct FlakeSortRange
{
	FlakeSortItem *items;
	FlakeSortItem *scratch; /* as many */
	bool *tied; /* for each item but the first: true, and cleared unless it equals the one before */
	uint32 count;
} FlakeSortRange;

static inline FlakeSortRange
flake_sort_subrange(FlakeSortRange range, uint32 first, uint32 count)
{
	return (FlakeSortRange){range.items + first, range.scratch, range.tied + first, count};
}

/* The item after the last one that is tied with "first". */
static inline uint32
flake_end_of_ties(FlakeSortRange range, uint32 first)
{
	uint32 end = first + 1;

	while (end < range.count && range.tied[end])
		end++;
	return end;
}

/* Items for these rows, all tied, whose "value" counts from 0. "rows" may be NULL. */
extern FlakeSortRange flake_sort_range_create(const uint32 *rows, uint32 count, FlakeArena *arena);

extern void flake_sort_words(FlakeSortRange range);

/* "flip" is all ones for a descending order. Overwrites the words. */
extern void flake_sort_strings(FlakeSortRange range, const FlakeString *strings, uint64 flip);

#endif
