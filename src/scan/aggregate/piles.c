/*
 * Blocks come from an arena, where they lie in huge pages, and are used again. Only one for a
 * record that is longer than the others is allocated by itself.
 */
#include "postgres.h"

#include "src/scan/aggregate/piles.h"

FlakeBlock *
flake_block_take(FlakeBlockPool *pool, Size bytes)
{
	Size capacity = Max(sizeof(FlakeBlockLabel) + bytes, pool->block_bytes);
	Size size = offsetof(FlakeBlock, label) + capacity + FLAKE_PADDING;
	FlakeBlock *block = pool->free;

	if (capacity > pool->block_bytes)
		block = MemoryContextAllocHuge(pool->arena.context, size);
	else if (block == NULL)
		block = flake_arena_alloc(&pool->arena, size);
	else
	{
		pool->free = block->next;
		pool->unused -= capacity;
	}
	pool->in_use += capacity;
	*block = (FlakeBlock){.capacity = capacity, .label.bytes = sizeof(FlakeBlockLabel)};
	return block;
}

void
flake_block_release(FlakeBlockPool *pool, FlakeBlock *block)
{
	pool->in_use -= block->capacity;
	if (block->capacity > pool->block_bytes)
	{
		pfree(block);
		return;
	}
	block->next = pool->free;
	pool->free = block;
	pool->unused += block->capacity;
}

void
flake_pile_add(FlakeBlockPool *pool, FlakePile *pile, FlakeBlock *block)
{
	pile->rows += block->label.rows;
	pile->bytes += block->label.bytes;
	if (pile->tape == NULL && pool->in_use <= pool->limit)
	{
		block->next = NULL;
		*(pile->first ? &pile->last->next : &pile->first) = block;
		pile->last = block;
		return;
	}
	if (pile->tape == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(pool->arena.context);

		pile->tape = flake_tape_create(pool->account, 0);
		MemoryContextSwitchTo(caller);
	}
	flake_tape_write(pile->tape, (FlakeString){(const char *) &block->label, block->label.bytes});
	flake_block_release(pool, block);
}

const FlakeBlockLabel *
flake_pile_next(FlakeBlockPool *pool, FlakePile *pile)
{
	FlakeString message;

	if (pile->lent != NULL)
		flake_block_release(pool, pile->lent);
	if ((pile->lent = pile->first) != NULL)
	{
		pile->first = pile->lent->next;
		return &pile->lent->label;
	}
	if (pile->tape != NULL && pile->reader == NULL)
		pile->reader = flake_tape_read(pile->tape);
	if (pile->tape != NULL && flake_tape_next(pile->reader, &message))
		return (const FlakeBlockLabel *) message.data;
	flake_pile_delete_file(pile);
	return NULL;
}

void
flake_pile_delete_file(FlakePile *pile)
{
	if (pile->tape != NULL)
		flake_tape_free(pile->tape);
	pile->tape = NULL;
}
