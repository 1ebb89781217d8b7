/*
 * The memory of the lookup cache: which blocks it holds, and when they go.
 */
#ifndef FLAKE_LOOKUP_CACHE_H
#define FLAKE_LOOKUP_CACHE_H

#include "lib/ilist.h"

#include "src/format/indexed.h"

typedef struct FlakeCacheKey
{
	uint64 store_id;
	uint64 partition_id;

	/* So that a copy of a store, such as SET TABLESPACE makes, never answers for another. */
	uint64 file;
} FlakeCacheKey;

/* It stays as long as any of its blocks. */
typedef struct FlakeCachedPartition
{
	FlakeCacheKey key;
	bool is_in_use;		   /* since the cache last looked for idle ones */
	MemoryContext context; /* for what follows; recount it after use */
	Size counted;
	FlakeIdentity identity;
	NameData table_name;

	const FlakeSummary *summary; /* or NULL until it is read */
	FlakeChunk **chunks;		 /* as in the summary; each NULL until it is read */
	FlakeArena *arena;			 /* their dictionaries and symbol tables */

	int block_count;
	struct FlakeCachedBlock *blocks[FLAKE_PARTITION_BLOCKS];
} FlakeCachedPartition;

typedef struct FlakeCachedBlock
{
	dlist_node link;
	uint64 segment; /* the oldest that has a part of it */
	FlakeCachedPartition *partition;
	int number;
	uint32 reads; /* from the store */
	FlakeIndexedBlock lineage;
	int column_count;
	FlakeIndexedBlock columns[FLEXIBLE_ARRAY_MEMBER]; /* by attribute */
} FlakeCachedBlock;

extern void flake_lookup_cache_init(void);
extern Size flake_lookup_cache_limit(void);

/* NULL if it is not there. */
extern FlakeCachedBlock *flake_lookup_cache_find(FlakeCacheKey key, int block);

/* Makes a block, or a larger copy of it, with room for "count" attributes. */
extern FlakeCachedBlock *flake_lookup_cache_enter(FlakeCacheKey key, int number, int count);

/* Memory for a block that is in the cache. It goes with that block, or later. */
extern void *flake_lookup_cache_allocate(Size size);

extern void flake_lookup_cache_recount(FlakeCachedPartition *partition);

/* Evicts until the cache is within its limit, and not mostly idle. Nothing else does. */
extern void flake_lookup_cache_trim(void);

#endif
