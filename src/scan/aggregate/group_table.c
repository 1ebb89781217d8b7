/*
 * A row is its head, its keys and its states. A batch is probed by the slots alone, which is nearly
 * always right. Keys are compared afterwards, and the rows that were wrong are probed again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "src/base/cpu.h"
#include "src/base/settings.h"
#include "src/scan/aggregate/group_keys.h"

#define FIRST_SLOTS 256
#define FIRST_CHUNK_ROWS 16
#define LARGEST_CHUNK_BYTES ((Size) 16 * 1024 * 1024)

/* Beyond this size the table leaves the CPU's cache, and probes are prefetched. */
#define CACHED_BYTES ((Size) 256 * 1024)

/* User addresses are below 2^48 on every platform unless a program asks for more. */
#define ADDRESS_MASK ((UINT64CONST(1) << 48) - 1)
#define slot_tag(hash) ((hash) << 48)
#define slot_group(slot) ((FlakeGroup) (uintptr_t) ((slot) &ADDRESS_MASK))

typedef struct Chunk
{
	char *rows;
	Size count;
	Size capacity;
} Chunk;

struct FlakeGroupTable
{
	FlakeGroupKeys *keys;
	bool clustered;
	int states_offset;
	Size row_bytes;

	MemoryContext context; /* for all below */
	FlakeArena *strings;
	List *chunks;
	int used_chunks;
	Chunk *last_chunk; /* of those in use */
	Size largest_chunk_bytes;
	Size chunk_bytes;
	uint64 count;
	bool ascends; /* and the slots are empty */
	FlakeAscent ascent;
	void *slot_memory;
	uint64 *slots;
	uint64 slot_count;
	int shift;
};

static void
resize_slots(FlakeGroupTable *table, uint64 slot_count)
{
	uint64 mask = slot_count - 1;
	ListCell *cell;

	if (table->slot_memory != NULL)
		pfree(table->slot_memory);
	table->slot_memory = NULL;
	table->slots =
		flake_alloc_large(table->context, slot_count * sizeof(uint64), &table->slot_memory);
	memset(table->slots, 0, slot_count * sizeof(uint64));
	table->slot_count = slot_count;
	table->shift = FLAKE_GROUP_HASH_BITS - pg_leftmost_one_pos64(slot_count);

	foreach(cell, table->chunks)
	{
		const Chunk *chunk = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		for (Size row = 0; row < chunk->count; row++)
		{
			const char *group = chunk->rows + row * table->row_bytes;
			const char *later = chunk->rows + Min(row + 32, chunk->count - 1) * table->row_bytes;
			uint64 hash = flake_group_hash(group);
			uint64 index = hash >> table->shift;

			__builtin_prefetch(&table->slots[flake_group_hash(later) >> table->shift]);
			while (table->slots[index] != 0)
				index = (index + 1) & mask;
			table->slots[index] = slot_tag(hash) | (uintptr_t) group;
		}
	}
}

FlakeGroupTable *
flake_group_table_create(const FlakeGroupKey *keys, int key_count, Size state_bytes, bool clustered)
{
	FlakeGroupTable *table = palloc0(sizeof(FlakeGroupTable));

	table->clustered = clustered;
	table->keys = flake_group_keys_create(keys, key_count, !clustered, &table->states_offset);
	table->row_bytes = table->states_offset + state_bytes;
	table->context =
		AllocSetContextCreate(CurrentMemoryContext, "flake groups", ALLOCSET_DEFAULT_SIZES);
	return table;
}

int
flake_group_states_offset(const FlakeGroupTable *table)
{
	return table->states_offset;
}

void
flake_group_table_reset(FlakeGroupTable *table, Size memory_limit)
{
	MemoryContextReset(table->context);
	table->strings = flake_arena_create(table->context);
	flake_group_keys_forget_strings(table->keys);
	table->chunks = NIL;
	table->used_chunks = 0;
	table->last_chunk = NULL;
	table->largest_chunk_bytes = Min(memory_limit / 8, LARGEST_CHUNK_BYTES);
	table->chunk_bytes = 0;
	table->count = 0;
	table->ascends = flake_group_table_may_ascend(table);
	table->ascent = (FlakeAscent){0};
	table->slot_memory = NULL;
	resize_slots(table, FIRST_SLOTS);
}

void
flake_group_table_clear(FlakeGroupTable *table)
{
	bool is_sparse = table->count * 32 < table->slot_count && table->slot_count > FIRST_SLOTS;

	for (int index = 0; index < table->used_chunks; index++)
		((Chunk *) list_nth(table->chunks, index))->count = 0;
	flake_arena_reset(table->strings);
	flake_group_keys_forget_strings(table->keys);
	table->used_chunks = 0;
	table->last_chunk = NULL;
	table->count = 0;
	table->ascends = flake_group_table_may_ascend(table);
	table->ascent.count = 0;
	if (is_sparse)
		resize_slots(table, table->slot_count / 2);
	else
		memset(table->slots, 0, table->slot_count * sizeof(uint64));
}

bool
flake_group_table_may_ascend(const FlakeGroupTable *table)
{
	return !table->clustered && flake_group_keys_start_with_integer(table->keys);
}

const FlakeAscent *
flake_group_table_ascent(const FlakeGroupTable *table)
{
	return table->ascends ? &table->ascent : NULL;
}

uint64
flake_group_table_count(const FlakeGroupTable *table)
{
	return table->count;
}

/*
 * At most two thirds of the slots are used, and of few only a third, since each collision is a
 * mispredicted branch. Small tables grow faster, to be rebuilt less often.
 */
static uint64
slots_needed(const FlakeGroupTable *table, int more_groups)
{
	uint64 slot_count = table->slot_count;

	for (;;)
	{
		bool are_few = slot_count * sizeof(uint64) * 32 <= table->largest_chunk_bytes;

		if ((table->count + more_groups) * 3 <= slot_count * (are_few ? 1 : 2))
			return slot_count;
		slot_count *= are_few ? 4 : 2;
	}
}

Size
flake_group_table_memory(const FlakeGroupTable *table)
{
	return table->chunk_bytes + table->strings->reserved +
		   sizeof(uint64) * (table->clustered || table->ascends
								 ? table->slot_count
								 : slots_needed(table, flake_batch_rows));
}

static void
add_chunk(FlakeGroupTable *table)
{
	MemoryContext caller = MemoryContextSwitchTo(table->context);
	Size bytes = Min(table->chunk_bytes, table->largest_chunk_bytes);
	Chunk *chunk = palloc0(sizeof(Chunk));
	void *block;

	bytes = Max(pg_prevpower2_size_t(bytes + 1) * 2, FIRST_CHUNK_ROWS * table->row_bytes);
	chunk->capacity = bytes / table->row_bytes;
	chunk->rows = flake_alloc_large(table->context, bytes, &block);
	table->chunks = lappend(table->chunks, chunk);
	table->chunk_bytes += bytes;
	MemoryContextSwitchTo(caller);
}

static pg_noinline void
start_chunk(FlakeGroupTable *table)
{
	if (table->used_chunks == list_length(table->chunks))
		add_chunk(table);
	table->last_chunk = list_nth(table->chunks, table->used_chunks++);
}

/* Its keys are still to be stored. */
static FLAKE_INLINE FlakeGroup
make_group(FlakeGroupTable *table, uint64 hash)
{
	FlakeGroup group;

	if (unlikely(table->last_chunk == NULL ||
				 table->last_chunk->count == table->last_chunk->capacity))
		start_chunk(table);
	group = table->last_chunk->rows + table->last_chunk->count++ * table->row_bytes;

	/* In fixed steps, which need no call. The excess falls on the next row or the padding. */
	for (Size offset = 0; offset < table->row_bytes; offset += FLAKE_PADDING)
	{
		memset(group + offset, 0, FLAKE_PADDING);
		pg_compiler_barrier();
	}
	*(uint64 *) group = hash;
	return group;
}

/* The search for the groups of a batch. */
typedef struct Search
{
	const uint64 *hashes;
	FlakeGroup *groups;
	int count;
	FlakePosition *made; /* the rows that have made a group */
	int made_count;
	FlakePosition *found; /* those that seem to have found theirs */
	int found_count;
	FlakeArena *arena;
} Search;

static Search
start_search(FlakeGroupTable *table, const FlakeVector *keys, const uint64 *hashes, int count,
			 FlakeGroup *groups, FlakeArena *arena)
{
	flake_group_keys_take(table->keys, keys, count, arena);
	return (Search){.hashes =
						hashes || table->clustered ? hashes : flake_group_keys_hash(table->keys),
					.groups = groups,
					.count = count,
					.made = flake_positions_alloc(arena, count),
					.found = flake_positions_alloc(arena, count),
					.arena = arena};
}

static bool
is_large(const FlakeGroupTable *table)
{
	return table->count * table->row_bytes > CACHED_BYTES;
}

static FLAKE_INLINE Search
probe_by_tags(FlakeGroupTable *table, Search search, bool inserts, bool prefetch)
{
	uint64 *slots = table->slots;
	uint64 mask = table->slot_count - 1;
	int shift = table->shift;
	Size last_byte = table->row_bytes - 1;

	for (int row = 0; row < search.count; row++)
	{
		uint64 hash = search.hashes[row];
		uint64 index = hash >> shift;
		uint64 slot;

		if (prefetch)
			__builtin_prefetch(&slots[search.hashes[row + FLAKE_HASHES_AHEAD] >> shift]);

		/* One branch, since neither outcome could be predicted by itself. */
		for (slot = slots[index]; Min(slot, (slot ^ slot_tag(hash)) & ~ADDRESS_MASK) != 0;
			 slot = slots[index])
			index = (index + 1) & mask;
		if (inserts && slot == 0)
		{
			search.groups[row] = make_group(table, hash);
			search.made[search.made_count++] = (FlakePosition) row;
			slots[index] = slot_tag(hash) | (uintptr_t) search.groups[row];
			continue;
		}
		search.groups[row] = slot_group(slot);
		search.found[search.found_count] = (FlakePosition) row;
		search.found_count += slot != 0;
	}
	for (int index = 0; prefetch && index < search.found_count; index++)
	{
		__builtin_prefetch(search.groups[search.found[index]]);
		__builtin_prefetch(search.groups[search.found[index]] + last_byte);
	}
	return search;
}

static FlakeGroup
make_group_with_keys(FlakeGroupTable *table, Search *search, int row, uint64 hash)
{
	FlakePosition *position = &search->made[search->made_count++];

	*position = (FlakePosition) row;
	search->groups[row] = make_group(table, hash);
	flake_group_keys_store(table->keys, (FlakeKeyRows){search->groups, position, 1},
						   table->strings);
	return search->groups[row];
}

static void
probe_by_keys(FlakeGroupTable *table, Search *search, int row, bool inserts)
{
	uint64 hash = search->hashes[row];
	uint64 index = hash >> table->shift;

	CHECK_FOR_INTERRUPTS();
	for (uint64 slot; (slot = table->slots[index]) != 0;
		 index = (index + 1) & (table->slot_count - 1))
	{
		search->groups[row] = slot_group(slot);
		if ((slot & ~ADDRESS_MASK) == slot_tag(hash) &&
			flake_group_keys_match(table->keys, slot_group(slot), row))
			return;
	}
	search->groups[row] = NULL;
	if (inserts)
		table->slots[index] =
			slot_tag(hash) | (uintptr_t) make_group_with_keys(table, search, row, hash);
}

static void
prepare_slots(FlakeGroupTable *table, int more_groups)
{
	uint64 needed = slots_needed(table, more_groups);

	if (needed > table->slot_count || (table->ascends && table->last_chunk != NULL))
		resize_slots(table, needed);
	table->ascends = false;
}

/* Stores the keys of the groups that were made, and searches again for rows that went wrong. */
static void
settle_keys(FlakeGroupTable *table, Search *search, bool inserts)
{
	bool *differs = flake_arena_zeroed(search->arena, search->count);

	flake_group_keys_store(table->keys,
						   (FlakeKeyRows){search->groups, search->made, search->made_count},
						   table->strings);
	if (!flake_group_keys_compare(
			table->keys, (FlakeKeyRows){search->groups, search->found, search->found_count},
			is_large(table) && !table->ascends, differs))
		return;
	if (table->ascends)
		prepare_slots(table, search->count);
	for (int row = 0; row < search->count; row++)
	{
		if (differs[row])
			probe_by_keys(table, search, row, inserts);
	}
}

static FLAKE_INLINE void
probe(FlakeGroupTable *table, Search *search, bool inserts)
{
	prepare_slots(table, inserts ? search->count : 0);
	*search = is_large(table) ? probe_by_tags(table, *search, inserts, true)
							  : probe_by_tags(table, *search, inserts, false);
	settle_keys(table, search, inserts);
}

static FlakeGroup
last_group(const FlakeGroupTable *table)
{
	return table->last_chunk->rows + (table->last_chunk->count - 1) * table->row_bytes;
}

static bool
is_in_last_group(const FlakeGroupTable *table, int row)
{
	return table->last_chunk != NULL && flake_group_keys_match(table->keys, last_group(table), row);
}

/* A row with the first key of the row before is taken for that one's group. */
static void
follow_ascent(FlakeGroupTable *table, Search *search, const int64 *keys)
{
	const FlakeAscent *ascent = &table->ascent;
	FlakeGroup group = ascent->count > 0 ? last_group(table) : NULL;
	int64 before = ascent->count > 0 ? ascent->ranges[ascent->count - 1].high : ~keys[0];
	int made_count = 0;

	for (int row = 0; row < search->count; row++)
	{
		if (keys[row] != before)
		{
			group = make_group(table, search->hashes[row]);
			search->made[made_count++] = (FlakePosition) row;
		}
		else
			search->found[row - made_count] = (FlakePosition) row;
		search->groups[row] = group;
		before = keys[row];
	}
	search->made_count = made_count;
	search->found_count = search->count - made_count;
	if (made_count > 0)
		flake_ascent_extend(&table->ascent, (FlakeBounds){keys[0], before}, table->context);
}

static void
follow_clusters(FlakeGroupTable *table, Search *search)
{
	for (int row = 0; row < search->count; row++)
	{
		if (is_in_last_group(table, row))
			search->groups[row] = last_group(table);
		else
			make_group_with_keys(table, search, row, 0);
	}
}

int
flake_group_table_continuing(FlakeGroupTable *table, const FlakeVector *keys, int count,
							 FlakeArena *arena)
{
	int row = 0;

	flake_group_keys_take(table->keys, keys, count, arena);
	while (row < count && is_in_last_group(table, row))
		row++;
	return row;
}

uint64 *
flake_group_table_hash(FlakeGroupTable *table, const FlakeVector *keys, int count,
					   FlakeArena *arena)
{
	flake_group_keys_take(table->keys, keys, count, arena);
	return flake_group_keys_hash(table->keys);
}

const uint64 *
flake_group_table_look_up(FlakeGroupTable *table, const FlakeVector *keys, const uint64 *hashes,
						  int count, FlakeGroup *groups, FlakeArena *arena)
{
	Search search = start_search(table, keys, hashes, count, groups, arena);

	probe(table, &search, false);
	return search.hashes;
}

FlakeRows
flake_group_table_find(FlakeGroupTable *table, const FlakeVector *keys, const uint64 *hashes,
					   int count, FlakeGroup *groups, FlakeArena *arena)
{
	Search search = start_search(table, keys, hashes, count, groups, arena);

	if (table->clustered)
		follow_clusters(table, &search);
	else if (table->ascends && flake_ascent_admits(&table->ascent, keys, count))
	{
		follow_ascent(table, &search, keys->ints);
		settle_keys(table, &search, true);
	}
	else if (count > 0)
		probe(table, &search, true);
	table->count += search.made_count;
	return flake_rows_narrow((FlakeRows){groups, count, arena}, search.made, search.made_count);
}

void
flake_group_table_prefetch(const FlakeGroupTable *table, const FlakeGroup *groups, int count)
{
	if (!is_large(table))
		return;
	for (int row = 0; row < count; row++)
	{
		__builtin_prefetch(groups[row] + table->states_offset);
		__builtin_prefetch(groups[row] + table->row_bytes - 1);
	}
}

int
flake_group_table_next(const FlakeGroupTable *table, FlakeGroupCursor *cursor, FlakeGroup *groups,
					   int most)
{
	int count = 0;

	while (count < most && cursor->chunk < table->used_chunks)
	{
		const Chunk *chunk = list_nth(table->chunks, cursor->chunk);
		Size row = cursor->row;

		CHECK_FOR_INTERRUPTS();
		for (; count < most && row < chunk->count; row++)
		{
			groups[count] = chunk->rows + row * table->row_bytes;
			count += !flake_group_flag(groups[count], FLAKE_GROUP_IS_GONE);
		}
		cursor->row = row;
		if (row == chunk->count)
			*cursor = (FlakeGroupCursor){.chunk = cursor->chunk + 1};
	}
	return count;
}

static bool
is_below(const FlakeGroupTable *table, const Chunk *chunk, Size row, int64 key, FlakeArena *arena)
{
	FlakeGroup group = chunk->rows + row * table->row_bytes;

	return flake_group_table_key(table, 0, (FlakeRows){&group, 1, arena}).ints[0] < key;
}

void
flake_group_table_seek(const FlakeGroupTable *table, FlakeGroupCursor *cursor, int64 key,
					   FlakeArena *arena)
{
	for (; cursor->chunk < table->used_chunks;
		 *cursor = (FlakeGroupCursor){.chunk = cursor->chunk + 1})
	{
		const Chunk *chunk = list_nth(table->chunks, cursor->chunk);
		Size end = chunk->count;

		while (cursor->row < end)
		{
			Size middle = (cursor->row + end) / 2;

			if (is_below(table, chunk, middle, key, arena))
				cursor->row = middle + 1;
			else
				end = middle;
		}
		if (cursor->row < chunk->count)
			return;
	}
}

FlakeVector
flake_group_table_key(const FlakeGroupTable *table, int index, FlakeRows rows)
{
	return flake_group_keys_load(table->keys, index, rows);
}
