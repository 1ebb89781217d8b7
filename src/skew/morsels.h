/*
 * The partitions that a scan must read, and the cursor from which processes claim runs of their
 * blocks (file stealing). It holds no pointer, so a copy works in shared memory.
 */
#ifndef FLAKE_MORSELS_H
#define FLAKE_MORSELS_H

#include "port/atomics.h"

#include "src/catalog/manifest.h"

typedef struct FlakeScanItem
{
	FlakePartitionRef ref;
	uint64 proven;
	Size hidden_offset;	  /* from the start of the list; 0 if no row is hidden */
	uint64 blocks_before; /* in earlier items */
} FlakeScanItem;

typedef struct FlakeScanList
{
	Size bytes;
	int count;
	uint64 rows;
	uint64 blocks;
	int processes;
	pg_atomic_uint64 next_block; /* counts over all items */
	FlakeScanItem items[FLEXIBLE_ARRAY_MEMBER];
} FlakeScanList;

typedef struct FlakeMorsel
{
	const FlakeScanItem *item;
	const uint64 *hidden;
	uint64 blocks; /* a bit each */
} FlakeMorsel;

/* A partition that pruning has left. */
typedef struct FlakeCandidate
{
	const FlakePartition *partition;
	uint64 proven;
} FlakeCandidate;

extern FlakeScanList *flake_scan_list_create(const FlakeCandidate *candidates, int count);

/* Claims at most "most_blocks" blocks of one partition. False when none are left. */
extern bool flake_morsel_claim(FlakeScanList *list, int most_blocks, FlakeMorsel *morsel);

#endif
