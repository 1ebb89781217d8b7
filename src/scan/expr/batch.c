/*
 * Batches and selections.
 */
#include "postgres.h"

#include "src/scan/expr/batch.h"

/* From this share of a block on, it is faster to close the gaps while decoding than afterwards. */
#define DENSE_PERCENT 60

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

static const uint8 *
find_gaps(const FlakePosition *positions, int count, FlakeArena *arena)
{
	uint8 *gaps = flake_arena_alloc(arena, FLAKE_BATCH_ROWS / BITS_PER_BYTE);
	char is_gap[FLAKE_BATCH_ROWS];

	memset(is_gap, true, sizeof(is_gap));
#pragma GCC unroll 8
	for (int index = 0; index < count; index++)
		is_gap[positions[index]] = false;

	/* The product has the lowest bit of each byte in its top byte. */
	for (Size group = 0; group < FLAKE_BATCH_ROWS / BITS_PER_BYTE; group++)
		gaps[group] =
			flake_load64(is_gap + group * BITS_PER_BYTE) * UINT64CONST(0x0102040810204080) >> 56;
	return gaps;
}

/* Finding them costs about what they save on one column, so the first goes without. */
const uint8 *
flake_batch_gaps(FlakeBatch *batch)
{
	const FlakeSource *source = batch->source;
	bool has_loaded = batch->has_loaded;

	if (batch->positions == NULL || source->stored_rows == 0)
		return NULL;
	if (batch->positions == source->visible && batch->count == source->count)
		return (const uint8 *) source->hidden;
	batch->has_loaded = true;
	if (has_loaded && batch->gaps == NULL &&
		batch->count * 100 >= source->stored_rows * DENSE_PERCENT)
		batch->gaps = find_gaps(batch->positions, batch->count, batch->arena);
	return batch->gaps;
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
