/*
 * Finding the stride of a grouping key, and counting in it.
 */
#include "postgres.h"

#include "src/base/cpu.h"
#include "src/scan/aggregate/stride.h"

/* So many rows show of most keys that they have none. */
#define TRIAL_ROWS 16

FlakeStride
flake_stride_find(const int64 *values, int count, FlakeBounds range, uint64 most)
{
	uint64 span = (uint64) range.high - range.low;
	uint64 length = flake_integers_step(values, Min(count, TRIAL_ROWS), range);

	if (span / length < most)
		length = flake_integers_step(values, count, range);
	if (span / length >= most)
		return (FlakeStride){0};

	/* Later keys may be smaller, and what is below the origin is far off. */
	return (FlakeStride){length, flake_divisor(length), range.low - length * most};
}

static FLAKE_INLINE void
count_loop(FlakeStride stride, const int64 *values, int count, int64 *restrict strides)
{
#pragma GCC unroll 4
	for (int row = 0; row < count; row++)
		strides[row] = (int64) flake_divide(values[row] - stride.origin, stride.divisor);
}

FLAKE_DISPATCH(void, count_strides,
			   (const FlakeStride *stride, const int64 *values, int count, int64 *strides),
			   (stride, values, count, strides), count_loop(*stride, values, count, strides))

const int64 *
flake_count_strides(const FlakeStride *stride, const int64 *values, int count, FlakeArena *arena)
{
	int64 *strides = flake_arena_array(arena, int64, count);

	count_strides(stride, values, count, strides);
	return strides;
}
