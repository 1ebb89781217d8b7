/*
 * Rows kept in memory: their memory, appending and gathering.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "src/base/cpu.h"
#include "src/scan/memory/row_store_layout.h"

#define FEWEST_ROWS 8
#define SMALLEST_SLAB_BYTES ((Size) 512)
#define HUGE_PAGE_BYTES ((Size) 2 * 1024 * 1024)
#define LARGEST_SLAB_BYTES (8 * HUGE_PAGE_BYTES)

/* Some rows of a store: those listed, or without a list those from "first" on. */
typedef struct Rows
{
	const uint32 *list;
	uint32 first;
	int count;
} Rows;

static void
clear_column(FlakeStoredColumn *column)
{
	*column =
		(FlakeStoredColumn){.type = column->type, .has_many_strings = column->has_many_strings};
	if (column->type.kind == FLAKE_BYTES)
		column->form = column->has_many_strings ? FLAKE_STORED_STRINGS : FLAKE_STORED_CODES;
}

FlakeRowStore *
flake_row_store_create(const FlakeType *types, int column_count)
{
	FlakeRowStore *store =
		palloc0(offsetof(FlakeRowStore, columns) + sizeof(FlakeStoredColumn) * column_count);

	store->column_count = column_count;
	for (int i = 0; i < column_count; i++)
	{
		store->columns[i].type = types[i];
		clear_column(&store->columns[i]);
	}
	return store;
}

uint32
flake_row_store_count(const FlakeRowStore *store)
{
	return store->count;
}

Size
flake_row_store_memory(const FlakeRowStore *store)
{
	return store->context ? store->context->mem_allocated - store->untouched : 0;
}

void
flake_row_store_reset(FlakeRowStore *store)
{
	if (store->context != NULL)
		MemoryContextReset(store->context);
	store->count = store->capacity = 0;
	store->next = store->end = NULL;
	store->untouched = 0;
	for (int i = 0; i < store->column_count; i++)
		clear_column(&store->columns[i]);
}

void
flake_row_store_free(FlakeRowStore *store)
{
	if (store->context != NULL)
		MemoryContextDelete(store->context);
	pfree(store);
}

/* A small part of what is held, so that an owner never overshoots its allowance by much. */
static Size
next_slab_bytes(const FlakeRowStore *store)
{
	Size held = flake_row_store_memory(store);

	if (held < 2 * HUGE_PAGE_BYTES)
		return Max(held / 8, SMALLEST_SLAB_BYTES);
	return Min(TYPEALIGN(HUGE_PAGE_BYTES, held / 16), LARGEST_SLAB_BYTES);
}

void
flake_row_store_add_slab(FlakeRowStore *store, Size bytes)
{
	void *block;

	bytes = Max(bytes, next_slab_bytes(store));
	store->next = flake_alloc_large(store->context, bytes, &block);
	store->end = store->next + bytes;
	if (bytes >= HUGE_PAGE_BYTES)
		store->untouched += HUGE_PAGE_BYTES;
}

static char *
allocate_segment(FlakeRowStore *store, Size width)
{
	Size bytes = FLAKE_SEGMENT_ROWS * width;
	char *segment;

	if (bytes + MAXIMUM_ALIGNOF > (Size) (store->end - store->next))
	{
		if (next_slab_bytes(store) < HUGE_PAGE_BYTES)
			return MemoryContextAlloc(store->context, bytes + FLAKE_PADDING);
		flake_row_store_add_slab(store, bytes);
	}
	segment = (char *) MAXALIGN(store->next);
	store->next = segment + bytes;
	return segment;
}

static uint32
segment_count(const FlakeRowStore *store)
{
	return (store->capacity + FLAKE_SEGMENT_ROWS - 1) >> FLAKE_SEGMENT_SHIFT;
}

FlakeStoredLanes
flake_stored_lanes_create(FlakeRowStore *store, Size width)
{
	uint32 count = segment_count(store);
	Size first_bytes = Min(store->capacity, FLAKE_SEGMENT_ROWS) * width;
	char **segments = MemoryContextAlloc(store->context, sizeof(char *) * pg_nextpower2_32(count));

	segments[0] = MemoryContextAlloc(store->context, first_bytes + FLAKE_PADDING);
	for (uint32 i = 1; i < count; i++)
		segments[i] = allocate_segment(store, width);
	return (FlakeStoredLanes){segments, width};
}

FlakeStoredLanes
flake_stored_bytes_create(FlakeRowStore *store, uint8 value)
{
	FlakeStoredLanes lanes = flake_stored_lanes_create(store, 1);

	for (uint32 row = 0; row < store->count; row += FLAKE_SEGMENT_ROWS)
		memset(flake_stored_lane(&lanes, row), value, Min(store->count - row, FLAKE_SEGMENT_ROWS));
	return lanes;
}

void
flake_stored_lanes_replace(FlakeStoredLanes *lanes, FlakeStoredLanes replacement)
{
	if (lanes->segments != NULL)
	{
		pfree(lanes->segments[0]);
		pfree(lanes->segments);
	}
	*lanes = replacement;
}

/* Brings them to the store's capacity, which has just been raised. */
static void
grow_lanes(FlakeRowStore *store, FlakeStoredLanes *lanes)
{
	uint32 last = segment_count(store) - 1;

	if (lanes->segments == NULL)
		return;
	if (last == 0)
	{
		lanes->segments[0] =
			repalloc(lanes->segments[0], store->capacity * lanes->width + FLAKE_PADDING);
		return;
	}
	if ((last & (last - 1)) == 0)
		lanes->segments = repalloc(lanes->segments, sizeof(char *) * 2 * last);
	lanes->segments[last] = allocate_segment(store, lanes->width);
}

/* Makes room for "count" more rows, which end in the segment where they start. */
static void
reserve_rows(FlakeRowStore *store, int count)
{
	uint32 needed = store->count + count;

	if (needed <= store->capacity)
		return;
	if (store->context == NULL)
		store->context = AllocSetContextCreate(GetMemoryChunkContext(store), "flake row store",
											   ALLOCSET_SMALL_SIZES);
	store->capacity = needed <= FLAKE_SEGMENT_ROWS ? pg_nextpower2_32(Max(needed, FEWEST_ROWS))
												   : store->capacity + FLAKE_SEGMENT_ROWS;
	for (int i = 0; i < store->column_count; i++)
	{
		grow_lanes(store, &store->columns[i].values);
		grow_lanes(store, &store->columns[i].nulls);
		grow_lanes(store, &store->columns[i].display_scales);
	}
}

static bool
has_nulls(const FlakeVector *vector, const FlakePosition *positions, int count)
{
	if (vector->nulls == NULL)
		return false;
	if (positions == NULL)
		return memchr(vector->nulls, true, count) != NULL;
	for (int i = 0; i < count; i++)
		if (vector->nulls[positions[i]])
			return true;
	return false;
}

static void
store_nulls(FlakeRowStore *store, FlakeStoredColumn *column, const FlakeVector *vector,
			const FlakePosition *positions, int count)
{
	const bool *nulls = vector->nulls;
	bool *restrict flags;

	if (column->nulls.segments == NULL)
	{
		if (!has_nulls(vector, positions, count))
			return;
		column->nulls = flake_stored_bytes_create(store, false);
	}
	flags = (bool *) flake_stored_lane(&column->nulls, store->count);
	if (nulls == NULL)
		memset(flags, false, count);
	else if (positions == NULL)
		memcpy(flags, nulls, count);
	else
		for (int i = 0; i < count; i++)
			flags[i] = nulls[positions[i]];
}

static void
store_column(FlakeRowStore *store, FlakeStoredColumn *column, const FlakeVector *vector,
			 const FlakePosition *positions, int count)
{
	store_nulls(store, column, vector, positions, count);
	if (column->type.kind == FLAKE_DECIMAL)
		flake_store_numerics(store, column, vector, positions, count);
	else if (column->type.kind == FLAKE_BYTES)
		flake_store_strings(store, column, vector, positions, count);
	else
		flake_store_integers(store, column, vector, positions, count);
}

void
flake_row_store_append(FlakeRowStore *store, const FlakeVector *columns,
					   const FlakePosition *positions, int count)
{
	if ((uint64) store->count + count > PG_INT32_MAX)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("cannot keep more than %d rows in memory", PG_INT32_MAX),
						errhint("Lower flake.query_memory, so that they are spilled.")));
	for (int done = 0; done < count;)
	{
		int room = (int) (FLAKE_SEGMENT_ROWS - (store->count & (FLAKE_SEGMENT_ROWS - 1)));
		int part = Min(Min(count - done, room), FLAKE_BATCH_ROWS);

		reserve_rows(store, part);
		for (int i = 0; i < store->column_count; i++)
		{
			FlakeVector rest = flake_vector_slice(&columns[i], positions ? 0 : done);

			store_column(store, &store->columns[i], &rest, positions ? positions + done : NULL,
						 part);
		}
		store->count += part;
		done += part;
	}
}

static FLAKE_INLINE void
copy_lane(char *to, Size to_width, const char *from, Size width)
{
	int64 value = width == sizeof(int8)	   ? *(const int8 *) from
				  : width == sizeof(int16) ? *(const int16 *) from
				  : width == sizeof(int32) ? *(const int32 *) from
										   : *(const int64 *) from;

	if (to_width == sizeof(int8))
		*(int8 *) to = (int8) value;
	else if (to_width == sizeof(int32))
		*(int32 *) to = (int32) value;
	else
		*(int64 *) to = value;
}

/* Sign-extends them to "to_width". */
static FLAKE_INLINE const void *
read_lanes(const FlakeStoredLanes *lanes, Size width, Size to_width, Rows rows, FlakeArena *arena)
{
	const FlakeStoredLanes fixed = {lanes->segments, width};
	uint32 room = FLAKE_SEGMENT_ROWS - (rows.first & (FLAKE_SEGMENT_ROWS - 1));
	bool adjacent = rows.list == NULL && (uint32) rows.count <= room;
	char *restrict to;

	if (adjacent && width == to_width)
		return flake_stored_lane(&fixed, rows.first);
	to = flake_arena_alloc(arena, to_width * rows.count);
	if (adjacent)
	{
		const char *from = flake_stored_lane(&fixed, rows.first);

		for (int i = 0; i < rows.count; i++)
			copy_lane(to + i * to_width, to_width, from + i * width, width);
	}
	else if (rows.list == NULL)
		for (int i = 0; i < rows.count; i++)
			copy_lane(to + i * to_width, to_width, flake_stored_lane(&fixed, rows.first + i),
					  width);
	else
#pragma GCC unroll 4
		for (int i = 0; i < rows.count; i++)
			copy_lane(to + i * to_width, to_width, flake_stored_lane(&fixed, rows.list[i]), width);
	return to;
}

static const void *
read_bytes(const FlakeStoredLanes *lanes, Rows rows, FlakeArena *arena)
{
	return lanes->segments ? read_lanes(lanes, 1, 1, rows, arena) : NULL;
}

static const void *
read_words(const FlakeStoredLanes *lanes, Rows rows, FlakeArena *arena)
{
	switch (lanes->width)
	{
		case sizeof(int8):
			return read_lanes(lanes, sizeof(int8), sizeof(int64), rows, arena);
		case sizeof(int16):
			return read_lanes(lanes, sizeof(int16), sizeof(int64), rows, arena);
		case sizeof(int32):
			return read_lanes(lanes, sizeof(int32), sizeof(int64), rows, arena);
		default:
			return read_lanes(lanes, sizeof(int64), sizeof(int64), rows, arena);
	}
}

static const FlakeString *
read_strings(const FlakeStoredLanes *lanes, Rows rows, FlakeArena *arena)
{
	const char *const *pointers = read_words(lanes, rows, arena);
	FlakeString *strings = flake_arena_array(arena, FlakeString, rows.count);

	for (int i = 0; i < rows.count; i++)
	{
		const char *data = pointers[i];
		uint32 length = (uint8) data[-1];

		if (unlikely(length == FLAKE_LONG_STRING))
			length = flake_load32(data - 1 - sizeof(uint32));
		strings[i] = (FlakeString){data, length};
	}
	return strings;
}

static FlakeVector
null_vector(FlakeKind kind, int count, FlakeArena *arena)
{
	static const bool is_null = true;
	static const int64 zero = 0;
	FlakeVector one = {.kind = kind, .nulls = &is_null, .lanes = &zero};

	if (kind == FLAKE_BYTES)
		one.strings = &flake_empty_string;
	return flake_vector_repeat(&one, 0, count, arena);
}

static FlakeVector
read_column(const FlakeStoredColumn *column, Rows rows, FlakeArena *arena)
{
	FlakeVector result = {.kind = FLAKE_BYTES, .nulls = read_bytes(&column->nulls, rows, arena)};

	switch (column->form)
	{
		case FLAKE_STORED_NUMBERS:
			result.kind = column->type.kind;
			result.scale = column->scale;
			result.display_scales = read_bytes(&column->display_scales, rows, arena);
			result.lanes = read_words(&column->values, rows, arena);
			break;
		case FLAKE_STORED_CODES:
			if (column->merged->dictionary.count == 0)
				return null_vector(FLAKE_BYTES, rows.count, arena);
			result.dictionary = &column->merged->dictionary;
			result.codes = read_lanes(&column->values, sizeof(uint16), sizeof(uint32), rows, arena);
			break;
		case FLAKE_STORED_STRINGS:
			result.strings = read_strings(&column->values, rows, arena);
			break;
	}
	return result;
}

FlakeVector
flake_row_store_gather(const FlakeRowStore *store, int column, const uint32 *rows, int count,
					   bool has_absent_rows, FlakeArena *arena)
{
	uint32 present[FLAKE_BATCH_ROWS];
	FlakeVector result;
	bool *restrict nulls;

	Assert(count <= FLAKE_BATCH_ROWS);
	if (store->count == 0)
		return null_vector(store->columns[column].type.kind, count, arena);
	if (!has_absent_rows)
		return read_column(&store->columns[column], (Rows){rows, 0, count}, arena);
	nulls = flake_arena_array(arena, bool, count);
	for (int i = 0; i < count; i++)
	{
		nulls[i] = rows[i] == FLAKE_NO_ROW;
		present[i] = rows[i] == FLAKE_NO_ROW ? 0 : rows[i];
	}
	result = read_column(&store->columns[column], (Rows){present, 0, count}, arena);
	if (result.nulls != NULL)
		for (int i = 0; i < count; i++)
			nulls[i] |= result.nulls[i];
	result.nulls = nulls;
	return result;
}

FlakeVector
flake_row_store_slice(const FlakeRowStore *store, int column, uint32 first, int count,
					  FlakeArena *arena)
{
	if (count == 0)
		return null_vector(store->columns[column].type.kind, 0, arena);
	return read_column(&store->columns[column], (Rows){NULL, first, count}, arena);
}
