/*
 * Testing rows and zones against a set of words.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "src/base/cpu.h"
#include "src/scan/kernel/kernel.h"
#include "src/scan/prune/key_filter.h"

#define BLOOM_BITS_PER_WORD 4

/* Looking through more of a bitmap would cost more than the block that it might save. */
#define MOST_SEARCHED_ELEMENTS 2048

#define GROUP 8

/* A hash picks one, which takes fewer instructions than setting each bit. */
static uint64 bloom_patterns[1024];

static __attribute__((constructor)) void
make_bloom_patterns(void)
{
	uint64 seed = 0;

	for (Size index = 0; index < lengthof(bloom_patterns); index++)
	{
		while (__builtin_popcountll(bloom_patterns[index]) < BLOOM_BITS_PER_WORD)
			bloom_patterns[index] |= UINT64CONST(1) << (flake_hash_word(++seed, 0) >> 58);
	}
}

static FLAKE_INLINE uint64
bloom_hash(int64 word)
{
	return (uint64) word * UINT64CONST(0x9e3779b97f4a7c15);
}

/* From the best bits of the product that do not choose the element. */
static FLAKE_INLINE uint64
bloom_pattern(uint64 hash)
{
	return bloom_patterns[(hash >> 30) % lengthof(bloom_patterns)];
}

static FLAKE_INLINE int
bloom_shift(const FlakeKeyFilter *filter)
{
	return 64 - pg_leftmost_one_pos64(filter->length);
}

static FLAKE_INLINE bool
insert_loop(FlakeKeyFilter filter, const int64 *words, Size count)
{
	if (filter.form == FLAKE_FILTER_BITMAP)
	{
		for (Size row = 0; row < count; row++)
			*flake_bitmap_element(&filter, words[row] >> 6) |= UINT64CONST(1) << (words[row] & 63);
		return true;
	}
	for (Size row = 0, shift = bloom_shift(&filter); row < count; row++)
	{
		uint64 hash = bloom_hash(words[row]);

		filter.bits[hash >> shift] |= bloom_pattern(hash);
	}
	return true;
}

FLAKE_DISPATCH(bool, insert, (FlakeKeyFilter filter, const int64 *words, Size count),
			   (filter, words, count), insert_loop(filter, words, count))

void
flake_key_filter_insert(FlakeKeyFilter *filter, const int64 *words, Size count)
{
	insert(*filter, words, count);
}

/* Shifts the word's bit in "element" into "flags". Compilers do not find these two instructions. */
static FLAKE_INLINE uint64
shift_in(uint64 flags, uint64 element, uint64 word)
{
#ifdef FLAKE_HAVE_AVX2
	__asm__("bt %2, %1\n\tadc %0, %0" : "+r"(flags) : "r"(element), "r"(word) : "cc");
	return flags;
#else
	return flags * 2 + (element >> (word & 63) & 1);
#endif
}

/* Words outside the range may pass too. */
static FLAKE_INLINE int
bitmap_loop(const FlakeKeyFilter *filter, const int64 *words, Size count, FlakePosition *positions)
{
	const uint64 *bits = filter->bits;
	uint64 mask = filter->length - 1;
	uint8 passes[FLAKE_BATCH_ROWS / GROUP + 1] = {0};

	for (Size group = 0; group < count / GROUP; group++, words += GROUP)
	{
		uint64 flags = 0;

#pragma GCC unroll 8
		for (int row = GROUP - 1; row >= 0; row--)
		{
			uint64 word = words[row];

			/* A rotation, unlike a shift, needs no copy of the word. */
			flags = shift_in(flags, bits[(word >> 6 | word << 58) & mask], word);
		}
		passes[group] = (uint8) flags;
	}
	for (Size row = 0; row < count % GROUP; row++)
		passes[count / GROUP] |= shift_in(0, bits[words[row] >> 6 & mask], words[row]) << row;
	return flake_select_bits(passes, (int) count, positions);
}

FLAKE_DISPATCH(int, select_in_bitmap,
			   (const FlakeKeyFilter *filter, const int64 *words, Size count,
				FlakePosition *positions),
			   (filter, words, count, positions), bitmap_loop(filter, words, count, positions))

static FLAKE_INLINE int
bloom_loop(const FlakeKeyFilter *filter, const int64 *words, Size count,
		   FlakePosition *restrict positions)
{
	const uint64 *bits = filter->bits;
	int shift = bloom_shift(filter);
	bool passes[FLAKE_BATCH_ROWS + FLAKE_PADDING];

	/* No address here depends on an earlier row, so that cache misses overlap. */
#pragma GCC unroll 4
	for (Size row = 0; row < count; row++)
	{
		uint64 hash = bloom_hash(words[row]);

		passes[row] = (bloom_pattern(hash) & ~bits[hash >> shift]) == 0;
	}
	return count > 0 ? flake_select_flags(passes, true, (int) count, positions) : 0;
}

FLAKE_DISPATCH(int, select_in_bloom,
			   (const FlakeKeyFilter *filter, const int64 *words, Size count,
				FlakePosition *positions),
			   (filter, words, count, positions), bloom_loop(filter, words, count, positions))

static bool
bitmap_has_any(const FlakeKeyFilter *filter, int64 low, int64 high)
{
	int64 first = low >> 6;
	uint64 bits = *flake_bitmap_element(filter, first) & PG_UINT64_MAX << (low & 63);

	for (int64 number = first; number < high >> 6; bits = *flake_bitmap_element(filter, ++number))
	{
		if (bits != 0 || number - first > MOST_SEARCHED_ELEMENTS)
			return true;
	}
	return bits << (63 - (high & 63)) != 0;
}

static bool
has_word_between(const FlakeKeyFilter *filter, int64 low, int64 high)
{
	int first = 0;
	int last = filter->value_count - 1;

	low = Max(low, filter->min);
	high = Min(high, filter->max);
	if (low > high)
		return false;
	if (filter->words == NULL)
		return filter->form != FLAKE_FILTER_BITMAP || bitmap_has_any(filter, low, high);
	while (first < last)
	{
		int middle = (first + last) / 2;

		if (filter->words[middle] < low)
			first = middle + 1;
		else
			last = middle;
	}
	return filter->words[first] <= high;
}

static int
keep_in_range(const FlakeKeyFilter *filter, const FlakeVector *words, FlakePosition *positions,
			  int count)
{
	const int64 *ints = words->ints;
	const bool *nulls = words->nulls;
	uint64 min = filter->min;
	uint64 width = filter->max - min;
	Size found = 0;

#pragma GCC unroll 4
	for (int index = 0; index < count; index++)
	{
		Size row = positions[found] = positions[index];

		found += (ints[row] - min <= width) & !(nulls != NULL && nulls[row]);
	}
	return (int) found;
}

int
flake_key_filter_select(const FlakeKeyFilter *filter, const FlakeVector *words, int count,
						bool strict, FlakePosition *positions)
{
	int found = 0;

	if (filter->form == FLAKE_FILTER_RANGE)
		return flake_select_range(words, count, filter->min, filter->max, positions);
	count = filter->form == FLAKE_FILTER_BITMAP
				? select_in_bitmap(filter, words->ints, count, positions)
				: select_in_bloom(filter, words->ints, count, positions);
	count = keep_in_range(filter, words, positions, count);
	if (!strict || filter->form != FLAKE_FILTER_BLOOM || filter->words == NULL)
		return count;
	for (int index = 0; index < count; index++)
	{
		int64 word = words->ints[positions[index]];

		positions[found] = positions[index];
		found += has_word_between(filter, word, word);
	}
	return found;
}

static bool
has_string_within(const FlakeKeyFilter *filter, const FlakeZone *zone)
{
	int first = 0;
	int end = filter->value_count;
	FlakeString least;

	if (zone->min.bytes.length > FLAKE_KEY_STRING_BYTES)
		return true;
	while (first < end)
	{
		int middle = (first + end) / 2;

		if (flake_string_compare(filter->strings[middle], zone->min.bytes) < 0)
			first = middle + 1;
		else
			end = middle;
	}
	if (first == filter->value_count)
		return false;
	least = filter->strings[first];
	if (zone->max_is_prefix)
		least.length = Min(least.length, zone->max.bytes.length);
	return flake_string_compare(least, zone->max.bytes) <= 0;
}

bool
flake_key_filter_meets(const FlakeKeyFilter *filter, FlakeEquality equality, const FlakeZone *zone)
{
	if (!zone->has_values || filter->min > filter->max)
		return false;
	if (!zone->has_bounds)
		return true;
	if (zone->kind == FLAKE_INT || (zone->kind == FLAKE_DECIMAL && zone->scale == 0))
		return has_word_between(filter, zone->min.integer, zone->max.integer);
	return zone->kind != FLAKE_BYTES || equality != FLAKE_EQUALITY_BYTES ||
		   filter->strings == NULL || has_string_within(filter, zone);
}
