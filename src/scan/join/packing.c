/*
 * Packing integer keys into a word.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"

#include "src/base/cpu.h"
#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/scan/join/packing.h"

#define UNKNOWN_SCALE (-1)

struct FlakeKeyRange
{
	bool is_integer;
	int scale; /* of a numeric key */

	/* Empty while low > high. */
	int64 low;
	int64 high;
};

FlakeKeyRange *
flake_key_ranges_create(const FlakeJoinKeys *keys)
{
	FlakeKeyRange *ranges = palloc(sizeof(FlakeKeyRange) * keys->count);

	for (int key = 0; key < keys->count; key++)
	{
		FlakeEquality equality = keys->sides[FLAKE_BUILD][key].equality;

		ranges[key] =
			(FlakeKeyRange){equality == FLAKE_EQUALITY_WORD || equality == FLAKE_EQUALITY_NUMERIC,
							UNKNOWN_SCALE, PG_INT64_MAX, PG_INT64_MIN};
	}
	return ranges;
}

/* It may fit only once its trailing zeros are gone. */
static bool
parse_numeric(FlakeString numeric, int64 *value, int *scale, FlakeArena *arena)
{
	Datum trimmed;
	bool fits;

	if (flake_decimal_parse(numeric, value, scale))
		return true;
	trimmed = DirectFunctionCall1(numeric_trim_scale,
								  flake_bytes_datum(&flake_numeric_type, numeric, arena));
	fits = flake_decimal_parse(flake_datum_bytes(&flake_numeric_type, trimmed), value, scale);
	pfree(DatumGetPointer(trimmed));
	return fits;
}

/* False if no integer at that scale equals it. */
static bool
scaled_value(const FlakeVector *numerics, int row, int scale, int64 *value, FlakeArena *arena)
{
	int own_scale = numerics->scale;
	int64 divisor;

	if (numerics->kind == FLAKE_DECIMAL)
		*value = numerics->ints[row];
	else if (!parse_numeric(flake_vector_string(numerics, row), value, &own_scale, arena))
		return false;
	if (own_scale <= scale)
		return flake_decimal_rescale(*value, scale - own_scale, value);
	divisor = flake_powers_of_ten[own_scale - scale];
	if (*value % divisor != 0)
		return false;
	*value /= divisor;
	return true;
}

/* A numeric that does not fit the range's scale becomes NULL, and clears "all_fit". */
static FlakeVector
as_integers(const FlakeKeyRange *range, const FlakeVector *key, int count, bool *all_fit,
			FlakeArena *arena)
{
	int64 *values;
	bool *nulls;

	if (key->kind == FLAKE_INT || (key->kind == FLAKE_DECIMAL && key->scale == range->scale))
		return *key;
	values = flake_arena_zeroed(arena, sizeof(int64) * count);
	nulls = flake_arena_array(arena, bool, count);
	for (int row = 0; row < count; row++)
	{
		nulls[row] = flake_vector_is_null(key, row);
		if (nulls[row] || scaled_value(key, row, range->scale, &values[row], arena))
			continue;
		nulls[row] = true;
		*all_fit = false;
	}
	return (FlakeVector){.kind = FLAKE_INT, .nulls = nulls, .ints = values};
}

static FLAKE_INLINE FlakeKeyRange
include_values(FlakeKeyRange range, const int64 *values, const bool *nulls, int count)
{
	for (int row = 0; row < count; row++)
	{
		if (nulls != NULL && nulls[row])
			continue;
		range.low = Min(range.low, values[row]);
		range.high = Max(range.high, values[row]);
	}
	return range;
}

FLAKE_DISPATCH(FlakeKeyRange, widen_range, (FlakeKeyRange range, const FlakeVector *key, int count),
			   (range, key, count),
			   (key->nulls ? include_values(range, key->ints, key->nulls, count)
						   : include_values(range, key->ints, NULL, count)))

void
flake_key_ranges_widen(FlakeKeyRange *ranges, const FlakeVector *keys, int key_count, int count,
					   FlakeArena *arena)
{
	for (int key = 0; key < key_count; key++)
	{
		FlakeKeyRange *range = &ranges[key];
		FlakeVector integers;

		if (!range->is_integer)
			continue;
		if (range->scale == UNKNOWN_SCALE)
			range->scale = keys[key].kind == FLAKE_DECIMAL ? keys[key].scale : 0;
		integers = as_integers(range, &keys[key], count, &range->is_integer, arena);
		*range = widen_range(*range, &integers, count);
	}
}

static uint64
range_size(const FlakeKeyRange *range)
{
	if (range->low > range->high)
		return 0;
	return Min((uint64) range->high - range->low, FLAKE_HASH_SPAN - 1) + 1;
}

uint64
flake_packed_span(const FlakeKeyRange *ranges, int key_count)
{
	uint64 span = 1;

	for (int key = 0; key < key_count; key++)
		if (!ranges[key].is_integer ||
			__builtin_mul_overflow(span, range_size(&ranges[key]), &span) ||
			span == FLAKE_HASH_SPAN)
			return FLAKE_HASH_SPAN;
	return span;
}

static FLAKE_INLINE uint64 *
add_digits(const FlakeKeyRange *range, const int64 *values, bool is_first, uint64 span, int count,
		   uint64 *restrict words)
{
	uint64 low = range->low;
	uint64 size = range_size(range);

	if (is_first)
		for (int row = 0; row < count; row++)
			words[row] = values[row] - low < size ? values[row] - low : span;
	else
		for (int row = 0; row < count; row++)
			words[row] = (values[row] - low < size) & (words[row] != span)
							 ? words[row] * size + (values[row] - low)
							 : span;
	return words;
}

FLAKE_DISPATCH(uint64 *, pack_key,
			   (const FlakeKeyRange *range, const int64 *values, bool is_first, uint64 span,
				int count, uint64 *words),
			   (range, values, is_first, span, count, words),
			   add_digits(range, values, is_first, span, count, words))

uint64 *
flake_pack_keys(const FlakeKeyRange *ranges, const FlakeVector *keys, int key_count, int count,
				FlakeArena *arena)
{
	uint64 span = flake_packed_span(ranges, key_count);
	uint64 *words = flake_arena_array(arena, uint64, count);

	if (key_count == 0 || span == 0)
		return memset(words, 0, sizeof(uint64) * count);
	for (int key = 0; key < key_count; key++)
	{
		bool all_fit;
		FlakeVector integers = as_integers(&ranges[key], &keys[key], count, &all_fit, arena);

		pack_key(&ranges[key], integers.ints, key == 0, span, count, words);
		flake_leave_out_words(words, span, integers.nulls, true, count);
	}
	return words;
}

void
flake_leave_out_words(uint64 *words, uint64 span, const bool *flags, bool unwanted, int count)
{
	if (flags == NULL && unwanted)
		return;
	for (int row = 0; row < count; row++)
		words[row] = flags == NULL || flags[row] == unwanted ? span : words[row];
}
