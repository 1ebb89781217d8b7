/*
 * Looking up probe rows. A single key that comes as dictionary codes is looked up once for each
 * entry that is used, and from then on by its code.
 */
#include "postgres.h"

#include "src/scan/join/lookup.h"

#define MOST_CACHED_ENTRIES 65536
#define NOT_LOOKED_UP (FLAKE_NO_ROW - 1)

typedef struct FlakeEntryCache
{
	uint64 dictionary;
	uint32 capacity;
	uint32 heads[FLEXIBLE_ARRAY_MEMBER]; /* by code, and then one for rows that are left out */
} FlakeEntryCache;

static FlakeHits
find_words(const FlakeDirectory *directory, const uint64 *words, int count, FlakeArena *arena)
{
	FlakeHits hits = {.positions = flake_positions_alloc(arena, count),
					  .heads = flake_arena_array(arena, uint32, count)};

	hits.count = flake_directory_find(directory, words, count, hits.positions, hits.heads);
	return hits;
}

static FlakeHits
find_rows(FlakeJoinTable *table, const FlakeJoinIndex *index, const FlakeVector *keys,
		  const bool *skipped, int count, FlakeArena *arena)
{
	uint64 *words = flake_join_words(table, index, FLAKE_PROBE, keys, count, arena);
	FlakeHits hits;

	flake_leave_out_words(words, index->directory.span, skipped, true, count);
	hits = find_words(&index->directory, words, count, arena);
	hits.equal_keys = index->is_exact ? index->key_count : 0;
	return hits;
}

static uint32 *
cached_heads(FlakeJoinTable *table, FlakeJoinIndex *index, const FlakeDictionary *dictionary)
{
	FlakeEntryCache *cache = index->entries;

	if (cache != NULL && cache->dictionary == dictionary->id)
		return cache->heads;
	if (cache == NULL || cache->capacity < dictionary->count)
	{
		if (cache != NULL)
			pfree(cache);
		cache = index->entries =
			MemoryContextAlloc(table->context, offsetof(FlakeEntryCache, heads) +
												   sizeof(uint32) * (dictionary->count + 1));
		cache->capacity = dictionary->count;
	}
	cache->dictionary = dictionary->id;
	for (uint32 code = 0; code < dictionary->count; code++)
		cache->heads[code] = NOT_LOOKED_UP;
	cache->heads[dictionary->count] = FLAKE_NO_ROW;
	return cache->heads;
}

/* Where each word has one row, its key is compared now, and so only once for the entry. */
static void
learn_entries(FlakeJoinTable *table, const FlakeJoinIndex *index, const FlakeVector *entries,
			  int count, uint32 *cached, FlakeArena *arena)
{
	FlakeHits hits = find_rows(table, index, entries, NULL, count, arena);
	bool *equal = memset(flake_arena_array(arena, bool, hits.count), true, hits.count);

	if (index->members == NULL && hits.count > 0)
	{
		FlakeVector probe = flake_vector_gather(entries, hits.positions, hits.count, arena);
		FlakeVector build =
			flake_row_store_gather(table->rows, 0, hits.heads, hits.count, false, arena);

		flake_join_compare(table->keys, 0, &probe, &build, hits.count, equal, arena);
	}
	for (int hit = 0; hit < hits.count; hit++)
		if (equal[hit])
			cached[entries->codes[hits.positions[hit]]] = hits.heads[hit];
}

static FlakeHits
find_codes(FlakeJoinTable *table, FlakeJoinIndex *index, const FlakeVector *key,
		   const bool *skipped, int count, FlakeArena *arena)
{
	FlakeDirectory by_code = {.layout = FLAKE_DIRECTORY_ARRAY,
							  .span = key->dictionary->count,
							  .rows = cached_heads(table, index, key->dictionary)};
	uint64 *words = flake_arena_array(arena, uint64, count);
	uint32 *new_codes = flake_arena_array(arena, uint32, count);
	FlakeVector entries = {.kind = FLAKE_BYTES, .dictionary = key->dictionary, .codes = new_codes};
	int new_count = 0;
	FlakeHits hits;

	for (int row = 0; row < count; row++)
		words[row] = key->codes[row];
	flake_leave_out_words(words, by_code.span, key->nulls, true, count);
	flake_leave_out_words(words, by_code.span, skipped, true, count);
	for (int row = 0; row < count; row++)
	{
		if (likely(by_code.rows[words[row]] != NOT_LOOKED_UP))
			continue;
		by_code.rows[words[row]] = FLAKE_NO_ROW;
		new_codes[new_count++] = (uint32) words[row];
	}
	if (new_count > 0)
		learn_entries(table, index, &entries, new_count, by_code.rows, arena);
	hits = find_words(&by_code, words, count, arena);
	hits.equal_keys = index->is_exact || index->members == NULL;
	return hits;
}

FlakeHits
flake_join_look_up(FlakeJoinTable *table, FlakeJoinIndex *index, const FlakeVector *keys,
				   const bool *skipped, int count, FlakeArena *arena)
{
	if (index->key_count == 1 && keys->dictionary != NULL &&
		keys->dictionary->count <= MOST_CACHED_ENTRIES)
		return find_codes(table, index, keys, skipped, count, arena);
	return find_rows(table, index, keys, skipped, count, arena);
}
