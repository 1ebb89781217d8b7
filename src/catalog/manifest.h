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
} FlakeManifest;

#endif
