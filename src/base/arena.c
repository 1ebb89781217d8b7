/*
 * A bump allocator for the vectors of one batch.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "utils/memutils.h"

#include "src/base/arena.h"

#define FIRST_BLOCK_BYTES ((Size) 4 * 1024)
#define LARGEST_KEPT_BYTES ((Size) 4 * 1024 * 1024)
#define HUGE_PAGE_BYTES ((Size) 2 * 1024 * 1024)

typedef struct FlakeArenaBlock
{
	struct FlakeArenaBlock *older;
	void *allocation;
	Size size;
	char data[FLEXIBLE_ARRAY_MEMBER];
} FlakeArenaBlock;

/* Touching fresh memory costs several times less in huge pages, and so does finding it again. */
void *
flake_alloc_large(MemoryContext context, Size bytes, void **block)
{
	char *start;

	if (bytes < HUGE_PAGE_BYTES)
		return *block = MemoryContextAlloc(context, bytes + FLAKE_PADDING);
	*block = MemoryContextAllocHuge(context, bytes + FLAKE_PADDING + HUGE_PAGE_BYTES);
	start = (char *) TYPEALIGN(HUGE_PAGE_BYTES, *block);
#ifdef MADV_HUGEPAGE
	(void) madvise(start, TYPEALIGN_DOWN(HUGE_PAGE_BYTES, bytes), MADV_HUGEPAGE);
#endif
	return start;
}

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
	void *allocation;
	FlakeArenaBlock *block =
		flake_alloc_large(arena->context, offsetof(FlakeArenaBlock, data) + size, &allocation);

	block->older = arena->blocks;
	block->allocation = allocation;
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

		pfree(arena->blocks->allocation);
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
