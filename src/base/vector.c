/*
 * Vectors: types, and moving rows between vectors.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_type_d.h"
#include "utils/lsyscache.h"

#include "src/base/vector.h"

static const char empty_bytes[FLAKE_PADDING] = {0};
const FlakeString flake_empty_string = {empty_bytes, 0};

static FlakeKind
kind_of(Oid base_type, bool by_value)
{
	if (base_type == NUMERICOID)
		return FLAKE_DECIMAL;
	if (base_type == FLOAT4OID || base_type == FLOAT8OID)
		return FLAKE_FLOAT;
	return by_value ? FLAKE_INT : FLAKE_BYTES;
}

FlakeType
flake_type(Oid type_oid)
{
	FlakeType type = {.oid = getBaseType(type_oid)};
	bool by_value;

	get_typlenbyval(type.oid, &type.length, &by_value);
	type.kind = kind_of(type.oid, by_value);
	return type;
}

/* No type with a hand-assigned OID is a domain. */
FlakeType
flake_attribute_type(const FormData_pg_attribute *attribute)
{
	Oid oid = attribute->atttypid;

	if (oid >= FirstGenbkiObjectId)
		oid = getBaseType(oid);
	return (FlakeType){oid, attribute->attlen, kind_of(oid, attribute->attbyval)};
}

bool
flake_has_numeric_order(Oid type)
{
	switch (type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case MONEYOID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
			return true;
		default:
			return false;
	}
}

uint64
flake_dictionary_id(void)
{
	static uint64 last_id = 0;

	return ++last_id;
}

static Size
lane_width(const FlakeVector *vector)
{
	if (vector->kind != FLAKE_BYTES)
		return sizeof(int64);
	return vector->dictionary ? sizeof(uint32) : sizeof(FlakeString);
}

/* "positions" advances by "step" for each row, so a step of 0 repeats one row. */
static inline __attribute__((always_inline)) const void *
pick_lanes(const void *lanes, Size width, const FlakePosition *positions, Size step, Size count,
		   FlakeArena *arena)
{
	const char *restrict from = lanes;
	char *restrict to;

	if (lanes == NULL)
		return NULL;
	to = flake_arena_alloc(arena, width * count);
#pragma GCC unroll 4
	for (Size row = 0; row < count; row++)
		memcpy(to + row * width, from + positions[row * step] * width, width);
	return to;
}

static inline __attribute__((always_inline)) FlakeVector
pick_rows(const FlakeVector *vector, const FlakePosition *positions, Size step, int count,
		  FlakeArena *arena)
{
	FlakeVector result = *vector;
	const void *lanes = vector->lanes;

	if (lane_width(vector) == sizeof(uint32))
		result.lanes = pick_lanes(lanes, sizeof(uint32), positions, step, count, arena);
	else if (lane_width(vector) == sizeof(int64))
		result.lanes = pick_lanes(lanes, sizeof(int64), positions, step, count, arena);
	else
		result.lanes = pick_lanes(lanes, sizeof(FlakeString), positions, step, count, arena);
	result.nulls = pick_lanes(vector->nulls, 1, positions, step, count, arena);
	result.display_scales = pick_lanes(vector->display_scales, 1, positions, step, count, arena);
	return result;
}

FlakeVector
flake_vector_gather(const FlakeVector *vector, const FlakePosition *positions, int count,
					FlakeArena *arena)
{
	if (positions == NULL || vector->constant)
		return *vector;
	return pick_rows(vector, positions, 1, count, arena);
}

FlakeVector
flake_vector_slice(const FlakeVector *vector, int first)
{
	FlakeVector result = *vector;

	result.lanes = (const char *) vector->lanes + first * lane_width(vector);
	if (vector->nulls)
		result.nulls += first;
	if (vector->display_scales)
		result.display_scales += first;
	return result;
}

FlakeVector
flake_vector_repeat(const FlakeVector *vector, int row, int count, FlakeArena *arena)
{
	FlakePosition position = 0;
	FlakeVector single = flake_vector_slice(vector, row);

	if (!flake_vector_is_null(&single, 0))
		single.nulls = NULL;
	single = flake_vector_flatten(&single, 1, arena);
	single.constant = true;
	return pick_rows(&single, &position, 0, count, arena);
}

FlakeVector
flake_vector_flatten(const FlakeVector *vector, int count, FlakeArena *arena)
{
	FlakeVector result = *vector;
	const FlakeString *entries;
	FlakeString *strings;

	if (vector->dictionary == NULL)
		return result;
	entries = vector->dictionary->entries;
	strings = flake_arena_array(arena, FlakeString, count);
	for (int row = 0; row < count; row++)
		strings[row] = entries[vector->codes[row]];
	result.dictionary = NULL;
	result.strings = strings;
	return result;
}
