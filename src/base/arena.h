/*
 * A bump allocator for the vectors of one batch. Resetting keeps the memory, so each batch works
 * on addresses that are already in the CPU's cache.
 */
#ifndef FLAKE_ARENA_H
#define FLAKE_ARENA_H

/* Loops may read, but not write, this many bytes past the end of an allocation or a string. */
#define FLAKE_PADDING 64

typedef struct FlakeArena
{
	char *next;
	char *end;
	struct FlakeArenaBlock *blocks;
	Size reserved; /* bytes in all blocks */
	MemoryContext context;
} FlakeArena;

/* The arena's memory is freed with "context". */
extern FlakeArena *flake_arena_create(MemoryContext context);
extern void flake_arena_reset(FlakeArena *arena);

/* Resets it and gives its memory back. */
extern void flake_arena_free(FlakeArena *arena);

extern void *flake_arena_grow(FlakeArena *arena, Size size);

/* Padded memory, in huge pages if it is large enough. "block" gets what to pfree. */
extern void *flake_alloc_large(MemoryContext context, Size bytes, void **block);

/* The result is MAXALIGNed. Any size is allowed. */
static inline void *
flake_arena_alloc(FlakeArena *arena, Size size)
{
	char *result = arena->next;

	size = MAXALIGN(size);
	if (unlikely(size >= (Size) (arena->end - result)))
		return flake_arena_grow(arena, size);
	arena->next += size;
	return result;
}

static inline void *
flake_arena_zeroed(FlakeArena *arena, Size size)
{
	return memset(flake_arena_alloc(arena, size), 0, size);
}

#define flake_arena_array(arena, type, count)                                                      \
	((type *) flake_arena_alloc(arena, sizeof(type) * (Size) (count)))

#endif
