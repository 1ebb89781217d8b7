/*
 * An array in front of the hash table. Each key is one dimension of it, whose last index stands for
 * NULL. When a batch does not fit, the array is laid out anew and starts empty.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "src/base/cpu.h"
#include "src/scan/aggregate/group_cache.h"
#include "src/scan/aggregate/stride.h"
#include "src/scan/kernel/kernel.h"
#include "src/scan/kernel/lanes.h"
#include "src/scan/memory/parts.h"

#define MOST_ENTRIES ((uint64) 1024 * 1024)

/* Clearing the array is paid for by rows, so keys that keep outgrowing it cannot make it a loss. */
#define ENTRIES_PER_ROW 8

/* A number's dimension has room for this many times the range that was seen. */
#define HEADROOM 2

/* After a batch without enough runs, this many are not examined. */
#define RUN_PAUSE 16

/* Runs are looked for in front of a table with more groups than this. */
#define MANY_GROUPS 2048

typedef struct Dimension
{
	uint64 dictionary_id; /* 0 for numbers */
	uint8 scale;
	int64 low;
	uint64 size; /* without the index for NULL */
} Dimension;

struct FlakeGroupCache
{
	FlakeGroupTable *table;
	int key_count; /* that are compared */
	int column_count;
	MemoryContext context;
	Dimension *dimensions;
	Dimension *wanted;	  /* by the batch at hand */
	FlakeStride *strides; /* in which the dimensions count */
	bool is_valid;
	FlakeGroup *entries;
	void *allocation;
	uint64 allocated;
	uint64 most_entries;
	uint64 credit;

	int pause; /* batches until it looks for runs again */
	uint64 repeats;
};

FlakeGroupCache *
flake_group_cache_create(FlakeGroupTable *table, int key_count, int compared_count)
{
	FlakeGroupCache *cache = palloc0(sizeof(FlakeGroupCache));

	cache->table = table;
	cache->key_count = compared_count;
	cache->column_count = key_count;
	cache->context = CurrentMemoryContext;
	cache->dimensions = palloc0(sizeof(Dimension) * key_count);
	cache->wanted = palloc0(sizeof(Dimension) * key_count);
	cache->strides = palloc0(sizeof(FlakeStride) * key_count);
	return cache;
}

/* False if they lie too far apart. */
static bool
measure_numbers(const FlakeVector *key, int count, Dimension *dimension, FlakeBounds *range)
{
	*range = flake_lanes_range(key, count);
	*dimension = (Dimension){.scale = key->scale, .low = range->low};
	if (range->high >= range->low)
		dimension->size = Min((uint64) range->high - (uint64) range->low, MOST_ENTRIES) + 1;
	return dimension->size <= MOST_ENTRIES;
}

static bool
measure_in_strides(const FlakeStride *stride, FlakeVector *key, int count, Dimension *dimension,
				   FlakeArena *arena)
{
	FlakeVector counted = *key;
	FlakeBounds range;

	if (stride->length == 0)
		return false;
	counted.ints = flake_count_strides(stride, key->ints, count, arena);
	if (!measure_numbers(&counted, count, dimension, &range))
		return false;
	*key = counted;
	return true;
}

/* False if the key cannot index an array. Otherwise "key" is left as what does. */
static bool
measure_key(FlakeGroupCache *cache, int number, FlakeVector *key, int count, FlakeArena *arena)
{
	Dimension *dimension = &cache->wanted[number];
	FlakeStride *stride = &cache->strides[number];
	FlakeBounds range;

	if (key->dictionary != NULL)
	{
		*dimension = (Dimension){key->dictionary->id, key->scale, 0, key->dictionary->count};
		return true;
	}
	if (key->kind != FLAKE_INT && key->kind != FLAKE_DECIMAL)
		return false;
	if (measure_in_strides(stride, key, count, dimension, arena))
		return true;

	/* An index means another key under another stride. */
	cache->is_valid &= stride->length == 0;
	stride->length = 0;
	if (measure_numbers(key, count, dimension, &range))
		return true;
	*stride = flake_stride_find(key->ints, count, range, MOST_ENTRIES);
	cache->is_valid &= stride->length == 0;
	return measure_in_strides(stride, key, count, dimension, arena);
}

static bool
same_values(const Dimension *left, const Dimension *right)
{
	return left->dictionary_id == right->dictionary_id && left->scale == right->scale;
}

static bool
covers(const Dimension *outer, const Dimension *inner)
{
	return same_values(outer, inner) &&
		   (inner->size == 0 ||
			(inner->low >= outer->low &&
			 (int128) inner->low + inner->size <= (int128) outer->low + outer->size));
}

/* "wanted" with room to spare, and with what "old" covers if that is given. */
static Dimension
widen(Dimension wanted, const Dimension *old, int headroom)
{
	int128 low = wanted.low;
	int128 end = low + wanted.size;
	int128 spare;

	if (wanted.dictionary_id != 0)
		return wanted;
	if (old != NULL && covers(old, &wanted))
		return *old;
	if (old != NULL && same_values(old, &wanted) && old->size > 0)
	{
		low = Min(low, old->low);
		end = Max(end, (int128) old->low + old->size);
	}

	/* Most of the room goes above, where a key that follows the load order is heading. */
	spare = (end - low) * (headroom - 1);
	low = Max(low - spare / 8, PG_INT64_MIN);
	end = Min(end + spare - spare / 8, (int128) PG_INT64_MAX + 1);
	wanted.low = (int64) low;
	wanted.size = (uint64) Min(end - low, MOST_ENTRIES);
	return wanted;
}

/* Turns "wanted" into a layout with room to spare, if that is not too large. Returns its size. */
static uint64
try_layout(FlakeGroupCache *cache, bool keep_old, int headroom)
{
	uint64 entries = 1;

	for (int pass = 0; pass < 2; pass++)
	{
		for (int key = 0; key < cache->key_count; key++)
		{
			Dimension dimension =
				widen(cache->wanted[key], keep_old ? &cache->dimensions[key] : NULL, headroom);

			if (pass == 1)
				cache->wanted[key] = dimension;
			else if ((entries *= dimension.size + 1) > cache->most_entries)
				return 0;
		}
	}
	return entries;
}

static void
free_entries(FlakeGroupCache *cache)
{
	if (cache->allocated > 0)
		pfree(cache->allocation);
	cache->allocated = 0;
}

static bool
lay_out(FlakeGroupCache *cache)
{
	uint64 entries = try_layout(cache, cache->is_valid, HEADROOM);

	entries = entries > 0 ? entries : try_layout(cache, false, HEADROOM);
	entries = entries > 0 ? entries : try_layout(cache, false, 1);
	if (entries == 0 || entries > cache->credit)
		return false;
	if (entries > cache->allocated)
	{
		free_entries(cache);
		cache->entries =
			flake_alloc_large(cache->context, sizeof(FlakeGroup) * entries, &cache->allocation);
		cache->allocated = entries;
	}
	memset(cache->entries, 0, sizeof(FlakeGroup) * entries);
	memcpy(cache->dimensions, cache->wanted, sizeof(Dimension) * cache->key_count);
	cache->credit -= entries;
	cache->is_valid = true;
	return true;
}

static bool
fit_batch(FlakeGroupCache *cache, FlakeVector *keys, int count, FlakeArena *arena)
{
	bool fits = true;

	cache->credit = Min(cache->credit + (uint64) count * ENTRIES_PER_ROW, 2 * MOST_ENTRIES);
	for (int key = 0; key < cache->key_count; key++)
	{
		if (!measure_key(cache, key, &keys[key], count, arena))
			return false;
		fits &= covers(&cache->dimensions[key], &cache->wanted[key]);
	}
	return (fits && cache->is_valid) || lay_out(cache);
}

void
flake_group_cache_reset(FlakeGroupCache *cache, Size memory_limit)
{
	free_entries(cache);
	cache->is_valid = false;
	cache->repeats = 0;
	cache->most_entries = Min(MOST_ENTRIES, memory_limit / 16 / sizeof(FlakeGroup));
}

static FLAKE_INLINE void
index_loop(uint32 *restrict indexes, const FlakeVector *key, const Dimension *dimension, int count)
{
	const uint8 *nulls = (const uint8 *) key->nulls;
	const uint32 *codes = key->dictionary ? key->codes : NULL;
	const int64 *values = key->ints;
	uint32 null_index = (uint32) dimension->size;
	uint32 low = (uint32) dimension->low;

	for (int row = 0; row < count; row++)
	{
		uint32 index = codes ? codes[row] : (uint32) values[row] - low;

		indexes[row] = indexes[row] * (null_index + 1) + (nulls && nulls[row] ? null_index : index);
	}
}

FLAKE_DISPATCH(void, add_dimension,
			   (uint32 * indexes, const FlakeVector *key, const Dimension *dimension, int count),
			   (indexes, key, dimension, count), index_loop(indexes, key, dimension, count))

static FlakeRows
find_some(FlakeGroupCache *cache, const FlakeVector *keys, const FlakePosition *positions,
		  int count, FlakeGroup *groups, FlakeArena *arena)
{
	return flake_group_table_find(
		cache->table, flake_vectors_gather(keys, cache->column_count, positions, count, arena),
		NULL, count, groups, arena);
}

static FLAKE_INLINE void
change_loop(uint8 *restrict changes, const FlakeVector *key, int count)
{
	const uint8 *nulls = (const uint8 *) key->nulls;
	const uint32 *codes = key->codes;
	const int64 *values = key->ints;

	for (int row = 1; nulls != NULL && row < count; row++)
		changes[row] |= nulls[row] ^ nulls[row - 1];
	if (key->dictionary != NULL)
		for (int row = 1; row < count; row++)
			changes[row] |= codes[row] != codes[row - 1];
	else if (key->kind != FLAKE_BYTES)
		for (int row = 1; row < count; row++)
			changes[row] |= values[row] != values[row - 1];
	else
		for (int row = 1; row < count; row++)
			changes[row] =
				changes[row] || !flake_string_equal(key->strings[row], key->strings[row - 1]);
}

FLAKE_DISPATCH(void, mark_changes, (uint8 * changes, const FlakeVector *key, int count),
			   (changes, key, count), change_loop(changes, key, count))

/* False if the runs are too short, and then nothing was looked up. */
static bool
find_by_runs(FlakeGroupCache *cache, const FlakeVector *keys, int count, FlakeGroup *groups,
			 FlakeRows *made)
{
	FlakeArena *arena = made->arena;
	uint8 *changes = flake_arena_zeroed(arena, count);
	FlakePosition *firsts = flake_positions_alloc(arena, count);
	FlakeGroup *run_groups = flake_arena_array(arena, FlakeGroup, count);
	int runs;

	changes[0] = true;
	for (int key = 0; key < cache->key_count; key++)
		mark_changes(changes, &keys[key], count);
	runs = flake_select_flags((const bool *) changes, true, count, firsts);
	cache->repeats += count - runs;
	if (runs * 3 > count * 2)
	{
		cache->pause = RUN_PAUSE + 1;
		return false;
	}
	*made = find_some(cache, keys, firsts, runs, run_groups, arena);
	for (int row = 0, run = -1; row < count; row++)
		groups[row] = run_groups[run += changes[row]];
	return true;
}

uint64
flake_group_cache_repeats(const FlakeGroupCache *cache)
{
	return cache->repeats;
}

static FlakeRows
resolve_misses(FlakeGroupCache *cache, const FlakeVector *keys, const uint32 *indexes, int count,
			   FlakeGroup *groups, FlakeArena *arena)
{
	FlakePosition *firsts = flake_positions_alloc(arena, count);
	FlakeGroup *found = flake_arena_array(arena, FlakeGroup, count); /* "made" may point into it */
	FlakeGroup *entries = cache->entries;
	FlakeRows made;
	int missing = 0;

	/* An empty entry is marked with a 1, so that only its first row is looked up. */
	for (int row = 0; row < count; row++)
	{
		FlakeGroup entry = entries[indexes[row]];

		firsts[missing] = (FlakePosition) row;
		missing += entry == NULL;
		entries[indexes[row]] = (FlakeGroup) ((uintptr_t) entry | (entry == NULL));
	}
	made = find_some(cache, keys, firsts, missing, found, arena);
	for (int index = 0; index < missing; index++)
		entries[indexes[firsts[index]]] = found[index];
	for (int row = 0; row < count; row++)
		groups[row] = entries[indexes[row]];
	return made;
}

FlakeRows
flake_group_cache_find(FlakeGroupCache *cache, const FlakeVector *keys, int count,
					   FlakeGroup *groups, FlakeArena *arena)
{
	FlakeRows made = {.arena = arena};
	const FlakeGroup *entries;
	FlakeVector *indexing;
	uint32 *indexes;
	bool missing = false;

	if (flake_group_table_count(cache->table) > MANY_GROUPS && cache->pause == 0 &&
		find_by_runs(cache, keys, count, groups, &made))
		return made;
	cache->pause -= cache->pause > 0;
	indexing = memcpy(flake_arena_array(arena, FlakeVector, cache->key_count), keys,
					  sizeof(FlakeVector) * cache->key_count);
	if (!fit_batch(cache, indexing, count, arena))
		return flake_group_table_find(cache->table, keys, NULL, count, groups, arena);

	indexes = flake_arena_zeroed(arena, sizeof(uint32) * count);
	for (int key = 0; key < cache->key_count; key++)
		add_dimension(indexes, &indexing[key], &cache->dimensions[key], count);
	entries = cache->entries;
#pragma GCC unroll 4
	for (int row = 0; row < count; row++)
		missing |= (groups[row] = entries[indexes[row]]) == NULL;
	if (missing)
		made = resolve_misses(cache, keys, indexes, count, groups, arena);
	flake_group_table_prefetch(cache->table, groups, count);
	return made;
}
