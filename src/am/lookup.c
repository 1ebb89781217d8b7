/*
 * The cache of indexed blocks.
 *
 * A store never has other bytes under a partition's id, so nothing here is ever invalidated: what
 * is dropped or compacted away only ages out. Blocks are evicted in the order in which they came,
 * but one that was used meanwhile gets another round. A partition's header and its chunks' heads
 * stay as long as any of its blocks. Each piece is entered only when it is complete and checked, so
 * an error leaves the cache sound.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/ilist.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/am/lookup.h"
#include "src/am/reader.h"
#include "src/am/table.h"
#include "src/base/datum.h"
#include "src/base/settings.h"
#include "src/format/indexed.h"

/*
 * Decoding one row of a block costs about as much as indexing its stored bytes and this many more.
 * A block that inflates to more is indexed only when its lookups have cost as much as that will.
 */
#define ONE_ROW_BYTES (256 * 1024)

/* No column of a block takes more than one part in so many of the cache. */
#define LARGEST_PART 4

typedef struct Key
{
	uint64 store_id;
	uint64 partition_id;

	/* A rolled-back SET TABLESPACE leaves a file that knows nothing of ids taken in its copy. */
	uint64 file;
} Key;

typedef struct Partition
{
	Key key;
	MemoryContext context;
	Size counted; /* of the context's memory, in cached_bytes */
	FlakeIdentity identity;
	NameData table_name;

	const FlakeSummary *summary; /* or NULL until it is read */
	FlakeChunk **chunks;		 /* as in the summary; each NULL until it is read */
	FlakeArena *arena;			 /* their dictionaries and symbol tables */

	int block_count; /* in the cache */
	struct Block *blocks[FLAKE_PARTITION_BLOCKS];
} Partition;

typedef struct Block
{
	dlist_node link;
	Partition *partition;
	int number;
	bool used;
	uint32 reads;
	int column_count;
	FlakeIndexedBlock columns[FLEXIBLE_ARRAY_MEMBER]; /* by attribute */
} Block;

/* An attribute that has to be read from the store. */
typedef struct Miss
{
	int attribute_index;
	int chunk_index;
	const char *bytes;
	Size length;
} Miss;

/* The kind of an attribute that the partition does not have. */
#define KIND_MISSING 0

static MemoryContext cache_context = NULL;
static HTAB *partitions = NULL;
static dlist_head blocks_by_age = DLIST_STATIC_INIT(blocks_by_age);
static Size cached_bytes = 0;

static Size
cache_limit(void)
{
	return (Size) flake_lookup_cache_kb * 1024;
}

static uint32
hash_key(const void *key, Size size)
{
	const Key *parts = key;

	return (uint32) ((parts->store_id + parts->partition_id) * UINT64CONST(0x9E3779B97F4A7C15) >>
					 32);
}

static void
create_cache(void)
{
	HASHCTL control = {.keysize = sizeof(Key), .entrysize = sizeof(Partition), .hash = hash_key};

	if (cache_context == NULL)
		cache_context =
			AllocSetContextCreate(TopMemoryContext, "flake lookup cache", ALLOCSET_SMALL_SIZES);
	control.hcxt = cache_context;
	partitions = hash_create("flake cached partitions", 64, &control,
							 HASH_ELEM | HASH_FUNCTION | HASH_CONTEXT);
}

static Key
key_of(Relation relation, const FlakePartitionRef *ref)
{
	return (Key){ref->store_id, ref->id, flake_relation_file(relation)};
}

static Block *
find_block(Key key, int number)
{
	Partition *partition = partitions ? hash_search(partitions, &key, HASH_FIND, NULL) : NULL;

	return partition != NULL ? partition->blocks[number] : NULL;
}

static void
count_memory(Partition *partition)
{
	Size bytes = sizeof(Partition) + partition->context->mem_allocated;

	cached_bytes += bytes - partition->counted;
	partition->counted = bytes;
}

static void
evict(Block *block)
{
	Partition *partition = block->partition;

	dlist_delete(&block->link);
	if (--partition->block_count == 0)
	{
		cached_bytes -= partition->counted;
		MemoryContextDelete(partition->context);
		hash_search(partitions, &partition->key, HASH_REMOVE, NULL);
		return;
	}
	partition->blocks[block->number] = NULL;
	for (int index = 0; index < block->column_count; index++)
		if (block->columns[index].data != NULL)
			pfree(block->columns[index].data);
	pfree(block);
	count_memory(partition);
}

static void
trim_cache(void)
{
	while (cached_bytes > cache_limit() && !dlist_is_empty(&blocks_by_age))
	{
		Block *block = dlist_head_element(Block, link, &blocks_by_age);

		if (block->used)
		{
			block->used = false;
			dlist_move_tail(&blocks_by_age, &block->link);
		}
		else
			evict(block);
	}
}

static Partition *
enter_partition(Key key)
{
	Partition *partition;
	MemoryContext context;

	if (partitions == NULL)
		create_cache();
	partition = hash_search(partitions, &key, HASH_FIND, NULL);
	if (partition != NULL)
		return partition;

	/* Small blocks make each larger piece an allocation of its own, which is not rounded up. */
	context =
		AllocSetContextCreate(CurrentMemoryContext, "flake cached partition", ALLOCSET_SMALL_SIZES);
	partition = hash_search(partitions, &key, HASH_ENTER, NULL);
	*partition = (Partition){.key = key, .context = context};
	partition->identity =
		(FlakeIdentity){key.store_id, key.partition_id, NameStr(partition->table_name)};
	MemoryContextSetParent(context, cache_context);
	return partition;
}

/* Makes a block, or a larger copy of it, with room for "count" attributes. */
static Block *
enter_block(Key key, int number, int count)
{
	Partition *partition = enter_partition(key);
	Block *old = partition->blocks[number];
	Block *block = MemoryContextAllocZero(
		partition->context, offsetof(Block, columns) + count * sizeof(FlakeIndexedBlock));

	if (old != NULL)
	{
		memcpy(block, old,
			   offsetof(Block, columns) + old->column_count * sizeof(FlakeIndexedBlock));
		dlist_delete(&old->link);
		pfree(old);
	}
	else
		partition->block_count++;
	block->partition = partition;
	block->number = number;
	block->column_count = count;
	dlist_push_tail(&blocks_by_age, &block->link);
	return partition->blocks[number] = block;
}

/* A copy with padding, in the current memory context. */
static const char *
keep_bytes(const char *bytes, Size length)
{
	return memcpy(MemoryContextAllocHuge(CurrentMemoryContext, length + FLAKE_PADDING), bytes,
				  length);
}

static void
read_summary(FlakeLookup *lookup, const FlakePartitionRef *ref, Partition *partition)
{
	const char *header = flake_fetcher_request(lookup->fetcher, 0, ref->header_bytes);
	const FlakeSummary *summary;
	MemoryContext caller;

	flake_fetcher_wait(lookup->fetcher);
	caller = MemoryContextSwitchTo(partition->context);
	summary =
		flake_open_stored_summary(&partition->identity, ref, keep_bytes(header, ref->header_bytes));
	partition->chunks = palloc0(flake_summary_chunk_count(summary) * sizeof(FlakeChunk *));
	partition->arena = flake_arena_create(partition->context);
	partition->summary = summary;
	MemoryContextSwitchTo(caller);
}

static void
read_heads(FlakeLookup *lookup, Partition *partition, Miss *misses, int count)
{
	MemoryContext caller;

	for (Miss *miss = misses; miss < misses + count; miss++)
	{
		FlakeChunkInfo info;

		if (partition->chunks[miss->chunk_index] != NULL)
			continue;
		flake_summary_chunk(partition->summary, miss->chunk_index, &info);
		miss->length = info.head_bytes;
		miss->bytes = flake_fetcher_request(lookup->fetcher, info.offset, info.head_bytes);
	}
	flake_fetcher_wait(lookup->fetcher);

	caller = MemoryContextSwitchTo(partition->context);
	for (Miss *miss = misses; miss < misses + count; miss++)
		if (partition->chunks[miss->chunk_index] == NULL)
			partition->chunks[miss->chunk_index] =
				flake_chunk_open(&partition->identity, partition->summary, miss->chunk_index,
								 keep_bytes(miss->bytes, miss->length), partition->arena);
	MemoryContextSwitchTo(caller);
}

static void
read_blocks(FlakeLookup *lookup, const Block *block, Miss *misses, int count)
{
	for (Miss *miss = misses; miss < misses + count; miss++)
	{
		const FlakeChunk *chunk = block->partition->chunks[miss->chunk_index];
		uint64 start = flake_chunk_block_offset(chunk, block->number);

		miss->length = flake_chunk_block_offset(chunk, block->number + 1) - start;
		miss->bytes = flake_fetcher_request(lookup->fetcher, start, miss->length);
	}
	flake_fetcher_wait(lookup->fetcher);
}

static bool
is_miss(const FlakeLookup *lookup, const Block *block, int index)
{
	return block->columns[index].form == FLAKE_INDEXED_NOTHING &&
		   !flake_slot_column_is_dropped(lookup->columns, index);
}

/* Lists the attributes to read, and marks those that the partition does not have. */
static int
list_misses(const FlakeLookup *lookup, Block *block, int first, int end, Miss *misses)
{
	int count = 0;

	for (int index = first; index < end; index++)
	{
		int chunk_index;

		if (!is_miss(lookup, block, index))
			continue;
		chunk_index = flake_summary_find(block->partition->summary,
										 flake_column_id((AttrNumber) (index + 1)));
		if (chunk_index >= 0)
			misses[count++] = (Miss){index, chunk_index};
		else
			block->columns[index] =
				(FlakeIndexedBlock){.form = FLAKE_INDEXED_NULL, .kind = KIND_MISSING};
	}
	return count;
}

static inline void
check_kind(const FlakeLookup *lookup, const Block *block, int index, FlakeKind stored)
{
	if (unlikely(!flake_kind_fits(&lookup->columns->types[index], stored)))
		flake_report_wrong_kind(&block->partition->identity, lookup->columns->descriptor,
								(AttrNumber) (index + 1));
}

/* Indexes a block that was read. If that does not pay, sets the slot's attribute instead. */
static void
use_block(FlakeLookup *lookup, Block *block, const Miss *miss, FlakePosition row,
		  TupleTableSlot *slot)
{
	FlakeChunk *chunk = block->partition->chunks[miss->chunk_index];
	Size limit = Min(block->reads * (miss->length + ONE_ROW_BYTES), cache_limit() / LARGEST_PART);
	int index = miss->attribute_index;
	NullableDatum datum = {0};
	FlakeVector vector;

	if (flake_index_block(chunk, block->number, miss->bytes, limit, block->partition->context,
						  lookup->scratch, &block->columns[index]))
		return;
	vector = flake_chunk_decode(chunk, block->number, miss->bytes, &row, 1, lookup->scratch);
	check_kind(lookup, block, index, vector.kind);
	datum.isnull = flake_vector_is_null(&vector, 0);
	if (!datum.isnull)
		datum.value = flake_vector_datum(&lookup->columns->types[index], &vector, 0,
										 lookup->columns->row_arena);
	flake_slot_set_value(slot, index, datum);
}

static void
open_fetcher(FlakeLookup *lookup, const FlakePartitionRef *ref)
{
	Relation relation = lookup->columns->relation;

	if (lookup->fetcher == NULL)
	{
		lookup->scratch = flake_arena_create(CurrentMemoryContext);
		lookup->fetcher = flake_fetcher_create(relation);
	}
	lookup->identity = (FlakeIdentity){ref->store_id, ref->id, RelationGetRelationName(relation)};
	flake_fetcher_open(lookup->fetcher, &lookup->identity, ref->location);
}

static pg_noinline void
load_columns(FlakeLookup *lookup, const FlakePartitionRef *ref, Block *block, FlakePosition row,
			 int end, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(lookup->columns->context);
	Partition *partition = block->partition;
	Miss *misses;
	int count;

	/* An earlier error may have left memory that is not counted yet. */
	count_memory(partition);
	partition->table_name = lookup->columns->relation->rd_rel->relname;
	open_fetcher(lookup, ref);
	if (partition->summary == NULL)
		read_summary(lookup, ref, partition);
	misses = flake_arena_array(lookup->scratch, Miss, end - slot->tts_nvalid);
	count = list_misses(lookup, block, slot->tts_nvalid, end, misses);
	read_heads(lookup, partition, misses, count);
	read_blocks(lookup, block, misses, count);
	block->reads++;
	for (int miss = 0; miss < count; miss++)
		use_block(lookup, block, &misses[miss], row, slot);
	flake_arena_reset(lookup->scratch);
	count_memory(partition);
	MemoryContextSwitchTo(caller);
}

static inline void
copy_out(const FlakeLookup *lookup, const Block *block, FlakePosition row, int index,
		 TupleTableSlot *slot)
{
	const FlakeSlotColumns *columns = lookup->columns;
	const FlakeIndexedBlock *column = &block->columns[index];

	if (flake_slot_column_is_dropped(columns, index))
		flake_slot_set_value(slot, index, (NullableDatum){.isnull = true});
	else if (column->form == FLAKE_INDEXED_NOTHING)
		return;
	else if (column->kind == KIND_MISSING)
		flake_slot_set_value(slot, index,
							 flake_missing_value(columns->descriptor, (AttrNumber) (index + 1)));
	else
	{
		check_kind(lookup, block, index, column->kind);
		flake_slot_set_value(
			slot, index,
			flake_indexed_datum(column, row, &columns->types[index], columns->row_arena));
	}
}

void
flake_lookup_row(FlakeLookup *lookup, const FlakePartitionRef *partition, uint32 position,
				 int count, TupleTableSlot *slot)
{
	Key key = key_of(lookup->columns->relation, partition);
	int number = (int) (position / FLAKE_BATCH_ROWS);
	FlakePosition row = position % FLAKE_BATCH_ROWS;
	bool any_miss = false;
	Block *block;

	trim_cache();
	block = find_block(key, number);
	if (block != NULL)
		block->used = true;
	if (block == NULL || block->column_count < count)
		block = enter_block(key, number, count);
	for (int index = slot->tts_nvalid; index < count; index++)
	{
		flake_indexed_prefetch(&block->columns[index], row);
		any_miss |= is_miss(lookup, block, index);
	}
	if (any_miss)
		load_columns(lookup, partition, block, row, count, slot);
	for (int index = slot->tts_nvalid; index < count; index++)
		copy_out(lookup, block, row, index, slot);
	trim_cache();
}

bool
flake_lookup_has_block(Relation relation, const FlakePartitionRef *partition, int block, int count)
{
	const Block *cached = find_block(key_of(relation, partition), block);

	if (cached == NULL || cached->column_count < count)
		return false;
	for (int index = 0; index < count; index++)
		if (cached->columns[index].form == FLAKE_INDEXED_NOTHING &&
			!TupleDescAttr(RelationGetDescr(relation), index)->attisdropped)
			return false;
	return true;
}
