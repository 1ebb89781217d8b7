/*
 * All processes learn each other's ranges of keys, and the hashes of their stragglers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "src/base/array.h"
#include "src/scan/aggregate/sharing.h"
#include "src/scan/parallel/channel.h"

/* At most one group in so many then leaves its table in vain. */
#define BITS_PER_HASH 16

#define NO_KEYS ((FlakeBounds){PG_INT64_MAX, PG_INT64_MIN})

struct FlakeSharing
{
	FlakeAscent others;
	uint64 *bits; /* one for the hash of each straggler of any process */
	uint32 mask;
	FlakeBounds keys;		/* theirs */
	bool awaits_stragglers; /* which reach beyond the groups that have been seen */
};

static FlakeBounds
span_both(FlakeBounds one, FlakeBounds other)
{
	return (FlakeBounds){Min(one.low, other.low), Max(one.high, other.high)};
}

void
flake_stragglers_add(FlakeStragglers *stragglers, FlakeParcel parcel, MemoryContext context)
{
	const uint64 *hashes = parcel.hashes;

	for (int row = 0; row < parcel.count; row++)
	{
		stragglers->hashes = flake_array_grow(context, stragglers->hashes, stragglers->count,
											  &stragglers->capacity, sizeof(uint32));
		stragglers->hashes[stragglers->count] = (uint32) hashes[row];
		stragglers->count += row == 0 || hashes[row] != hashes[row - 1];
	}
	stragglers->keys = span_both(stragglers->rows > 0 ? stragglers->keys : NO_KEYS,
								 flake_lanes_range(parcel.columns, parcel.count));
	stragglers->rows += parcel.count;
}

static void
set_bits(FlakeSharing *sharing, FlakeString hashes)
{
	CHECK_FOR_INTERRUPTS();
	for (uint32 offset = 0; offset < hashes.length; offset += sizeof(uint32))
	{
		uint32 bit = flake_load32(hashes.data + offset) & sharing->mask;

		sharing->bits[bit / 64] |= UINT64CONST(1) << (bit % 64);
	}
}

static FlakeBounds
gather_keys(FlakeStage *stage, FlakeBounds keys, FlakeArena *arena)
{
	const FlakeString *messages =
		flake_all_gather(stage, (FlakeString){(const char *) &keys, sizeof(keys)}, arena);

	for (int process = 0; process < flake_processes(stage); process++)
		keys = span_both(keys, *(const FlakeBounds *) messages[process].data);
	return keys;
}

static void
gather_stragglers(FlakeSharing *sharing, FlakeStage *stage, const FlakeStragglers *own)
{
	FlakeArena arena = {.context = CurrentMemoryContext};
	FlakeString message = {(const char *) own->hashes, sizeof(uint32) * own->count};
	const FlakeString *messages =
		flake_all_gather(stage, own->count > 0 ? message : flake_empty_string, &arena);
	uint64 bits = 0;

	for (int process = 0; process < flake_processes(stage); process++)
		bits += messages[process].length / sizeof(uint32) * BITS_PER_HASH;
	sharing->awaits_stragglers = bits > 0;
	if (bits > 0)
	{
		sharing->keys = gather_keys(stage, own->rows > 0 ? own->keys : NO_KEYS, &arena);
		sharing->mask = (uint32) Min(pg_nextpower2_64(Max(bits, 4096)) - 1, PG_UINT32_MAX);
		sharing->bits = palloc0(sharing->mask / BITS_PER_BYTE + 1);
		for (int process = 0; process < flake_processes(stage); process++)
			set_bits(sharing, messages[process]);
	}
	flake_arena_free(&arena);
}

FlakeSharing *
flake_sharing_exchange(FlakeStage *stage, const FlakeAscent *own, const FlakeStragglers *stragglers)
{
	FlakeSharing *sharing = palloc0(sizeof(FlakeSharing));

	if (!flake_ascent_exchange(stage, own, &sharing->others))
		return NULL;
	gather_stragglers(sharing, stage, stragglers);
	return sharing;
}

bool
flake_sharing_next_key(const FlakeSharing *sharing, int64 *key)
{
	*key = sharing->awaits_stragglers ? sharing->keys.low : PG_INT64_MAX;
	if (sharing->others.count > 0)
		*key = Min(*key, sharing->others.ranges->low);
	return sharing->awaits_stragglers || sharing->others.count > 0;
}

static inline bool
may_have_stragglers(const FlakeSharing *sharing, FlakeGroup group)
{
	uint32 bit = (uint32) flake_group_hash(group) & sharing->mask;

	return sharing->awaits_stragglers && (sharing->bits[bit / 64] >> (bit % 64)) & 1;
}

int
flake_sharing_select(FlakeSharing *sharing, const FlakeGroupTable *table, FlakeRows rows,
					 FlakeGroup *shared)
{
	const int64 *keys = flake_group_table_key(table, 0, rows).ints;
	int count = 0;

	for (int row = 0; row < rows.count; row++)
	{
		FlakeGroup group = rows.groups[row];

		shared[count] = group;
		count +=
			flake_ascent_covers(&sharing->others, keys[row]) || may_have_stragglers(sharing, group);
	}
	sharing->awaits_stragglers &= keys[rows.count - 1] < sharing->keys.high;
	return count;
}

void
flake_sharing_end(FlakeSharing *sharing, FlakeStragglers *stragglers)
{
	if (sharing != NULL && sharing->bits != NULL)
		pfree(sharing->bits);
	if (stragglers->hashes != NULL)
		pfree(stragglers->hashes);
	*stragglers = (FlakeStragglers){0};
}
