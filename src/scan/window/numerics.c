/*
 * Collects a span's results of type numeric.
 */
#include "postgres.h"

#include "src/scan/window/numerics.h"

FlakeNumerics
flake_numerics_create(int count, FlakeArena *arena)
{
	return (FlakeNumerics){.values = flake_arena_array(arena, int64, count),
						   .scales = flake_arena_alloc(arena, count),
						   .display_scales = flake_arena_alloc(arena, count),
						   .count = count,
						   .arena = arena};
}

void
flake_numerics_set_bytes(FlakeNumerics *numerics, int index, FlakeString bytes)
{
	if (numerics->strings == NULL)
		numerics->strings =
			flake_arena_zeroed(numerics->arena, sizeof(FlakeString) * numerics->count);
	numerics->strings[index] = bytes;
	flake_numerics_set(numerics, index, 0, 0, 0);
}

void
flake_numerics_set_wide(FlakeNumerics *numerics, int index, int128 value, int scale)
{
	if (scale <= FLAKE_MAX_SCALE && value > PG_INT64_MIN && value <= PG_INT64_MAX)
		flake_numerics_set(numerics, index, (int64) value, scale, scale);
	else
		flake_numerics_set_bytes(numerics, index,
								 flake_decimal_bytes(value, scale, scale, numerics->arena));
}

static FlakeVector
as_strings(const FlakeNumerics *numerics, const bool *nulls)
{
	FlakeString *strings = flake_arena_array(numerics->arena, FlakeString, numerics->count);
	FlakeVector result = {.kind = FLAKE_BYTES, .nulls = nulls, .strings = strings};

	for (int i = 0; i < numerics->count; i++)
		strings[i] = numerics->strings != NULL && numerics->strings[i].data != NULL
						 ? numerics->strings[i]
						 : flake_decimal_bytes(numerics->values[i], numerics->scales[i],
											   numerics->display_scales[i], numerics->arena);
	flake_vector_to_decimal(&result, numerics->count, numerics->arena);
	return result;
}

FlakeVector
flake_numerics_vector(const FlakeNumerics *numerics, const bool *nulls)
{
	uint8 scale = 0;
	uint8 other_scales = 0;
	uint8 other_display_scales = 0;

	if (numerics->strings != NULL)
		return as_strings(numerics, nulls);
	for (int i = 0; i < numerics->count; i++)
		scale = Max(scale, numerics->scales[i]);
	for (int i = 0; i < numerics->count; i++)
	{
		uint8 counts = nulls == NULL || !nulls[i];

		other_scales |= counts & (numerics->scales[i] != scale);
		other_display_scales |= counts & (numerics->display_scales[i] != scale);
	}
	if (other_scales)
		return as_strings(numerics, nulls);
	return (FlakeVector){.kind = FLAKE_DECIMAL,
						 .scale = scale,
						 .nulls = nulls,
						 .display_scales = other_display_scales ? numerics->display_scales : NULL,
						 .ints = numerics->values};
}
