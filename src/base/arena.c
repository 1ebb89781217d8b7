/*
 * A bump allocator for the vectors of one batch.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "src/base/arena.h"

#define FIRST_BLOCK_BYTES ((Size) 4 * 1024)
#define LARGEST_KEPT_BYTES ((Size) 4 * 1024 * 1024)

typedef struct FlakeArenaBlock
{
	struct FlakeArenaBlock *older;
	Size size;
	char data[FLEXIBLE_ARRAY_MEMBER];
} FlakeArenaBlock;

FlakeArena *
flake_arena_create(MemoryContext context)
{
	FlakeArena *arena = MemoryContextAllocZero(context, sizeof(FlakeArena));

	arena->context = context;
	return arena;
}

static void
add_block(FlakeArena *arena, Size size)
{
	FlakeArenaBlock *block = MemoryContextAllocHuge(
		arena->context, offsetof(FlakeArenaBlock, data) + size + FLAKE_PADDING);

	block->older = arena->blocks;
	block->size = size;
	arena->blocks = block;
	arena->reserved += size;
	arena->next = block->data;
	arena->end = block->data + size;
}

void *
flake_arena_grow(FlakeArena *arena, Size size)
{
	Size doubled = Min(Max(arena->reserved, FIRST_BLOCK_BYTES), LARGEST_KEPT_BYTES);

	add_block(arena, Max(size, doubled));
	arena->next += size;
	return arena->blocks->data;
}

void
flake_arena_free(FlakeArena *arena)
{
	while (arena->blocks != NULL)
	{
		FlakeArenaBlock *older = arena->blocks->older;

		pfree(arena->blocks);
		arena->blocks = older;
	}
	arena->reserved = 0;
	arena->next = arena->end = NULL;
}

/* Several blocks are replaced by one, so that a steady workload stops allocating. */
void
flake_arena_reset(FlakeArena *arena)
{
	Size needed = Min(arena->reserved, LARGEST_KEPT_BYTES);

	if (arena->blocks == NULL)
		return;
	if (arena->blocks->size == needed && arena->blocks->older == NULL)
	{
		arena->next = arena->blocks->data;
		return;
	}
	flake_arena_free(arena);
	add_block(arena, needed);
}
