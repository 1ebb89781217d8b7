/*
 * A sample of sort keys. It takes rows at random distances, and each time that it is full it drops
 * every other row and doubles the distances. The last column is how many rows each stands for.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "common/pg_prng.h"

#include "src/scan/memory/row_store.h"
#include "src/scan/operator/wire.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/sort/order.h"
#include "src/scan/sort/sample.h"

/* Over all processes. */
#define SAMPLED_ROWS 16384
#define SAMPLED_BYTES ((Size) 2 * 1024 * 1024)

/* A process's share of rows is at least this large. */
#define FEWEST_ROWS 256

struct FlakeKeySample
{
	FlakeStage *stage;
	FlakeSortKeys keys;
	FlakeType *types;
	FlakeRowStore *store;
	FlakeRowStore *spare;
	FlakeArena *arena;

	pg_prng_state random;
	int64 step;		/* the average distance */
	int64 next_row; /* in the next batch */

	uint64 total; /* once it is shared */
};

FlakeKeySample *
flake_key_sample_create(FlakeStage *stage, FlakeSortKeys keys)
{
	FlakeKeySample *sample = palloc(sizeof(FlakeKeySample));
	FlakeType *types = palloc(sizeof(FlakeType) * (keys.count + 1));

	for (int key = 0; key < keys.count; key++)
		types[key] = keys.keys[key].type;
	types[keys.count] = flake_type(INT8OID);
	*sample = (FlakeKeySample){.stage = stage,
							   .keys = keys,
							   .types = types,
							   .store = flake_row_store_create(types, keys.count),
							   .spare = flake_row_store_create(types, keys.count),
							   .arena = flake_arena_create(CurrentMemoryContext),
							   .step = 1};
	pg_prng_seed(&sample->random, flake_own_process(stage));
	return sample;
}

static bool
is_full(const FlakeKeySample *sample)
{
	uint32 rows = flake_row_store_count(sample->store);
	uint32 processes = flake_processes(sample->stage);

	return rows > Min(Max(SAMPLED_ROWS / processes, FEWEST_ROWS), FLAKE_BATCH_ROWS) ||
		   (rows > FEWEST_ROWS / 16 &&
			flake_row_store_memory(sample->store) > SAMPLED_BYTES / Min(processes, 8));
}

/* With room for one more column. */
static FlakeVector *
gather_keys(const FlakeKeySample *sample, const uint32 *rows, int count, FlakeArena *arena)
{
	FlakeVector *keys = flake_arena_array(arena, FlakeVector, sample->keys.count + 1);

	for (int key = 0; key < sample->keys.count; key++)
		keys[key] = flake_gather_stored(sample->store, key, rows, count, arena);
	return keys;
}

/* The first of each "step" rows. */
static uint32 *
list_rows(uint32 count, uint32 step, FlakeArena *arena)
{
	uint32 *rows = flake_arena_array(arena, uint32, count);

	for (uint32 index = 0; index < count; index++)
		rows[index] = index * step;
	return rows;
}

static void
halve(FlakeKeySample *sample)
{
	FlakeRowStore *kept = sample->spare;
	int count = (int) flake_row_store_count(sample->store) / 2;

	flake_row_store_append(
		kept, gather_keys(sample, list_rows(count, 2, sample->arena), count, sample->arena), NULL,
		count);
	flake_row_store_reset(sample->store);
	sample->spare = sample->store;
	sample->store = kept;
	sample->step *= 2;
}

void
flake_key_sample_add(FlakeKeySample *sample, const FlakeVector *columns, int count)
{
	FlakePosition *positions;
	FlakeVector *keys;
	int taken = 0;

	flake_arena_reset(sample->arena);
	positions = flake_positions_alloc(sample->arena, count);
	keys = flake_arena_array(sample->arena, FlakeVector, sample->keys.count);
	while (sample->next_row < count)
	{
		positions[taken++] = (FlakePosition) sample->next_row;
		sample->next_row += (int64) pg_prng_uint64_range(&sample->random, 1, 2 * sample->step - 1);
	}
	sample->next_row -= count;
	if (taken == 0)
		return;
	for (int key = 0; key < sample->keys.count; key++)
		keys[key] = columns[sample->keys.keys[key].column];
	flake_row_store_append(sample->store, keys, positions, taken);
	while (is_full(sample))
		halve(sample);
}

/* Empty if there are no rows. Of very long keys, only the first are sent. */
static FlakeString
pack_sample(FlakeKeySample *sample)
{
	int count = (int) flake_row_store_count(sample->store);
	FlakeArena *arena = sample->arena;
	FlakeString message = flake_empty_string;
	FlakeVector *columns;

	if (count == 0)
		return message;
	columns = gather_keys(sample, list_rows(count, 1, arena), count, arena);
	columns[sample->keys.count] = flake_vector_repeat(
		&(FlakeVector){.kind = FLAKE_INT, .ints = &sample->step}, 0, count, arena);
	flake_wire_pack_compact(columns, sample->keys.count + 1, 0, count, arena, &message);
	return message;
}

uint64
flake_key_sample_share(FlakeKeySample *sample)
{
	int column_count = sample->keys.count + 1;
	FlakeString *messages = flake_all_gather(sample->stage, pack_sample(sample), sample->arena);
	FlakeVector *columns = flake_arena_array(sample->arena, FlakeVector, column_count);

	sample->store = flake_row_store_create(sample->types, column_count);
	for (int process = 0; process < flake_processes(sample->stage); process++)
	{
		int count;

		if (messages[process].length == 0)
			continue;
		count = flake_wire_unpack(messages[process], columns, column_count, sample->arena);
		flake_row_store_append(sample->store, columns, NULL, count);
		sample->total += count * columns[column_count - 1].ints[0];
	}
	flake_arena_free(sample->arena);
	return sample->total;
}

static uint32 *
order_sample(const FlakeKeySample *sample)
{
	uint32 count = flake_row_store_count(sample->store);
	uint32 *rows = list_rows(count, 1, sample->arena);
	FlakeSortKeys keys = {flake_arena_array(sample->arena, FlakeSortKey, sample->keys.count),
						  sample->keys.count};
	FlakeOrderer *orderer;

	for (int key = 0; key < keys.count; key++)
	{
		keys.keys[key] = sample->keys.keys[key];
		keys.keys[key].column = key;
	}
	orderer = flake_orderer_create(keys, flake_gather_stored);
	flake_order_rows(orderer, FLAKE_NO_LIMIT, sample->store, rows, count);
	flake_orderer_free(orderer);
	return rows;
}

FlakeVector *
flake_key_quantiles(FlakeKeySample *sample, int parts, FlakeArena *arena)
{
	const uint32 *order = order_sample(sample);
	uint32 *rows = flake_arena_array(arena, uint32, parts);
	uint64 passed = 0;

	for (int part = 1; part < parts; order++)
	{
		passed +=
			flake_gather_stored(sample->store, sample->keys.count, order, 1, sample->arena).ints[0];
		for (; part < parts && passed * parts > sample->total * part; part++)
			rows[part - 1] = *order;
	}
	return gather_keys(sample, rows, parts - 1, arena);
}
