/*
 * What the string kernels share: reading strings a block at a time, and counting characters.
 *
 * Reads may run past the end of a string, into its padding, and the excess is masked off.
 */
#ifndef FLAKE_TEXT_H
#define FLAKE_TEXT_H

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "mb/pg_wchar.h"

#include "src/scan/kernel/family.h"

/* A kernel declines a batch for which it would have to write more than this. */
#define FLAKE_MAX_RESULT_BYTES ((uint64) 64 * 1024 * 1024)

/* A block is two chunks, and a set of its bytes is a 32-bit mask. */
#define FLAKE_CHUNK_BYTES 16
#define FLAKE_BLOCK_BYTES 32

typedef int8 FlakeTextLanes __attribute__((vector_size(FLAKE_CHUNK_BYTES)));

static FLAKE_INLINE FlakeTextLanes
flake_load_chunk(const char *bytes)
{
	FlakeTextLanes chunk;

	memcpy(&chunk, bytes, sizeof(chunk));
	return chunk;
}

/* The top bit of each byte. */
static FLAKE_INLINE uint32
flake_chunk_mask(FlakeTextLanes chunk)
{
#ifdef __SSE2__
	return _mm_movemask_epi8((__m128i) chunk);
#else
	const uint64 top_bits = UINT64CONST(0x8080808080808080);
	const uint64 gather = UINT64CONST(0x0002040810204081);
	uint64 words[2];

	memcpy(words, &chunk, sizeof(words));
	return (uint32) ((words[0] & top_bits) * gather >> 56 |
					 (words[1] & top_bits) * gather >> 56 << 8);
#endif
}

/* The mask of a block's first "length" bytes. */
static FLAKE_INLINE uint32
flake_first_bytes(Size length)
{
	return (uint32) ((UINT64CONST(1) << Min(length, FLAKE_BLOCK_BYTES)) - 1);
}

/* Returns the end of the copy, after which it may overwrite a block. */
static FLAKE_INLINE char *
flake_append(char *to, FlakeString string)
{
	FlakeTextLanes low = flake_load_chunk(string.data);
	FlakeTextLanes high = flake_load_chunk(string.data + FLAKE_CHUNK_BYTES);

	memcpy(to, &low, sizeof(low));
	memcpy(to + FLAKE_CHUNK_BYTES, &high, sizeof(high));
	if (string.length > FLAKE_BLOCK_BYTES)
		memcpy(to, string.data, string.length);
	return to + string.length;
}

/* Room for flake_append() to write "size" bytes, or NULL if that is too much. */
static inline char *
flake_result_bytes(FlakeKernelCall *call, uint64 size)
{
	return size > FLAKE_MAX_RESULT_BYTES ? NULL
										 : flake_arena_alloc(call->arena, size + FLAKE_BLOCK_BYTES);
}

static inline uint64
flake_total_length(const FlakeString *strings, int count)
{
	uint64 total = 0;

	for (int row = 0; row < count; row++)
		total += strings[row].length;
	return total;
}

static FLAKE_INLINE FlakeString
flake_string_between(const char *start, const char *end)
{
	return (FlakeString){start, (uint32) (end - start)};
}

static FLAKE_INLINE const char *
flake_string_end(FlakeString string)
{
	return string.data + string.length;
}

/* The kernels know UTF-8 and the encodings of one byte a character. */
static inline bool
flake_is_utf8(void)
{
	return GetDatabaseEncoding() == PG_UTF8;
}

/* Conditions for a family. The second also needs equal strings to have equal bytes. */
extern bool flake_knows_encoding(Oid collation);
extern bool flake_can_search(Oid collation);

/* UTF-8 continues a character with the bytes 0x80 to 0xBF, the lowest when signed. */
#define FLAKE_LAST_CONTINUATION ((int8) 0xBF)

/* These step over one character, which lies before "end" or after "start". */

static FLAKE_INLINE const char *
flake_next_character(const char *next, const char *end, bool utf8)
{
	for (next++; utf8 && next < end && (int8) *next <= FLAKE_LAST_CONTINUATION;)
		next++;
	return next;
}

static FLAKE_INLINE const char *
flake_previous_character(const char *next, const char *start, bool utf8)
{
	for (next--; utf8 && next > start && (int8) *next <= FLAKE_LAST_CONTINUATION;)
		next--;
	return next;
}

/* The bytes that start a UTF-8 character, in the block at "offset". */
static FLAKE_INLINE uint32
flake_character_starts(FlakeString string, Size offset)
{
	const char *block = string.data + offset;
	uint32 low = flake_chunk_mask(flake_load_chunk(block) > FLAKE_LAST_CONTINUATION);
	uint32 high =
		flake_chunk_mask(flake_load_chunk(block + FLAKE_CHUNK_BYTES) > FLAKE_LAST_CONTINUATION);

	return (low | high << FLAKE_CHUNK_BYTES) &
		   flake_first_bytes(string.length - Min(offset, string.length));
}

static FLAKE_INLINE int64
flake_count_characters(FlakeString string, bool utf8)
{
	int64 characters;

	if (!utf8)
		return string.length;

	/* Two blocks always, so that the lengths of most strings cause no branch. */
	characters = __builtin_popcount(flake_character_starts(string, 0));
	characters += __builtin_popcount(flake_character_starts(string, FLAKE_BLOCK_BYTES));
	for (Size offset = FLAKE_PADDING; offset < string.length; offset += FLAKE_BLOCK_BYTES)
		characters += __builtin_popcount(flake_character_starts(string, offset));
	return characters;
}

/* For up to a chunk of bytes. */
static FLAKE_INLINE bool
flake_starts_with_ascii(FlakeString string, Size bytes)
{
	return (flake_chunk_mask(flake_load_chunk(string.data)) & flake_first_bytes(bytes)) == 0;
}

static FLAKE_INLINE bool
flake_is_ascii(FlakeString string)
{
	uint32 high_bits = 0;

	for (Size offset = 0; offset < string.length; offset += FLAKE_CHUNK_BYTES)
		high_bits |= flake_chunk_mask(flake_load_chunk(string.data + offset)) &
					 flake_first_bytes(string.length - offset);
	return high_bits == 0;
}

/* The bytes in a string's first "characters", a number that may be negative or too large. */
static FLAKE_INLINE uint32
flake_prefix_length(FlakeString string, int64 characters, bool utf8)
{
	if (characters <= 0)
		return 0;
	if (!utf8 || (characters < FLAKE_CHUNK_BYTES && flake_starts_with_ascii(string, characters)))
		return (uint32) Min(characters, string.length);
	if (characters >= string.length)
		return string.length;
	for (Size offset = 0; offset < string.length; offset += FLAKE_BLOCK_BYTES)
	{
		uint32 starts = flake_character_starts(string, offset);

		if (characters < __builtin_popcount(starts))
		{
			if ((~starts & flake_first_bytes(characters + 1)) == 0)
				return (uint32) (offset + characters);
			for (; characters > 0; characters--)
				starts &= starts - 1;
			return (uint32) offset + __builtin_ctz(starts);
		}
		characters -= __builtin_popcount(starts);
	}
	return string.length;
}

/* The first place from "start" on where all of "needle", not empty, lies before "end", or NULL. */
extern const char *flake_find_bytes(const char *start, const char *end, FlakeString needle);

/* Makes the strings' hexadecimal digits the result. False if that is too much. */
extern bool flake_result_in_hex(FlakeKernelCall *call, const FlakeString *strings);

/* Does the collation change the case of ASCII letters as C does? Turkish, for one, does not. */
extern bool flake_has_ascii_case(Oid collation);

/* lower() of the strings, under such a collation. NULL declines. "nulls" may be NULL. */
extern const FlakeString *flake_lower_strings(FlakeKernelCall *call, const FlakeString *strings,
											  const bool *nulls, int count);

#endif
