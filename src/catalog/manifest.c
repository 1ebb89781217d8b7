/*
 * Manifests are shared between the cache and running queries, so they are counted references.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "src/catalog/manifest.h"

/* Long arrays get one of few sizes, so that malloc() reuses the last one and faults nothing in. */
#define ARRAY_STEP 1024

FlakeManifest *
flake_manifest_create(FlakeManifest *parent, int64 capacity)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake manifest", ALLOCSET_START_SMALL_SIZES);
	FlakeManifest *manifest = MemoryContextAlloc(context, sizeof(FlakeManifest));

	if (capacity > ARRAY_STEP)
		capacity = TYPEALIGN(ARRAY_STEP, capacity);
	*manifest = (FlakeManifest){
		.partitions = MemoryContextAllocHuge(context, capacity * sizeof(FlakePartition)),
		.context = context,
		.references = 1,
		.parent = parent};
	if (parent != NULL)
		parent->references++;
	MemoryContextSetParent(context, CacheMemoryContext);
	return manifest;
}

void
flake_manifest_add(FlakeManifest *manifest, const FlakePartition *partition)
{
	if (partition->visible_rows == 0)
		return;
	((FlakePartition *) manifest->partitions)[manifest->count++] = *partition;
	manifest->rows += partition->visible_rows;
	manifest->bytes += partition->ref.location.bytes;
}

static void
drop_reference(void *argument)
{
	FlakeManifest *manifest = argument;

	while (manifest != NULL && --manifest->references == 0)
	{
		FlakeManifest *parent = manifest->parent;

		MemoryContextDelete(manifest->context);
		manifest = parent;
	}
}

void
flake_manifest_release(FlakeManifest **manifest)
{
	drop_reference(*manifest);
	*manifest = NULL;
}

FlakeManifest *
flake_manifest_lend(FlakeManifest *manifest)
{
	MemoryContextCallback *callback = palloc(sizeof(MemoryContextCallback));

	callback->func = drop_reference;
	callback->arg = manifest;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
	manifest->references++;
	return manifest;
}

FlakeManifest *
flake_manifest_empty(void)
{
	static FlakeManifest *empty;

	if (empty == NULL)
		empty = flake_manifest_create(NULL, 0);
	return empty;
}

int
flake_manifest_seek(const FlakeManifest *manifest, uint64 row_number)
{
	return (int) flake_seek_partition(manifest->partitions, manifest->count, sizeof(FlakePartition),
									  row_number);
}

int
flake_manifest_take(const FlakeManifest *manifest, pg_atomic_uint64 *next_row, uint64 *first_row)
{
	int index;

	*first_row = pg_atomic_read_u64(next_row);
	do
		index = flake_manifest_seek(manifest, *first_row);
	while (index < manifest->count &&
		   !pg_atomic_compare_exchange_u64(next_row, first_row,
										   manifest->partitions[index].range.end));
	return index;
}

const FlakePartition *
flake_manifest_find(const FlakeManifest *manifest, uint64 row_number, uint32 *position)
{
	const FlakePartition *partition =
		manifest->partitions + flake_manifest_seek(manifest, row_number);

	if (partition < manifest->partitions + manifest->count &&
		flake_partition_find(partition, row_number, position) &&
		!flake_row_is_hidden(partition->hidden, *position))
		return partition;
	return NULL;
}

uint32
flake_partition_rank(const FlakePartition *partition, uint64 row_number)
{
	if (row_number <= partition->range.first)
		return 0;
	if (row_number >= partition->range.end)
		return partition->ref.rows;
	if (partition->inlined != NULL)
		return (uint32) flake_seek_number(partition->inlined->entries, partition->ref.rows,
										  sizeof(FlakeInlineEntry), row_number);
	if (partition->numbers != NULL)
		return (uint32) flake_rowset_rank(partition->numbers, row_number);
	return (uint32) (row_number - partition->range.first);
}

bool
flake_partition_find(const FlakePartition *partition, uint64 row_number, uint32 *position)
{
	if (row_number < partition->range.first || row_number >= partition->range.end ||
		(partition->numbers != NULL && !flake_rowset_contains(partition->numbers, row_number)))
		return false;
	*position = flake_partition_rank(partition, row_number);
	return partition->inlined == NULL ||
		   partition->inlined->entries[*position].number == row_number;
}

void
flake_partition_set_numbers(FlakePartition *partition, const FlakeRowSet *numbers)
{
	partition->range = flake_rowset_range(numbers);
	partition->numbers = NULL;
	if (partition->range.end - partition->range.first != flake_rowset_rows(numbers))
		partition->numbers = flake_rowset_copy(numbers);
}

/* Returns how many bits of the word changed. */
static uint32
mark_word(uint64 *word, uint64 bits, bool hide)
{
	uint64 changed = bits & (hide ? ~*word : *word);

	*word ^= changed;
	return pg_popcount64(changed);
}

/* Where numbers have no gaps, a word of them lies across at most two words of positions. */
static uint32
mark_adjacent(const FlakePartition *partition, uint64 *hidden, uint64 first, uint64 bits, bool hide)
{
	uint64 position;
	uint32 changed;

	if (partition->range.end - first < 64)
		bits &= flake_row_bit(partition->range.end) - 1;
	if (first < partition->range.first)
	{
		bits >>= partition->range.first - first;
		first = partition->range.first;
	}
	position = first - partition->range.first;
	changed = mark_word(&hidden[position / 64], bits << position % 64, hide);
	bits = position % 64 != 0 ? bits >> (64 - position % 64) : 0;
	return bits != 0 ? changed + mark_word(&hidden[position / 64 + 1], bits, hide) : changed;
}

void
flake_partition_mark(FlakePartition *partition, uint64 first, uint64 bits, bool hide)
{
	uint64 *hidden = (uint64 *) partition->hidden;
	uint32 changed = 0;
	uint32 position;

	Assert(first < partition->range.end && first + 64 > partition->range.first);
	if (partition->numbers == NULL)
		changed = mark_adjacent(partition, hidden, first, bits, hide);
	else
		for (; bits != 0; bits &= bits - 1)
			if (flake_partition_find(partition, first + pg_rightmost_one_pos64(bits), &position))
				changed += mark_word(&hidden[position / 64], flake_row_bit(position), hide);
	if (hide)
		partition->visible_rows -= changed;
	else
		partition->visible_rows += changed;
}

int
flake_compare_partitions(const void *left, const void *right)
{
	uint64 a = ((const FlakePartition *) left)->range.first;
	uint64 b = ((const FlakePartition *) right)->range.first;

	return (a > b) - (a < b);
}
