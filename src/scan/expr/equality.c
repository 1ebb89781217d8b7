/*
 * Equality as a comparison of bits.
 */
#include "postgres.h"

#include <math.h>

#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"

#include "src/base/collation.h"
#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/scan/expr/equality.h"

FlakeEquality
flake_equality_of(Oid function, Oid collation)
{
	switch (function)
	{
		case F_INT2EQ:
		case F_INT4EQ:
		case F_INT8EQ:
		case F_INT24EQ:
		case F_INT42EQ:
		case F_INT28EQ:
		case F_INT82EQ:
		case F_INT48EQ:
		case F_INT84EQ:
		case F_BOOLEQ:
		case F_CHAREQ:
		case F_OIDEQ:
		case F_ENUM_EQ:
		case F_CASH_EQ:
		case F_DATE_EQ:
		case F_TIME_EQ:
		case F_TIMESTAMP_EQ:
		case F_TIMESTAMPTZ_EQ:
			return FLAKE_EQUALITY_WORD;
		case F_FLOAT4EQ:
		case F_FLOAT8EQ:
		case F_FLOAT48EQ:
		case F_FLOAT84EQ:
			return FLAKE_EQUALITY_FLOAT;
		case F_BYTEAEQ:
		case F_UUID_EQ:
			return FLAKE_EQUALITY_BYTES;
		case F_NUMERIC_EQ:
			return FLAKE_EQUALITY_NUMERIC;
		case F_TEXTEQ:
		case F_BPCHAREQ:
			if (!flake_collation_equals_bytewise(collation))
				return FLAKE_EQUALITY_OTHER;
			return function == F_TEXTEQ ? FLAKE_EQUALITY_BYTES : FLAKE_EQUALITY_PADDED;
		default:
			return FLAKE_EQUALITY_OTHER;
	}
}

/* Nine bytes. The bytes of a numeric are even in number, so the two forms are never equal. */
static FlakeString
normal_decimal(int64 value, int scale, FlakeArena *arena)
{
	char *bytes = flake_arena_alloc(arena, sizeof(value) + 1);

	for (; scale > 0 && value % 10 == 0; scale--)
		value /= 10;
	memcpy(bytes, &value, sizeof(value));
	bytes[sizeof(value)] = (char) scale;
	return (FlakeString){bytes, sizeof(value) + 1};
}

static FlakeString
normal_numeric(FlakeString numeric, FlakeArena *arena)
{
	FlakeString normal;
	Datum trimmed;
	int64 value;
	int scale;

	if (flake_decimal_parse(numeric, &value, &scale))
		return normal_decimal(value, scale, arena);

	/* It may fit once its trailing zeros are gone. */
	trimmed = DirectFunctionCall1(numeric_trim_scale,
								  flake_bytes_datum(&flake_numeric_type, numeric, arena));
	numeric = flake_datum_bytes(&flake_numeric_type, trimmed);
	normal = flake_decimal_parse(numeric, &value, &scale) ? normal_decimal(value, scale, arena)
														  : flake_string_copy(numeric, arena);
	pfree(DatumGetPointer(trimmed));
	return normal;
}

static const double *
normal_floats(const double *floats, int count, FlakeArena *arena)
{
	double *normal = flake_arena_array(arena, double, count);
	double not_a_number = get_float8_nan();

	/* Adding zero turns -0 into 0. */
	for (int row = 0; row < count; row++)
		normal[row] = isnan(floats[row]) ? not_a_number : floats[row] + 0.0;
	return normal;
}

FlakeVector
flake_normal_form(FlakeEquality equality, const FlakeVector *vector, int count, FlakeArena *arena)
{
	FlakeString *strings;

	if (equality == FLAKE_EQUALITY_FLOAT)
		return (FlakeVector){.kind = FLAKE_INT,
							 .nulls = vector->nulls,
							 .floats = normal_floats(vector->floats, count, arena)};
	if (equality != FLAKE_EQUALITY_PADDED && equality != FLAKE_EQUALITY_NUMERIC)
		return flake_vector_flatten(vector, count, arena);

	strings = flake_arena_array(arena, FlakeString, count);
	for (int row = 0; row < count; row++)
	{
		if (flake_vector_is_null(vector, row))
			strings[row] = flake_empty_string;
		else if (equality == FLAKE_EQUALITY_PADDED)
			strings[row] = flake_string_unpadded(flake_vector_string(vector, row));
		else if (vector->kind == FLAKE_DECIMAL)
			strings[row] = normal_decimal(vector->ints[row], vector->scale, arena);
		else
			strings[row] = normal_numeric(flake_vector_string(vector, row), arena);
	}
	return (FlakeVector){.kind = FLAKE_BYTES, .nulls = vector->nulls, .strings = strings};
}
