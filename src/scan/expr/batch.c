/*
 * Batches and selections.
 */
#include "postgres.h"

#include "src/scan/expr/batch.h"

FlakeBatch *
flake_batch_create(FlakeSource *source, const FlakePosition *positions, int count, int slot_count,
				   FlakeArena *arena)
{
	FlakeBatch *batch = flake_arena_array(arena, FlakeBatch, 1);

	*batch = (FlakeBatch){.count = count,
						  .arena = arena,
						  .source = source,
						  .positions = positions,
						  .slot_count = slot_count,
						  .slots = flake_arena_zeroed(arena, slot_count * sizeof(FlakeVector *))};
	return batch;
}

FlakeBatch *
flake_batch_narrow(FlakeBatch *batch, const FlakePosition *positions, int count)
{
	FlakeBatch *child;

	if (count == batch->count)
		return batch;
	child = flake_batch_create(
		batch->source, flake_positions_compose(batch->positions, positions, count, batch->arena),
		count, batch->slot_count, batch->arena);
	child->parent = batch;
	child->parent_positions = positions;
	return child;
}

const FlakeVector *
flake_batch_recall(FlakeBatch *batch, int slot)
{
	FlakeBatch *holder = batch;
	const FlakePosition *positions = NULL;

	while (holder->slots[slot] == NULL && holder->parent != NULL)
		holder = holder->parent;
	if (holder->slots[slot] == NULL || holder == batch)
		return batch->slots[slot];

	if (holder->positions == NULL)
		positions = batch->positions;
	else
	{
		for (FlakeBatch *step = batch; step != holder; step = step->parent)
			positions = flake_positions_compose(step->parent_positions, positions, batch->count,
												batch->arena);
	}
	return flake_batch_remember(
		batch, slot,
		flake_vector_gather(holder->slots[slot], positions, batch->count, batch->arena));
}

const FlakeVector *
flake_batch_remember(FlakeBatch *batch, int slot, FlakeVector vector)
{
	FlakeVector *kept = flake_arena_array(batch->arena, FlakeVector, 1);

	*kept = vector;
	batch->slots[slot] = kept;
	return kept;
}

const FlakePosition *
flake_positions_compose(const FlakePosition *outer, const FlakePosition *inner, int count,
						FlakeArena *arena)
{
	FlakePosition *restrict composed;

	if (outer == NULL || inner == NULL)
		return outer ? outer : inner;
	composed = flake_positions_alloc(arena, count);
#pragma GCC unroll 4
	for (int index = 0; index < count; index++)
		composed[index] = outer[inner[index]];
	return composed;
}
