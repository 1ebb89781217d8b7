/*
 * Kernels of real and double precision. The variant is the number of bits in the result.
 *
 * A real's lane is a double. Rounding a double sum, product or quotient of reals to a real gives
 * what real arithmetic does, because a double has more than twice the digits.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "src/scan/kernel/compare.h"

typedef enum Operation
{
	ADD,
	SUBTRACT,
	MULTIPLY,
	DIVIDE,
	NEGATE,
	ABSOLUTE,
	ROUND,
	TRUNCATE,
	FLOOR,
	CEILING,
	SIGN,
	SQUARE_ROOT
} Operation;

static FLAKE_INLINE double
apply(Operation operation, double left, double right)
{
	switch (operation)
	{
		case ADD:
			return left + right;
		case SUBTRACT:
			return left - right;
		case MULTIPLY:
			return left * right;
		case DIVIDE:
			return left / right;
		case NEGATE:
			return -left;
		case ABSOLUTE:
			return fabs(left);
		case ROUND:
			return rint(left);
		case TRUNCATE:
			return trunc(left);
		case FLOOR:
			return floor(left);
		case CEILING:
			return ceil(left);
		case SIGN:
			return (left > 0) - (left < 0);
		case SQUARE_ROOT:
			return sqrt(left);
	}
	pg_unreachable();
}

/* These two give all ones or zero, which the vectorizer combines more readily than booleans. */

static FLAKE_INLINE int64
infinite_mask(double value)
{
	return -(int64) (fabs(value) > DBL_MAX);
}

static FLAKE_INLINE int64
zero_mask(double value)
{
	return -(int64) (value == 0);
}

/* Not zero where PostgreSQL reports an overflow, an underflow or a division by zero. */
static FLAKE_INLINE int64
failure_mask(Operation operation, double left, double right, double result)
{
	int64 overflow = infinite_mask(result) & ~infinite_mask(left);
	int64 underflow = zero_mask(result) & ~zero_mask(left);

	if (operation == DIVIDE)
		return zero_mask(right) | overflow | (underflow & ~infinite_mask(right));
	overflow &= ~infinite_mask(right);
	return operation == MULTIPLY ? overflow | (underflow & ~zero_mask(right)) : overflow;
}

static FLAKE_INLINE bool
arithmetic_loop(FlakeKernelCall *call, Operation operation, bool real)
{
	int count = call->count;
	const double *left = call->args[0].floats;
	const double *right = call->args[1].floats;
	double *restrict result = flake_result_floats(call);
	int64 failed = 0;

	for (int row = 0; row < count; row++)
	{
		double value = apply(operation, left[row], right[row]);

		if (real)
			value = (float) value;
		failed |= failure_mask(operation, left[row], right[row], value);
		result[row] = value;
	}
	return failed == 0;
}

static FLAKE_INLINE bool
arithmetic(FlakeKernelCall *call, Operation operation)
{
	return call->variant == 32 ? arithmetic_loop(call, operation, true)
							   : arithmetic_loop(call, operation, false);
}

FLAKE_KERNEL(add, arithmetic(call, ADD))
FLAKE_KERNEL(subtract, arithmetic(call, SUBTRACT))
FLAKE_KERNEL(multiply, arithmetic(call, MULTIPLY))
FLAKE_KERNEL(divide, arithmetic(call, DIVIDE))

static FLAKE_INLINE bool
map(FlakeKernelCall *call, Operation operation)
{
	int count = call->count;
	const double *values = call->args[0].floats;
	double *restrict result = flake_result_floats(call);

	for (int row = 0; row < count; row++)
	{
		if (operation == SQUARE_ROOT && values[row] < 0)
			return false;
		result[row] = apply(operation, values[row], 0);
	}
	return true;
}

FLAKE_KERNEL(negate, map(call, NEGATE))
FLAKE_KERNEL(absolute, map(call, ABSOLUTE))
FLAKE_KERNEL(round_to_even, map(call, ROUND))
FLAKE_KERNEL(round_to_zero, map(call, TRUNCATE))
FLAKE_KERNEL(round_down, map(call, FLOOR))
FLAKE_KERNEL(round_up, map(call, CEILING))
FLAKE_KERNEL(sign, map(call, SIGN))
FLAKE_KERNEL(square_root, map(call, SQUARE_ROOT))

/* NaN equals itself and is greater than everything else. */
static FLAKE_INLINE bool
is_less(double left, double right)
{
	return !(left >= right) & !isnan(left);
}

static FLAKE_INLINE bool
compare_body(FlakeKernelCall *call)
{
	int count = call->count;
	int outcomes = call->variant;
	const double *left = call->args[0].floats;
	const double *right = call->args[1].floats;
	int64 *restrict result = flake_result_ints(call);

	for (int row = 0; row < count; row++)
		result[row] = flake_outcome_in(outcomes, is_less(left[row], right[row]),
									   is_less(right[row], left[row]));
	return true;
}

FLAKE_KERNEL(compare, compare_body(call))

static FLAKE_INLINE bool
to_real_body(FlakeKernelCall *call)
{
	int count = call->count;
	const double *values = call->args[0].floats;
	double *restrict result = flake_result_floats(call);
	int64 failed = 0;

	for (int row = 0; row < count; row++)
	{
		result[row] = (float) values[row];
		failed |= failure_mask(MULTIPLY, values[row], 1, result[row]);
	}
	return failed == 0;
}

static FLAKE_INLINE bool
from_integer_body(FlakeKernelCall *call)
{
	int count = call->count;
	bool real = call->variant == 32;
	const int64 *values = call->args[0].ints;
	double *restrict result = flake_result_floats(call);

	for (int row = 0; row < count; row++)
		result[row] = real ? (float) values[row] : (double) values[row];
	return true;
}

static FLAKE_INLINE bool
to_integer_body(FlakeKernelCall *call)
{
	int count = call->count;
	double limit = ldexp(1, call->variant - 1);
	const double *values = call->args[0].floats;
	int64 *restrict result = flake_result_ints(call);

	for (int row = 0; row < count; row++)
	{
		double rounded = rint(values[row]);

		if (unlikely(!(rounded >= -limit && rounded < limit)))
			return false;
		result[row] = (int64) rounded;
	}
	return true;
}

FLAKE_KERNEL(to_real, to_real_body(call))
FLAKE_KERNEL(from_integer, from_integer_body(call))
FLAKE_KERNEL(to_integer, to_integer_body(call))

static const FlakeKernelEntry entries[] = {
	{F_FLOAT4PL, add, 32},
	{F_FLOAT48PL, add, 64},
	{F_FLOAT84PL, add, 64},
	{F_FLOAT8PL, add, 64},
	{F_FLOAT4MI, subtract, 32},
	{F_FLOAT48MI, subtract, 64},
	{F_FLOAT84MI, subtract, 64},
	{F_FLOAT8MI, subtract, 64},
	{F_FLOAT4MUL, multiply, 32},
	{F_FLOAT48MUL, multiply, 64},
	{F_FLOAT84MUL, multiply, 64},
	{F_FLOAT8MUL, multiply, 64},
	{F_FLOAT4DIV, divide, 32},
	{F_FLOAT48DIV, divide, 64},
	{F_FLOAT84DIV, divide, 64},
	{F_FLOAT8DIV, divide, 64},

	FLAKE_COMPARISONS(F_FLOAT4, , compare, NULL),
	FLAKE_COMPARISONS(F_FLOAT48, , compare, NULL),
	FLAKE_COMPARISONS(F_FLOAT84, , compare, NULL),
	FLAKE_COMPARISONS(F_FLOAT8, , compare, NULL),

	{F_FLOAT4UM, negate},
	{F_FLOAT8UM, negate},
	{F_FLOAT4ABS, absolute},
	{F_FLOAT8ABS, absolute},
	{F_ABS_FLOAT4, absolute},
	{F_ABS_FLOAT8, absolute},
	{F_ROUND_FLOAT8, round_to_even},
	{F_TRUNC_FLOAT8, round_to_zero},
	{F_FLOOR_FLOAT8, round_down},
	{F_CEIL_FLOAT8, round_up},
	{F_CEILING_FLOAT8, round_up},
	{F_SIGN_FLOAT8, sign},
	{F_SQRT_FLOAT8, square_root},
	{F_DSQRT, square_root},

	{F_FLOAT8_FLOAT4, flake_kernel_identity},
	{F_FLOAT4_FLOAT8, to_real},
	{F_FLOAT4_INT2, from_integer, 32},
	{F_FLOAT4_INT4, from_integer, 32},
	{F_FLOAT4_INT8, from_integer, 32},
	{F_FLOAT8_INT2, from_integer, 64},
	{F_FLOAT8_INT4, from_integer, 64},
	{F_FLOAT8_INT8, from_integer, 64},
	{F_INT2_FLOAT4, to_integer, 16},
	{F_INT4_FLOAT4, to_integer, 32},
	{F_INT8_FLOAT4, to_integer, 64},
	{F_INT2_FLOAT8, to_integer, 16},
	{F_INT4_FLOAT8, to_integer, 32},
	{F_INT8_FLOAT8, to_integer, 64},
};

const FlakeKernelFamily flake_float_kernels = {entries, lengthof(entries), NULL};
