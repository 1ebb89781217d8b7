/*
 * Conversion between vectors and PostgreSQL's Datums.
 */
#include "postgres.h"

#include "src/base/datum.h"
#include "src/base/decimal.h"

static const FlakeString *
copy_strings(const FlakeType *type, const Datum *values, const bool *nulls, int count,
			 FlakeArena *arena)
{
	FlakeString *strings = flake_arena_array(arena, FlakeString, count);

	for (int row = 0; row < count; row++)
	{
		if (nulls != NULL && nulls[row])
			strings[row] = flake_empty_string;
		else
			strings[row] = flake_string_copy(flake_datum_bytes(type, values[row]), arena);
	}
	return strings;
}

FlakeVector
flake_vector_from_datums(const FlakeType *type, const Datum *values, const bool *nulls, int count,
						 FlakeArena *arena)
{
	FlakeVector vector = {.kind = type->kind};

	if (nulls != NULL && memchr(nulls, true, count) != NULL)
		vector.nulls = memcpy(flake_arena_alloc(arena, count), nulls, count);

	if (type->kind == FLAKE_INT)
	{
		int64 *ints = flake_arena_array(arena, int64, count);

		for (int row = 0; row < count; row++)
			ints[row] = flake_vector_is_null(&vector, row) ? 0 : flake_datum_int(type, values[row]);
		vector.ints = ints;
	}
	else if (type->kind == FLAKE_FLOAT)
	{
		double *floats = flake_arena_array(arena, double, count);

		for (int row = 0; row < count; row++)
			floats[row] =
				flake_vector_is_null(&vector, row) ? 0 : flake_datum_float(type, values[row]);
		vector.floats = floats;
	}
	else
	{
		vector.kind = FLAKE_BYTES;
		vector.strings = copy_strings(type, values, vector.nulls, count, arena);
		if (type->kind == FLAKE_DECIMAL)
			flake_vector_to_decimal(&vector, count, arena);
	}
	return vector;
}

FlakeVector
flake_vector_constant(const FlakeType *type, Datum value, bool is_null, int count,
					  FlakeArena *arena)
{
	FlakeVector single = flake_vector_from_datums(type, &value, &is_null, 1, arena);

	return flake_vector_repeat(&single, 0, count, arena);
}

Datum
flake_bytes_datum(const FlakeType *type, FlakeString bytes, FlakeArena *arena)
{
	char *result;

	if (type->length != -1)
		return PointerGetDatum(flake_string_copy(bytes, arena).data);
	result = flake_arena_alloc(arena, (Size) bytes.length + VARHDRSZ);
	SET_VARSIZE(result, bytes.length + VARHDRSZ);
	memcpy(VARDATA(result), bytes.data, bytes.length);
	return PointerGetDatum(result);
}

Datum
flake_decimal_datum(int128 value, int scale, int display_scale, FlakeArena *arena)
{
	char *result = flake_arena_alloc(arena, VARHDRSZ + FLAKE_NUMERIC_BYTES);
	uint32 length = flake_decimal_format(value, scale, display_scale, result + VARHDRSZ);

	SET_VARSIZE(result, length + VARHDRSZ);
	return PointerGetDatum(result);
}
