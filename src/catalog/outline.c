/*
 * Putting a manifest together. The inline rows between two partitions become inline partitions.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/catalog/finished.h"
#include "src/catalog/outline.h"

typedef struct Item
{
	FlakePartition partition;
	bool has_own_bitmap;
} Item;

struct FlakeOutline
{
	FlakeManifest *parent;
	uint64 store_id;
	MemoryContext parts; /* bitmaps and images, which pass to the manifest; NULL until needed */
	Item *items;
	int64 item_count;
	bool items_are_sorted;
	FlakeInlineRow *rows;
	int64 row_count;
};

FlakeOutline *
flake_outline_create(FlakeManifest *parent, uint64 store_id, int64 partitions, int64 rows)
{
	FlakeOutline *outline = palloc(sizeof(FlakeOutline));

	*outline = (FlakeOutline){
		.parent = parent,
		.store_id = store_id,
		.items = MemoryContextAllocHuge(CurrentMemoryContext, partitions * sizeof(Item)),
		.items_are_sorted = true,
		.rows = MemoryContextAllocHuge(CurrentMemoryContext, rows * sizeof(FlakeInlineRow))};
	return outline;
}

void
flake_outline_add_partition(FlakeOutline *outline, const FlakePartition *partition)
{
	Item *item = &outline->items[outline->item_count++];

	*item = (Item){*partition, false};
	if (item > outline->items && flake_compare_partitions(item - 1, item) > 0)
		outline->items_are_sorted = false;
}

void
flake_outline_add_row(FlakeOutline *outline, const FlakeInlineRow *row)
{
	outline->rows[outline->row_count++] = *row;
}

static void
sort_items(FlakeOutline *outline)
{
	if (!outline->items_are_sorted)
		qsort(outline->items, outline->item_count, sizeof(Item), flake_compare_partitions);
	outline->items_are_sorted = true;
}

static MemoryContext
parts_context(FlakeOutline *outline)
{
	if (outline->parts == NULL)
		outline->parts = AllocSetContextCreate(CurrentMemoryContext, "flake manifest parts",
											   ALLOCSET_START_SMALL_SIZES);
	return outline->parts;
}

static void
copy_bitmap(FlakeOutline *outline, Item *item)
{
	Size bytes = flake_hidden_bytes(item->partition.ref.rows);
	uint64 *copy = MemoryContextAllocZero(parts_context(outline), bytes);

	if (item->partition.hidden != NULL)
		memcpy(copy, item->partition.hidden, bytes);
	item->partition.hidden = copy;
	item->has_own_bitmap = true;
}

void
flake_outline_mark(FlakeOutline *outline, uint64 first, uint64 bits, bool hide)
{
	CHECK_FOR_INTERRUPTS();
	sort_items(outline);
	for (int64 i = flake_seek_partition(outline->items, outline->item_count, sizeof(Item), first);
		 i < outline->item_count && outline->items[i].partition.range.first < first + 64; i++)
	{
		if (!outline->items[i].has_own_bitmap)
			copy_bitmap(outline, &outline->items[i]);
		flake_partition_mark(&outline->items[i].partition, first, bits, hide);
	}
}

static FlakePartition
inline_partition(FlakeOutline *outline, const FlakeInlineRow *rows, int count)
{
	MemoryContext caller = MemoryContextSwitchTo(parts_context(outline));
	FlakePartition partition = {
		.ref = {.store_id = outline->store_id, .id = rows[0].number, .rows = count},
		.inlined = flake_inline_image_create(rows, count),
		.range = {rows[0].number, rows[count - 1].number + 1},
		.visible_rows = count,
		.xid = rows[0].xid};

	MemoryContextSwitchTo(caller);
	return partition;
}

/* Returns the number of inline partitions, which it puts into "result" in order. */
static int64
group_rows(FlakeOutline *outline, FlakePartition *result)
{
	int64 count = 0;

	qsort(outline->rows, outline->row_count, sizeof(FlakeInlineRow), flake_compare_ids);
	for (int64 first = 0, length; first < outline->row_count; first += length)
	{
		const FlakeInlineRow *rows = outline->rows + first;
		int64 next =
			flake_seek_partition(outline->items, outline->item_count, sizeof(Item), rows->number);

		CHECK_FOR_INTERRUPTS();
		length = Min(outline->row_count - first, FLAKE_BATCH_ROWS);
		if (next < outline->item_count)
			length = flake_seek_number(rows, length, sizeof(FlakeInlineRow),
									   outline->items[next].partition.range.first);
		if (length == 0)
			ereport(ERROR,
					(errcode(ERRCODE_DATA_CORRUPTED),
					 errmsg("inline row " UINT64_FORMAT " lies inside partition " UINT64_FORMAT,
							rows->number, outline->items[next].partition.ref.id),
					 errhint("Restore the table from a backup.")));
		result[count++] = inline_partition(outline, rows, (int) length);
	}
	return count;
}

FlakeManifest *
flake_outline_finish(FlakeOutline *outline)
{
	int64 most_groups =
		Min(outline->row_count, outline->item_count + 1 + outline->row_count / FLAKE_BATCH_ROWS);
	FlakePartition *groups =
		MemoryContextAllocHuge(CurrentMemoryContext, most_groups * sizeof(FlakePartition));
	FlakeManifest *manifest;
	int64 group_count;
	int64 group = 0;

	sort_items(outline);
	group_count = group_rows(outline, groups);

	/* Nothing fails from here on, which would leak the manifest. */
	manifest = flake_manifest_create(outline->parent, outline->item_count + group_count);
	for (int64 i = 0; i < outline->item_count; i++)
	{
		FlakePartition *partition = &outline->items[i].partition;

		while (group < group_count && groups[group].range.first < partition->range.first)
			flake_manifest_add(manifest, &groups[group++]);
		if (partition->visible_rows == partition->ref.rows)
			partition->hidden = NULL;
		flake_manifest_add(manifest, partition);
	}
	while (group < group_count)
		flake_manifest_add(manifest, &groups[group++]);
	if (outline->parts != NULL)
		MemoryContextSetParent(outline->parts, manifest->context);

	pfree(groups);
	pfree(outline->rows);
	pfree(outline->items);
	pfree(outline);
	return manifest;
}
