/*
 * Unpacking bit-packed numbers.
 *
 * Eight numbers fill exactly "width" bytes, so every group of eight has the same layout. The AVX2
 * loops work out one byte shuffle and one set of factors for the width, and apply them to each
 * group. Compilers do not find this, hence the intrinsics.
 */
#include "postgres.h"

#include "src/base/cpu.h"
#include "src/format/bitpack.h"

#ifdef FLAKE_HAVE_AVX2
#include <immintrin.h>
#endif

#define GROUP 8

/* From this share of the rows on, unpacking all of them beats extracting the wanted ones. */
#define DENSE_PERCENT 50

/* The same for flags, as one row in so many. */
#define DENSE_FLAGS_SHARE 8

static inline bool
is_dense(FlakePick pick)
{
	return flake_use_avx2 && pick.count * 100 >= flake_pick_span(pick).count * DENSE_PERCENT;
}

#ifdef FLAKE_HAVE_AVX2

/*
 * Moves the numbers of a group into the upper three bytes of 32-bit lanes, four of them from each
 * of two loads. It multiplies, because on some CPUs shifts by a vector compete with stores.
 */
typedef struct Spread
{
	Size second_load;
	__m256i shuffle;
	__m256i factors;
	__m256i mask;
} Spread;

static FLAKE_AVX2 FLAKE_INLINE Spread
plan_spread(int width)
{
	int skipped = 4 * width % 8;
	__m256i bits = _mm256_setr_epi32(0, width, 2 * width, 3 * width, skipped, skipped + width,
									 skipped + 2 * width, skipped + 3 * width);
	__m256i first_bytes =
		_mm256_mullo_epi32(_mm256_srli_epi32(bits, 3), _mm256_set1_epi32(0x01010101));

	return (Spread){.second_load = width / 2,
					.shuffle = _mm256_add_epi32(first_bytes, _mm256_set1_epi32(0x03020100)),
					.factors =
						_mm256_srlv_epi32(_mm256_set1_epi32(256), bits & _mm256_set1_epi32(7)),
					.mask = _mm256_set1_epi32((int32) (((1U << width) - 1) << 8))};
}

static FLAKE_AVX2 FLAKE_INLINE __m256i
load_group(const char *group, const Spread *spread)
{
	__m256i bytes = _mm256_loadu2_m128i((const __m128i *) (group + spread->second_load),
										(const __m128i *) group);

	return _mm256_mullo_epi32(_mm256_shuffle_epi8(bytes, spread->shuffle), spread->factors) &
		   spread->mask;
}

/* Widens the numbers in lanes "first" and "first" + 1 of each half to 64 bits. */
static FLAKE_AVX2 FLAKE_INLINE __m256i
widen_pairs(__m256i numbers, int first)
{
	int64 low = (int64) UINT64CONST(0x8080808080030201) + first * 0x040404;

	return _mm256_shuffle_epi8(numbers,
							   _mm256_setr_epi64x(low, low + 0x040404, low, low + 0x040404));
}

/* Stores the lower four numbers as values at "low", and then the upper four at "high". */
static FLAKE_AVX2 FLAKE_INLINE void
store_values(__m256i numbers, __m256i base, __m256i step, bool multiply, int64 *low, int64 *high)
{
	__m256i even_pairs = widen_pairs(numbers, 0);
	__m256i odd_pairs = widen_pairs(numbers, 2);

	even_pairs = _mm256_add_epi64(multiply ? _mm256_mul_epu32(even_pairs, step) : even_pairs, base);
	odd_pairs = _mm256_add_epi64(multiply ? _mm256_mul_epu32(odd_pairs, step) : odd_pairs, base);
	_mm_storeu_si128((__m128i *) low, _mm256_castsi256_si128(even_pairs));
	_mm_storeu_si128((__m128i *) (low + 2), _mm256_castsi256_si128(odd_pairs));
	_mm_storeu_si128((__m128i *) high, _mm256_extracti128_si256(even_pairs, 1));
	_mm_storeu_si128((__m128i *) (high + 2), _mm256_extracti128_si256(odd_pairs, 1));
}

static FLAKE_AVX2 FLAKE_INLINE void
unpack_narrow_groups(FlakePacked packed, Size groups, bool multiply, int64 *values)
{
	Spread spread = plan_spread(packed.width);
	__m256i base = _mm256_set1_epi64x((int64) packed.base);
	__m256i step = _mm256_set1_epi64x((int64) packed.step);

#pragma GCC unroll 2
	for (; groups > 0; groups--, packed.bits += packed.width, values += GROUP)
		store_values(load_group(packed.bits, &spread), base, step, multiply, values, values + 4);
}

/* Each number is loaded into a 64-bit lane of its own. */
static FLAKE_AVX2 FLAKE_INLINE void
unpack_wide_groups(FlakePacked packed, Size groups, int64 *values)
{
	__m256i mask = _mm256_set1_epi64x(((int64) 1 << packed.width) - 1);
	__m256i base = _mm256_set1_epi64x((int64) packed.base);
	Size at[GROUP];
	int64 shifts[GROUP];

	for (int lane = 0; lane < GROUP; lane++)
	{
		at[lane] = lane * packed.width / 8;
		shifts[lane] = lane * packed.width % 8;
	}
	for (; groups > 0; groups--, packed.bits += packed.width, values += GROUP)
	{
		for (int lane = 0; lane < GROUP; lane += 4)
		{
			__m256i words = _mm256_setr_epi64x((int64) flake_load64(packed.bits + at[lane]),
											   (int64) flake_load64(packed.bits + at[lane + 1]),
											   (int64) flake_load64(packed.bits + at[lane + 2]),
											   (int64) flake_load64(packed.bits + at[lane + 3]));

			words = _mm256_srlv_epi64(words, _mm256_loadu_si256((const __m256i *) &shifts[lane]));
			_mm256_storeu_si256((__m256i *) &values[lane], _mm256_add_epi64(words & mask, base));
		}
	}
}

static FLAKE_AVX2 FLAKE_INLINE void
unpack_unscaled_groups(FlakePacked packed, Size groups, int64 *values)
{
	if (packed.width <= FLAKE_MAX_NARROW_WIDTH)
		unpack_narrow_groups(packed, groups, false, values);
	else
		unpack_wide_groups(packed, groups, values);
}

static FLAKE_AVX2 void
unpack_groups(FlakePacked packed, Size groups, int64 *values)
{
	if (packed.step == 1)
		unpack_unscaled_groups(packed, groups, values);
	else if (packed.width <= FLAKE_MAX_NARROW_WIDTH && packed.step <= PG_UINT32_MAX)
		unpack_narrow_groups(packed, groups, true, values);
	else
	{
		unpack_unscaled_groups((FlakePacked){packed.bits, packed.width, 0, 1}, groups, values);
		for (Size row = 0; row < groups * GROUP; row++)
			values[row] = (int64) (packed.base + values[row] * packed.step);
	}
}

static FLAKE_AVX2 FLAKE_INLINE __m256i
load_codes(const char *group, const Spread *spread, __m256i base, __m256i limits)
{
	return _mm256_min_epu32(_mm256_add_epi32(_mm256_srli_epi32(load_group(group, spread), 8), base),
							limits);
}

static FLAKE_AVX2 void
unpack_code_groups(FlakePacked packed, Size groups, uint32 limit, uint32 *codes)
{
	Spread spread = plan_spread(packed.width);
	__m256i base = _mm256_set1_epi32((int32) packed.base);
	__m256i limits = _mm256_set1_epi32((int32) limit);

#pragma GCC unroll 2
	for (; groups > 0; groups--, packed.bits += packed.width, codes += GROUP)
		_mm256_storeu_si256((__m256i *) codes, load_codes(packed.bits, &spread, base, limits));
}

/* For each four bits of skipped rows, the bytes of the lanes that remain. */
#define LANE_0 0x03020100
#define LANE_1 0x07060504
#define LANE_2 0x0B0A0908
#define LANE_3 0x0F0E0D0C
static const uint32 kept_lanes[16][4] pg_attribute_aligned(16) = {
	{LANE_0, LANE_1, LANE_2, LANE_3},
	{LANE_1, LANE_2, LANE_3},
	{LANE_0, LANE_2, LANE_3},
	{LANE_2, LANE_3},
	{LANE_0, LANE_1, LANE_3},
	{LANE_1, LANE_3},
	{LANE_0, LANE_3},
	{LANE_3},
	{LANE_0, LANE_1, LANE_2},
	{LANE_1, LANE_2},
	{LANE_0, LANE_2},
	{LANE_2},
	{LANE_0, LANE_1},
	{LANE_1},
	{LANE_0},
	{0},
};

/* Closes the gaps in each half of a group. */
static FLAKE_AVX2 FLAKE_INLINE __m256i
drop_skipped(__m256i numbers, uint32 skipped)
{
	return _mm256_shuffle_epi8(numbers,
							   _mm256_loadu2_m128i((const __m128i *) kept_lanes[skipped >> 4],
												   (const __m128i *) kept_lanes[skipped & 15]));
}

/* These stop before they might write past the last picked row, and return how many are done. */
static FLAKE_AVX2 FLAKE_INLINE int
unpack_kept_loop(FlakePacked packed, FlakePick pick, bool multiply, int64 *values)
{
	Spread spread = plan_spread(packed.width);
	__m256i base = _mm256_set1_epi64x((int64) packed.base);
	__m256i step = _mm256_set1_epi64x((int64) packed.step);
	int64 *to = values;

	for (; to + GROUP <= values + pick.count; packed.bits += packed.width)
	{
		uint32 skipped = *pick.skipped++;

		store_values(drop_skipped(load_group(packed.bits, &spread), skipped), base, step, multiply,
					 to, to + __builtin_popcount(~skipped & 15));
		to += __builtin_popcount(~skipped & 255);
	}
	return (int) (to - values);
}

static FLAKE_AVX2 int
unpack_kept_values(FlakePacked packed, FlakePick pick, int64 *values)
{
	return packed.step == 1 ? unpack_kept_loop(packed, pick, false, values)
							: unpack_kept_loop(packed, pick, true, values);
}

static FLAKE_AVX2 int
unpack_kept_codes(FlakePacked packed, FlakePick pick, uint32 limit, uint32 *codes)
{
	Spread spread = plan_spread(packed.width);
	__m256i base = _mm256_set1_epi32((int32) packed.base);
	__m256i limits = _mm256_set1_epi32((int32) limit);
	uint32 *to = codes;

	for (; to + GROUP <= codes + pick.count; packed.bits += packed.width)
	{
		uint32 skipped = *pick.skipped++;
		__m256i lanes = drop_skipped(load_codes(packed.bits, &spread, base, limits), skipped);

		_mm_storeu_si128((__m128i *) to, _mm256_castsi256_si128(lanes));
		_mm_storeu_si128((__m128i *) (to + __builtin_popcount(~skipped & 15)),
						 _mm256_extracti128_si256(lanes, 1));
		to += __builtin_popcount(~skipped & 255);
	}
	return (int) (to - codes);
}

/* Returns how many are done. */
static FLAKE_AVX2 int
unpack_flag_words(const char *bits, int count, bool *flags)
{
	const int64 ones = INT64CONST(0x0101010101010101);
	__m256i byte_of_flag = _mm256_setr_epi64x(0, ones, 2 * ones, 3 * ones);
	__m256i bit_of_flag = _mm256_set1_epi64x((int64) UINT64CONST(0x8040201008040201));
	Size row = 0;

	for (; row + 32 <= (Size) count; row += 32)
	{
		__m256i bytes = _mm256_shuffle_epi8(_mm256_set1_epi32((int32) flake_load32(bits + row / 8)),
											byte_of_flag);

		_mm256_storeu_si256((__m256i *) (flags + row),
							_mm256_min_epu8(bytes & bit_of_flag, _mm256_set1_epi8(1)));
	}
	return (int) row;
}

#endif

static FLAKE_INLINE int64
value_at(FlakePacked packed, Size row)
{
	return (int64) (packed.base + flake_read_bits(packed.bits, packed.width, row) * packed.step);
}

static FLAKE_INLINE uint32
code_at(FlakePacked packed, Size row, uint32 limit)
{
	uint32 code = (uint32) (packed.base + flake_read_bits(packed.bits, packed.width, row));

	return Min(code, limit);
}

static FLAKE_INLINE bool
extract_values_loop(FlakePacked packed, FlakePick pick, int64 *restrict values)
{
#pragma GCC unroll 4
	for (int index = 0; index < pick.count; index++)
		values[index] = value_at(packed, pick.positions[index]);
	return true;
}

FLAKE_DISPATCH(bool, extract_values, (FlakePacked packed, FlakePick pick, int64 *values),
			   (packed, pick, values), extract_values_loop(packed, pick, values))

static FLAKE_INLINE bool
extract_codes_loop(FlakePacked packed, FlakePick pick, uint32 limit, uint32 *restrict codes)
{
#pragma GCC unroll 4
	for (int index = 0; index < pick.count; index++)
		codes[index] = code_at(packed, pick.positions[index], limit);
	return true;
}

FLAKE_DISPATCH(bool, extract_codes,
			   (FlakePacked packed, FlakePick pick, uint32 limit, uint32 *codes),
			   (packed, pick, limit, codes), extract_codes_loop(packed, pick, limit, codes))

void
flake_pick_values(const int64 *all, FlakePick pick, int64 *restrict values)
{
#pragma GCC unroll 8
	for (int index = 0; index < pick.count; index++)
		values[index] = all[pick.positions[index]];
}

void
flake_unpack(FlakePacked packed, FlakePick pick, int64 *values)
{
	if (pick.positions == NULL)
	{
		int row = 0;

#ifdef FLAKE_HAVE_AVX2
		if (flake_use_avx2 && pick.count >= GROUP)
		{
			unpack_groups(packed, pick.count / GROUP, values);
			row = pick.count / GROUP * GROUP;
		}
#endif
		for (; row < pick.count; row++)
			values[row] = value_at(packed, row);
	}
#ifdef FLAKE_HAVE_AVX2
	else if (pick.skipped != NULL && is_dense(pick) && packed.width <= FLAKE_MAX_NARROW_WIDTH &&
			 packed.step <= PG_UINT32_MAX)
	{
		for (int index = unpack_kept_values(packed, pick, values); index < pick.count; index++)
			values[index] = value_at(packed, pick.positions[index]);
	}
#endif
	else if (is_dense(pick))
	{
		int64 all[FLAKE_BATCH_ROWS] pg_attribute_aligned(32);

		flake_unpack(packed, flake_pick_span(pick), all);
		flake_pick_values(all, pick, values);
	}
	else
		extract_values(packed, pick, values);
}

void
flake_unpack_codes(FlakePacked packed, FlakePick pick, uint32 limit, uint32 *codes)
{
	if (pick.positions == NULL)
	{
		int row = 0;

#ifdef FLAKE_HAVE_AVX2
		if (flake_use_avx2 && pick.count >= GROUP)
		{
			unpack_code_groups(packed, pick.count / GROUP, limit, codes);
			row = pick.count / GROUP * GROUP;
		}
#endif
		for (; row < pick.count; row++)
			codes[row] = code_at(packed, row, limit);
	}
#ifdef FLAKE_HAVE_AVX2
	else if (pick.skipped != NULL && is_dense(pick))
	{
		for (int index = unpack_kept_codes(packed, pick, limit, codes); index < pick.count; index++)
			codes[index] = code_at(packed, pick.positions[index], limit);
	}
#endif
	else if (is_dense(pick))
	{
		uint32 all[FLAKE_BATCH_ROWS] pg_attribute_aligned(32);

		flake_unpack_codes(packed, flake_pick_span(pick), limit, all);
#pragma GCC unroll 8
		for (int index = 0; index < pick.count; index++)
			codes[index] = all[pick.positions[index]];
	}
	else
		extract_codes(packed, pick, limit, codes);
}

void
flake_unpack_flags(const char *bits, FlakePick pick, bool *flags)
{
	int index = 0;

	if (pick.positions != NULL && pick.count * DENSE_FLAGS_SHARE >= flake_pick_span(pick).count)
	{
		bool all[FLAKE_BATCH_ROWS];

		flake_unpack_flags(bits, flake_pick_span(pick), all);
#pragma GCC unroll 8
		for (; index < pick.count; index++)
			flags[index] = all[pick.positions[index]];
		return;
	}
#ifdef FLAKE_HAVE_AVX2
	if (flake_use_avx2 && pick.positions == NULL)
		index = unpack_flag_words(bits, pick.count, flags);
#endif

	/* The product holds bit k of the low seven in byte k; the eighth would cause a carry. */
	for (; pick.positions == NULL && index + GROUP <= pick.count; index += GROUP)
	{
		uint64 byte = (uint8) bits[index / GROUP];
		uint64 eight = ((byte & 0x7F) * UINT64CONST(0x40810204081) | byte << 49) &
					   UINT64CONST(0x0101010101010101);

		memcpy(flags + index, &eight, sizeof(eight));
	}
	for (; index < pick.count; index++)
	{
		Size row = flake_pick_row(pick, index);

		flags[index] = (bits[row / 8] >> (row % 8)) & 1;
	}
}
