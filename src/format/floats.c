/*
 * The encodings of floats.
 *
 * Most stored floats were once short decimals. Dividing the digits by a power of ten rounds as
 * parsing them did, so it gives back the same bits. The encoder checks that for each value, and
 * lists the others as exceptions. Floats that are not decimals are stored as integers of their
 * bits.
 */
#include "postgres.h"

#include <math.h>

#include "src/base/cpu.h"
#include "src/base/decimal.h"
#include "src/format/floats.h"
#include "src/format/int_codec.h"

#define SAMPLE_VALUES 32
#define EXCEPTION_BITS 80

/* Adding this puts an integer below 2^51 into the low bits of a double; AVX2 has no conversion. */
#define ROUNDER 0x1.8p52
#define DIGITS_LIMIT 0x1p51

typedef struct Decimals
{
	int exponent;
	bool is_float4;
} Decimals;

static FLAKE_INLINE int64
digits_to_bits(int64 digits, double power, bool is_float4)
{
	int64 shifted = (int64) ((uint64) digits + flake_double_to_bits(ROUNDER));
	double value = (flake_bits_to_double(shifted) - ROUNDER) / power;

	return flake_double_to_bits(is_float4 ? (double) (float4) value : value);
}

static inline bool
bits_to_digits(int64 bits, Decimals form, int64 *digits)
{
	double power = (double) flake_powers_of_ten[form.exponent];
	double scaled = flake_bits_to_double(bits) * power;

	if (!(fabs(scaled) < DIGITS_LIMIT))
		return false;
	*digits = flake_double_to_bits(scaled + ROUNDER) - flake_double_to_bits(ROUNDER);
	return digits_to_bits(*digits, power, form.is_float4) == bits;
}

/* The bits that a sample takes in this form. */
static int
sample_cost(const int64 *bits, int count, Decimals form)
{
	FlakeBounds range = {PG_INT64_MAX, PG_INT64_MIN};
	int samples = Min(count, SAMPLE_VALUES);
	int exceptions = 0;

	for (int index = 0; index < samples; index++)
	{
		int64 digits;

		if (!bits_to_digits(bits[flake_sample_row(index, count)], form, &digits))
		{
			exceptions++;
			continue;
		}
		range.low = Min(range.low, digits);
		range.high = Max(range.high, digits);
	}
	if (exceptions == samples)
		return PG_INT32_MAX;
	return exceptions * EXCEPTION_BITS +
		   samples * (64 - __builtin_clzll((uint64) (range.high - range.low) | 1));
}

/* False if no exponent saves a quarter of the sample's bits. */
static bool
choose_exponent(const int64 *bits, int count, Decimals *form)
{
	int best_cost = Min(count, SAMPLE_VALUES) * (form->is_float4 ? 32 : 64) * 3 / 4;
	Decimals tried = *form;

	form->exponent = -1;
	for (tried.exponent = 0; tried.exponent <= FLAKE_MAX_SCALE; tried.exponent++)
	{
		int cost = sample_cost(bits, count, tried);

		if (cost < best_cost)
		{
			best_cost = cost;
			*form = tried;
		}
	}
	return form->exponent >= 0;
}

/* False, with nothing written, if the sample misled. */
static bool
encode_decimals(const int64 *bits, int count, Decimals form, FlakeOutput *buffer)
{
	int64 digits[FLAKE_BATCH_ROWS];
	int64 exceptions[FLAKE_BATCH_ROWS];
	int exception_count = 0;
	int64 filler = 0;

	for (int row = 0; row < count; row++)
	{
		if (bits_to_digits(bits[row], form, &digits[row]))
			filler = digits[row];
		else
			exceptions[exception_count++] = row;
	}
	if (exception_count > count / 2)
		return false;
	for (int index = 0; index < exception_count; index++)
		digits[exceptions[index]] = filler;

	flake_put_encoding(buffer, FLAKE_ENCODING_DECIMAL_FLOAT);
	flake_put_varint(buffer, form.exponent);
	flake_put_varint(buffer, form.is_float4);
	flake_integers_encode(digits, count, buffer);
	flake_exceptions_encode(bits, exceptions, exception_count, buffer);
	return true;
}

void
flake_floats_encode(const int64 *bits, int count, bool is_float4, FlakeOutput *buffer)
{
	Decimals form = {.is_float4 = is_float4};
	bool constant = memcmp(bits, bits + 1, (count - 1) * sizeof(int64)) == 0;

	if (constant || !choose_exponent(bits, count, &form) ||
		!encode_decimals(bits, count, form, buffer))
		flake_integers_encode(bits, count, buffer);
}

static FLAKE_INLINE bool
convert_loop(int64 *values, int count, Decimals form)
{
	double power = (double) flake_powers_of_ten[form.exponent];

	if (form.is_float4)
		for (int index = 0; index < count; index++)
			values[index] = digits_to_bits(values[index], power, true);
	else
		for (int index = 0; index < count; index++)
			values[index] = digits_to_bits(values[index], power, false);
	return true;
}

FLAKE_DISPATCH(bool, convert, (int64 * values, int count, Decimals form), (values, count, form),
			   convert_loop(values, count, form))

bool
flake_floats_decode(FlakeCursor *cursor, FlakePick pick, int64 *bits)
{
	Decimals form;

	if (!flake_take_encoding_if(cursor, FLAKE_ENCODING_DECIMAL_FLOAT))
		return flake_integers_decode(cursor, pick, bits);
	form.exponent = (int) flake_take_between(cursor, 0, FLAKE_MAX_SCALE);
	form.is_float4 = flake_take_between(cursor, 0, 1);
	flake_integers_decode(cursor, pick, bits);
	convert(bits, pick.count, form);
	flake_exceptions_apply(cursor, pick, bits);
	return false;
}
