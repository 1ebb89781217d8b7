/*
 * Conversion between vectors and PostgreSQL's Datums.
 */
#ifndef FLAKE_DATUM_H
#define FLAKE_DATUM_H

#include "fmgr.h"

#include "src/base/vector.h"

static inline int64
flake_datum_int(const FlakeType *type, Datum datum)
{
	int unused_bits = 64 - 8 * type->length;

	return (int64) ((uint64) datum << unused_bits) >> unused_bits;
}

static inline double
flake_datum_float(const FlakeType *type, Datum datum)
{
	return type->length == sizeof(float4) ? DatumGetFloat4(datum) : DatumGetFloat8(datum);
}

/*
 * The bytes of a pass-by-reference Datum, without padding after them. A toasted or expanded value
 * is copied into the current memory context.
 */
static inline FlakeString
flake_datum_bytes(const FlakeType *type, Datum datum)
{
	const char *pointer = DatumGetPointer(datum);

	if (type->length > 0)
		return (FlakeString){pointer, type->length};
	if (type->length == -2)
		return (FlakeString){pointer, strlen(pointer) + 1};
	if (VARATT_IS_COMPRESSED(pointer) || VARATT_IS_EXTERNAL(pointer))
		pointer = (const char *) PG_DETOAST_DATUM_PACKED(datum);
	return (FlakeString){VARDATA_ANY(pointer), VARSIZE_ANY_EXHDR(pointer)};
}

/* Results are copies in "arena". "nulls" may be NULL. */
extern FlakeVector flake_vector_from_datums(const FlakeType *type, const Datum *values,
											const bool *nulls, int count, FlakeArena *arena);

/* "count" copies of one value. */
extern FlakeVector flake_vector_constant(const FlakeType *type, Datum value, bool is_null,
										 int count, FlakeArena *arena);

extern Datum flake_bytes_datum(const FlakeType *type, FlakeString bytes, FlakeArena *arena);
extern Datum flake_decimal_datum(int128 value, int scale, int display_scale, FlakeArena *arena);

/* One row, which is not NULL. */
static inline Datum
flake_vector_datum(const FlakeType *type, const FlakeVector *vector, int row, FlakeArena *arena)
{
	switch (vector->kind)
	{
		case FLAKE_FLOAT:
			if (type->length == sizeof(float4))
				return Float4GetDatum((float4) vector->floats[row]);
			return Float8GetDatum(vector->floats[row]);
		case FLAKE_DECIMAL:
			return flake_decimal_datum(vector->ints[row], vector->scale,
									   flake_vector_display_scale(vector, row), arena);
		case FLAKE_BYTES:
			return flake_bytes_datum(type, flake_vector_string(vector, row), arena);
		default:
			return Int64GetDatum(vector->ints[row]);
	}
}

#endif
