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

/* Up to FLAKE_BATCH_ROWS rows, put together for a scan. It holds no pointer, and ends in padding. */
typedef struct FlakeInlineImage
{
	Size bytes;
	uint32 count;
	FlakeInlineEntry entries[FLEXIBLE_ARRAY_MEMBER];
} FlakeInlineImage;

/* Appends the inline form of a builder's row. */
extern void flake_put_inline_row(FlakeOutput *output, const FlakeBuilder *builder,
								 uint32 row);

/* In the current memory context. The rows' bytes add up to less than a gigabyte. */
extern FlakeInlineImage *flake_inline_image_create(const FlakeInlineRow *rows, int count);

#endif
