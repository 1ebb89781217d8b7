/*
 * numeric in 128 bits, for values too long for a lane, such as most quotients. Each row has its own
 * scale, which is the number of digits that it prints.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "src/base/decimal.h"
#include "src/scan/kernel/compare.h"
#include "src/scan/kernel/numeric.h"

/* A double's significand times this power of ten still fits. */
#define MOST_FLOAT_SCALE 22

/* False declines. */
typedef bool (*Operation)(const FlakeKernelCall *call, int row, FlakeWide *result);

static FLAKE_INLINE bool
read_wide(const FlakeVector *vector, int row, FlakeWide *wide)
{
	if (vector->kind == FLAKE_BYTES)
		return flake_decimal_parse_wide(vector->strings[row], &wide->value, &wide->scale);
	*wide = (FlakeWide){vector->ints[row], flake_vector_display_scale(vector, row)};
	if (wide->scale != vector->scale)
		wide->value = vector->ints[row] / flake_powers_of_ten[vector->scale - wide->scale];
	return true;
}

static FLAKE_INLINE bool
raise_scale(FlakeWide *wide, int scale)
{
	int digits = scale - wide->scale;

	wide->scale = Max(scale, wide->scale);
	return digits <= 0 || flake_decimal_rescale_wide(&wide->value, digits);
}

static FLAKE_INLINE bool
to_one_scale(FlakeWide *left, FlakeWide *right)
{
	return raise_scale(left, right->scale) && raise_scale(right, left->scale);
}

static FLAKE_INLINE bool
read_both(const FlakeKernelCall *call, int row, FlakeWide *left, FlakeWide *right)
{
	return read_wide(&call->args[0], row, left) && read_wide(&call->args[1], row, right);
}

/* The right side is often a constant, which is then read once. */
static bool
compare(FlakeKernelCall *call)
{
	int64 *result = flake_result_ints(call);
	bool knows_right = false;
	FlakeWide right = {0};

	for (int row = 0; row < call->count; row++)
	{
		FlakeWide left;

		result[row] = 0;
		if (flake_vector_is_null(&call->result, row))
			continue;
		if (!read_wide(&call->args[0], row, &left) ||
			!(knows_right || read_wide(&call->args[1], row, &right)) ||
			!to_one_scale(&left, &right))
			return false;
		knows_right = call->args[1].constant;
		result[row] =
			flake_outcome_in(call->variant, left.value < right.value, right.value < left.value);
	}
	return true;
}

/* False, with the result unchanged, if a value does not fit a lane. */
static bool
set_short_result(FlakeKernelCall *call, const FlakeWide *values, int scale)
{
	int64 *lanes = flake_arena_array(call->arena, int64, call->count);
	uint8 *scales = flake_arena_array(call->arena, uint8, call->count);
	bool mixed = false;

	for (int row = 0; row < call->count; row++)
	{
		FlakeWide wide = values[row];

		if (!raise_scale(&wide, scale) || wide.value > PG_INT64_MAX || wide.value <= PG_INT64_MIN)
			return false;
		lanes[row] = (int64) wide.value;
		scales[row] = (uint8) values[row].scale;
		mixed |= scales[row] != scale && !flake_vector_is_null(&call->result, row);
	}
	call->result.ints = lanes;
	call->result.scale = (uint8) scale;
	call->result.display_scales = mixed ? scales : NULL;
	return true;
}

static FLAKE_INLINE bool
map_rows(FlakeKernelCall *call, Operation operation)
{
	FlakeWide *values = (FlakeWide *) flake_aligned_lanes(call, sizeof(FlakeWide));
	FlakeString *strings;
	int scale = 0;

	for (int row = 0; row < call->count; row++)
	{
		values[row] = (FlakeWide){0};
		if (!flake_vector_is_null(&call->result, row) && !operation(call, row, &values[row]))
			return false;
		scale = Max(scale, values[row].scale);
	}
	if (scale > FLAKE_MAX_WIDE_SCALE)
		return false;
	if (scale <= FLAKE_MAX_SCALE && set_short_result(call, values, scale))
		return true;
	call->result.kind = FLAKE_BYTES;
	strings = flake_result_strings(call);
	for (int row = 0; row < call->count; row++)
		strings[row] = flake_decimal_bytes(values[row].value, values[row].scale, values[row].scale,
										   call->arena);
	return true;
}

/* The variant is true for a difference. */
static FLAKE_INLINE bool
add_row(const FlakeKernelCall *call, int row, FlakeWide *result)
{
	FlakeWide right;

	return read_both(call, row, result, &right) && to_one_scale(result, &right) &&
		   !(call->variant ? __builtin_sub_overflow(result->value, right.value, &result->value)
						   : __builtin_add_overflow(result->value, right.value, &result->value));
}

static FLAKE_INLINE bool
multiply_row(const FlakeKernelCall *call, int row, FlakeWide *result)
{
	FlakeWide right;

	if (!read_both(call, row, result, &right))
		return false;
	result->scale += right.scale;
	return !__builtin_mul_overflow(result->value, right.value, &result->value);
}

static FLAKE_INLINE bool
divide_row(const FlakeKernelCall *call, int row, FlakeWide *result)
{
	FlakeWide left;
	FlakeWide right;

	return read_both(call, row, &left, &right) && flake_divide_wide(left, right, result);
}

/* The variant is true for the absolute value. */
static FLAKE_INLINE bool
negate_row(const FlakeKernelCall *call, int row, FlakeWide *result)
{
	if (!read_wide(&call->args[0], row, result))
		return false;
	result->value = call->variant && result->value > 0 ? result->value : -result->value;
	return true;
}

/* Half away from zero. */
static FLAKE_INLINE bool
round_to(const FlakeKernelCall *call, int row, int64 scale, FlakeWide *result)
{
	int128 unit = 1;
	uint128 magnitude;

	if (scale < 0 || scale > FLAKE_MAX_WIDE_SCALE || !read_wide(&call->args[0], row, result))
		return false;
	if (scale >= result->scale)
		return raise_scale(result, (int) scale);
	flake_decimal_rescale_wide(&unit, result->scale - (int) scale);
	magnitude = (flake_wide_magnitude(*result) + (uint128) unit / 2) / (uint128) unit;
	*result =
		(FlakeWide){result->value < 0 ? -(int128) magnitude : (int128) magnitude, (int) scale};
	return true;
}

static FLAKE_INLINE bool
round_row(const FlakeKernelCall *call, int row, FlakeWide *result)
{
	return round_to(call, row, call->args[1].lanes ? call->args[1].ints[row] : 0, result);
}

static FLAKE_INLINE bool
constrain_row(const FlakeKernelCall *call, int row, FlakeWide *result)
{
	int64 modifier = call->args[1].ints[row];
	int128 beyond = 1;

	return modifier >= VARHDRSZ && round_to(call, row, flake_numeric_scale(modifier), result) &&
		   flake_decimal_rescale_wide(&beyond, flake_numeric_precision(modifier)) &&
		   result->value < beyond && result->value > -beyond;
}

/* significand * 2^-shift * 10^scale, rounded half to even as printf() does, and rounded down. */
static FLAKE_INLINE int64
scale_float(int64 significand, int shift, int scale, int64 *rounded_down)
{
	int128 product = significand;
	int128 half = (int128) 1 << (shift - 1);

	flake_decimal_rescale_wide(&product, scale);
	*rounded_down = (int64) (product >> shift);
	return (int64) ((product + half - 1 + (*rounded_down & 1)) >> shift);
}

/* PostgreSQL prints as many significant digits as the variant says, without trailing zeros. */
static FLAKE_INLINE bool
from_float_row(const FlakeKernelCall *call, int row, FlakeWide *result)
{
	double value = call->args[0].floats[row];
	int exponent;
	int64 significand;
	int64 rounded_down;
	int64 digits;
	int scale;

	if (value == 0 || !(fabs(value) < (double) flake_powers_of_ten[call->variant]))
		return value == 0;
	significand =
		(int64) (frexp(fabs(value), &exponent) * (double) (INT64CONST(1) << DBL_MANT_DIG));

	/* The first digit is where its power of two suggests, or one place higher. */
	scale = call->variant - 1 - (int) floor((exponent - 1) * M_LN2 / M_LN10);
	if (scale > MOST_FLOAT_SCALE)
		return false;
	digits = scale_float(significand, DBL_MANT_DIG - exponent, scale, &rounded_down);
	if (rounded_down >= flake_powers_of_ten[call->variant])
		digits = scale_float(significand, DBL_MANT_DIG - exponent, --scale, &rounded_down);
	for (; scale > 0 && digits % 10 == 0; scale--)
		digits /= 10;
	*result = (FlakeWide){value < 0 ? -digits : digits, scale};
	return true;
}

static bool
add(FlakeKernelCall *call)
{
	return map_rows(call, add_row);
}

static bool
multiply(FlakeKernelCall *call)
{
	return map_rows(call, multiply_row);
}

static bool
divide(FlakeKernelCall *call)
{
	return map_rows(call, divide_row);
}

static bool
negate(FlakeKernelCall *call)
{
	return map_rows(call, negate_row);
}

static bool
round_half_away(FlakeKernelCall *call)
{
	return map_rows(call, round_row);
}

static bool
constrain(FlakeKernelCall *call)
{
	return map_rows(call, constrain_row);
}

static bool
from_float(FlakeKernelCall *call)
{
	return map_rows(call, from_float_row);
}

static const FlakeKernelEntry entries[] = {
	FLAKE_COMPARISONS(F_NUMERIC_, , compare, NULL),
	{F_NUMERIC_ADD, add, false},
	{F_NUMERIC_SUB, add, true},
	{F_NUMERIC_MUL, multiply},
	{F_NUMERIC_DIV, divide},
	{F_NUMERIC_UMINUS, negate, false},
	{F_NUMERIC_ABS, negate, true},
	{F_ABS_NUMERIC, negate, true},
	{F_ROUND_NUMERIC, round_half_away},
	{F_ROUND_NUMERIC_INT4, round_half_away},
	{F_NUMERIC_NUMERIC_INT4, constrain},
	{F_NUMERIC_FLOAT4, from_float, FLT_DIG},
	{F_NUMERIC_FLOAT8, from_float, DBL_DIG},
};

const FlakeKernelEntry *
flake_wide_kernel_find(Oid function)
{
	for (Size index = 0; index < lengthof(entries); index++)
	{
		if (entries[index].function == function)
			return &entries[index];
	}
	return NULL;
}
