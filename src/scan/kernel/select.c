/*
 * Turning a test of each row into a list of positions, without a branch on the data.
 */
#include "postgres.h"

#include "src/base/cpu.h"
#include "src/scan/kernel/kernel.h"
#include "src/scan/kernel/select.h"

#ifdef FLAKE_HAVE_AVX2
#include <immintrin.h>

#define GROUP_ROWS 8

/* For each byte, the numbers of its zero bits. */
static FlakePosition zero_bits[1 << GROUP_ROWS][GROUP_ROWS] pg_attribute_aligned(16);

static __attribute__((constructor)) void
list_zero_bits(void)
{
	for (int byte = 0; byte < (int) lengthof(zero_bits); byte++)
	{
		int found = 0;

		for (int bit = 0; bit < GROUP_ROWS; bit++)
		{
			if ((byte & (1 << bit)) == 0)
				zero_bits[byte][found++] = (FlakePosition) bit;
		}
	}
}

/* AVX2 compares only signed numbers, so "low" and "width" come with their top bit flipped. */
static FLAKE_INLINE FLAKE_AVX2 uint32
outside_bits(const int64 *values, __m256i low, __m256i width)
{
	__m256i distance = _mm256_sub_epi64(_mm256_loadu_si256((const __m256i *) values), low);

	return _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpgt_epi64(distance, width)));
}

static FLAKE_INLINE FLAKE_AVX2 uint32
flag_bits(const bool *flags)
{
	return _mm_movemask_epi8(_mm_slli_epi64(_mm_loadl_epi64((const __m128i *) flags), 7));
}

/* Writes the positions in one group that are not rejected, and moves "first" to the next group. */
static FLAKE_INLINE FLAKE_AVX2 FlakePosition *
append_group(FlakePosition *next, __m128i *first, uint32 rejected)
{
	_mm_storeu_si128((__m128i *) next,
					 _mm_add_epi16(*first, _mm_load_si128((__m128i *) zero_bits[rejected])));
	*first = _mm_add_epi16(*first, _mm_set1_epi16(GROUP_ROWS));
	return next + GROUP_ROWS - (Size) __builtin_popcount(rejected);
}

/* Except for bits, "count" is a multiple of GROUP_ROWS. */
static FLAKE_AVX2 int
select_flag_groups(const bool *flags, bool wanted, int count, FlakePosition *positions)
{
	__m128i first = _mm_setzero_si128();
	FlakePosition *next = positions;

	for (Size row = 0; row < (Size) count; row += GROUP_ROWS)
		next = append_group(next, &first, flag_bits(flags + row) ^ (wanted ? 0xFF : 0));
	return (int) (next - positions);
}

static FLAKE_AVX2 int
select_bit_groups(const uint8 *bits, int count, FlakePosition *positions)
{
	__m128i first = _mm_setzero_si128();
	FlakePosition *next = positions;

#pragma GCC unroll 4
	for (int group = 0; group < (count + GROUP_ROWS - 1) / GROUP_ROWS; group++)
		next = append_group(next, &first, bits[group] ^ 0xFF);
	return (int) (next - positions);
}

static FLAKE_AVX2 int
select_groups(const int64 *values, const bool *nulls, int count, FlakeRange span,
			  FlakePosition *positions)
{
	__m256i low = _mm256_set1_epi64x((int64) span.low ^ PG_INT64_MIN);
	__m256i width = _mm256_set1_epi64x((int64) span.width ^ PG_INT64_MIN);
	__m128i first = _mm_setzero_si128();
	FlakePosition *next = positions;

#pragma GCC unroll 2
	for (Size row = 0; row < (Size) count; row += GROUP_ROWS)
	{
		uint32 rejected = outside_bits(values + row, low, width) |
						  outside_bits(values + row + 4, low, width) << 4;

		if (nulls != NULL)
			rejected |= flag_bits(nulls + row);
		next = append_group(next, &first, rejected);
	}
	return (int) (next - positions);
}
#endif

int
flake_select_span(const int64 *values, const bool *nulls, int count, FlakeRange span,
				  FlakePosition *positions)
{
	int row = 0;
	int found = 0;

#ifdef FLAKE_HAVE_AVX2
	if (flake_use_avx2)
	{
		row = count - count % GROUP_ROWS;
		found = select_groups(values, nulls, row, span, positions);
	}
#endif
	for (; row < count; row++)
	{
		positions[found] = (FlakePosition) row;
		found += flake_span_contains(span, values[row]) & !(nulls != NULL && nulls[row]);
	}
	return found;
}

int
flake_select_flags(const bool *flags, bool wanted, int count, FlakePosition *positions)
{
	int row = 0;
	int found = 0;

#ifdef FLAKE_HAVE_AVX2
	if (flake_use_avx2)
	{
		row = count - count % GROUP_ROWS;
		found = select_flag_groups(flags, wanted, row, positions);
	}
#endif
	for (; row < count; row++)
	{
		positions[found] = (FlakePosition) row;
		found += flags[row] == wanted;
	}
	return found;
}

int
flake_select_bits(const uint8 *bits, int count, FlakePosition *positions)
{
	int found = 0;

#ifdef FLAKE_HAVE_AVX2
	if (flake_use_avx2)
		return select_bit_groups(bits, count, positions);
#endif
	for (int row = 0; row < count; row++)
	{
		positions[found] = (FlakePosition) row;
		found += bits[row / 8] >> (row % 8) & 1;
	}
	return found;
}

int
flake_select_range(const FlakeVector *vector, int count, int64 low, int64 high,
				   FlakePosition *positions)
{
	FlakeRange span = {low, (uint64) high - (uint64) low};

	return low > high ? 0 : flake_select_span(vector->ints, vector->nulls, count, span, positions);
}

int
flake_select_true(const FlakeVector *vector, int count, FlakePosition *positions)
{
	return flake_select_range(vector, count, true, true, positions);
}
