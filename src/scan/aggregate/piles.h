/*
 * Piles of records. They share a pool of blocks, and once that is used up, a pile that grows goes
 * on in a temporary file.
 */
#ifndef FLAKE_PILES_H
#define FLAKE_PILES_H

#include "src/scan/memory/tape.h"

/* What a block says of itself, before its records. Together they are a message. */
typedef struct FlakeBlockLabel
{
	uint32 bytes; /* with the label */
	uint16 rows;
	uint16 pile; /* for a process that it is sent to */
} FlakeBlockLabel;

typedef struct FlakeBlock
{
	struct FlakeBlock *next;
	Size capacity;
	FlakeBlockLabel label;
} FlakeBlock;

typedef struct FlakeBlockPool
{
	FlakeAccount *account;
	FlakeArena arena;
	Size block_bytes;
	Size limit;	 /* for the blocks that piles keep */
	Size in_use; /* by piles, and by blocks that are being filled */
	Size unused;
	FlakeBlock *free;
} FlakeBlockPool;

/* Zeros are an empty one. */
typedef struct FlakePile
{
	FlakeBlock *first;
	FlakeBlock *last;
	FlakeTape *tape;
	FlakeTapeReader *reader;
	FlakeBlock *lent; /* by flake_pile_next() */
	uint64 rows;
	uint64 bytes;
} FlakePile;

/* An empty block with room for at least "bytes" of records, and padding that may be written. */
extern FlakeBlock *flake_block_take(FlakeBlockPool *pool, Size bytes);
extern void flake_block_release(FlakeBlockPool *pool, FlakeBlock *block);

/* Takes the block over. */
extern void flake_pile_add(FlakeBlockPool *pool, FlakePile *pile, FlakeBlock *block);

/* Takes the first block off. It lasts until the next call. NULL at the end. */
extern const FlakeBlockLabel *flake_pile_next(FlakeBlockPool *pool, FlakePile *pile);

extern void flake_pile_delete_file(FlakePile *pile);

#endif
