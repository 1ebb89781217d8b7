/*
 * A record is its hash, its size if that varies, a cell for each column, and the columns' bytes.
 * A cell starts with a tag. A number's goes on with its value, in its type's width, and a string's
 * with its length. A numeric has room for both, and for its scale and display scale.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "src/base/cpu.h"
#include "src/base/decimal.h"
#include "src/scan/aggregate/records.h"

#define HASH_BYTES (FLAKE_GROUP_HASH_BITS / BITS_PER_BYTE)
#define COPY_STEP 32

/* The first two are false and true, like a null flag. */
typedef enum Tag
{
	HAS_VALUE,
	HAS_NULL,
	HAS_LONG_NUMERIC
} Tag;

#define VALUE_AT 1
#define SCALE_AT (VALUE_AT + sizeof(int64))
#define DISPLAY_SCALE_AT (SCALE_AT + 1)

static Size
cell_bytes(const FlakeType *type)
{
	switch (type->kind)
	{
		case FLAKE_INT:
			return VALUE_AT + type->length;
		case FLAKE_FLOAT:
			return VALUE_AT + sizeof(double);
		case FLAKE_DECIMAL:
			return DISPLAY_SCALE_AT + 1;
		default:
			return VALUE_AT + sizeof(uint32);
	}
}

static Size
head_bytes(const FlakeLayout *layout)
{
	for (int index = 0; index < layout->column_count; index++)
	{
		if (layout->types[index].kind == FLAKE_BYTES || layout->types[index].kind == FLAKE_DECIMAL)
			return HASH_BYTES + sizeof(uint32);
	}
	return HASH_BYTES;
}

static Size
fixed_bytes(const FlakeLayout *layout)
{
	Size bytes = head_bytes(layout);

	for (int index = 0; index < layout->column_count; index++)
		bytes += cell_bytes(&layout->types[index]);
	return bytes;
}

static FLAKE_INLINE FlakeString
string_at(const FlakeVector *column, int row)
{
	return flake_vector_is_null(column, row) ? flake_empty_string
											 : flake_vector_string(column, row);
}

const uint32 *
flake_records_measure(const FlakeLayout *layout, FlakeParcel parcel)
{
	uint32 *sizes = flake_arena_array(parcel.arena, uint32, parcel.count);
	uint32 fixed = (uint32) fixed_bytes(layout);

	for (int row = 0; row < parcel.count; row++)
		sizes[row] = fixed;
	for (int index = 0; index < layout->column_count; index++)
	{
		const FlakeVector column = parcel.columns[index];
		uint32 bits = 0;

		for (int row = 0; column.kind == FLAKE_BYTES && row < parcel.count; row++)
			bits |= sizes[row] += string_at(&column, row).length;
		if (bits > MaxAllocSize)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("row is too large to be grouped"),
					errhint("Set flake.engine to \"off\" for this query."));
	}
	return sizes;
}

/* Row by row, since each string may spoil what comes after it. */
static void
write_bytes(const FlakeLayout *layout, FlakeParcel parcel, char *const *places)
{
	FlakeVector *columns = flake_arena_array(parcel.arena, FlakeVector, layout->column_count);
	Size fixed = fixed_bytes(layout);
	int count = 0;

	for (int index = 0; index < layout->column_count; index++)
	{
		if (parcel.columns[index].kind == FLAKE_BYTES)
			columns[count++] = parcel.columns[index];
	}
	for (int row = 0; count > 0 && row < parcel.count; row++)
	{
		char *next = places[row] + fixed;

		for (int index = 0; index < count; index++)
		{
			FlakeString string = string_at(&columns[index], row);

			for (Size done = 0; done < string.length; done += COPY_STEP)
			{
				memcpy(next + done, string.data + done, COPY_STEP);
				pg_compiler_barrier();
			}
			next += string.length;
		}
	}
}

static FLAKE_INLINE void
write_word_loop(FlakeVector column, int count, char *const *places, Size offset, Size width)
{
	for (int row = 0; row < count; row++)
	{
		char *cell = places[row] + offset;

		*cell = flake_vector_is_null(&column, row);
		memcpy(cell + VALUE_AT, &column.ints[row], width);
	}
}

static void
write_words(FlakeVector column, int count, char *const *places, Size offset, Size width)
{
	if (width == sizeof(int64))
		write_word_loop(column, count, places, offset, sizeof(int64));
	else if (width == sizeof(int32))
		write_word_loop(column, count, places, offset, sizeof(int32));
	else if (width == sizeof(int16))
		write_word_loop(column, count, places, offset, sizeof(int16));
	else
		write_word_loop(column, count, places, offset, sizeof(int8));
}

static void
write_lengths(FlakeVector column, int count, char *const *places, Size offset, Tag tag)
{
	for (int row = 0; row < count; row++)
	{
		char *cell = places[row] + offset;
		uint32 length = string_at(&column, row).length;

		*cell = (char) (flake_vector_is_null(&column, row) ? HAS_NULL : tag);
		memcpy(cell + VALUE_AT, &length, sizeof(length));
	}
}

static void
write_column(const FlakeType *type, FlakeVector column, int count, char *const *places, Size offset)
{
	if (column.kind == FLAKE_BYTES)
		write_lengths(column, count, places, offset,
					  type->kind == FLAKE_DECIMAL ? HAS_LONG_NUMERIC : HAS_VALUE);
	else
		write_words(column, count, places, offset,
					type->kind == FLAKE_INT ? (Size) type->length : sizeof(int64));
	for (int row = 0; column.kind == FLAKE_DECIMAL && row < count; row++)
	{
		char *cell = places[row] + offset;

		cell[SCALE_AT] = (char) column.scale;
		cell[DISPLAY_SCALE_AT] = (char) flake_vector_display_scale(&column, row);
	}
}

void
flake_records_write(const FlakeLayout *layout, FlakeParcel parcel, const uint32 *sizes,
					char *const *places)
{
	Size offset = head_bytes(layout);

	write_bytes(layout, parcel, places);
	for (int row = 0; row < parcel.count; row++)
	{
		memcpy(places[row], &parcel.hashes[row], HASH_BYTES);
		if (offset > HASH_BYTES)
			memcpy(places[row] + HASH_BYTES, &sizes[row], sizeof(uint32));
	}
	for (int index = 0; index < layout->column_count; index++)
	{
		write_column(&layout->types[index], parcel.columns[index], parcel.count, places, offset);
		offset += cell_bytes(&layout->types[index]);
	}
}

typedef struct Reading
{
	const char **records;
	uint32 *bytes_at; /* in each record, of the next column that has any */
	int count;
	FlakeArena *arena;
} Reading;

static const bool *
read_nulls(Reading reading, Size offset)
{
	bool *nulls = flake_arena_array(reading.arena, bool, reading.count);
	bool any = false;

	for (int row = 0; row < reading.count; row++)
		any |= nulls[row] = reading.records[row][offset] == HAS_NULL;
	return any ? nulls : NULL;
}

static const int64 *
read_words(Reading reading, Size offset, Size width)
{
	int64 *words = flake_arena_array(reading.arena, int64, reading.count);
	int unused_bits = (int) (sizeof(int64) - width) * BITS_PER_BYTE;

	for (int row = 0; row < reading.count; row++)
		words[row] =
			(int64) (flake_load64(reading.records[row] + offset + VALUE_AT) << unused_bits) >>
			unused_bits;
	return words;
}

static FLAKE_INLINE FlakeString
read_string(Reading reading, Size offset, int row)
{
	const char *record = reading.records[row];
	FlakeString string = {record + reading.bytes_at[row], flake_load32(record + offset + VALUE_AT)};

	reading.bytes_at[row] += string.length;
	return string;
}

static const FlakeString *
read_strings(Reading reading, Size offset)
{
	FlakeString *strings = flake_arena_array(reading.arena, FlakeString, reading.count);

	for (int row = 0; row < reading.count; row++)
		strings[row] = read_string(reading, offset, row);
	return strings;
}

/* For records that came from vectors of different scales or kinds. */
static void
read_unlike_numerics(Reading reading, Size offset, FlakeVector *column)
{
	FlakeString *strings = flake_arena_array(reading.arena, FlakeString, reading.count);

	for (int row = 0; row < reading.count; row++)
	{
		const char *cell = reading.records[row] + offset;
		char *bytes;

		if (*cell != HAS_VALUE)
		{
			strings[row] =
				*cell == HAS_NULL ? flake_empty_string : read_string(reading, offset, row);
			continue;
		}
		bytes = flake_arena_alloc(reading.arena, FLAKE_NUMERIC_BYTES);
		strings[row] = (FlakeString){
			bytes, flake_decimal_format((int64) flake_load64(cell + VALUE_AT), cell[SCALE_AT],
										cell[DISPLAY_SCALE_AT], bytes)};
	}
	*column = (FlakeVector){.kind = FLAKE_BYTES, .nulls = column->nulls, .strings = strings};
	flake_vector_to_decimal(column, reading.count, reading.arena);
}

static void
read_numerics(Reading reading, Size offset, FlakeVector *column)
{
	int64 *values = flake_arena_array(reading.arena, int64, reading.count);
	uint8 *display_scales = flake_arena_array(reading.arena, uint8, reading.count);
	bool are_alike = true;
	int first = 0;

	while (first < reading.count && reading.records[first][offset] != HAS_VALUE)
		first++;
	column->scale = first < reading.count ? reading.records[first][offset + SCALE_AT] : 0;
	column->ints = values;
	for (int row = 0; row < reading.count; row++)
	{
		const char *cell = reading.records[row] + offset;
		bool is_value = *cell == HAS_VALUE;

		are_alike &= is_value ? (uint8) cell[SCALE_AT] == column->scale : *cell == HAS_NULL;
		values[row] = is_value ? (int64) flake_load64(cell + VALUE_AT) : 0;
		display_scales[row] = is_value ? cell[DISPLAY_SCALE_AT] : column->scale;
		if (display_scales[row] != column->scale)
			column->display_scales = display_scales;
	}
	if (!are_alike)
		read_unlike_numerics(reading, offset, column);
}

static FlakeVector
read_column(Reading reading, const FlakeType *type, Size offset)
{
	FlakeVector column = {.kind = type->kind, .nulls = read_nulls(reading, offset)};

	if (type->kind == FLAKE_DECIMAL)
		read_numerics(reading, offset, &column);
	else if (type->kind == FLAKE_BYTES)
		column.strings = read_strings(reading, offset);
	else
		column.ints = read_words(reading, offset, cell_bytes(type) - VALUE_AT);
	return column;
}

void
flake_records_read(const FlakeLayout *layout, const char *records, FlakeParcel *parcel)
{
	FlakeArena *arena = parcel->arena;
	FlakeVector *columns = flake_arena_array(arena, FlakeVector, layout->column_count);
	uint64 *hashes = flake_group_hashes_alloc(arena, parcel->count);
	Reading reading = {flake_arena_array(arena, const char *, parcel->count),
					   flake_arena_array(arena, uint32, parcel->count), parcel->count, arena};
	Size offset = head_bytes(layout);
	Size fixed = fixed_bytes(layout);

	for (int row = 0; row < reading.count; row++)
	{
		reading.records[row] = records;
		reading.bytes_at[row] = (uint32) fixed;
		hashes[row] = flake_load_short(records, HASH_BYTES);
		records += offset > HASH_BYTES ? flake_load32(records + HASH_BYTES) : fixed;
	}
	for (int index = 0; index < layout->column_count; index++)
	{
		columns[index] = read_column(reading, &layout->types[index], offset);
		offset += cell_bytes(&layout->types[index]);
	}
	parcel->columns = columns;
	parcel->hashes = hashes;
}
