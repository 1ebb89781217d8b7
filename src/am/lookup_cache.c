/*
 * The memory of the lookup cache.
 *
 * A store never has other bytes under a partition's id, so nothing here is ever invalidated: what
 * is dropped or compacted away only ages out. A lookup touches one place for each column, and in
 * small pages it would spend most of its time translating those addresses. So blocks are laid end
 * to end in segments that grow large enough for huge pages, and the oldest segment is evicted
 * whole. A block that is much used is then read again, once for each turn of the cache.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "src/am/lookup_cache.h"
#include "src/base/settings.h"

#define LEAST_SEGMENT_BYTES ((Size) 32 * 1024)
#define LEAST_SEGMENTS 8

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

	return partition != NULL ? partition->blocks[block] : NULL;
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
	*partition = (FlakeCachedPartition){.key = key, .context = context};
	partition->identity =
		(FlakeIdentity){key.store_id, key.partition_id, NameStr(partition->table_name)};
	MemoryContextSetParent(context, cache_context);
	flake_lookup_cache_recount(partition);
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

void
flake_lookup_cache_trim(void)
{
	while (segment_bytes + partition_bytes > flake_lookup_cache_limit() &&
		   !dlist_is_empty(&segments))
		evict_segment(dlist_head_element(Segment, link, &segments));
}
