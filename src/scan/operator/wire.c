/*
 * Vectors as one run of bytes: the number of rows, then for each column a head, its null flags and
 * display scales if it has any, and its words or its strings' lengths and bytes. Each part is
 * MAXALIGNed, and the message ends in padding.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "src/scan/operator/wire.h"

#define LARGE_MESSAGE_BYTES ((Size) 4 * 1024 * 1024)

typedef struct ColumnHead
{
	uint8 kind;
	uint8 scale;
	bool has_nulls;
	bool has_display_scales;
} ColumnHead;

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

static char *
put(char *next, const void *bytes, Size size)
{
	if (bytes == NULL)
		return next;
	memcpy(next, bytes, size);
	return next + MAXALIGN(size);
}

static char *
put_strings(char *next, const FlakeVector *column, int count)
{
	uint32 *lengths = (uint32 *) next;

	next += MAXALIGN(sizeof(uint32) * count);
	for (int row = 0; row < count; row++)
	{
		FlakeString string = flake_vector_string(column, row);

		/* A fixed size is copied faster, and there is padding on both sides. */
		if (string.length <= FLAKE_PADDING)
			memcpy(next, string.data, FLAKE_PADDING);
		else
			memcpy(next, string.data, string.length);
		lengths[row] = string.length;
		next += string.length;
	}
	return (char *) MAXALIGN(next);
}

int
flake_wire_pack(const FlakeVector *columns, int column_count, int first, int end, FlakeArena *arena,
				FlakeString *message)
{
	int count = end - first;
	Size size;
	char *next;

	while ((size = packed_size(columns, column_count, first, count)) > LARGE_MESSAGE_BYTES &&
		   count > 1)
		count /= 2;
	if (size > MaxAllocSize)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("row of %zu bytes is too large to pass on", size),
						errhint("Set flake.engine to \"off\" for this query.")));
	next = flake_arena_alloc(arena, size);
	*message = (FlakeString){next, (uint32) size};

	next = put(next, &count, sizeof(count));
	for (int index = 0; index < column_count; index++)
	{
		FlakeVector column =
			columns[index].lanes ? flake_vector_slice(&columns[index], first) : (FlakeVector){0};
		ColumnHead head = {column.kind, column.scale, column.nulls != NULL,
						   column.display_scales != NULL};

		next = put(next, &head, sizeof(head));
		next = put(next, column.nulls, count);
		next = put(next, column.display_scales, count);
		next = column.kind == FLAKE_BYTES ? put_strings(next, &column, count)
										  : put(next, column.ints, sizeof(int64) * count);
	}
	return first + count;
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
		column->lanes = head->kind == FLAKE_BYTES ? take_strings(&next, count, arena)
												  : take(&next, sizeof(int64) * count);
	}
	return count;
}
