/*
 * Numbers the distinct strings among many, in a hash table with linear probing.
 */
#include "postgres.h"

#include "src/scan/expr/equality.h"
#include "src/scan/sort/distinct.h"

#define FIRST_SLOT_BITS 6
#define TAG_MASK (PG_UINT64_MAX << 32)

FlakeDistinct
flake_distinct_create(uint32 most, FlakeArena *arena)
{
	return (FlakeDistinct){.strings = flake_arena_array(arena, FlakeString, most),
						   .slots = flake_arena_zeroed(arena, sizeof(uint64) << FIRST_SLOT_BITS),
						   .slot_bits = FIRST_SLOT_BITS,
						   .arena = arena};
}

static inline Size
home_slot(const FlakeDistinct *distinct, uint64 hash)
{
	return hash >> (64 - distinct->slot_bits);
}

static inline Size
next_slot(const FlakeDistinct *distinct, Size slot)
{
	return (slot + 1) & (((Size) 1 << distinct->slot_bits) - 1);
}

static void
grow(FlakeDistinct *distinct)
{
	const uint64 *old = distinct->slots;
	Size old_count = (Size) 1 << distinct->slot_bits++;

	distinct->slots = flake_arena_zeroed(distinct->arena, sizeof(uint64) << distinct->slot_bits);
	for (Size index = 0; index < old_count; index++)
	{
		Size slot = home_slot(distinct, old[index]);

		if (old[index] == 0)
			continue;
		while (distinct->slots[slot] != 0)
			slot = next_slot(distinct, slot);
		distinct->slots[slot] = old[index];
	}
}

static inline uint32
find_or_add(FlakeDistinct *distinct, FlakeString string, uint64 tag)
{
	Size slot = home_slot(distinct, tag);

	for (; distinct->slots[slot] != 0; slot = next_slot(distinct, slot))
	{
		uint32 number = (uint32) distinct->slots[slot] - 1;

		if ((distinct->slots[slot] & TAG_MASK) == tag &&
			flake_string_equal(distinct->strings[number], string))
			return number;
	}
	distinct->strings[distinct->count++] = string;
	distinct->slots[slot] = tag | distinct->count;
	return distinct->count - 1;
}

void
flake_distinct_add(FlakeDistinct *distinct, const FlakeString *strings, int count, uint32 *numbers)
{
	while (((Size) distinct->count + count) * 3 / 2 >= (Size) 1 << distinct->slot_bits)
		grow(distinct);
	for (int index = 0; index < count; index++)
	{
		uint64 hash = flake_hash_string(strings[index], 0);

		__builtin_prefetch(&distinct->slots[home_slot(distinct, hash)]);
		numbers[index] = (uint32) (hash >> 32);
	}
	for (int index = 0; index < count; index++)
		numbers[index] = find_or_add(distinct, strings[index], (uint64) numbers[index] << 32);
}
