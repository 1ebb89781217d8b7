/*
 * Substring search, and the functions built on it.
 *
 * The search tests a block of places at once for the needle's first, middle and last byte, and
 * compares in full only where all three match. In UTF-8 a match cannot start inside a character.
 */
#include "postgres.h"

#include "src/base/collation.h"
#include "src/scan/kernel/text.h"

#ifdef FLAKE_HAVE_AVX2
#include <immintrin.h>
#endif

typedef uint32 (*BlockTest)(const char *block, char byte);

static FLAKE_INLINE uint32
places_of_byte(const char *block, char byte)
{
	return flake_chunk_mask(flake_load_chunk(block) == (int8) byte) |
		   flake_chunk_mask(flake_load_chunk(block + FLAKE_CHUNK_BYTES) == (int8) byte)
			   << FLAKE_CHUNK_BYTES;
}

static FLAKE_INLINE bool
holds_needle(const char *place, FlakeString needle)
{
	uint32 same = flake_chunk_mask(flake_load_chunk(place) == flake_load_chunk(needle.data)) |
				  flake_chunk_mask(flake_load_chunk(place + FLAKE_CHUNK_BYTES) ==
								   flake_load_chunk(needle.data + FLAKE_CHUNK_BYTES))
					  << FLAKE_CHUNK_BYTES;

	return (~same & flake_first_bytes(needle.length)) == 0;
}

/* The needle is at most a block. */
static FLAKE_INLINE const char *
find_with(BlockTest places_of, const char *start, const char *end, FlakeString needle)
{
	Size middle = needle.length / 2;
	Size last = needle.length - 1;
	const char probes[] = {needle.data[0], needle.data[middle], needle.data[last]};
	const char *limit = end - last;

	for (; start < limit; start += FLAKE_BLOCK_BYTES)
	{
		uint32 places = places_of(start, probes[0]) & places_of(start + middle, probes[1]) &
						places_of(start + last, probes[2]);

		for (; unlikely(places != 0); places &= places - 1)
		{
			const char *place = start + __builtin_ctz(places);

			if (place >= limit)
				return NULL;
			if (needle.length <= lengthof(probes) || holds_needle(place, needle))
				return place;
		}
	}
	return NULL;
}

#ifdef FLAKE_HAVE_AVX2
static FLAKE_INLINE FLAKE_AVX2 uint32
places_of_byte_avx2(const char *block, char byte)
{
	return _mm256_movemask_epi8(
		_mm256_cmpeq_epi8(_mm256_loadu_si256((const __m256i *) block), _mm256_set1_epi8(byte)));
}

static FLAKE_AVX2 const char *
find_avx2(const char *start, const char *end, FlakeString needle)
{
	return find_with(places_of_byte_avx2, start, end, needle);
}
#endif

static pg_noinline const char *
find_portable(const char *start, const char *end, FlakeString needle)
{
	return find_with(places_of_byte, start, end, needle);
}

const char *
flake_find_bytes(const char *start, const char *end, FlakeString needle)
{
	/* The C library's search takes linear time however often a long needle nearly matches. */
	if (needle.length > FLAKE_BLOCK_BYTES)
		return memmem(start, end - start, needle.data, needle.length);
#ifdef FLAKE_HAVE_AVX2
	if (flake_use_avx2)
		return find_avx2(start, end, needle);
#endif
	return find_portable(start, end, needle);
}

bool
flake_can_search(Oid collation)
{
	return flake_knows_encoding(collation) && flake_collation_equals_bytewise(collation);
}

static FLAKE_INLINE bool
position_body(FlakeKernelCall *call)
{
	bool utf8 = flake_is_utf8();
	int64 *result = flake_result_ints(call);

	for (int row = 0; row < call->count; row++)
	{
		FlakeString string = call->args[0].strings[row];
		FlakeString needle = call->args[1].strings[row];
		const char *place = needle.length == 0
								? string.data
								: flake_find_bytes(string.data, flake_string_end(string), needle);

		result[row] =
			place ? flake_count_characters(flake_string_between(string.data, place), utf8) + 1 : 0;
	}
	return true;
}

static FLAKE_INLINE bool
starts_with_body(FlakeKernelCall *call)
{
	int64 *result = flake_result_ints(call);

	for (int row = 0; row < call->count; row++)
	{
		FlakeString string = call->args[0].strings[row];
		FlakeString prefix = call->args[1].strings[row];

		result[row] = prefix.length <= string.length &&
					  flake_bytes_equal(string.data, prefix.data, prefix.length);
	}
	return true;
}

FLAKE_KERNEL(position, position_body(call))
FLAKE_KERNEL(starts_with, starts_with_body(call))

/* Walks the fields between the matches of a separator. An empty separator never matches. */
typedef struct Splitter
{
	const char *next; /* NULL after the last field */
	const char *end;
	FlakeString separator;
} Splitter;

static Splitter
split_row(const FlakeKernelCall *call, int row)
{
	FlakeString string = call->args[0].strings[row];

	return (Splitter){string.data, flake_string_end(string), call->args[1].strings[row]};
}

static inline FlakeString
next_field(Splitter *splitter)
{
	const char *start = splitter->next;
	const char *match = splitter->separator.length == 0
							? NULL
							: flake_find_bytes(start, splitter->end, splitter->separator);

	splitter->next = match ? match + splitter->separator.length : NULL;
	return flake_string_between(start, match ? match : splitter->end);
}

static int64
count_fields(Splitter splitter)
{
	int64 fields = 0;

	for (; splitter.next != NULL; fields++)
		next_field(&splitter);
	return fields;
}

static bool
split_part_body(FlakeKernelCall *call)
{
	FlakeString *result = flake_result_strings(call);

	for (int row = 0; row < call->count; row++)
	{
		Splitter splitter = split_row(call, row);
		int64 number = call->args[2].ints[row];

		if (number == 0)
			return false;
		if (number < 0)
			number += count_fields(splitter) + 1;
		for (; number > 1 && splitter.next != NULL; number--)
			next_field(&splitter);
		result[row] =
			number == 1 && splitter.next != NULL ? next_field(&splitter) : flake_empty_string;
	}
	return true;
}

FLAKE_KERNEL(pick_field, split_part_body(call))

/* "budget" is what the batch may still write. */
static bool
replace_row(FlakeKernelCall *call, int row, uint64 *budget, FlakeString *result)
{
	Splitter splitter = split_row(call, row);
	FlakeString replacement = call->args[2].strings[row];
	uint64 size = call->args[0].strings[row].length;
	char *start;
	char *next;

	*result = next_field(&splitter);
	if (splitter.next == NULL)
		return true;
	if (replacement.length > splitter.separator.length)
		size += count_fields(splitter) * (replacement.length - splitter.separator.length);
	if (size > *budget)
		return false;
	*budget -= size;
	start = flake_result_bytes(call, size);
	next = flake_append(start, *result);
	while (splitter.next != NULL)
	{
		next = flake_append(next, replacement);
		next = flake_append(next, next_field(&splitter));
	}
	*result = flake_string_between(start, next);
	return true;
}

static bool
replace(FlakeKernelCall *call)
{
	FlakeString *result = flake_result_strings(call);
	uint64 budget = FLAKE_MAX_RESULT_BYTES;

	for (int row = 0; row < call->count; row++)
	{
		if (!replace_row(call, row, &budget, &result[row]))
			return false;
	}
	return true;
}

static const FlakeKernelEntry entries[] = {
	{F_STRPOS, position},		  {F_POSITION_TEXT_TEXT, position},
	{F_STARTS_WITH, starts_with}, {F_SPLIT_PART, pick_field},
	{F_REPLACE, replace},
};

const FlakeKernelFamily flake_search_kernels = {entries, lengthof(entries), flake_can_search};
