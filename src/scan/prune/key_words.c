/*
 * Keys as words.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"

#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/base/settings.h"
#include "src/scan/prune/key_words.h"

static int64
decimal_word(int64 value, int scale)
{
	if (value % flake_powers_of_ten[scale] == 0)
		return value / flake_powers_of_ten[scale];
	return (int64) ((uint64) value * flake_powers_of_ten[FLAKE_MAX_SCALE - scale]);
}

static int64
numeric_word(FlakeString numeric, FlakeArena *arena)
{
	Datum trimmed;
	int64 word;
	int scale;

	if (flake_decimal_parse(numeric, &word, &scale))
		return decimal_word(word, scale);

	/* It may fit once its trailing zeros are gone. */
	trimmed = DirectFunctionCall1(numeric_trim_scale,
								  flake_bytes_datum(&flake_numeric_type, numeric, arena));
	numeric = flake_string_copy(flake_datum_bytes(&flake_numeric_type, trimmed), arena);
	pfree(DatumGetPointer(trimmed));
	return flake_decimal_parse(numeric, &word, &scale) ? decimal_word(word, scale)
													   : (int64) flake_hash_string(numeric, 0);
}

static const int64 *
numeric_words(const FlakeVector *vector, int count, FlakeArena *arena)
{
	int64 *words;

	if (vector->kind == FLAKE_DECIMAL && vector->scale == 0)
		return vector->ints;
	words = flake_arena_array(arena, int64, count);
	for (int row = 0; row < count; row++)
	{
		if (flake_vector_is_null(vector, row))
			words[row] = 0;
		else if (vector->kind == FLAKE_DECIMAL)
			words[row] = decimal_word(vector->ints[row], vector->scale);
		else
			words[row] = numeric_word(flake_vector_string(vector, row), arena);
	}
	return words;
}

static const int64 *
words_of_key(FlakeEquality equality, const FlakeVector *vector, int count, FlakeArena *arena)
{
	uint64 mask = flake_hash_mask;
	FlakeVector normal;
	int64 *restrict words;

	if (equality == FLAKE_EQUALITY_WORD)
		return vector->ints;
	if (equality == FLAKE_EQUALITY_NUMERIC)
		return numeric_words(vector, count, arena);
	normal = flake_normal_form(equality, vector, count, arena);
	words = flake_arena_array(arena, int64, count);
	for (int row = 0; row < count; row++)
		words[row] =
			(int64) (mask & (normal.kind == FLAKE_INT ? flake_hash_word(normal.ints[row], 0)
													  : flake_hash_string(normal.strings[row], 0)));
	return words;
}

static const bool *
either_null(const bool *left, const bool *right, int count, FlakeArena *arena)
{
	bool *restrict nulls;

	if (left == NULL || right == NULL)
		return left ? left : right;
	nulls = flake_arena_array(arena, bool, count);
	for (int row = 0; row < count; row++)
		nulls[row] = left[row] | right[row];
	return nulls;
}

FlakeVector
flake_sieve_words(const FlakeSiteKeys *keys, const FlakeVector *vectors, int count,
				  FlakeArena *arena)
{
	FlakeVector result = {.kind = FLAKE_INT,
						  .nulls = vectors[0].nulls,
						  .ints = words_of_key(keys->equalities[0], &vectors[0], count, arena)};

	for (int key = 1; key < keys->count; key++)
	{
		const int64 *words = words_of_key(keys->equalities[key], &vectors[key], count, arena);
		int64 *restrict mixed = flake_arena_array(arena, int64, count);

		for (int row = 0; row < count; row++)
			mixed[row] = (int64) (flake_hash_word(result.ints[row], 0) + words[row]);
		result.ints = mixed;
		result.nulls = either_null(result.nulls, vectors[key].nulls, count, arena);
	}
	return result;
}
