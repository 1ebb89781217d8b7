/*
 * Arithmetic on numeric.
 *
 * A result that is too long for a 64-bit lane is worked out in 128 bits and returned as
 * FLAKE_BYTES. Most quotients are: PostgreSQL gives them at least 16 significant digits.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "src/base/cpu.h"
#include "src/base/decimal.h"
#include "src/scan/kernel/family.h"
#include "src/scan/kernel/lanes.h"
#include "src/scan/kernel/numeric.h"

/* PostgreSQL's numeric has digits in base 10000. */
#define DIGIT_DECIMALS 4
#define QUOTIENT_DECIMALS 16

/* A product prints the digits of both factors, any other result those of the longer operand. */
static void
combine_scales(FlakeKernelCall *call, bool product)
{
	const FlakeVector left = call->args[0];
	const FlakeVector right = call->args[1];
	int count = call->count;
	uint8 *restrict scales;

	call->result.scale = product ? left.scale + right.scale : Max(left.scale, right.scale);
	call->result.display_scales = NULL;
	if (left.display_scales == NULL && right.display_scales == NULL)
		return;
	scales = flake_arena_array(call->arena, uint8, count);
	for (int row = 0; row < count; row++)
	{
		uint8 first = flake_vector_display_scale(&left, row);
		uint8 second = flake_vector_display_scale(&right, row);

		scales[row] = product ? first + second : Max(first, second);
	}
	call->result.display_scales = scales;
}

static bool
at_common_scale(FlakeKernelCall *call, FlakeLanesOperation *operation)
{
	FlakeOperand operands[2];

	combine_scales(call, false);
	for (int arg = 0; arg < 2; arg++)
	{
		int64 factor = flake_powers_of_ten[call->result.scale - call->args[arg].scale];

		operands[arg] = flake_operand(&call->args[arg]);
		if (!flake_operand_scale(&operands[arg], factor, call->count, call->arena))
			return false;
	}
	return operation(operands[0], operands[1], call->count, FLAKE_DECIMAL_BOUNDS,
					 flake_result_ints(call));
}

FLAKE_KERNEL(add, at_common_scale(call, flake_lanes_add))
FLAKE_KERNEL(subtract, at_common_scale(call, flake_lanes_subtract))
FLAKE_KERNEL(modulo, at_common_scale(call, flake_lanes_remainder))

static void
set_wide_result(FlakeKernelCall *call, const FlakeString *strings)
{
	call->result.kind = FLAKE_BYTES;
	call->result.scale = 0;
	call->result.display_scales = NULL;
	call->result.strings = strings;
}

static bool
multiply_short(FlakeKernelCall *call)
{
	combine_scales(call, true);
	return call->result.scale <= FLAKE_MAX_SCALE &&
		   flake_lanes_multiply(flake_operand(&call->args[0]), flake_operand(&call->args[1]),
								call->count, FLAKE_DECIMAL_BOUNDS, flake_result_ints(call));
}

static bool
multiply(FlakeKernelCall *call)
{
	FlakeString *strings;

	if (multiply_short(call) || flake_kernel_retry(call, multiply_short))
		return true;
	strings = flake_arena_array(call->arena, FlakeString, call->count);
	for (int row = 0; row < call->count; row++)
		strings[row] = flake_decimal_bytes(
			(int128) call->args[0].ints[row] * call->args[1].ints[row], call->result.scale,
			flake_vector_display_scale(&call->result, row), call->arena);
	set_wide_result(call, strings);
	return true;
}

/* The first digit of a number in base 10000, which counts 10000^weight. Both are 0 for zero. */
typedef struct LeadingDigit
{
	int weight;
	uint64 digit;
} LeadingDigit;

static FLAKE_INLINE LeadingDigit
leading_digit(uint128 wide, int scale)
{
	uint64 magnitude;
	int exponent;
	int weight;
	int shift;

	if (wide == 0)
		return (LeadingDigit){0, 0};
	for (; wide > PG_INT64_MAX; scale -= 3 * DIGIT_DECIMALS)
		wide /= flake_powers_of_ten[3 * DIGIT_DECIMALS];
	magnitude = (uint64) wide;

	/* 1233 / 4096 is just below the logarithm of 2, so the estimate is right or one too high. */
	exponent = (pg_leftmost_one_pos64(magnitude) + 1) * 1233 / 4096;
	exponent -= magnitude < (uint64) flake_powers_of_ten[exponent];
	exponent -= scale;
	weight = (exponent < 0 ? exponent - (DIGIT_DECIMALS - 1) : exponent) / DIGIT_DECIMALS;
	shift = weight * DIGIT_DECIMALS + scale;
	return (LeadingDigit){weight, shift >= 0 ? magnitude / flake_powers_of_ten[shift]
											 : magnitude * flake_powers_of_ten[-shift]};
}

/* PostgreSQL's rule: 16 digits after the estimated first one, and no fewer than an operand has. */
static int
quotient_scale(LeadingDigit dividend, LeadingDigit divisor, int operand_scale)
{
	int weight = dividend.weight - divisor.weight - (dividend.digit <= divisor.digit);

	return Max(QUOTIENT_DECIMALS - weight * DIGIT_DECIMALS, operand_scale);
}

bool
flake_divide_decimals(const FlakeVector *left, const FlakeVector *right, int row, int128 *quotient,
					  int *scale)
{
	int128 dividend = flake_magnitude(left->ints[row]);
	int128 divisor = flake_magnitude(right->ints[row]);
	int exponent;

	*scale = quotient_scale(
		leading_digit(dividend, left->scale), leading_digit(divisor, right->scale),
		Max(flake_vector_display_scale(left, row), flake_vector_display_scale(right, row)));
	exponent = *scale + right->scale - left->scale;
	if (divisor == 0 || *scale > FLAKE_MAX_WIDE_SCALE ||
		!flake_decimal_rescale_wide(exponent >= 0 ? &dividend : &divisor, abs(exponent)))
		return false;
	*quotient = (int128) (((uint128) dividend + (uint128) divisor / 2) / (uint128) divisor);
	if ((left->ints[row] < 0) != (right->ints[row] < 0))
		*quotient = -*quotient;
	return true;
}

/* How many digits a remainder of this divisor can take on without overflow. */
static int
digits_per_step(uint128 divisor)
{
	int spare_bits = divisor >> 64 ? 63 - pg_leftmost_one_pos64((uint64) (divisor >> 64)) : 64;

	return Min(spare_bits * 3 / 10, FLAKE_MAX_SCALE);
}

bool
flake_divide_wide(FlakeWide left, FlakeWide right, FlakeWide *result)
{
	uint128 dividend = flake_wide_magnitude(left);
	uint128 divisor = flake_wide_magnitude(right);
	int scale = quotient_scale(leading_digit(dividend, left.scale),
							   leading_digit(divisor, right.scale), Max(left.scale, right.scale));
	int step = digits_per_step(divisor);
	int128 quotient;
	uint128 remainder;

	if (divisor == 0 || step == 0 || scale > FLAKE_MAX_WIDE_SCALE)
		return false;
	quotient = (int128) (dividend / divisor);
	remainder = dividend - quotient * divisor;
	for (int digits = scale + right.scale - left.scale; digits > 0; digits -= step)
	{
		int64 unit = flake_powers_of_ten[Min(digits, step)];
		uint128 next = remainder * unit / divisor;

		remainder = remainder * unit - next * divisor;
		if (__builtin_mul_overflow(quotient, unit, &quotient) ||
			__builtin_add_overflow(quotient, next, &quotient))
			return false;
	}
	if (__builtin_add_overflow(quotient, (int) (remainder >= divisor - remainder), &quotient))
		return false;
	*result = (FlakeWide){(left.value < 0) != (right.value < 0) ? -quotient : quotient, scale};
	return true;
}

static bool
divide(FlakeKernelCall *call)
{
	FlakeString *strings = flake_arena_array(call->arena, FlakeString, call->count);
	FlakeString zero = flake_decimal_bytes(0, 0, 0, call->arena);

	for (int row = 0; row < call->count; row++)
	{
		int128 quotient;
		int scale;

		if (flake_vector_is_null(&call->result, row))
			strings[row] = zero;
		else if (flake_divide_decimals(&call->args[0], &call->args[1], row, &quotient, &scale))
			strings[row] = flake_decimal_bytes(quotient, scale, scale, call->arena);
		else
			return false;
	}
	set_wide_result(call, strings);
	return true;
}

typedef enum SignOperation
{
	NEGATE,
	ABSOLUTE,
	SIGN
} SignOperation;

static FLAKE_INLINE bool
map_sign(FlakeKernelCall *call, SignOperation operation)
{
	int count = call->count;
	const int64 *values = call->args[0].ints;
	int64 *restrict result = flake_result_ints(call);

	for (int row = 0; row < count; row++)
	{
		if (operation == SIGN)
			result[row] = (int64) (values[row] > 0) - (int64) (values[row] < 0);
		else
			result[row] = operation == NEGATE || values[row] < 0 ? -values[row] : values[row];
	}
	call->result.scale = operation == SIGN ? 0 : call->args[0].scale;
	call->result.display_scales = operation == SIGN ? NULL : call->args[0].display_scales;
	return true;
}

FLAKE_KERNEL(negate, map_sign(call, NEGATE))
FLAKE_KERNEL(absolute, map_sign(call, ABSOLUTE))
FLAKE_KERNEL(sign, map_sign(call, SIGN))

static const FlakeKernelEntry entries[] = {
	{F_NUMERIC_ADD, add},		{F_NUMERIC_SUB, subtract}, {F_NUMERIC_MUL, multiply},
	{F_NUMERIC_DIV, divide},	{F_NUMERIC_MOD, modulo},   {F_MOD_NUMERIC_NUMERIC, modulo},
	{F_NUMERIC_UMINUS, negate}, {F_NUMERIC_ABS, absolute}, {F_ABS_NUMERIC, absolute},
	{F_SIGN_NUMERIC, sign},
};

const FlakeKernelFamily flake_numeric_kernels = {entries, lengthof(entries), NULL};
