/*
 * The partitions that a scan must read, and the cursor over their blocks.
 */
#include "postgres.h"

#include "src/am/reader.h"
#include "src/skew/morsels.h"

/* A claim takes this fraction of a process's share of what is left, so that all end together. */
#define CLAIMS_PER_SHARE 4

static Size
hidden_bytes(const FlakePartition *partition)
{
	return partition->hidden ? (partition->ref.rows + 63) / 64 * sizeof(uint64) : 0;
}

FlakeScanList *
flake_scan_list_create(const FlakeCandidate *candidates, int count)
{
	Size offset = offsetof(FlakeScanList, items) + sizeof(FlakeScanItem) * count;
	Size bytes = offset;
	FlakeScanList *list;

	for (int index = 0; index < count; index++)
		bytes += hidden_bytes(candidates[index].partition);
	list = MemoryContextAllocHuge(CurrentMemoryContext, bytes);
	*list = (FlakeScanList){.bytes = bytes, .count = count, .processes = 1};
	pg_atomic_init_u64(&list->next_block, 0);

	for (int index = 0; index < count; index++)
	{
		const FlakePartition *partition = candidates[index].partition;

		list->items[index] = (FlakeScanItem){.ref = partition->ref,
											 .proven = candidates[index].proven,
											 .hidden_offset = partition->hidden ? offset : 0,
											 .blocks_before = list->blocks};
		if (partition->hidden != NULL)
			memcpy((char *) list + offset, partition->hidden, hidden_bytes(partition));
		offset += hidden_bytes(partition);
		list->rows += partition->visible_rows;
		list->blocks += flake_block_count(partition->ref.rows);
	}
	return list;
}

static const FlakeScanItem *
item_of_block(const FlakeScanList *list, uint64 block)
{
	int first = 0;
	int last = list->count - 1;

	while (first < last)
	{
		int middle = last - (last - first) / 2;

		if (list->items[middle].blocks_before <= block)
			first = middle;
		else
			last = middle - 1;
	}
	return &list->items[first];
}

bool
flake_morsel_claim(FlakeScanList *list, int most_blocks, FlakeMorsel *morsel)
{
	uint64 next = pg_atomic_read_u64(&list->next_block);
	uint64 first;
	uint64 count;

	do
	{
		if (next >= list->blocks)
			return false;
		morsel->item = item_of_block(list, next);
		first = next - morsel->item->blocks_before;
		count = Min(flake_block_count(morsel->item->ref.rows) - first, (uint64) most_blocks);
		if (list->processes > 1)
			count = Min(count, (list->blocks - next) / list->processes / CLAIMS_PER_SHARE + 1);
	} while (!pg_atomic_compare_exchange_u64(&list->next_block, &next, next + count));

	morsel->blocks = PG_UINT64_MAX >> (FLAKE_PARTITION_BLOCKS - count) << first;
	morsel->hidden = morsel->item->hidden_offset
						 ? (const uint64 *) ((const char *) list + morsel->item->hidden_offset)
						 : NULL;
	return true;
}
