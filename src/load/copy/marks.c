/*
 * Finding the marks in a block of text.
 */
#include "postgres.h"

#include "src/base/cpu.h"
#include "src/base/unaligned.h"
#include "src/load/copy/marks.h"

#ifdef FLAKE_HAVE_AVX2
#include <immintrin.h>

static FLAKE_AVX2 uint64
find_with_avx2(const char *block, FlakeMarkSet set)
{
	uint64 found = 0;

	for (Size offset = 0; offset < FLAKE_MARK_BLOCK; offset += sizeof(__m256i))
	{
		__m256i bytes = _mm256_loadu_si256((const __m256i *) (block + offset));
		__m256i equal = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('\n')) |
						_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('\r'));

		for (Size index = 0; index < lengthof(set.bytes); index++)
			equal |= _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(set.bytes[index]));
		found |= (uint64) (uint32) _mm256_movemask_epi8(equal) << offset;
	}
	return found;
}
#endif

static uint64
find_portably(const char *block, FlakeMarkSet set)
{
	/* Moves the lowest bit of each of eight bytes into the highest byte. */
	const uint64 gather = UINT64CONST(0x0102040810204080);
	char is_mark[FLAKE_MARK_BLOCK];
	uint64 found = 0;

	for (int offset = 0; offset < FLAKE_MARK_BLOCK; offset++)
	{
		char byte = block[offset];

		is_mark[offset] = (char) ((byte == '\n') | (byte == '\r') | (byte == set.bytes[0]) |
								  (byte == set.bytes[1]) | (byte == set.bytes[2]));
	}
	for (int offset = 0; offset < FLAKE_MARK_BLOCK; offset += sizeof(uint64))
		found |= (flake_load64(is_mark + offset) * gather >> 56) << offset;
	return found;
}

uint64
flake_marks_in_block(const char *block, const char *end, FlakeMarkSet set)
{
	uint64 within =
		end - block < FLAKE_MARK_BLOCK ? ((uint64) 1 << (end - block)) - 1 : PG_UINT64_MAX;

#ifdef FLAKE_HAVE_AVX2
	if (flake_use_avx2)
		return find_with_avx2(block, set) & within;
#endif
	return find_portably(block, set) & within;
}
