/*
 * Divides a store's rows by ranges of the first key.
 *
 * Gathering rows from all over a large store misses the cache for each row and column. If each
 * batch is stored bucket by bucket, the rows of one bucket fill whole cache lines, and all that
 * sorting and reading it touches fits the cache. Ranges that turn out uneven only lose this gain.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/scan/sort/buckets.h"

#define SAMPLED_ROWS (4 * FLAKE_BUCKETS)
#define ROTATION 37

/* The bucket of each row of a batch, as they are stored. */
typedef struct Batch
{
	struct Batch *next;
	int count;
	uint8 buckets[FLEXIBLE_ARRAY_MEMBER];
} Batch;

struct FlakeBuckets
{
	FlakeSortKey *key;
	FlakeVector starts;		   /* the least value of each bucket; that of the first is unused */
	const uint64 *start_words; /* or NULL */
	uint32 sizes[FLAKE_BUCKETS];
	uint32 rotation;
	Batch *first;
	Batch **last;
	FlakeArena *arena;
};

/* False if the key has few distinct strings, which are cheaper to sort than to search for. */
static bool
sample_starts(FlakeBuckets *buckets, const FlakeRowStore *store)
{
	FlakeSortKey *key = buckets->key;
	FlakeOrderer *orderer = flake_orderer_create((FlakeSortKeys){key, 1}, flake_gather_stored);
	uint32 rows[SAMPLED_ROWS];

	for (int index = 0; index < SAMPLED_ROWS; index++)
		rows[index] = index * (flake_row_store_count(store) / SAMPLED_ROWS);
	flake_order_rows(orderer, FLAKE_NO_LIMIT, store, rows, SAMPLED_ROWS);
	flake_orderer_free(orderer);
	for (Size bucket = 0; bucket < FLAKE_BUCKETS; bucket++)
		rows[bucket] = rows[bucket * (SAMPLED_ROWS / FLAKE_BUCKETS)];
	buckets->starts = flake_gather_stored(store, key->column, rows, FLAKE_BUCKETS, buckets->arena);
	buckets->start_words = flake_key_words(key, &buckets->starts, FLAKE_BUCKETS, buckets->arena);
	return buckets->starts.dictionary == NULL;
}

/* A number with the same word as NULL shares its bucket, which does no harm. */
static void
search_starts(const FlakeBuckets *buckets, const FlakeVector *vector, int count,
			  uint8 *restrict found, FlakeArena *arena)
{
	const uint64 *starts = buckets->start_words;
	const uint64 *words = flake_key_words(buckets->key, vector, count, arena);
	bool words_suffice = words != NULL && vector->kind != FLAKE_BYTES;

	memset(found, 0, count);
	for (int step = FLAKE_BUCKETS / 2; step > 0; step /= 2)
	{
		for (int row = 0; row < count; row++)
		{
			int next = found[row] + step;
			bool reaches =
				words_suffice || (words != NULL && words[row] != starts[next])
					? words[row] >= starts[next]
					: flake_key_compare(buckets->key, vector, row, &buckets->starts, next) >= 0;

			found[row] += step & -(int) reaches;
		}
	}
}

static void
find_buckets(const FlakeBuckets *buckets, const FlakeVector *vector, int count,
			 uint8 *restrict found, FlakeArena *arena)
{
	const int64 *hashes = vector->ints;

	if (!buckets->key->is_hash)
	{
		search_starts(buckets, vector, count, found, arena);
		return;
	}
	for (int row = 0; row < count; row++)
		found[row] = (uint8) ((uint64) hashes[row] * FLAKE_BUCKETS >> FLAKE_CLUSTER_HASH_BITS);
}

/* For the caller to fill. */
static uint8 *
add_batch(FlakeBuckets *buckets, int count)
{
	Batch *batch = flake_arena_alloc(buckets->arena, offsetof(Batch, buckets) + count);

	batch->next = NULL;
	batch->count = count;
	*buckets->last = batch;
	buckets->last = &batch->next;
	return batch->buckets;
}

FlakeBuckets *
flake_buckets_create(FlakeSortKey *key, const FlakeRowStore *store, FlakeArena *arena)
{
	FlakeBuckets *buckets = flake_arena_array(arena, FlakeBuckets, 1);
	uint32 rows = flake_row_store_count(store);
	FlakeArena scratch = {.context = CurrentMemoryContext};

	*buckets = (FlakeBuckets){.key = key, .last = &buckets->first, .arena = arena};
	if (key->ordering == FLAKE_ORDER_COLLATED || key->ordering == FLAKE_ORDER_OTHER ||
		(!key->is_hash && !sample_starts(buckets, store)))
		return NULL;
	for (uint32 first = 0; first < rows; first += FLAKE_BATCH_ROWS)
	{
		int count = (int) Min(rows - first, FLAKE_BATCH_ROWS);
		FlakeVector vector = flake_row_store_slice(store, key->column, first, count, &scratch);
		uint8 *found = add_batch(buckets, count);

		find_buckets(buckets, &vector, count, found, &scratch);
		for (int row = 0; row < count; row++)
			buckets->sizes[found[row]]++;
		flake_arena_reset(&scratch);
	}
	flake_arena_free(&scratch);
	return buckets;
}

void
flake_buckets_append(FlakeBuckets *buckets, FlakeRowStore *store, const FlakeVector *columns,
					 int count, FlakeArena *arena)
{
	uint8 *found = flake_arena_array(arena, uint8, count);
	FlakePosition *positions = flake_arena_array(arena, FlakePosition, count);
	uint8 *stored = add_batch(buckets, count);
	uint32 next[FLAKE_BUCKETS] = {0};

	find_buckets(buckets, &columns[buckets->key->column], count, found, arena);
	for (int row = 0; row < count; row++)
		next[found[row]]++;

	/* If a bucket had the same place in each batch, its rows would compete for a few cache sets. */
	buckets->rotation += ROTATION;
	for (uint32 index = 0, start = 0; index < FLAKE_BUCKETS; index++)
	{
		uint32 bucket = (index + buckets->rotation) % FLAKE_BUCKETS;
		uint32 size = next[bucket];

		buckets->sizes[bucket] += size;
		next[bucket] = start;
		start += size;
	}
	for (int row = 0; row < count; row++)
	{
		uint32 place = next[found[row]]++;

		stored[place] = found[row];
		positions[place] = (FlakePosition) row;
	}
	flake_row_store_append(store, columns, positions, count);
}

uint32
flake_largest_bucket(const FlakeBuckets *buckets)
{
	uint32 largest = 0;

	for (int bucket = 0; bucket < FLAKE_BUCKETS; bucket++)
		largest = Max(largest, buckets->sizes[bucket]);
	return largest;
}

void
flake_buckets_list(const FlakeBuckets *buckets, uint32 *rows, uint32 ends[FLAKE_BUCKETS])
{
	uint32 row = 0;

	for (uint32 bucket = 0, start = 0; bucket < FLAKE_BUCKETS; start += buckets->sizes[bucket++])
		ends[bucket] = start;
	for (const Batch *batch = buckets->first; batch != NULL; batch = batch->next)
	{
		CHECK_FOR_INTERRUPTS();
		for (int index = 0; index < batch->count; index++)
			rows[ends[batch->buckets[index]]++] = row++;
	}
}
