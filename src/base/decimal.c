/*
 * numeric as a scaled integer.
 *
 * PostgreSQL keeps the layout of numeric private, but pg_upgrade depends on it never changing: a
 * 16-bit header (and a 16-bit weight in the long form), then digits in base 10000, the first of
 * which counts 10000^weight. There are no leading or trailing zero digits.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "port/pg_bswap.h"

#include "src/base/decimal.h"

#define DIGIT_BASE 10000
#define DIGIT_DECIMALS 4

#define FORM_MASK 0xC000
#define FORM_LONG_NEGATIVE 0x4000
#define FORM_SHORT 0x8000
#define FORM_SPECIAL 0xC000
#define SPECIAL_POSITIVE_INFINITY 0xD000
#define SPECIAL_NEGATIVE_INFINITY 0xF000
#define LONG_SCALE_MASK 0x3FFF
#define SHORT_NEGATIVE 0x2000
#define SHORT_SCALE_SHIFT 7
#define SHORT_SCALE_MASK 0x3F
#define SHORT_WEIGHT_NEGATIVE 0x40
#define SHORT_WEIGHT_MASK 0x3F

/* The first byte of a sort key. */
typedef enum NumberClass
{
	CLASS_NEGATIVE_INFINITY,
	CLASS_NEGATIVE,
	CLASS_ZERO,
	CLASS_POSITIVE,
	CLASS_POSITIVE_INFINITY,
	CLASS_NAN
} NumberClass;

const FlakeType flake_numeric_type = {NUMERICOID, -1, FLAKE_DECIMAL};

const int64 flake_powers_of_ten[FLAKE_MAX_SCALE + 1] = {
	1,
	10,
	100,
	1000,
	10000,
	100000,
	1000000,
	10000000,
	100000000,
	1000000000,
	10000000000,
	100000000000,
	1000000000000,
	10000000000000,
	100000000000000,
	1000000000000000,
	10000000000000000,
	100000000000000000,
	1000000000000000000,
};

/* The last digit's value in units of the display scale, when its low decimals lie past that. */
static inline uint32
cut_digit(uint32 digit, int decimals)
{
	return decimals == 1 ? digit / 10 : decimals == 2 ? digit / 100 : digit / 1000;
}

/* The digits of a finite numeric, of which the last counts 10^shift units of its display scale. */
typedef struct Digits
{
	const char *first;
	int count;
	int shift;
	bool negative;
} Digits;

static inline bool
find_digits(FlakeString numeric, Digits *digits, int *scale)
{
	int words = (int) (numeric.length / sizeof(uint16));
	uint16 header = words > 0 ? flake_load16(numeric.data) : FORM_SPECIAL;
	int first = (header & FORM_SHORT) ? 1 : 2;
	int weight;

	if ((header & FORM_MASK) == FORM_SPECIAL || words < first)
		return false;
	if (header & FORM_SHORT)
	{
		digits->negative = (header & SHORT_NEGATIVE) != 0;
		*scale = (header >> SHORT_SCALE_SHIFT) & SHORT_SCALE_MASK;
		weight = (header & SHORT_WEIGHT_MASK) - (header & SHORT_WEIGHT_NEGATIVE);
	}
	else
	{
		digits->negative = (header & FORM_MASK) == FORM_LONG_NEGATIVE;
		*scale = header & LONG_SCALE_MASK;
		weight = (int16) flake_load16(numeric.data + sizeof(uint16));
	}
	digits->first = numeric.data + first * sizeof(uint16);
	digits->count = words - first;
	digits->shift = words == first ? 0 : (weight - (digits->count - 1)) * DIGIT_DECIMALS + *scale;
	return digits->shift > -DIGIT_DECIMALS;
}

/* Also sets what the digits before it must be multiplied by. */
static inline uint32
digit_at(const Digits *digits, int index, int64 *base)
{
	uint32 digit = flake_load16(digits->first + index * sizeof(uint16));

	*base = DIGIT_BASE;
	if (index < digits->count - 1 || digits->shift >= 0)
		return digit;
	*base = flake_powers_of_ten[DIGIT_DECIMALS + digits->shift];
	return cut_digit(digit, -digits->shift);
}

bool
flake_decimal_parse(FlakeString numeric, int64 *value, int *scale)
{
	Digits digits;
	int64 result = 0;

	if (!find_digits(numeric, &digits, scale) || *scale > FLAKE_MAX_SCALE ||
		digits.shift > FLAKE_MAX_SCALE)
		return false;
	for (int index = 0; index < digits.count; index++)
	{
		int64 base;
		int64 digit = digit_at(&digits, index, &base);

		if (__builtin_mul_overflow(result, base, &result) ||
			__builtin_add_overflow(result, digit, &result))
			return false;
	}
	if (digits.shift > 0 && !flake_decimal_rescale(result, digits.shift, &result))
		return false;
	*value = digits.negative ? -result : result;
	return true;
}

bool
flake_decimal_parse_wide(FlakeString numeric, int128 *value, int *scale)
{
	Digits digits;
	int128 result = 0;

	if (!find_digits(numeric, &digits, scale) || *scale > FLAKE_MAX_WIDE_SCALE ||
		digits.count * DIGIT_DECIMALS > FLAKE_MAX_WIDE_SCALE)
		return false;
	for (int index = 0; index < digits.count; index++)
	{
		int64 base;
		uint32 digit = digit_at(&digits, index, &base);

		result = result * base + digit;
	}
	if (digits.shift > 0 && !flake_decimal_rescale_wide(&result, digits.shift))
		return false;
	*value = digits.negative ? -result : result;
	return true;
}

uint32
flake_decimal_format(int128 value, int scale, int display_scale, char *buffer)
{
	uint16 words[FLAKE_NUMERIC_BYTES / sizeof(uint16)];
	int first = lengthof(words);
	int end = lengthof(words);
	int weight = -(scale + DIGIT_DECIMALS - 1) / DIGIT_DECIMALS - 1;
	int odd_decimals = scale % DIGIT_DECIMALS;
	uint128 wide = value < 0 ? -(uint128) value : (uint128) value;
	uint64 narrow;

	/* The last digit is filled up with zeros, so that the point falls between two digits. */
	if (odd_decimals != 0)
	{
		uint32 base = (uint32) flake_powers_of_ten[odd_decimals];
		uint128 rest = (wide >> 64) ? wide / base : (uint64) wide / base;

		words[--first] = (uint16) (wide - rest * base) * (DIGIT_BASE / base);
		wide = rest;
	}
	for (; wide >> 64; wide /= DIGIT_BASE)
		words[--first] = (uint16) (wide % DIGIT_BASE);
	for (narrow = (uint64) wide; narrow != 0; narrow /= DIGIT_BASE)
		words[--first] = (uint16) (narrow % DIGIT_BASE);

	weight += end - first;
	while (end > first && words[end - 1] == 0)
		end--;
	if (end == first)
		weight = 0;
	words[--first] = FORM_SHORT | (value < 0 ? SHORT_NEGATIVE : 0) |
					 (display_scale << SHORT_SCALE_SHIFT) |
					 (weight & (SHORT_WEIGHT_NEGATIVE | SHORT_WEIGHT_MASK));
	memcpy(buffer, words + first, (end - first) * sizeof(uint16));
	return (end - first) * sizeof(uint16);
}

static NumberClass
classify(uint16 header, bool has_digits)
{
	if ((header & FORM_MASK) == FORM_SPECIAL)
		return header == SPECIAL_POSITIVE_INFINITY	 ? CLASS_POSITIVE_INFINITY
			   : header == SPECIAL_NEGATIVE_INFINITY ? CLASS_NEGATIVE_INFINITY
													 : CLASS_NAN;
	if (!has_digits)
		return CLASS_ZERO;
	return header & (header & FORM_SHORT ? SHORT_NEGATIVE : FORM_LONG_NEGATIVE) ? CLASS_NEGATIVE
																				: CLASS_POSITIVE;
}

/* The class, then the weight, each digit plus 1 and a 0, all inverted for a negative number. */
FlakeString
flake_numeric_sort_key(FlakeString numeric, FlakeArena *arena)
{
	uint16 header = flake_load16(numeric.data);
	uint32 first = (header & FORM_SHORT ? 1 : 2) * sizeof(uint16);
	NumberClass class = classify(header, numeric.length > first);
	uint16 flip = class == CLASS_NEGATIVE ? PG_UINT16_MAX : 0;
	uint16 *words = flake_arena_alloc(arena, numeric.length + 2 * sizeof(uint16));
	char *start = (char *) words + 1;
	uint32 count = 1;
	int weight;

	*start = (char) class;
	if (class != CLASS_NEGATIVE && class != CLASS_POSITIVE)
		return (FlakeString){start, 1};
	weight = header & FORM_SHORT ? (header & SHORT_WEIGHT_MASK) - (header & SHORT_WEIGHT_NEGATIVE)
								 : (int16) flake_load16(numeric.data + sizeof(uint16));
	words[count++] = pg_hton16((uint16) (weight - PG_INT16_MIN) ^ flip);
	for (uint32 offset = first; offset < numeric.length; offset += sizeof(uint16))
		words[count++] = pg_hton16((flake_load16(numeric.data + offset) + 1) ^ flip);
	words[count++] = flip;
	return (FlakeString){start, count * sizeof(uint16) - 1};
}

bool
flake_vector_to_decimal(FlakeVector *vector, int count, FlakeArena *arena)
{
	int64 *values;
	uint8 *scales;
	int largest = 0;
	bool mixed = false;

	if (vector->kind == FLAKE_DECIMAL)
		return true;
	values = flake_arena_array(arena, int64, count);
	scales = flake_arena_array(arena, uint8, count);
	for (int row = 0; row < count; row++)
	{
		int scale = 0;

		values[row] = 0;
		if (!flake_vector_is_null(vector, row) &&
			!flake_decimal_parse(flake_vector_string(vector, row), &values[row], &scale))
			return false;
		scales[row] = (uint8) scale;
		largest = Max(largest, scale);
	}
	for (int row = 0; row < count; row++)
	{
		if (scales[row] == largest || flake_vector_is_null(vector, row))
			continue;
		if (!flake_decimal_rescale(values[row], largest - scales[row], &values[row]))
			return false;
		mixed = true;
	}
	*vector = (FlakeVector){.kind = FLAKE_DECIMAL,
							.constant = vector->constant,
							.scale = (uint8) largest,
							.nulls = vector->nulls,
							.display_scales = mixed ? scales : NULL,
							.ints = values};
	return true;
}

void
flake_vector_to_numeric_bytes(FlakeVector *vector, int count, FlakeArena *arena)
{
	FlakeString *strings;

	if (vector->kind == FLAKE_BYTES)
		return;
	strings = flake_arena_array(arena, FlakeString, count);
	for (int row = 0; row < count; row++)
		strings[row] = flake_decimal_bytes(vector->ints[row], vector->scale,
										   flake_vector_display_scale(vector, row), arena);
	*vector = (FlakeVector){.kind = FLAKE_BYTES,
							.constant = vector->constant,
							.nulls = vector->nulls,
							.strings = strings};
}
