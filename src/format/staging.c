/*
 * Staging rows column by column.
 *
 * Appending writes only past the rows that are held, and counts the rows last, so an error part way
 * leaves nothing to undo.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/memutils.h"

#include "src/base/cpu.h"
#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/format/staging.h"

#define FIRST_ROW_CAPACITY 4

/* A header, and the digits of a 64-bit integer on both sides of the point. */
#define SCALED_NUMERIC_BYTES 14

/* A string up to this long is copied with its padding, which needs no call. */
#define SHORT_COPY_BYTES 48

static inline uint32 *
offsets_of(const FlakeStagedColumn *column)
{
	return (uint32 *) column->lanes;
}

FlakeBuilder *
flake_builder_create(const FlakeColumnSpec *columns, int column_count)
{
	/* Small blocks make each large array an allocation of its own, which can grow in place. */
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake builder", ALLOCSET_SMALL_SIZES);
	FlakeBuilder *builder = MemoryContextAllocZero(
		context, offsetof(FlakeBuilder, columns) + column_count * sizeof(FlakeStagedColumn));

	builder->context = context;
	builder->column_count = column_count;
	for (int index = 0; index < column_count; index++)
	{
		Assert(index == 0 || columns[index].column_id > columns[index - 1].column_id);
		builder->columns[index].spec = columns[index];
		builder->lane_bytes += flake_lane_bytes(columns[index].type);
	}
	flake_builder_truncate(builder, 0);
	return builder;
}

void
flake_builder_free(FlakeBuilder *builder)
{
	MemoryContextDelete(builder->context);
}

static void *
resize(FlakeBuilder *builder, void *array, Size size)
{
	return array ? repalloc_huge(array, size) : MemoryContextAllocHuge(builder->context, size);
}

static pg_noinline void
grow_rows(FlakeBuilder *builder, uint32 needed)
{
	uint32 capacity = builder->row_capacity;

	capacity += capacity < FLAKE_BATCH_ROWS ? Max(capacity, FIRST_ROW_CAPACITY) : capacity / 2;
	capacity = Min(Max(capacity, needed), FLAKE_PARTITION_ROWS);
	for (int index = 0; index < builder->column_count; index++)
	{
		FlakeStagedColumn *column = &builder->columns[index];

		/* The spare bytes take the last offset, or the unused part of the last Datum. */
		column->lanes = resize(builder, column->lanes,
							   capacity * flake_lane_bytes(column->spec.type) + sizeof(Datum));
		if (builder->row_capacity == 0)
			offsets_of(column)[0] = 0;
		if (column->nulls != NULL)
			column->nulls = resize(builder, column->nulls, capacity);
		if (column->spec.type.kind == FLAKE_DECIMAL)
			column->scales = resize(builder, column->scales, capacity);
	}
	builder->row_capacity = capacity;
}

/* The capacity counts the padding, so it is 0 only while there is no array. */
static pg_noinline void
grow_bytes(FlakeBuilder *builder, FlakeStagedColumn *column, Size needed)
{
	Size capacity = Max(needed, column->byte_capacity + column->byte_capacity / 2);

	column->bytes = resize(builder, column->bytes, capacity);
	column->byte_capacity = capacity;
}

static inline void
reserve_bytes(FlakeBuilder *builder, FlakeStagedColumn *column, Size end)
{
	if (unlikely(end + FLAKE_PADDING > column->byte_capacity))
		grow_bytes(builder, column, end + FLAKE_PADDING);
}

static inline uint32
append_bytes(FlakeBuilder *builder, FlakeStagedColumn *column, uint32 row, FlakeString value)
{
	uint32 *offsets = offsets_of(column);
	Size start = offsets[row];

	reserve_bytes(builder, column, start + value.length);
	offsets[row + 1] = (uint32) (start + value.length);
	memcpy(column->bytes + start, value.data, value.length);
	return value.length;
}

FlakeString
flake_staged_bytes(const FlakeStagedColumn *column, uint32 row, char *buffer)
{
	if (!column->is_scaled)
		return flake_text_at(flake_staged_texts(column, row + 1), row);
	return (FlakeString){buffer,
						 flake_decimal_format(((const int64 *) column->lanes)[row],
											  column->scales[row], column->scales[row], buffer)};
}

FlakeTexts
flake_staged_numerics(const FlakeStagedColumn *column, uint32 rows)
{
	uint32 *offsets = palloc((rows + 1) * sizeof(uint32));
	char *bytes = palloc0(rows * SCALED_NUMERIC_BYTES + FLAKE_PADDING);

	offsets[0] = 0;
	for (uint32 row = 0; row < rows; row++)
	{
		offsets[row + 1] = offsets[row];
		if (column->nulls == NULL || !column->nulls[row])
			offsets[row + 1] += flake_staged_bytes(column, row, bytes + offsets[row]).length;
	}
	return (FlakeTexts){bytes, offsets, rows};
}

/* Returns the bytes that the column's rows take from now on. */
static pg_noinline uint32
stop_scaling(FlakeBuilder *builder, FlakeStagedColumn *column, uint32 rows)
{
	FlakeTexts numerics = flake_staged_numerics(column, rows);
	uint32 bytes = numerics.offsets[rows];

	reserve_bytes(builder, column, bytes);
	memcpy(column->bytes, numerics.bytes, bytes);
	memcpy(column->lanes, numerics.offsets, (rows + 1) * sizeof(uint32));
	column->is_scaled = false;
	pfree(unconstify(char *, numerics.bytes));
	pfree(unconstify(uint32 *, numerics.offsets));
	return bytes;
}

/* Any value passed by reference. Returns what that adds to the column's bytes. */
static inline uint32
append_value(FlakeBuilder *builder, FlakeStagedColumn *column, uint32 row, FlakeString value)
{
	uint32 converted = 0;
	int scale;

	if (column->is_scaled)
	{
		if (likely(flake_decimal_parse(value, (int64 *) column->lanes + row, &scale)))
		{
			column->scales[row] = (uint8) scale;
			return 0;
		}
		converted = stop_scaling(builder, column, row);
	}
	return converted + append_bytes(builder, column, row, value);
}

static pg_noinline uint32
append_toasted(FlakeBuilder *builder, FlakeStagedColumn *column, uint32 row, Datum value)
{
	struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);
	uint32 length = append_value(builder, column, row,
								 (FlakeString){VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain)});

	pfree(plain);
	return length;
}

static bool *
nulls_of(FlakeBuilder *builder, FlakeStagedColumn *column)
{
	if (column->nulls == NULL)
		column->nulls = MemoryContextAllocZero(builder->context, builder->row_capacity);
	return column->nulls;
}

static void
append_null(FlakeBuilder *builder, FlakeStagedColumn *column, uint32 row)
{
	nulls_of(builder, column)[row] = true;
	if (column->is_scaled)
		column->scales[row] = 0;
	if (column->is_scaled || flake_kind_is_by_value(column->spec.type.kind))
		memset(column->lanes + row * flake_lane_bytes(column->spec.type), 0, sizeof(Datum));
	else
		offsets_of(column)[row + 1] = offsets_of(column)[row];
}

void
flake_builder_append(FlakeBuilder *builder, const Datum *values, const bool *nulls)
{
	FlakeStagedColumn *end = builder->columns + builder->column_count;
	uint32 row = builder->rows;
	Size bytes = builder->lane_bytes;

	Assert(!flake_builder_is_full(builder));
	if (unlikely(row == builder->row_capacity))
		grow_rows(builder, row + 1);
	for (FlakeStagedColumn *column = builder->columns; column < end; column++)
	{
		const FlakeType *type = &column->spec.type;
		Datum value = values[column->spec.source];

		if (nulls[column->spec.source])
		{
			append_null(builder, column, row);
			continue;
		}
		if (column->nulls != NULL)
			column->nulls[row] = false;
		if (flake_kind_is_by_value(type->kind))
			memcpy(column->lanes + (Size) row * type->length, &value, sizeof(Datum));
		else if (type->length == -1 && unlikely(VARATT_IS_COMPRESSED(DatumGetPointer(value)) ||
												VARATT_IS_EXTERNAL(DatumGetPointer(value))))
			bytes += append_toasted(builder, column, row, value);
		else
			bytes += append_value(builder, column, row, flake_datum_bytes(type, value));
	}
	builder->staged_bytes += bytes;
	builder->rows++;
}

static FLAKE_INLINE bool
narrow_loop(const FlakeVector *vector, Size count, FlakeType type, char *restrict lanes)
{
	const int64 *ints = vector->ints;
	const double *floats = vector->floats;

	if (type.length == sizeof(int64))
		memcpy(lanes, vector->lanes, count * sizeof(int64));
	else if (type.kind == FLAKE_FLOAT)
		for (Size row = 0; row < count; row++)
			((float4 *) lanes)[row] = (float4) floats[row];
	else if (type.length == sizeof(int32))
		for (Size row = 0; row < count; row++)
			((int32 *) lanes)[row] = (int32) ints[row];
	else if (type.length == sizeof(int16))
		for (Size row = 0; row < count; row++)
			((int16 *) lanes)[row] = (int16) ints[row];
	else
		for (Size row = 0; row < count; row++)
			((int8 *) lanes)[row] = (int8) ints[row];
	return true;
}

FLAKE_DISPATCH(bool, narrow, (const FlakeVector *vector, Size count, FlakeType type, char *lanes),
			   (vector, count, type, lanes), narrow_loop(vector, count, type, lanes))

/* At least what a vector adds to a column's bytes. */
static Size
string_bytes(const FlakeVector *vector, int count)
{
	Size bytes = 0;

	if (vector->kind != FLAKE_BYTES)
		return 0;
	if (vector->dictionary != NULL)
		for (int row = 0; row < count; row++)
			bytes += vector->dictionary->entries[vector->codes[row]].length;
	else
		for (int row = 0; row < count; row++)
			bytes += vector->strings[row].length;
	return bytes;
}

static void
append_strings(FlakeBuilder *builder, FlakeStagedColumn *column, FlakeVector vector, int count)
{
	uint32 *offsets = offsets_of(column) + builder->rows;
	uint32 end = offsets[0];
	char *bytes;

	reserve_bytes(builder, column, end + string_bytes(&vector, count));
	bytes = column->bytes;
	for (int row = 0; row < count; row++)
	{
		FlakeString string = flake_vector_string(&vector, row);
		uint32 length = flake_vector_is_null(&vector, row) ? 0 : string.length;

		if (likely(length <= SHORT_COPY_BYTES))
			memcpy(bytes + end, string.data, SHORT_COPY_BYTES);
		else
			memcpy(bytes + end, string.data, length);
		offsets[row + 1] = end += length;
	}
}

static void
append_decimals(FlakeStagedColumn *column, uint32 first, FlakeVector vector, int count)
{
	int64 *values = memcpy((int64 *) column->lanes + first, vector.ints, count * sizeof(int64));
	uint8 *scales = memset(column->scales + first, vector.scale, count);

	for (int row = 0; vector.nulls != NULL && row < count; row++)
		values[row] = vector.nulls[row] ? 0 : values[row];
	for (int row = 0; vector.display_scales != NULL && row < count; row++)
	{
		if (flake_vector_is_null(&vector, row))
			continue;
		scales[row] = vector.display_scales[row];
		values[row] /= flake_powers_of_ten[vector.scale - scales[row]];
	}
}

/* For a vector or a column that has a numeric which is no scaled integer. */
static void
append_numerics(FlakeBuilder *builder, FlakeStagedColumn *column, FlakeVector vector, int count)
{
	char buffer[FLAKE_NUMERIC_BYTES];

	for (int row = 0; row < count; row++)
	{
		FlakeString numeric = {buffer};

		if (flake_vector_is_null(&vector, row))
		{
			append_null(builder, column, builder->rows + row);
			continue;
		}
		if (vector.kind == FLAKE_BYTES)
			numeric = flake_vector_string(&vector, row);
		else
			numeric.length = flake_decimal_format(vector.ints[row], vector.scale,
												  flake_vector_display_scale(&vector, row), buffer);
		append_value(builder, column, builder->rows + row, numeric);
	}
}

static void
append_vector(FlakeBuilder *builder, FlakeStagedColumn *column, FlakeVector vector, int count)
{
	FlakeType type = column->spec.type;
	uint32 first = builder->rows;

	Assert(vector.kind == type.kind || (type.kind == FLAKE_DECIMAL && vector.kind == FLAKE_BYTES));
	if (vector.nulls != NULL && memchr(vector.nulls, true, count) == NULL)
		vector.nulls = NULL;
	if (vector.nulls != NULL)
		memcpy(nulls_of(builder, column) + first, vector.nulls, count);
	else if (column->nulls != NULL)
		memset(column->nulls + first, false, count);

	if (flake_kind_is_by_value(type.kind))
		narrow(&vector, count, type, column->lanes + (Size) first * type.length);
	else if (type.kind == FLAKE_BYTES)
		append_strings(builder, column, vector, count);
	else if (column->is_scaled && vector.kind == FLAKE_DECIMAL)
		append_decimals(column, first, vector, count);
	else
		append_numerics(builder, column, vector, count);
}

static Size
bytes_of_rows(const FlakeBuilder *builder, const FlakeVector *vectors, int first, int count)
{
	Size bytes = count * builder->lane_bytes;

	for (int index = 0; index < builder->column_count; index++)
	{
		FlakeVector rows = flake_vector_slice(&vectors[builder->columns[index].spec.source], first);

		bytes += string_bytes(&rows, count);
	}
	return bytes;
}

static void
set_rows(FlakeBuilder *builder, uint32 rows)
{
	builder->rows = rows;
	builder->staged_bytes = rows * builder->lane_bytes;
	for (int index = 0; index < builder->column_count; index++)
	{
		FlakeStagedColumn *column = &builder->columns[index];

		if (rows == 0)
			column->is_scaled = column->spec.type.kind == FLAKE_DECIMAL;
		else if (!column->is_scaled && !flake_kind_is_by_value(column->spec.type.kind))
			builder->staged_bytes += offsets_of(column)[rows];
	}
}

int
flake_builder_append_vectors(FlakeBuilder *builder, const FlakeVector *vectors, int first,
							 int count)
{
	Assert(count > 0 && !flake_builder_is_full(builder));
	count = (int) Min((uint32) count, FLAKE_PARTITION_ROWS - builder->rows);
	while (count > 1 && builder->staged_bytes + bytes_of_rows(builder, vectors, first, count) >
							FLAKE_MAX_STAGED_BYTES)
		count /= 2;
	if (builder->rows + count > builder->row_capacity)
		grow_rows(builder, builder->rows + count);
	for (int index = 0; index < builder->column_count; index++)
	{
		FlakeStagedColumn *column = &builder->columns[index];

		append_vector(builder, column, flake_vector_slice(&vectors[column->spec.source], first),
					  count);
	}
	set_rows(builder, builder->rows + count);
	return count;
}

void
flake_builder_truncate(FlakeBuilder *builder, uint32 rows)
{
	Assert(rows <= builder->rows);
	builder->lineage.rows = rows > builder->lineage.first ? Min(builder->lineage.rows, rows) : 0;
	set_rows(builder, rows);
}
