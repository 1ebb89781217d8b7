/*
 * The memory of the lookup cache.
 *
 * A store never has other bytes under a partition's id, so nothing here is ever invalidated: what
 * is dropped or compacted away only ages out. A lookup touches one place for each column, and in
 * small pages it would spend most of its time translating those addresses. So blocks are laid end
 * to end in segments that grow large enough for huge pages, and the oldest segment is evicted
 * whole. A block that is much used is then read again, once for each turn of the cache.
 *
 * A small table that keeps changing would in time fill all of the cache with what is gone. So it
 * also starts afresh when most of its blocks are idle, which costs no more than reading those did.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/am/lookup_cache.h"
#include "src/base/define_setting.h"
#include "src/base/settings.h"

#define LEAST_SEGMENT_BYTES ((Size) 32 * 1024)
#define LEAST_SEGMENTS 8
#define DEFAULT_IDLE_MS 60000

typedef struct Segment
{
	dlist_node link;
	uint64 serial;
	void *allocation;
	char *next;
	char *end;
} Segment;

static MemoryContext cache_context = NULL; /* holds the segments */
static HTAB *partitions = NULL;
static Size partition_bytes = 0;
static Size segment_bytes = 0;

/* Both from the oldest on. */
static dlist_head segments = DLIST_STATIC_INIT(segments);
static dlist_head blocks = DLIST_STATIC_INIT(blocks);
static uint64 last_serial = 0;

static int idle_ms = DEFAULT_IDLE_MS;
static bool has_new_partition = false;
static TimestampTz last_review = 0;

void
flake_lookup_cache_init(void)
{
	DefineCustomIntVariable("flake.lookup_cache_idle_time",
							"Sets how long the lookup cache keeps partitions that are not used.",
							"0 keeps them until the cache is full.", &idle_ms, DEFAULT_IDLE_MS, 0,
							PG_INT32_MAX, PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
}

Size
flake_lookup_cache_limit(void)
{
	return (Size) flake_lookup_cache_kb * 1024;
}

/* A store's id is random already. */
static uint32
hash_key(const void *key, Size size)
{
	const FlakeCacheKey *parts = key;
	uint64 product = (parts->store_id + parts->partition_id) * UINT64CONST(0x9E3779B97F4A7C15);

	return (uint32) (product >> 32);
}

static void
create_cache(void)
{
	HASHCTL control = {.keysize = sizeof(FlakeCacheKey),
					   .entrysize = sizeof(FlakeCachedPartition),
					   .hash = hash_key};

	if (cache_context == NULL)
		cache_context =
			AllocSetContextCreate(TopMemoryContext, "flake lookup cache", ALLOCSET_SMALL_SIZES);
	control.hcxt = cache_context;
	partitions = hash_create("flake cached partitions", 64, &control,
							 HASH_ELEM | HASH_FUNCTION | HASH_CONTEXT);
}

FlakeCachedBlock *
flake_lookup_cache_find(FlakeCacheKey key, int block)
{
	FlakeCachedPartition *partition =
		partitions != NULL ? hash_search(partitions, &key, HASH_FIND, NULL) : NULL;

	if (partition == NULL)
		return NULL;
	partition->is_in_use = true;
	return partition->blocks[block];
}

static Segment *
add_segment(Size room)
{
	Size size = Min(segment_bytes, flake_lookup_cache_limit() / LEAST_SEGMENTS);
	void *allocation;
	Segment *segment;

	size = Max(Max(size, LEAST_SEGMENT_BYTES), sizeof(Segment) + room);
	segment = flake_alloc_large(cache_context, size, &allocation);
	*segment = (Segment){.serial = ++last_serial,
						 .allocation = allocation,
						 .next = (char *) (segment + 1),
						 .end = (char *) segment + size};
	dlist_push_tail(&segments, &segment->link);
	segment_bytes = cache_context->mem_allocated;
	return segment;
}

void *
flake_lookup_cache_allocate(Size size)
{
	Segment *segment =
		dlist_is_empty(&segments) ? NULL : dlist_tail_element(Segment, link, &segments);

	size = MAXALIGN(size);
	if (segment == NULL || size > (Size) (segment->end - segment->next))
		segment = add_segment(size);
	segment->next += size;
	return segment->next - size;
}

void
flake_lookup_cache_recount(FlakeCachedPartition *partition)
{
	Size bytes = sizeof(FlakeCachedPartition) + partition->context->mem_allocated;

	partition_bytes += bytes - partition->counted;
	partition->counted = bytes;
}

static FlakeCachedPartition *
enter_partition(FlakeCacheKey key)
{
	FlakeCachedPartition *partition = hash_search(partitions, &key, HASH_FIND, NULL);
	MemoryContext context;

	if (partition != NULL)
		return partition;
	context =
		AllocSetContextCreate(CurrentMemoryContext, "flake cached partition", ALLOCSET_SMALL_SIZES);
	partition = hash_search(partitions, &key, HASH_ENTER, NULL);
	*partition = (FlakeCachedPartition){.key = key, .is_in_use = true, .context = context};
	partition->identity =
		(FlakeIdentity){key.store_id, key.partition_id, NameStr(partition->table_name)};
	MemoryContextSetParent(context, cache_context);
	flake_lookup_cache_recount(partition);
	has_new_partition = true;
	return partition;
}

static Size
block_size(int columns)
{
	return offsetof(FlakeCachedBlock, columns) + columns * sizeof(FlakeIndexedBlock);
}

FlakeCachedBlock *
flake_lookup_cache_enter(FlakeCacheKey key, int number, int count)
{
	FlakeCachedPartition *partition;
	FlakeCachedBlock *block;
	FlakeCachedBlock *old;

	if (partitions == NULL)
		create_cache();
	block = memset(flake_lookup_cache_allocate(block_size(count)), 0, block_size(count));
	partition = enter_partition(key);
	old = partition->blocks[number];
	if (old != NULL)
	{
		memcpy(block, old, block_size(old->column_count));
		dlist_insert_after(&old->link, &block->link);
		dlist_delete(&old->link);
	}
	else
	{
		*block =
			(FlakeCachedBlock){.segment = last_serial, .partition = partition, .number = number};
		dlist_push_tail(&blocks, &block->link);
		partition->block_count++;
	}
	block->column_count = count;
	return partition->blocks[number] = block;
}

static void
evict_block(FlakeCachedBlock *block)
{
	FlakeCachedPartition *partition = block->partition;

	dlist_delete(&block->link);
	partition->blocks[block->number] = NULL;
	if (--partition->block_count > 0)
		return;
	partition_bytes -= partition->counted;
	MemoryContextDelete(partition->context);
	hash_search(partitions, &partition->key, HASH_REMOVE, NULL);
}

static void
evict_segment(Segment *segment)
{
	while (!dlist_is_empty(&blocks) &&
		   dlist_head_element(FlakeCachedBlock, link, &blocks)->segment <= segment->serial)
		evict_block(dlist_head_element(FlakeCachedBlock, link, &blocks));
	dlist_delete(&segment->link);
	pfree(segment->allocation);
	segment_bytes = cache_context->mem_allocated;
}

static void
evict_down_to(Size limit)
{
	while (segment_bytes + partition_bytes > limit && !dlist_is_empty(&segments))
		evict_segment(dlist_head_element(Segment, link, &segments));
}

/* Are half of the blocks in partitions that nothing has used since the last call? */
static bool
is_mostly_idle(void)
{
	FlakeCachedPartition *partition;
	HASH_SEQ_STATUS scan;
	int64 surplus = 0;

	hash_seq_init(&scan, partitions);
	while ((partition = hash_seq_search(&scan)) != NULL)
	{
		surplus += partition->is_in_use ? -partition->block_count : partition->block_count;
		partition->is_in_use = false;
	}
	return surplus >= 0;
}

static pg_noinline void
review(void)
{
	TimestampTz now = GetCurrentTimestamp();

	has_new_partition = false;
	if (idle_ms == 0 || !TimestampDifferenceExceeds(last_review, now, idle_ms))
		return;
	last_review = now;
	if (is_mostly_idle())
		evict_down_to(0);
}

void
flake_lookup_cache_trim(void)
{
	if (unlikely(has_new_partition))
		review();
	evict_down_to(flake_lookup_cache_limit());
}
