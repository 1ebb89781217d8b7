/*
 * Finds dominant keys. Each slot of a small table holds a majority vote among the sampled hashes
 * that fall into it, so a key's votes never overstate its rows.
 */
#include "postgres.h"

#include "src/base/settings.h"
#include "src/scan/sort/buckets.h"
#include "src/scan/sort/dominance.h"

#define SLOTS 1024

/* A prime avoids common periods. */
#define SAMPLE_STEP 37

/* Fewer rows are no burden for their owner. */
#define FEWEST_ROWS 8192

typedef struct Slot
{
	uint64 hash;
	uint64 votes;
	bool is_dominant;
} Slot;

struct FlakeDominance
{
	FlakeClusterKeys keys;
	int processes;
	int step;
	uint64 fewest_votes;

	int next_row; /* to be sampled, in the next batch */
	uint64 sampled;
	List *hashes;
	Slot slots[SLOTS];
};

uint64 *
flake_cluster_hashes(FlakeClusterKeys keys, const FlakeVector *columns,
					 const FlakePosition *positions, int count, FlakeArena *arena)
{
	FlakeVector *values = flake_arena_array(arena, FlakeVector, keys.count);
	uint64 *hashes;

	for (int key = 0; key < keys.count; key++)
		values[key] = flake_vector_gather(&columns[keys.columns[key]], positions, count, arena);
	hashes = flake_hash_keys(keys.keys, values, keys.count, count, arena);
	for (int row = 0; row < count; row++)
		hashes[row] >>= 64 - FLAKE_CLUSTER_HASH_BITS;
	return hashes;
}

FlakeDominance *
flake_dominance_create(FlakeClusterKeys keys, int processes)
{
	FlakeDominance *dominance = palloc0(sizeof(FlakeDominance));
	bool is_forced = flake_skew_handling == FLAKE_SKEW_FORCE;

	dominance->keys = keys;
	dominance->processes = processes;
	dominance->step = is_forced ? 1 : SAMPLE_STEP;
	dominance->fewest_votes = is_forced ? 1 : FEWEST_ROWS / SAMPLE_STEP;
	return dominance;
}

static void
vote(FlakeDominance *dominance, uint64 hash)
{
	Slot *slot = &dominance->slots[hash % SLOTS];

	dominance->sampled++;
	if (slot->is_dominant)
		return;
	if (slot->votes == 0)
		slot->hash = hash;
	slot->votes += slot->hash == hash ? 1 : -1;
	if (slot->votes < dominance->fewest_votes ||
		slot->votes * 2 * dominance->processes < dominance->sampled)
		return;
	slot->is_dominant = true;
	dominance->hashes = lappend_int(dominance->hashes, (int) slot->hash);
}

static void
sample_rows(FlakeDominance *dominance, const FlakeVector *columns, const FlakeBatch *batch)
{
	FlakePosition *positions =
		flake_positions_alloc(batch->arena, batch->count / dominance->step + 1);
	const uint64 *hashes;
	int count = 0;

	for (; dominance->next_row < batch->count; dominance->next_row += dominance->step)
		positions[count++] = (FlakePosition) dominance->next_row;
	dominance->next_row -= batch->count;
	if (count == 0)
		return;
	hashes = flake_cluster_hashes(dominance->keys, columns, positions, count, batch->arena);
	for (int index = 0; index < count; index++)
		vote(dominance, hashes[index]);
}

static FlakeBatch *
divide_batch(const FlakeDominance *dominance, const uint64 *hashes, FlakeBatch **batch)
{
	FlakeBatch *whole = *batch;
	FlakePosition *taken = flake_positions_alloc(whole->arena, whole->count);
	FlakePosition *left = flake_positions_alloc(whole->arena, whole->count);
	int count = 0;

	for (int row = 0; row < whole->count; row++)
	{
		const Slot *slot = &dominance->slots[hashes[row] % SLOTS];

		taken[count] = left[row - count] = (FlakePosition) row;
		count += slot->is_dominant & (slot->hash == hashes[row]);
	}
	*batch = count < whole->count ? flake_batch_narrow(whole, left, whole->count - count) : NULL;
	return count > 0 ? flake_batch_narrow(whole, taken, count) : NULL;
}

FlakeBatch *
flake_take_dominant_rows(FlakeDominance *dominance, FlakeStage *input, FlakeBatch **batch)
{
	FlakeClusterKeys keys = dominance->keys;
	FlakeBatch *whole = *batch;
	FlakeVector *columns = flake_arena_array(whole->arena, FlakeVector, input->target_count);

	for (int key = 0; key < keys.count; key++)
		columns[keys.columns[key]] = *flake_stage_target(input, whole, keys.columns[key]);
	sample_rows(dominance, columns, whole);
	if (dominance->hashes == NIL)
		return NULL;
	return divide_batch(
		dominance, flake_cluster_hashes(keys, columns, NULL, whole->count, whole->arena), batch);
}

List *
flake_dominant_hashes(const FlakeDominance *dominance)
{
	return dominance->hashes;
}
