/*
 * Reading one column of a partition. The caller does the I/O: first the chunk's head, then the
 * blocks that it wants. All bytes passed in are followed by FLAKE_PADDING readable bytes, and are
 * checked before they are used; damage raises ERRCODE_DATA_CORRUPTED.
 */
#ifndef FLAKE_CHUNK_H
#define FLAKE_CHUNK_H

#include "src/format/summary.h"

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
 * of a dictionary-encoded chunk of strings share one FlakeDictionary.
 */
extern FlakeVector flake_chunk_decode(FlakeChunk *chunk, int block, const char *bytes,
									  const FlakePosition *positions, int count, FlakeArena *arena);

#endif
