/*
 * Rounding a numeric, and the casts to and from it.
 */
#include "postgres.h"

#include <float.h>

#include "src/base/decimal.h"
#include "src/scan/kernel/family.h"
#include "src/scan/kernel/lanes.h"

/* A real holds every power of ten up to this one exactly, and a double all of ours. */
#define MAX_REAL_SCALE 10

typedef enum Rounding
{
	HALF_AWAY_FROM_ZERO,
	TOWARDS_ZERO,
	DOWN,
	UP
} Rounding;

/* Moves each value away from zero, so that a division towards zero rounds as asked. */
static FLAKE_INLINE bool
divide_rounding(FlakeKernelCall *call, int64 divisor, Rounding rounding)
{
	int count = call->count;
	int64 half = rounding == HALF_AWAY_FROM_ZERO ? divisor / 2 : 0;
	int64 if_positive = rounding == UP ? divisor - 1 : half;
	int64 if_negative = rounding == DOWN ? 1 - divisor : -half;
	FlakeBounds movable = {-PG_INT64_MAX - if_negative, PG_INT64_MAX - if_positive};
	const int64 *values = call->args[0].ints;
	int64 *restrict moved = flake_arena_array(call->arena, int64, count);

	if (!flake_lanes_within(flake_flat_operand(values), count, movable))
		return false;
	for (int row = 0; row < count; row++)
		moved[row] = values[row] + (values[row] < 0 ? if_negative : if_positive);
	return flake_lanes_divide(flake_flat_operand(moved), flake_constant_operand(&divisor), count,
							  flake_integer_bounds(64), flake_result_ints(call));
}

/* Keeps "decimals" digits after the point. A negative number clears digits before it. */
static FLAKE_INLINE bool
round_to(FlakeKernelCall *call, int64 decimals, Rounding rounding)
{
	int64 dropped = call->args[0].scale - decimals;
	FlakeOperand result = flake_flat_operand(call->args[0].ints);
	int64 appended = -dropped;

	if (decimals > FLAKE_MAX_SCALE || dropped > FLAKE_MAX_SCALE)
		return false;
	if (dropped > 0)
	{
		if (!divide_rounding(call, flake_powers_of_ten[dropped], rounding))
			return false;
		result.lanes = call->result.ints;
		appended = Max(-decimals, 0);
	}
	if (!flake_operand_scale(&result, flake_powers_of_ten[appended], call->count, call->arena))
		return false;
	call->result.ints = result.lanes;
	call->result.scale = (uint8) Max(decimals, 0);
	call->result.display_scales = NULL;
	return true;
}

FLAKE_KERNEL(round_to_integer, round_to(call, 0, call->variant))
FLAKE_KERNEL(round_to_decimals,
			 call->args[1].constant &&round_to(call, call->args[1].ints[0], call->variant))

static bool
result_within(const FlakeKernelCall *call, FlakeBounds bounds)
{
	return flake_lanes_within(flake_flat_operand(call->result.ints), call->count, bounds);
}

static FLAKE_INLINE bool
apply_type_modifier(FlakeKernelCall *call)
{
	int64 modifier = call->args[1].ints[0];
	int scale = flake_numeric_scale(modifier);
	int digits = flake_numeric_precision(modifier) + Max(-scale, 0);
	int64 largest;

	if (modifier < VARHDRSZ)
		return flake_kernel_identity(call);
	largest = digits > FLAKE_MAX_SCALE ? PG_INT64_MAX : flake_powers_of_ten[digits] - 1;
	return round_to(call, scale, HALF_AWAY_FROM_ZERO) &&
		   result_within(call, (FlakeBounds){-largest, largest});
}

FLAKE_KERNEL(constrain, call->args[1].constant &&apply_type_modifier(call))

/* The variant is the number of bits in the integer. */
FLAKE_KERNEL(to_integer, round_to(call, 0, HALF_AWAY_FROM_ZERO) &&
							 result_within(call, flake_integer_bounds(call->variant)))

static bool
from_integer_body(FlakeKernelCall *call)
{
	call->result.ints = call->args[0].ints;
	call->result.scale = 0;
	call->result.display_scales = NULL;
	return call->variant < 64 || result_within(call, FLAKE_DECIMAL_BOUNDS);
}

FLAKE_KERNEL(from_integer, from_integer_body(call))

/*
 * PostgreSQL prints the number and reads it as the nearest float. One division gives the same when
 * the float holds both of its operands exactly. The variant is the number of bits in the float.
 */
static FLAKE_INLINE bool
to_float_body(FlakeKernelCall *call)
{
	int count = call->count;
	bool real = call->variant == 32;
	int64 exact = INT64CONST(1) << (real ? FLT_MANT_DIG : DBL_MANT_DIG);
	double unit = (double) flake_powers_of_ten[call->args[0].scale];
	const int64 *values = call->args[0].ints;
	double *restrict result = flake_result_floats(call);

	if ((real && call->args[0].scale > MAX_REAL_SCALE) ||
		!flake_lanes_within(flake_flat_operand(values), count, (FlakeBounds){-exact, exact}))
		return false;

	/* AVX2 cannot convert, so a loop that did both would divide one lane at a time. */
	for (int row = 0; row < count; row++)
		result[row] = (double) values[row];
	for (int row = 0; row < count; row++)
		result[row] = real ? (float) (result[row] / unit) : result[row] / unit;
	return true;
}

FLAKE_KERNEL(to_float, to_float_body(call))

static const FlakeKernelEntry entries[] = {
	{F_ROUND_NUMERIC, round_to_integer, HALF_AWAY_FROM_ZERO},
	{F_TRUNC_NUMERIC, round_to_integer, TOWARDS_ZERO},
	{F_FLOOR_NUMERIC, round_to_integer, DOWN},
	{F_CEIL_NUMERIC, round_to_integer, UP},
	{F_CEILING_NUMERIC, round_to_integer, UP},
	{F_ROUND_NUMERIC_INT4, round_to_decimals, HALF_AWAY_FROM_ZERO},
	{F_TRUNC_NUMERIC_INT4, round_to_decimals, TOWARDS_ZERO},

	{F_NUMERIC_NUMERIC_INT4, constrain},
	{F_NUMERIC_INT2, from_integer, 16},
	{F_NUMERIC_INT4, from_integer, 32},
	{F_NUMERIC_INT8, from_integer, 64},
	{F_INT2_NUMERIC, to_integer, 16},
	{F_INT4_NUMERIC, to_integer, 32},
	{F_INT8_NUMERIC, to_integer, 64},
	{F_FLOAT4_NUMERIC, to_float, 32},
	{F_FLOAT8_NUMERIC, to_float, 64},
};

const FlakeKernelFamily flake_rounding_kernels = {entries, lengthof(entries), NULL};
