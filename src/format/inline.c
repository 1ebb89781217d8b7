/*
 * Inline rows. A row is a list of fields for ascending column ids, from 1. Each begins with a
 * varint whose two low bits say what the others mean, so a reader skips fields of unknown type.
 */
#include "postgres.h"

#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/format/inline.h"
#include "src/format/staging.h"

#define FORM_BITS 2

/* The numbers are stored on disk. */
typedef enum Form
{
	FORM_NULL = 0,
	FORM_INTEGER = 1, /* the value, with its sign in the lowest bit */
	FORM_BYTES = 2,	  /* how many bytes follow */
	FORM_GAP = 3	  /* how many column ids have no field */
} Form;

typedef struct Field
{
	Form form;
	int64 integer;
	FlakeString bytes;
	const char *start;
} Field;

static void
put_tag(FlakeOutput *output, Form form, uint64 number)
{
	flake_put_varint(output, number << FORM_BITS | form);
}

static void
put_bytes(FlakeOutput *output, FlakeString bytes)
{
	put_tag(output, FORM_BYTES, bytes.length);
	flake_put_bytes(output, bytes.data, bytes.length);
}

/* A float counts as the integer with its bits. */
static void
put_by_value(FlakeOutput *output, const FlakeType *type, const char *lane)
{
	int64 value = flake_datum_int(type, (Datum) flake_load64(lane));
	uint64 folded = ((uint64) value << 1) ^ (uint64) (value >> 63);

	if (folded >> (7 * type->length - FORM_BITS) == 0)
		put_tag(output, FORM_INTEGER, folded);
	else
		put_bytes(output, (FlakeString){lane, type->length});
}

void
flake_put_inline_row(FlakeOutput *output, const FlakeBuilder *builder, uint32 row)
{
	const FlakeStagedColumn *column = builder->columns;
	char numeric[FLAKE_NUMERIC_BYTES];
	uint32 next_id = 1;
	uint64 lineage;

	Assert(row < flake_builder_rows(builder));
	for (; column < builder->columns + builder->column_count; column++)
	{
		const FlakeType *type = &column->spec.type;

		Assert(column->spec.column_id >= next_id);
		if (column->spec.column_id > next_id)
			put_tag(output, FORM_GAP, column->spec.column_id - next_id);
		next_id = column->spec.column_id + 1;
		if (column->nulls != NULL && column->nulls[row])
			put_tag(output, FORM_NULL, 0);
		else if (flake_kind_is_by_value(type->kind))
			put_by_value(output, type, column->lanes + (Size) row * type->length);
		else
			put_bytes(output, flake_staged_bytes(column, row, numeric));
	}
	if (flake_builder_lineage(builder, row, &lineage))
	{
		put_tag(output, FORM_GAP, FLAKE_LINEAGE_COLUMN - next_id);
		put_by_value(output, &FLAKE_LINEAGE_TYPE, (const char *) &lineage);
	}
}

FlakeInlineImage *
flake_inline_image_create(const FlakeInlineRow *rows, int count)
{
	Size offset = offsetof(FlakeInlineImage, entries) + count * sizeof(FlakeInlineEntry);
	Size bytes = offset + FLAKE_PADDING;
	FlakeInlineImage *image;

	Assert(count <= FLAKE_BATCH_ROWS);
	for (int row = 0; row < count; row++)
		bytes += rows[row].bytes.length;
	bytes = MAXALIGN(bytes);
	image = MemoryContextAllocHuge(CurrentMemoryContext, bytes);
	image->bytes = bytes;
	image->count = count;
	for (int row = 0; row < count; row++)
	{
		FlakeString from = rows[row].bytes;

		image->entries[row] =
			(FlakeInlineEntry){rows[row].number, rows[row].xid, (uint32) offset, from.length};
		if (from.length > 0)
			memcpy((char *) image + offset, from.data, from.length);
		offset += from.length;
	}
	memset((char *) image + offset, 0, bytes - offset);
	return image;
}

FlakeInlineCursor *
flake_inline_cursors(const FlakeIdentity *identity, const FlakeInlineImage *image,
					 FlakeArena *arena)
{
	FlakeInlineCursor *cursors = flake_arena_array(arena, FlakeInlineCursor, image->count);

	for (uint32 row = 0; row < image->count; row++)
	{
		FlakeString bytes = flake_inline_image_row(image, row);

		cursors[row] = flake_inline_cursor(identity, bytes.data, bytes.length);
	}
	return cursors;
}

/* Moves past a column's field. False if there is none. */
static inline bool
take_field(FlakeInlineCursor *row, uint32 column_id, Field *field)
{
	if (row->column_id > column_id)
		*row = flake_inline_cursor(row->rest.identity, row->start, row->rest.end - row->start);
	while (row->column_id <= column_id && row->rest.next < row->rest.end)
	{
		const char *start = row->rest.next;
		uint64 tag = flake_take_varint(&row->rest);
		uint64 number = tag >> FORM_BITS;

		*field = (Field){.form = (Form) (tag & ((1 << FORM_BITS) - 1)), .start = start};
		if (field->form == FORM_GAP)
		{
			row->column_id += number;
			continue;
		}
		if (field->form == FORM_BYTES)
			field->bytes = (FlakeString){flake_take_bytes(&row->rest, number), (uint32) number};
		else
			field->integer = (int64) ((number >> 1) ^ -(number & 1));
		if (row->column_id++ == column_id)
			return true;
	}
	return false;
}

static inline void
require_fit(const FlakeInlineCursor *row, bool fits)
{
	flake_require(&row->rest, fits, "an inline value that does not fit the type of its column");
}

static inline Datum
field_by_value(const FlakeInlineCursor *row, const Field *field, const FlakeType *type)
{
	uint64 bits = (uint64) field->integer;

	if (field->form == FORM_BYTES)
	{
		require_fit(row, field->bytes.length == (uint32) type->length);
		memcpy(&bits, field->bytes.data, type->length);
	}
	return Int64GetDatum(flake_datum_int(type, (Datum) bits));
}

static inline FlakeString
field_by_reference(const FlakeInlineCursor *row, const Field *field, const FlakeType *type)
{
	FlakeString bytes = field->bytes;

	require_fit(row, field->form == FORM_BYTES);
	if (type->length > 0)
		require_fit(row, bytes.length == (uint32) type->length);
	else if (type->length == -2)
		require_fit(row, bytes.length > 0 && bytes.data[bytes.length - 1] == '\0');
	return bytes;
}

bool
flake_inline_datum(FlakeInlineCursor *row, uint32 column_id, const FlakeType *type,
				   FlakeArena *arena, NullableDatum *result)
{
	Field field;

	if (!take_field(row, column_id, &field))
		return false;
	result->isnull = field.form == FORM_NULL;
	if (result->isnull)
		result->value = (Datum) 0;
	else if (flake_kind_is_by_value(type->kind))
		result->value = field_by_value(row, &field, type);
	else
		result->value = flake_bytes_datum(type, field_by_reference(row, &field, type), arena);
	return true;
}

static FlakeVector
decode_by_value(FlakeInlineCursor *rows, uint32 column_id, const FlakeType *type,
				NullableDatum missing, FlakePick pick, FlakeArena *arena)
{
	Datum *values = flake_arena_array(arena, Datum, pick.count);
	bool *nulls = flake_arena_array(arena, bool, pick.count);

	for (int index = 0; index < pick.count; index++)
	{
		NullableDatum datum = missing;

		flake_inline_datum(&rows[flake_pick_row(pick, index)], column_id, type, arena, &datum);
		values[index] = datum.value;
		nulls[index] = datum.isnull;
	}
	return flake_vector_from_datums(type, values, nulls, pick.count, arena);
}

static FlakeVector
decode_by_reference(FlakeInlineCursor *rows, uint32 column_id, const FlakeType *type,
					NullableDatum missing, FlakePick pick, FlakeArena *arena)
{
	FlakeString *strings = flake_arena_array(arena, FlakeString, pick.count);
	bool *nulls = flake_arena_array(arena, bool, pick.count);
	FlakeString missing_bytes =
		missing.isnull ? flake_empty_string
					   : flake_string_copy(flake_datum_bytes(type, missing.value), arena);
	FlakeVector vector = {.kind = FLAKE_BYTES, .strings = strings};

	for (int index = 0; index < pick.count; index++)
	{
		FlakeInlineCursor *row = &rows[flake_pick_row(pick, index)];
		Field field;
		bool found = take_field(row, column_id, &field);

		nulls[index] = found ? field.form == FORM_NULL : missing.isnull;
		if (nulls[index])
		{
			strings[index] = flake_empty_string;
			vector.nulls = nulls;
		}
		else
			strings[index] = found ? field_by_reference(row, &field, type) : missing_bytes;
	}
	if (type->kind == FLAKE_DECIMAL)
		flake_vector_to_decimal(&vector, pick.count, arena);
	return vector;
}

FlakeVector
flake_inline_decode(FlakeInlineCursor *rows, uint32 column_id, const FlakeType *type,
					NullableDatum missing, const FlakePosition *positions, int count,
					FlakeArena *arena)
{
	FlakePick pick = {.count = count, .positions = positions};

	if (flake_kind_is_by_value(type->kind))
		return decode_by_value(rows, column_id, type, missing, pick, arena);
	return decode_by_reference(rows, column_id, type, missing, pick, arena);
}

Size
flake_inline_field_bytes(FlakeInlineCursor *row, uint32 column_id)
{
	Field field;

	return take_field(row, column_id, &field) ? row->rest.next - field.start : 0;
}
