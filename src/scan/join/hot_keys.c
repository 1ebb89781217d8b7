/*
 * Finding hot keys in a sample. It has one row from each stretch of the input, and the stretches
 * double whenever it is full. So a hot key has at least about 512 of a process's rows, and one or
 * two in a thousand.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "port/pg_bitutils.h"

#include "src/base/settings.h"
#include "src/scan/join/hot_keys.h"
#include "src/scan/memory/parts.h"
#include "src/scan/parallel/channel.h"

#define MOST_SAMPLES 8192
#define FIRST_STRETCH 64
#define SAMPLES_OF_HOT_KEY 8

struct FlakeHotKeys
{
	FlakeStage *join;
	FlakeJoinKeys *keys;

	uint64 stretch;
	uint64 rows_to_skip;
	pg_prng_state random; /* so that no period in the keys is missed */
	int sample_count;
	uint64 samples[MOST_SAMPLES];

	/* Open addressing. A slot has a hash with its lowest bit set, or 0. */
	uint64 *slots;
	uint64 slot_mask;
};

/* A semi or anti join stops at a row's first match. */
FlakeHotKeys *
flake_hot_keys_create(FlakeStage *join, FlakeJoinKeys *keys)
{
	const FlakeJoinPlan *plan = (const FlakeJoinPlan *) join->plan;
	FlakeHotKeys *hot;

	if (flake_skew_handling == FLAKE_SKEW_OFF || plan->single_match || plan->strict_keys == 0 ||
		flake_join_filters(plan->type, FLAKE_PROBE) || flake_join_filters(plan->type, FLAKE_BUILD))
		return NULL;
	hot = palloc(sizeof(FlakeHotKeys));
	hot->join = join;
	hot->keys = keys;
	hot->stretch = flake_skew_handling == FLAKE_SKEW_FORCE ? 1 : FIRST_STRETCH;
	hot->rows_to_skip = 0;
	hot->sample_count = 0;
	pg_prng_seed(&hot->random, 0);
	return hot;
}

static void
halve_sample(FlakeHotKeys *hot)
{
	hot->sample_count /= 2;
	hot->stretch *= 2;
	for (Size index = 0; index < (Size) hot->sample_count; index++)
		hot->samples[index] = hot->samples[2 * index + pg_prng_bool(&hot->random)];
}

void
flake_hot_keys_sample(FlakeHotKeys *hot, const FlakeVector *columns, int count, FlakeArena *arena)
{
	int key_count = hot->keys->strict_count;
	FlakePosition *positions = flake_positions_alloc(arena, count);
	const bool *nulls;
	const uint64 *hashes;
	uint64 row = hot->rows_to_skip;
	int picked = 0;

	for (; row < (uint64) count; row += pg_prng_uint64_range(&hot->random, 1, 2 * hot->stretch - 1))
		positions[picked++] = (FlakePosition) row;
	hot->rows_to_skip = row - count;
	if (picked == 0)
		return;
	columns = flake_vectors_gather(columns, key_count, positions, picked, arena);
	nulls = flake_any_null(columns, key_count, picked, arena);
	hashes = flake_join_hash(hot->keys, FLAKE_BUILD, columns, key_count, picked, arena);
	for (int index = 0; index < picked; index++)
	{
		if (hot->sample_count == MOST_SAMPLES)
			halve_sample(hot);
		if (nulls == NULL || !nulls[index])
			hot->samples[hot->sample_count++] = hashes[index];
	}
}

static int
compare_hashes(const void *left, const void *right)
{
	uint64 first = *(const uint64 *) left;
	uint64 second = *(const uint64 *) right;

	return (first > second) - (first < second);
}

/* The hashes that fill a long run of the sorted sample, which they replace. */
static FlakeString
own_hot_hashes(FlakeHotKeys *hot)
{
	uint64 *samples = hot->samples;
	uint32 found = 0;
	int run = 0;

	qsort(samples, hot->sample_count, sizeof(uint64), compare_hashes);
	for (int index = 0; index < hot->sample_count; index++)
	{
		run = index > 0 && samples[index] == samples[index - 1] ? run + 1 : 1;
		if (run == SAMPLES_OF_HOT_KEY)
			samples[found++] = samples[index];
	}
	return (FlakeString){(const char *) samples, found * (uint32) sizeof(uint64)};
}

static uint64 *
find_slot(const FlakeHotKeys *hot, uint64 hash)
{
	uint64 place = hash >> 1 & hot->slot_mask;

	while (hot->slots[place] != 0 && hot->slots[place] != (hash | 1))
		place = (place + 1) & hot->slot_mask;
	return &hot->slots[place];
}

bool
flake_hot_keys_agree(FlakeHotKeys *hot, FlakeArena *arena)
{
	const FlakeString *messages = flake_all_gather(hot->join, own_hot_hashes(hot), arena);
	int processes = flake_processes(hot->join);
	uint64 count = 0;

	for (int process = 0; process < processes; process++)
		count += messages[process].length / sizeof(uint64);
	hot->slot_mask = pg_nextpower2_64(8 * count + 64) - 1;
	hot->slots = palloc0(sizeof(uint64) * (hot->slot_mask + 1));
	for (int process = 0; process < processes; process++)
	{
		const uint64 *hashes = (const uint64 *) messages[process].data;

		for (Size index = 0; index < messages[process].length / sizeof(uint64); index++)
			*find_slot(hot, hashes[index]) = hashes[index] | 1;
	}
	return count > 0;
}

const bool *
flake_hot_keys_test(const void *hot, const uint64 *hashes, int count, FlakeArena *arena)
{
	bool *is_hot = flake_arena_array(arena, bool, count);

	for (int row = 0; row < count; row++)
		is_hot[row] = *find_slot(hot, hashes[row]) != 0;
	return is_hot;
}
