/*
 * The hashes of the rows that broke an ascent.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "src/base/array.h"
#include "src/scan/aggregate/stragglers.h"
#include "src/scan/parallel/channel.h"

/* At most one group in so many then leaves its table in vain. */
#define BITS_PER_HASH 16

void
flake_stragglers_add(FlakeStragglers *stragglers, const uint64 *hashes, int count,
					 MemoryContext context)
{
	for (int row = 0; row < count; row++)
	{
		stragglers->hashes = flake_array_grow(context, stragglers->hashes, stragglers->count,
											  &stragglers->capacity, sizeof(uint32));
		stragglers->hashes[stragglers->count] = (uint32) hashes[row];
		stragglers->count += row == 0 || hashes[row] != hashes[row - 1];
	}
	stragglers->rows += count;
}

static void
set_bits(FlakeStragglerFilter filter, FlakeString hashes)
{
	CHECK_FOR_INTERRUPTS();
	for (uint32 offset = 0; offset < hashes.length; offset += sizeof(uint32))
	{
		uint32 bit = flake_load32(hashes.data + offset) & filter.mask;

		filter.bits[bit / 64] |= UINT64CONST(1) << (bit % 64);
	}
}

FlakeStragglerFilter
flake_stragglers_exchange(FlakeStage *stage, const FlakeStragglers *own)
{
	FlakeArena arena = {.context = CurrentMemoryContext};
	FlakeString message = {(const char *) own->hashes, sizeof(uint32) * own->count};
	const FlakeString *messages =
		flake_all_gather(stage, own->count > 0 ? message : flake_empty_string, &arena);
	FlakeStragglerFilter filter = {0};
	uint64 bits = 0;

	for (int process = 0; process < flake_processes(stage); process++)
		bits += messages[process].length / sizeof(uint32) * BITS_PER_HASH;
	if (bits > 0)
	{
		filter.mask = (uint32) Min(pg_nextpower2_64(Max(bits, 4096)) - 1, PG_UINT32_MAX);
		filter.bits = palloc0(filter.mask / 8 + 1);
		for (int process = 0; process < flake_processes(stage); process++)
			set_bits(filter, messages[process]);
	}
	flake_arena_free(&arena);
	return filter;
}
