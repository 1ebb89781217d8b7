/*
 * A manifest: the partitions that make up a table for one snapshot. It never changes once made.
 */
#ifndef FLAKE_MANIFEST_H
#define FLAKE_MANIFEST_H

#include "port/atomics.h"
#include "utils/snapshot.h"

#include "src/format/inline.h"
#include "src/format/rowset.h"
#include "src/format/summary.h"
#include "src/store/space.h"

/* All that a process needs to read a partition's pages. It holds no pointer: workers get a copy. */
typedef struct FlakePartitionRef
{
	uint64 store_id; /* its home, which for a clone is another table's store */

	/*
	 * A row number that was reserved for it, or one from FLAKE_FIRST_COUNTED_ID on, so the store's
	 * pages never hold other bytes under this id. An inline partition has its first row's number,
	 * and may differ from manifest to manifest.
	 */
	uint64 id;
	FlakeLocation location; /* all zero if it is inline */
	uint32 header_bytes;
	uint32 rows;
} FlakePartitionRef;

typedef struct FlakePartition
{
	FlakePartitionRef ref;

	/* Exactly one is set. An inline partition has one block, no statistics and no hidden row. */
	const FlakeSummary *summary;
	const FlakeInlineImage *inlined;

	/* Rows ascend in number, and the ranges of a manifest's partitions do not overlap. */
	FlakeRange range;
	const FlakeRowSet *numbers; /* NULL if it is inline or has every number of its range */

	/* A bit for each of ref.rows, set if the snapshot does not see that row; NULL if it sees all.
	 */
	const uint64 *hidden;
	uint32 visible_rows; /* at least 1 in a manifest */

	/* The transaction that wrote it, or FrozenTransactionId. Inline rows each have their own. */
	uint64 xid;
} FlakePartition;

typedef struct FlakeManifest
{
	int count;
	const FlakePartition *partitions; /* by row number, which is load order */
	uint64 rows;					  /* visible ones */
	uint64 bytes;

	/* A manifest is reused while the table is unchanged. The pruner keeps its index with it. */
	MemoryContext context;
	struct FlakeZoneIndex *zone_index;

	int references;
	struct FlakeManifest *parent; /* referenced, because it keeps the summaries alive */
} FlakeManifest;

/* One row, wherever it is. What it points to is valid until the table is next read or changed. */
typedef struct FlakeRow
{
	uint64 number;
	uint64 xid;

	/* Exactly one of these three holds it. */
	const FlakePartition *partition; /* has pages; disregard its hidden rows */
	const FlakeBuilder *builder;
	FlakeString inlined;

	uint32 position; /* in the partition or the builder */
} FlakeRow;

/* An empty manifest with one reference, to which flake_manifest_add() appends up to "capacity". */
extern FlakeManifest *flake_manifest_create(FlakeManifest *parent, int64 capacity);

/* Leaves out a partition without visible rows. */
extern void flake_manifest_add(FlakeManifest *manifest, const FlakePartition *partition);

/* Drops a reference, if "*manifest" is not NULL, and sets it to NULL. */
extern void flake_manifest_release(FlakeManifest **manifest);

/* Adds a reference that lasts until the current memory context is reset or deleted. */
extern FlakeManifest *flake_manifest_lend(FlakeManifest *manifest);

extern FlakeManifest *flake_manifest_empty(void);

/* The index of the first partition whose range ends after a row number; "count" if none does. */
extern int flake_manifest_seek(const FlakeManifest *manifest, uint64 row_number);

/*
 * Shares rows among processes by number, since each may have put inline rows together in its own
 * way. The caller gets those from "first_row" on of the partition with this index, or "count".
 */
extern int flake_manifest_take(const FlakeManifest *manifest, pg_atomic_uint64 *next_row,
							   uint64 *first_row);

/* The partition in which a row is visible, and its position there; or NULL. */
extern const FlakePartition *flake_manifest_find(const FlakeManifest *manifest, uint64 row_number,
												 uint32 *position);

/* How many of a partition's rows, hidden or not, have a lesser number. */
extern uint32 flake_partition_rank(const FlakePartition *partition, uint64 row_number);

/* Does it store this row, hidden or not? */
extern bool flake_partition_find(const FlakePartition *partition, uint64 row_number,
								 uint32 *position);

/* Sets its range, and gives it a copy of the numbers in the current context if they have gaps. */
extern void flake_partition_set_numbers(FlakePartition *partition, const FlakeRowSet *numbers);

/* Hides or shows rows of a word that overlaps its range. The caller owns its bitmap. */
extern void flake_partition_mark(FlakePartition *partition, uint64 first, uint64 bits, bool hide);

/* Orders structures that begin with a partition, for qsort(). */
extern int flake_compare_partitions(const void *left, const void *right);

/* Of ascending structures that begin with a number, the first whose number is at least this. */
static inline int64
flake_seek_number(const void *items, int64 count, Size item_size, uint64 number)
{
	int64 low = 0;

	while (low < count)
	{
		int64 middle = (low + count) / 2;

		if (*(const uint64 *) ((const char *) items + middle * item_size) < number)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

/* Of ascending structures that begin with a partition, the first that ends after a row number. */
static inline int64
flake_seek_partition(const void *items, int64 count, Size item_size, uint64 row_number)
{
	return count == 0 ? 0
					  : flake_seek_number(&((const FlakePartition *) items)->range.end, count,
										  item_size, Min(row_number, PG_UINT64_MAX - 1) + 1);
}

/* The pages that it has in a store, which are none unless that is its home. */
static inline FlakeRange
flake_pages_in(const FlakePartitionRef *partition, uint64 store_id)
{
	return partition->store_id == store_id ? flake_location_pages(partition->location)
										   : (FlakeRange){0};
}

static inline uint64
flake_partition_row_number(const FlakePartition *partition, uint32 position)
{
	if (partition->inlined != NULL)
		return partition->inlined->entries[position].number;
	return partition->numbers != NULL ? flake_rowset_row_at(partition->numbers, position)
									  : partition->range.first + position;
}

static inline bool
flake_row_is_hidden(const uint64 *hidden, uint32 row)
{
	return hidden != NULL && (hidden[row / 64] >> (row % 64) & 1) != 0;
}

static inline Size
flake_hidden_bytes(uint32 rows)
{
	return (rows + 63) / 64 * sizeof(uint64);
}

#endif
