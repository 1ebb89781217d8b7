/*
 * The partitions that a scan must read, and the cursor over their blocks.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "src/am/reader.h"
#include "src/skew/morsels.h"

/* A claim takes this fraction of a process's share of what is left, so that all end together. */
#define CLAIMS_PER_SHARE 4

/* What is claimed early cannot be stolen. */
#define ITEMS_LEFT_TO_THIEVES 2

/* Offsets count from the start of the list, and are 0 for what the partition lacks. */
typedef struct SharedItem
{
	FlakePartition partition; /* its pointers are the leader's */
	uint64 proven;
	uint64 blocks;
	Size hidden_offset;
	Size image_offset;
	Size words_offset;
	int64 word_count;
} SharedItem;

struct FlakeSharedList
{
	int count;
	SharedItem items[FLEXIBLE_ARRAY_MEMBER];
};

void
flake_block_cursor_start(FlakeBlockCursor *cursor, int processes)
{
	*cursor = (FlakeBlockCursor){.processes = processes};
	SpinLockInit(&cursor->lock);
	pg_atomic_init_u64(&cursor->next_block, 0);
}

FlakeScanList *
flake_scan_list_create(void)
{
	FlakeScanList *list = palloc0(sizeof(FlakeScanList));

	list->capacity = 16;
	list->items = palloc(sizeof(FlakeScanItem) * list->capacity);
	list->cursor = palloc(sizeof(FlakeBlockCursor));
	flake_block_cursor_start(list->cursor, 1);
	return list;
}

void
flake_scan_list_add(FlakeScanList *list, FlakeScanItem item)
{
	uint32 rows = item.partition->ref.rows;
	uint64 blocks_read = pg_popcount64(item.blocks & flake_all_blocks(rows));

	if (list->count == list->capacity)
	{
		list->capacity *= 2;
		list->items = repalloc_huge(list->items, sizeof(FlakeScanItem) * list->capacity);
	}
	item.blocks_before = list->blocks;
	list->items[list->count++] = item;
	list->rows += item.partition->visible_rows * blocks_read / flake_blocks_of(rows);
	list->blocks += flake_blocks_of(rows);
}

/* Takes room at "*end", and returns its offset. Copies nothing if "shared" is NULL. */
static Size
place(FlakeSharedList *shared, Size *end, const void *bytes, Size length)
{
	Size offset = *end;

	if (shared != NULL)
		memcpy((char *) shared + offset, bytes, length);
	*end += MAXALIGN(length);
	return offset;
}

/* Returns the size of the shared list, and writes its items unless it is NULL. */
static Size
lay_out(FlakeSharedList *shared, const FlakeScanList *list)
{
	Size end = offsetof(FlakeSharedList, items) + sizeof(SharedItem) * list->count;

	for (int index = 0; index < list->count; index++)
	{
		const FlakePartition *partition = list->items[index].partition;
		SharedItem item = {.partition = *partition,
						   .proven = list->items[index].proven,
						   .blocks = list->items[index].blocks};

		if (partition->hidden != NULL)
			item.hidden_offset =
				place(shared, &end, partition->hidden, flake_hidden_bytes(partition->ref.rows));
		if (partition->inlined != NULL)
			item.image_offset = place(shared, &end, partition->inlined, partition->inlined->bytes);
		if (partition->numbers != NULL)
		{
			item.word_count = partition->numbers->count;
			item.words_offset = place(shared, &end, partition->numbers->words,
									  sizeof(FlakeRowWord) * item.word_count);
		}
		if (shared != NULL)
			shared->items[index] = item;
	}
	return end;
}

Size
flake_shared_list_size(const FlakeScanList *list)
{
	return lay_out(NULL, list);
}

void
flake_shared_list_fill(FlakeSharedList *shared, const FlakeScanList *list)
{
	shared->count = list->count;
	lay_out(shared, list);
}

static void *
locate(FlakeSharedList *shared, Size offset)
{
	return offset != 0 ? (char *) shared + offset : NULL;
}

FlakeScanList *
flake_shared_list_attach(FlakeSharedList *shared)
{
	FlakeScanList *list = flake_scan_list_create();

	for (const SharedItem *item = shared->items; item < shared->items + shared->count; item++)
	{
		FlakePartition *partition = palloc(sizeof(FlakePartition));

		*partition = item->partition;
		partition->summary = NULL;
		partition->hidden = locate(shared, item->hidden_offset);
		partition->inlined = locate(shared, item->image_offset);
		if (partition->numbers != NULL)
		{
			FlakeRowSet *numbers = palloc(sizeof(FlakeRowSet));

			*numbers = (FlakeRowSet){locate(shared, item->words_offset), item->word_count};
			partition->numbers = numbers;
		}
		flake_scan_list_add(list, (FlakeScanItem){partition, item->proven, item->blocks});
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

void
flake_scan_list_keep_order(FlakeScanList *list, int process)
{
	list->range = &list->cursor->ranges[process];
}

static int
items_in(const FlakeItemRange *range)
{
	return range->end - range->next;
}

/* The caller holds the lock. */
static FlakeItemRange
steal_range(FlakeScanList *list)
{
	FlakeBlockCursor *cursor = list->cursor;
	FlakeItemRange *longest = cursor->ranges;
	FlakeItemRange stolen;

	if (!cursor->is_divided)
	{
		cursor->is_divided = true;
		return (FlakeItemRange){0, list->count};
	}
	for (int process = 1; process < cursor->processes; process++)
	{
		if (items_in(&cursor->ranges[process]) > items_in(longest))
			longest = &cursor->ranges[process];
	}
	stolen = (FlakeItemRange){longest->next + items_in(longest) / 2, longest->end};
	longest->end = stolen.next;
	return stolen;
}

static bool
claim_in_order(FlakeScanList *list, bool is_early, FlakeMorsel *morsel)
{
	FlakeItemRange *range = list->range;
	bool is_new;

	SpinLockAcquire(&list->cursor->lock);
	is_new = items_in(range) == 0 && !is_early;
	if (is_new)
		*range = steal_range(list);
	morsel->item = items_in(range) > (is_early ? ITEMS_LEFT_TO_THIEVES : 0)
					   ? &list->items[range->next++]
					   : NULL;
	SpinLockRelease(&list->cursor->lock);
	if (morsel->item == NULL)
		return false;
	if (is_new)
		list->range_start = morsel->item->blocks_before;
	morsel->blocks = flake_all_blocks(morsel->item->partition->ref.rows);
	return true;
}

void
flake_morsel_drop_ranges(FlakeScanList *list, uint64 block)
{
	FlakeBlockCursor *cursor = list->cursor;

	SpinLockAcquire(&cursor->lock);
	cursor->is_divided |= block == 0;
	for (FlakeItemRange *range = cursor->ranges; range < cursor->ranges + cursor->processes;
		 range++)
	{
		if (items_in(range) > 0 && list->items[range->next].blocks_before >= block)
			range->end = range->next;
	}
	SpinLockRelease(&cursor->lock);
}

bool
flake_morsel_claim(FlakeScanList *list, int most_blocks, bool is_early, FlakeMorsel *morsel)
{
	FlakeBlockCursor *cursor = list->cursor;
	uint64 next = pg_atomic_read_u64(&cursor->next_block);
	uint64 first;
	uint64 count;

	if (list->range != NULL)
		return claim_in_order(list, is_early, morsel);
	do
	{
		if (next >= list->blocks)
			return false;
		morsel->item = item_of_block(list, next);
		first = next - morsel->item->blocks_before;
		count =
			Min(flake_blocks_of(morsel->item->partition->ref.rows) - first, (uint64) most_blocks);
		if (cursor->processes > 1)
			count = Min(count, (list->blocks - next) / cursor->processes / CLAIMS_PER_SHARE + 1);
	} while (!pg_atomic_compare_exchange_u64(&cursor->next_block, &next, next + count));

	morsel->blocks = PG_UINT64_MAX >> (FLAKE_PARTITION_BLOCKS - count) << first;
	return true;
}

int
flake_morsel_claim_rest(FlakeScanList *list)
{
	uint64 next = pg_atomic_exchange_u64(&list->cursor->next_block, list->blocks);
	const FlakeScanItem *item;

	if (next >= list->blocks)
		return 0;
	item = item_of_block(list, next);
	return (int) (list->items + list->count - item) - (next > item->blocks_before);
}
