/*
 * Inline rows: the form of a write that is too small for a page. A row describes itself, so it
 * outlives added and dropped columns. docs/format.md has its bytes.
 */
#ifndef FLAKE_INLINE_H
#define FLAKE_INLINE_H

#include "src/format/builder.h"
#include "src/format/stream.h"

typedef struct FlakeInlineRow
{
	uint64 number;
	uint64 xid;
	FlakeString bytes;
} FlakeInlineRow;

typedef struct FlakeInlineEntry
{
	uint64 number;
	uint64 xid;
	uint32 offset; /* of the row's bytes, from the start of the image */
	uint32 length;
} FlakeInlineEntry;

/* Up to FLAKE_BATCH_ROWS rows, put together for a scan. It holds no pointer, and ends in padding.
 */
typedef struct FlakeInlineImage
{
	Size bytes;
	uint32 count;
	FlakeInlineEntry entries[FLEXIBLE_ARRAY_MEMBER];
} FlakeInlineImage;

/* Appends the inline form of a builder's row. */
extern void flake_put_inline_row(FlakeOutput *output, const FlakeBuilder *builder, uint32 row);

/* In the current memory context. The rows' bytes add up to less than a gigabyte. */
extern FlakeInlineImage *flake_inline_image_create(const FlakeInlineRow *rows, int count);

static inline FlakeString
flake_inline_image_row(const FlakeInlineImage *image, uint32 row)
{
	return (FlakeString){(const char *) image + image->entries[row].offset,
						 image->entries[row].length};
}

/*
 * A place in one row. Columns may be read in any order, and ascending ids cost least. Damage raises
 * ERRCODE_DATA_CORRUPTED.
 */
typedef struct FlakeInlineCursor
{
	const char *start;
	FlakeCursor rest;
	uint64 column_id; /* of the next field */
} FlakeInlineCursor;

static inline FlakeInlineCursor
flake_inline_cursor(const FlakeIdentity *identity, const char *bytes, Size length)
{
	return (FlakeInlineCursor){bytes, {bytes, bytes + length, identity}, 1};
}

/* A cursor for each row of an image. */
extern FlakeInlineCursor *flake_inline_cursors(const FlakeIdentity *identity,
											   const FlakeInlineImage *image, FlakeArena *arena);

/* False if the row does not have the column. A value passed by reference is copied to "arena". */
extern bool flake_inline_datum(FlakeInlineCursor *row, uint32 column_id, const FlakeType *type,
							   FlakeArena *arena, NullableDatum *result);

/*
 * A column of the rows at "positions", which reads as "missing" in those that do not have it. The
 * vector points into the rows, which must be followed by padding, and into "arena".
 */
extern FlakeVector flake_inline_decode(FlakeInlineCursor *rows, uint32 column_id,
									   const FlakeType *type, NullableDatum missing,
									   const FlakePosition *positions, int count,
									   FlakeArena *arena);

/* The bytes that a column takes in the row; 0 if the row does not have it. */
extern Size flake_inline_field_bytes(FlakeInlineCursor *row, uint32 column_id);

#endif
