/*
 * A manifest: the partitions that make up a table for one snapshot. It never changes once made.
 */
#ifndef FLAKE_MANIFEST_H
#define FLAKE_MANIFEST_H

#include "utils/snapshot.h"

#include "src/format/summary.h"
#include "src/store/store.h"

/* All that a process needs to read a partition. It holds no pointer, so workers get a copy. */
typedef struct FlakePartitionRef
{
	uint64 store_id;
	uint64 id; /* the number of its first row when it was written; unique in its store */
	FlakeLocation location;
	uint32 header_bytes;
	uint32 rows;
} FlakePartitionRef;

typedef struct FlakePartition
{
	FlakePartitionRef ref;
	const FlakeSummary *summary;
	uint32 visible_rows; /* at least 1 */

	/* A bit for each of ref.rows, set if the snapshot does not see that row; NULL if it sees all.
	 */
	const uint64 *hidden;

	/* The transaction from which on it is visible; FrozenTransactionId if to every snapshot. */
	uint64 xid;
} FlakePartition;

typedef struct FlakeManifest
{
	int count;
	const FlakePartition *partitions; /* in load order */
	uint64 rows;					  /* visible ones */
	uint64 bytes;

	/* A manifest is reused while the table is unchanged. The pruner keeps its index with it. */
	MemoryContext context;
	struct FlakeZoneIndex *zone_index;

	int references;
	struct FlakeManifest *parent; /* referenced, because it keeps the summaries alive */
} FlakeManifest;

/*
 * The partitions of "base" and of "added", which is ordered by id, with one reference. What they
 * point to must live as long as "parent", or be moved under the result's context. "parent" and
 * "base" may be NULL.
 */
extern FlakeManifest *flake_manifest_create(FlakeManifest *parent, const FlakeManifest *base,
											const FlakePartition *added, int added_count);

/* Drops a reference, if "*manifest" is not NULL, and sets it to NULL. */
extern void flake_manifest_release(FlakeManifest **manifest);

/* Adds a reference that lasts until the current memory context is reset or deleted. */
extern FlakeManifest *flake_manifest_lend(FlakeManifest *manifest);

extern FlakeManifest *flake_manifest_empty(void);

/* The partition that stores a row number, or NULL. */
extern const FlakePartition *flake_manifest_find(const FlakeManifest *manifest, uint64 row_number);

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
