/*
 * Reading one column of a partition. The caller does the I/O: first the chunk's head, then the
 * blocks that it wants. All bytes passed in are followed by FLAKE_PADDING readable bytes, and are
 * checked before they are used; damage raises ERRCODE_DATA_CORRUPTED.
 */
#ifndef FLAKE_CHUNK_H
#define FLAKE_CHUNK_H

#include "src/format/texts.h"

typedef struct FlakeChunk FlakeChunk;

/*
 * The result and its dictionary are allocated in "arena". It points into "head", and it,
 * "identity" and "summary" must stay as long as the result is used.
 */
extern FlakeChunk *flake_chunk_open(const FlakeIdentity *identity, const FlakeSummary *summary,
									int index, const char *head, FlakeArena *arena);

/* Where a block starts in the partition. Blocks are adjacent; one past the last gives its end. */
extern uint64 flake_chunk_block_offset(const FlakeChunk *chunk, int block);

extern void flake_chunk_block_zone(const FlakeChunk *chunk, int block, FlakeZone *zone);

/*
 * Decodes the rows of a block at "positions" into a dense vector, at a cost that follows "count"
 * where the encoding allows. The vector may point into "bytes", the chunk and "arena". All blocks
 * of a dictionary-encoded chunk of strings share one FlakeDictionary, but until enough rows have
 * been asked for to repay decoding a large one, they come without it.
 */
extern FlakeVector flake_chunk_decode(FlakeChunk *chunk, int block, const char *bytes,
									  const FlakePosition *positions, int count, FlakeArena *arena);

/* The same, and faster if the pick has "skipped". Its "rows" need not be set. */
extern FlakeVector flake_chunk_pick(FlakeChunk *chunk, int block, const char *bytes, FlakePick pick,
									FlakeArena *arena);

/* A block whose checksum was right, for decoders other than the one above. */
typedef struct FlakeOpenBlock
{
	FlakeCursor cursor; /* at its first byte */
	int rows;
	uint8 flags; /* from the directory */
	FlakeKind kind;
	uint8 scale;
} FlakeOpenBlock;

extern FlakeOpenBlock flake_chunk_open_block(const FlakeChunk *chunk, int block, const char *bytes);

/* Sets the display scales of a vector that has its scale. Returns whether they are constant. */
extern bool flake_decode_row_scales(FlakeCursor *cursor, FlakePick pick, FlakeVector *vector,
									FlakeArena *arena);

/* Unless the chunk's kind is FLAKE_BYTES, the entries are 64-bit numbers and not strings. */
extern const FlakeDictionary *flake_chunk_dictionary(FlakeChunk *chunk);

/* NULL if it has no symbol table. */
extern const FlakeSymbols *flake_chunk_symbols(FlakeChunk *chunk);

#endif
