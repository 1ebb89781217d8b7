/*
 * Checked arithmetic on arrays of 64-bit integers.
 *
 * The loops collect failures in a 64-bit word, as wide as a lane, so that the compiler vectorizes
 * them without packing.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "src/base/cpu.h"
#include "src/scan/kernel/lanes.h"

#ifdef FLAKE_HAVE_AVX2
#include <immintrin.h>
#endif

/* Defines the static function "name" as both builds of name##_body, a FlakeLanesOperation. */
#define DISPATCH_OPERATION(name)                                                                   \
	FLAKE_DISPATCH(                                                                                \
		bool, name,                                                                                \
		(FlakeOperand left, FlakeOperand right, int count, FlakeBounds bounds, int64 *result),     \
		(left, right, count, bounds, result), name##_body(left, right, count, bounds, result))

static FLAKE_INLINE FlakeBounds
range_body(const int64 *values, const uint8 *nulls, int count)
{
	int64 least = PG_INT64_MAX;
	int64 greatest = PG_INT64_MIN;

	for (int row = 0; row < count; row++)
	{
		int64 value = values[row];
		bool is_null = nulls != NULL && nulls[row];
		int64 for_least = is_null ? PG_INT64_MAX : value;
		int64 for_greatest = is_null ? PG_INT64_MIN : value;

		least = Min(least, for_least);
		greatest = Max(greatest, for_greatest);
	}
	return (FlakeBounds){least, greatest};
}

FLAKE_DISPATCH(FlakeBounds, find_range, (const int64 *values, const uint8 *nulls, int count),
			   (values, nulls, count), range_body(values, nulls, count))

FlakeBounds
flake_lanes_range(const FlakeVector *vector, int count)
{
	return find_range(vector->ints, (const uint8 *) vector->nulls, count);
}

static FLAKE_INLINE bool
within_body(const int64 *values, int count, FlakeBounds bounds)
{
	int64 failed = 0;

	for (int row = 0; row < count; row++)
		failed |= -(int64) flake_outside(bounds, values[row]);
	return failed == 0;
}

FLAKE_DISPATCH(bool, within, (const int64 *values, int count, FlakeBounds bounds),
			   (values, count, bounds), within_body(values, count, bounds))

bool
flake_lanes_within(FlakeOperand values, int count, FlakeBounds bounds)
{
	if (bounds.low == PG_INT64_MIN && bounds.high == PG_INT64_MAX)
		return true;
	return within(values.lanes, values.constant ? 1 : count, bounds);
}

/* A sum has wrapped around if its sign differs from that of both terms. */
static FLAKE_INLINE bool
sum_loop(FlakeOperand left, FlakeOperand right, bool subtract, int count, FlakeBounds bounds,
		 int64 *restrict result)
{
	int64 failed = 0;

#pragma GCC unroll 2
	for (int row = 0; row < count; row++)
	{
		uint64 first = flake_operand_at(left, row);
		uint64 second = flake_operand_at(right, row);
		uint64 sum = subtract ? first - second : first + second;

		failed |= (int64) ((first ^ sum) & (subtract ? first ^ second : second ^ sum));
		failed |= -(int64) flake_outside(bounds, (int64) sum);
		result[row] = (int64) sum;
	}
	return failed >= 0;
}

/* Makes a copy of the loop for each mix of constant operands. */
static FLAKE_INLINE bool
sum_any(FlakeOperand left, FlakeOperand right, bool subtract, int count, FlakeBounds bounds,
		int64 *result)
{
	int64 first = left.lanes[0];
	int64 second = right.lanes[0];

	if (left.constant && right.constant)
		return sum_loop(flake_constant_operand(&first), flake_constant_operand(&second), subtract,
						count, bounds, result);
	if (left.constant)
		return sum_loop(flake_constant_operand(&first), flake_flat_operand(right.lanes), subtract,
						count, bounds, result);
	if (right.constant)
		return sum_loop(flake_flat_operand(left.lanes), flake_constant_operand(&second), subtract,
						count, bounds, result);
	return sum_loop(flake_flat_operand(left.lanes), flake_flat_operand(right.lanes), subtract,
					count, bounds, result);
}

static FLAKE_INLINE bool
add_body(FlakeOperand left, FlakeOperand right, int count, FlakeBounds bounds, int64 *result)
{
	return sum_any(left, right, false, count, bounds, result);
}

static FLAKE_INLINE bool
subtract_body(FlakeOperand left, FlakeOperand right, int count, FlakeBounds bounds, int64 *result)
{
	return sum_any(left, right, true, count, bounds, result);
}

DISPATCH_OPERATION(add)
DISPATCH_OPERATION(subtract)

bool
flake_lanes_add(FlakeOperand left, FlakeOperand right, int count, FlakeBounds bounds, int64 *result)
{
	return add(left, right, count, bounds, result);
}

bool
flake_lanes_subtract(FlakeOperand left, FlakeOperand right, int count, FlakeBounds bounds,
					 int64 *result)
{
	return subtract(left, right, count, bounds, result);
}

#ifdef FLAKE_HAVE_AVX2
#define PRODUCT_GROUP_ROWS 16

/*
 * AVX2 multiplies only 32-bit factors. Stops at the first group of rows with a longer one, and
 * returns the number of rows done. "left" is not constant.
 */
static FLAKE_AVX2 int
multiply_short_factors(const int64 *left, FlakeOperand right, int count, int64 *result)
{
	const __m256i bias = _mm256_set1_epi64x(-(int64) PG_INT32_MIN);
	const __m256i high_half = _mm256_set1_epi64x(~(int64) PG_UINT32_MAX);
	const __m256i constant = _mm256_set1_epi64x(right.lanes[0]);
	int done = 0;

	for (; done + PRODUCT_GROUP_ROWS <= count; done += PRODUCT_GROUP_ROWS)
	{
		__m256i bits = _mm256_setzero_si256();

		for (Size offset = 0; offset < PRODUCT_GROUP_ROWS; offset += 4)
		{
			Size row = done + offset;
			__m256i first = _mm256_loadu_si256((const __m256i *) (left + row));
			__m256i second = right.constant
								 ? constant
								 : _mm256_loadu_si256((const __m256i *) (right.lanes + row));

			bits |= _mm256_add_epi64(first, bias) | _mm256_add_epi64(second, bias);
			_mm256_storeu_si256((__m256i *) (result + row), _mm256_mul_epi32(first, second));
		}
		if (!_mm256_testz_si256(bits, high_half))
			break;
	}
	return done;
}
#endif

bool
flake_lanes_multiply(FlakeOperand left, FlakeOperand right, int count, FlakeBounds bounds,
					 int64 *restrict result)
{
	int done = 0;
	int unchecked;

	if (left.constant && !right.constant)
		return flake_lanes_multiply(right, left, count, bounds, result);
#ifdef FLAKE_HAVE_AVX2
	if (flake_use_avx2 && !left.constant)
		done = multiply_short_factors(left.lanes, right, count, result);
#endif
#pragma GCC unroll 4
	for (int row = done; row < count; row++)
	{
		int64 product;

		if (unlikely(__builtin_mul_overflow(flake_operand_at(left, row),
											flake_operand_at(right, row), &product)))
			return false;
		result[row] = product;
	}

	/* The product of two 32-bit numbers is at most 2^62. */
	unchecked = bounds.high == PG_INT64_MAX && bounds.low <= -PG_INT64_MAX ? done : 0;
	return flake_lanes_within(flake_flat_operand(result + unchecked), count - unchecked, bounds);
}

/* A double holds the quotient of two 32-bit numbers too closely to cross an integer. */
static FLAKE_INLINE void
divide_as_doubles(const int64 *left, FlakeOperand right, int count, int64 *restrict result)
{
	for (int row = 0; row < count; row++)
		result[row] = (int32) ((double) (int32) left[row] / (int32) flake_operand_at(right, row));
}

/*
 * Multiplies by a reciprocal that is rounded up (Granlund and Montgomery, 1994). The divisor's
 * magnitude is at least 2.
 */
static FLAKE_INLINE void
divide_by_constant(const int64 *left, int64 divisor, int count, int64 *restrict result)
{
	int shift = pg_leftmost_one_pos64(flake_magnitude(divisor) - 1);
	uint64 reciprocal = (uint64) (((uint128) 1 << (64 + shift)) / flake_magnitude(divisor)) + 1;

	for (int row = 0; row < count; row++)
	{
		int64 sign = (left[row] ^ divisor) >> 63;
		uint64 high = (uint64) (((uint128) flake_magnitude(left[row]) * reciprocal) >> 64);

		result[row] = ((int64) (high >> shift) ^ sign) - sign;
	}
}

static FLAKE_INLINE bool
has_zero(FlakeOperand values, int count)
{
	int64 found = 0;

	for (int row = 0; row < (values.constant ? 1 : count); row++)
		found |= -(int64) (values.lanes[row] == 0);
	return found != 0;
}

static FLAKE_INLINE bool
divide_body(FlakeOperand left, FlakeOperand right, int count, FlakeBounds bounds, int64 *result)
{
	const FlakeBounds short_numbers = {-PG_INT32_MAX, PG_INT32_MAX};

	if (has_zero(right, count))
		return false;
	if (!left.constant && flake_lanes_within(right, count, short_numbers) &&
		flake_lanes_within(left, count, short_numbers))
		divide_as_doubles(left.lanes, right, count, result);
	else if (!left.constant && right.constant && flake_magnitude(right.lanes[0]) > 1)
		divide_by_constant(left.lanes, right.lanes[0], count, result);
	else
	{
		for (int row = 0; row < count; row++)
		{
			int64 dividend = flake_operand_at(left, row);
			int64 divisor = flake_operand_at(right, row);

			if (unlikely(dividend == PG_INT64_MIN && divisor == -1))
				return false;
			result[row] = dividend / divisor;
		}
	}
	return flake_lanes_within(flake_flat_operand(result), count, bounds);
}

DISPATCH_OPERATION(divide)

bool
flake_lanes_divide(FlakeOperand left, FlakeOperand right, int count, FlakeBounds bounds,
				   int64 *result)
{
	return divide(left, right, count, bounds, result);
}

/* A remainder is nearer to zero than its dividend, so it is always in bounds. */
bool
flake_lanes_remainder(FlakeOperand left, FlakeOperand right, int count, FlakeBounds bounds,
					  int64 *restrict result)
{
	if (!divide(left, right, count, flake_integer_bounds(64), result))
		return false;
	for (int row = 0; row < count; row++)
		result[row] = flake_operand_at(left, row) - result[row] * flake_operand_at(right, row);
	return true;
}

bool
flake_operand_scale(FlakeOperand *operand, int64 factor, int count, FlakeArena *arena)
{
	int64 *products;

	if (factor == 1)
		return true;
	if (operand->constant)
		count = 1;
	products = flake_arena_array(arena, int64, count);
	if (!flake_lanes_multiply(*operand, flake_constant_operand(&factor), count,
							  FLAKE_DECIMAL_BOUNDS, products))
		return false;
	operand->lanes = products;
	return true;
}
