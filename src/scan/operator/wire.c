/*
 * Vectors as one run of bytes: the number of rows, then for each column a head, its null flags and
 * display scales if it has any, and its words or its strings' lengths and bytes. Each part is
 * MAXALIGNed, and the message ends in padding.
 *
 * In a compact message, words and lengths are a base and narrow offsets from it, and strings with a
 * small dictionary are its entries and such offsets.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "src/base/cpu.h"
#include "src/scan/operator/wire.h"

#define LARGE_MESSAGE_BYTES ((Size) 4 * 1024 * 1024)

typedef struct ColumnHead
{
	uint8 kind;
	uint8 scale;
	bool has_nulls;
	bool has_display_scales;
	bool is_compact;
	uint8 unused;
	uint16 entry_count; /* of the dictionary, if that is in the message */
} ColumnHead;

typedef struct NarrowHead
{
	uint64 base;
	Size width; /* of each offset: 0, 1, 2, 4 or 8 bytes */
} NarrowHead;

static Size
packed_size(const FlakeVector *columns, int column_count, int first, int count)
{
	Size size = MAXALIGN(sizeof(int)) + FLAKE_PADDING;

	for (const FlakeVector *column = columns; column < columns + column_count; column++)
	{
		Size string_bytes = 0;

		size += MAXALIGN(sizeof(ColumnHead)) +
				MAXALIGN(count) * ((column->nulls != NULL) + (column->display_scales != NULL));
		if (column->kind != FLAKE_BYTES)
		{
			size += column->lanes ? sizeof(int64) * count : 0;
			continue;
		}
		for (int row = first; row < first + count; row++)
			string_bytes += flake_vector_string(column, row).length;
		size += MAXALIGN(sizeof(uint32) * count) + MAXALIGN(string_bytes);
	}
	return size;
}

/* Gaps are zeros, so that a file gets no stale memory and the same rows compress alike. */
static inline char *
end_part(char *end)
{
	memset(end, 0, MAXIMUM_ALIGNOF);
	return (char *) MAXALIGN(end);
}

static char *
put(char *next, const void *bytes, Size size)
{
	if (bytes == NULL)
		return next;
	memcpy(next, bytes, size);
	return end_part(next + size);
}

static FLAKE_INLINE char *
narrow_words(char *next, const int64 *restrict words, int count)
{
	NarrowHead *head = (NarrowHead *) next;
	void *restrict offsets = head + 1;
	int64 least = words[0];
	int64 most = words[0];
	uint64 range;

	for (int row = 0; row < count; row++)
	{
		least = Min(least, words[row]);
		most = Max(most, words[row]);
	}
	range = (uint64) most - (uint64) least;
	*head = (NarrowHead){(uint64) least, range > PG_UINT32_MAX	 ? sizeof(uint64)
										 : range > PG_UINT16_MAX ? sizeof(uint32)
										 : range > PG_UINT8_MAX	 ? sizeof(uint16)
																 : range > 0};
	if (head->width == sizeof(uint8))
		for (int row = 0; row < count; row++)
			((uint8 *) offsets)[row] = (uint8) (words[row] - least);
	else if (head->width == sizeof(uint16))
		for (int row = 0; row < count; row++)
			((uint16 *) offsets)[row] = (uint16) (words[row] - least);
	else if (head->width == sizeof(uint32))
		for (int row = 0; row < count; row++)
			((uint32 *) offsets)[row] = (uint32) (words[row] - least);
	else if (head->width == sizeof(uint64))
		memcpy(offsets, words, sizeof(int64) * count);
	return end_part((char *) offsets + head->width * count);
}

FLAKE_DISPATCH(char *, put_narrow, (char *next, const int64 *words, int count),
			   (next, words, count), narrow_words(next, words, count))

static char *
put_bytes(char *next, const FlakeVector *column, int count)
{
	for (int row = 0; row < count; row++)
	{
		FlakeString string = flake_vector_string(column, row);

		/* A fixed size is copied faster, and there is padding on both sides. */
		if (string.length <= FLAKE_PADDING)
			memcpy(next, string.data, FLAKE_PADDING);
		else
			memcpy(next, string.data, string.length);
		next += string.length;
	}
	return end_part(next);
}

static char *
put_strings(char *next, const FlakeVector *column, int count)
{
	for (int row = 0; row < count; row++)
		((uint32 *) next)[row] = flake_vector_string(column, row).length;
	return put_bytes(end_part(next + sizeof(uint32) * count), column, count);
}

/*
 * The dictionary's entries if they are few and take less room than the rows' strings, or else NULL.
 * Those that no row uses are left empty, since they may not have been computed.
 */
static const FlakeString *
entries_to_pack(const FlakeVector *column, int count, FlakeArena *arena)
{
	FlakeString *entries;
	int64 saved = 0;

	if (column->dictionary == NULL || column->dictionary->count > (uint32) count / 2)
		return NULL;
	entries = flake_arena_array(arena, FlakeString, column->dictionary->count);
	for (uint32 code = 0; code < column->dictionary->count; code++)
		entries[code] = flake_empty_string;
	for (int row = 0; row < count; row++)
	{
		entries[column->codes[row]] = flake_vector_string(column, row);
		saved += entries[column->codes[row]].length;
	}
	for (uint32 code = 0; code < column->dictionary->count; code++)
		saved -= entries[code].length + sizeof(uint32);
	return saved > 0 ? entries : NULL;
}

static char *
put_compact_strings(char *next, const FlakeVector *column, int count, const FlakeString *entries,
					FlakeArena *arena)
{
	int64 *words = flake_arena_array(arena, int64, count);

	for (int row = 0; row < count; row++)
		words[row] = entries != NULL ? column->codes[row] : flake_vector_string(column, row).length;
	next = put_narrow(next, words, count);
	if (entries == NULL)
		return put_bytes(next, column, count);
	return put_strings(next, &(FlakeVector){.kind = FLAKE_BYTES, .strings = entries},
					   (int) column->dictionary->count);
}

static char *
put_column(char *next, const FlakeVector *column, int count, bool compact, FlakeArena *arena)
{
	ColumnHead head = {column->kind, column->scale, column->nulls != NULL,
					   column->display_scales != NULL,
					   compact && column->lanes != NULL && count > 0};
	const FlakeString *entries = head.is_compact ? entries_to_pack(column, count, arena) : NULL;

	if (entries != NULL)
		head.entry_count = (uint16) column->dictionary->count;
	next = put(next, &head, sizeof(head));
	next = put(next, column->nulls, count);
	next = put(next, column->display_scales, count);
	if (column->kind == FLAKE_BYTES)
		return head.is_compact ? put_compact_strings(next, column, count, entries, arena)
							   : put_strings(next, column, count);
	return head.is_compact ? put_narrow(next, column->ints, count)
						   : put(next, column->ints, sizeof(int64) * count);
}

static int
pack(const FlakeVector *columns, int column_count, int first, int end, bool compact,
	 FlakeArena *arena, FlakeString *message)
{
	int count = end - first;
	Size size;
	char *start;
	char *next;

	while ((size = packed_size(columns, column_count, first, count)) > LARGE_MESSAGE_BYTES &&
		   count > 1)
		count /= 2;
	if (compact)
		size += (sizeof(NarrowHead) + 2 * MAXIMUM_ALIGNOF) * column_count;
	if (size > MaxAllocSize)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("row of %zu bytes is too large to pass on", size),
						errhint("Set flake.engine to \"off\" for this query.")));
	start = flake_arena_alloc(arena, size);
	next = put(start, &count, sizeof(count));
	for (int index = 0; index < column_count; index++)
	{
		FlakeVector column =
			columns[index].lanes ? flake_vector_slice(&columns[index], first) : (FlakeVector){0};

		next = put_column(next, &column, count, compact, arena);
	}
	memset(next, 0, FLAKE_PADDING);
	*message = (FlakeString){start, (uint32) (next - start) + FLAKE_PADDING};
	return first + count;
}

int
flake_wire_pack(const FlakeVector *columns, int column_count, int first, int end, FlakeArena *arena,
				FlakeString *message)
{
	return pack(columns, column_count, first, end, false, arena, message);
}

int
flake_wire_pack_compact(const FlakeVector *columns, int column_count, int first, int end,
						FlakeArena *arena, FlakeString *message)
{
	return pack(columns, column_count, first, end, true, arena, message);
}

static const void *
take(const char **next, Size size)
{
	const char *bytes = *next;

	*next += MAXALIGN(size);
	return bytes;
}

static const FlakeString *
take_strings(const char **next, int count, FlakeArena *arena)
{
	const uint32 *lengths = take(next, sizeof(uint32) * count);
	FlakeString *strings = flake_arena_array(arena, FlakeString, count);
	Size offset = 0;

	for (int row = 0; row < count; row++)
	{
		strings[row] = (FlakeString){*next + offset, lengths[row]};
		offset += lengths[row];
	}
	take(next, offset);
	return strings;
}

static FLAKE_INLINE const int64 *
widen_words(const char **next, int count, FlakeArena *arena)
{
	NarrowHead head = *(const NarrowHead *) take(next, sizeof(NarrowHead));
	const void *restrict offsets = take(next, head.width * count);
	uint64 *restrict words;

	if (head.width == sizeof(uint64))
		return offsets;
	words = flake_arena_array(arena, uint64, count);
	if (head.width == sizeof(uint8))
		for (int row = 0; row < count; row++)
			words[row] = head.base + ((const uint8 *) offsets)[row];
	else if (head.width == sizeof(uint16))
		for (int row = 0; row < count; row++)
			words[row] = head.base + ((const uint16 *) offsets)[row];
	else if (head.width == sizeof(uint32))
		for (int row = 0; row < count; row++)
			words[row] = head.base + ((const uint32 *) offsets)[row];
	else
		for (int row = 0; row < count; row++)
			words[row] = head.base;
	return (const int64 *) words;
}

FLAKE_DISPATCH(const int64 *, take_narrow, (const char **next, int count, FlakeArena *arena),
			   (next, count, arena), widen_words(next, count, arena))

static const FlakeString *
take_compact_strings(const char **next, int count, FlakeArena *arena)
{
	const int64 *lengths = take_narrow(next, count, arena);
	FlakeString *strings = flake_arena_array(arena, FlakeString, count);
	Size offset = 0;

	for (int row = 0; row < count; row++)
	{
		strings[row] = (FlakeString){*next + offset, lengths[row]};
		offset += lengths[row];
	}
	take(next, offset);
	return strings;
}

static void
take_codes(const char **next, FlakeVector *column, int count, int entry_count, FlakeArena *arena)
{
	const int64 *words = take_narrow(next, count, arena);
	FlakeDictionary *dictionary = flake_arena_alloc(arena, sizeof(FlakeDictionary));
	uint32 *codes = flake_arena_array(arena, uint32, count);

	*dictionary = (FlakeDictionary){flake_dictionary_id(), entry_count,
									take_strings(next, entry_count, arena)};
	for (int row = 0; row < count; row++)
		codes[row] = (uint32) words[row];
	column->dictionary = dictionary;
	column->codes = codes;
}

int
flake_wire_unpack(FlakeString message, FlakeVector *columns, int column_count, FlakeArena *arena)
{
	const char *next = message.data;
	int count = *(const int *) take(&next, sizeof(int));

	for (FlakeVector *column = columns; column < columns + column_count; column++)
	{
		const ColumnHead *head = take(&next, sizeof(ColumnHead));

		*column = (FlakeVector){.kind = head->kind, .scale = head->scale};
		if (head->kind == 0)
			continue;
		if (head->has_nulls)
			column->nulls = take(&next, count);
		if (head->has_display_scales)
			column->display_scales = take(&next, count);
		if (head->entry_count > 0)
			take_codes(&next, column, count, head->entry_count, arena);
		else if (head->kind == FLAKE_BYTES)
			column->strings = head->is_compact ? take_compact_strings(&next, count, arena)
											   : take_strings(&next, count, arena);
		else
			column->lanes = head->is_compact ? take_narrow(&next, count, arena)
											 : take(&next, sizeof(int64) * count);
	}
	return count;
}
