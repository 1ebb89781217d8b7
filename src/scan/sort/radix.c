/*
 * Stable radix sorts, from the most significant digit on. Each step spreads the words over buckets
 * between their minimum and maximum, so bits that all share cost nothing. Strings are sorted seven
 * bytes at a time, and only those that are still tied are read further.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "src/base/array.h"
#include "src/scan/sort/key.h"
#include "src/scan/sort/radix.h"

#define MOST_DIGIT_BITS 11
#define MOST_INSERTED_ITEMS 24

/* A string's word ends in the number of its bytes that are left, up to one more than it holds. */
#define WORD_BYTES 7
#define LENGTH_MASK UINT64CONST(0xFF)

/* Strings that are equal in their first "depth" bytes. */
typedef struct TiedStrings
{
	uint32 first;
	uint32 count;
	uint32 depth;
} TiedStrings;

FlakeSortRange
flake_sort_range_create(const uint32 *rows, uint32 count, FlakeArena *arena)
{
	FlakeSortRange range = {flake_arena_array(arena, FlakeSortItem, count),
							flake_arena_array(arena, FlakeSortItem, count),
							flake_arena_array(arena, bool, count), count};

	for (uint32 index = 0; index < count; index++)
		range.items[index] = (FlakeSortItem){.row = rows ? rows[index] : 0, .value = index};
	memset(range.tied, true, count);
	return range;
}

/* "from" may be "to". */
static inline void
insert_items(FlakeSortItem *to, const FlakeSortItem *from, uint32 count)
{
	for (uint32 index = 0; index < count; index++)
	{
		FlakeSortItem item = from[index];
		FlakeSortItem *place = to + index;

		for (; place > to && place[-1].word > item.word; place--)
			*place = place[-1];
		*place = item;
	}
}

/* Finds the lowest and the highest word. False if they are in order already. */
static bool
needs_sorting(const FlakeSortItem *items, uint32 count, uint64 *lowest, uint64 *highest)
{
	uint32 index = 1;
	uint64 low = items[0].word;
	uint64 high;

	while (index < count && items[index - 1].word <= items[index].word)
		index++;
	if (index == count)
		return false;
	for (high = items[index - 1].word; index < count; index++)
	{
		low = Min(low, items[index].word);
		high = Max(high, items[index].word);
	}
	*lowest = low;
	*highest = high;
	return true;
}

/* Each level takes at least four bits, which bounds the recursion. */
static void
radix_sort(FlakeSortItem *restrict items, FlakeSortItem *restrict scratch, uint32 count)
{
	uint32 ends[1 << MOST_DIGIT_BITS];
	int digit_bits = Min(pg_leftmost_one_pos32(count) + 1, MOST_DIGIT_BITS);
	uint64 lowest;
	uint64 highest;
	int shift;
	uint32 buckets;
	uint32 done = 0;

	CHECK_FOR_INTERRUPTS();
	if (!needs_sorting(items, count, &lowest, &highest))
		return;
	shift = Max(pg_leftmost_one_pos64(highest - lowest) + 1 - digit_bits, 0);
	buckets = (uint32) ((highest - lowest) >> shift) + 1;

	memset(ends, 0, buckets * sizeof(uint32));
	for (uint32 index = 0; index < count; index++)
		ends[(items[index].word - lowest) >> shift]++;
	for (uint32 bucket = 0, start = 0; bucket < buckets; bucket++)
	{
		uint32 size = ends[bucket];

		ends[bucket] = start;
		start += size;
	}
	for (uint32 index = 0; index < count; index++)
		scratch[ends[(items[index].word - lowest) >> shift]++] = items[index];

	/* Neighbouring small buckets are moved back by one insertion sort. */
	for (uint32 bucket = 0, start = 0; bucket < buckets; start = ends[bucket++])
	{
		uint32 size = ends[bucket] - start;

		if (size <= MOST_INSERTED_ITEMS)
			continue;
		insert_items(items + done, scratch + done, start - done);
		memcpy(items + start, scratch + start, size * sizeof(FlakeSortItem));
		if (shift > 0)
			radix_sort(items + start, scratch, size);
		done = ends[bucket];
	}
	insert_items(items + done, scratch + done, count - done);
}

void
flake_sort_words(FlakeSortRange range)
{
	if (range.count <= MOST_INSERTED_ITEMS)
		insert_items(range.items, range.items, range.count);
	else
		radix_sort(range.items, range.scratch, range.count);
	for (uint32 index = 1; index < range.count; index++)
		range.tied[index] = range.items[index].word == range.items[index - 1].word;
}

/* The first byte from "depth" on at which the strings differ, or "end". */
static inline uint32
first_difference(const char *left, const char *right, uint32 depth, uint32 end)
{
	for (; depth < end; depth += sizeof(uint64))
	{
		uint64 different = flake_load64(left + depth) ^ flake_load64(right + depth);

		if (different != 0)
			return Min(depth + pg_rightmost_one_pos64(different) / BITS_PER_BYTE, end);
	}
	return end;
}

/* Moves "depth" past the bytes that all the strings share. False if they are all the same. */
static inline bool
skip_shared_bytes(FlakeSortRange range, const FlakeString *strings, uint32 *depth)
{
	FlakeString first = strings[range.items[0].value];
	uint32 shared = first.length;
	bool same_lengths = true;

	for (uint32 index = 1; index < range.count; index++)
	{
		FlakeString other = strings[range.items[index].value];

		same_lengths &= other.length == first.length;
		shared = first_difference(first.data, other.data, *depth, Min(shared, other.length));
		if (shared == *depth && shared < first.length)
			return true;
	}
	*depth = shared;
	return !same_lengths || shared < first.length;
}

static void
sort_next_bytes(FlakeSortRange range, const FlakeString *strings, uint32 depth, uint64 flip)
{
	CHECK_FOR_INTERRUPTS();
	for (FlakeSortItem *item = range.items; item < range.items + range.count; item++)
	{
		FlakeString string = strings[item->value];
		uint32 left = Min(string.length - depth, WORD_BYTES + 1);

		item->word = ((flake_leading_word(string.data + depth, left) & ~LENGTH_MASK) | left) ^ flip;
	}
	flake_sort_words(range);
}

/* The list of work takes the place of recursion, whose depth would grow with the strings. */
void
flake_sort_strings(FlakeSortRange range, const FlakeString *strings, uint64 flip)
{
	TiedStrings *waiting = NULL;
	int64 waiting_count = 0;
	int64 capacity = 0;

	for (TiedStrings next = {0, range.count, 0};; next = waiting[--waiting_count])
	{
		FlakeSortRange part = flake_sort_subrange(range, next.first, next.count);

		if (skip_shared_bytes(part, strings, &next.depth))
		{
			sort_next_bytes(part, strings, next.depth, flip);
			for (uint32 first = 0, end; first < part.count; first = end)
			{
				end = flake_end_of_ties(part, first);
				if (end - first == 1 ||
					((part.items[first].word ^ flip) & LENGTH_MASK) <= WORD_BYTES)
					continue;
				waiting = flake_array_grow(CurrentMemoryContext, waiting, waiting_count, &capacity,
										   sizeof(TiedStrings));
				waiting[waiting_count++] =
					(TiedStrings){next.first + first, end - first, next.depth + WORD_BYTES};
			}
		}
		if (waiting_count == 0)
			break;
	}
	if (waiting != NULL)
		pfree(waiting);
}
