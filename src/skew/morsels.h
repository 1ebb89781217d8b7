/*
 * The partitions that a scan must read, and the cursor from which processes claim runs of their
 * blocks (file stealing).
 */
#ifndef FLAKE_MORSELS_H
#define FLAKE_MORSELS_H

#include "port/atomics.h"

#include "src/catalog/manifest.h"

typedef struct FlakeScanItem
{
	const FlakePartition *partition; /* a worker's has no summary */
	uint64 proven;
	uint64 blocks;		  /* a bit for each that Bloom filters leave; morsels have the others too */
	uint64 blocks_before; /* in earlier items */
} FlakeScanItem;

typedef struct FlakeBlockCursor
{
	int processes;
	pg_atomic_uint64 next_block; /* counts over all items */
} FlakeBlockCursor;

typedef struct FlakeScanList
{
	FlakeScanItem *items;
	int count;
	int capacity;
	uint64 rows; /* about as many as will be read */
	uint64 blocks;
	FlakeBlockCursor *cursor;
} FlakeScanList;

typedef struct FlakeMorsel
{
	const FlakeScanItem *item;
	uint64 blocks; /* a bit each */
} FlakeMorsel;

/* A copy of a list that holds no pointer. */
typedef struct FlakeSharedList FlakeSharedList;

/* A new list has a cursor of its own. Processes that share it out replace that by one for all. */
extern FlakeScanList *flake_scan_list_create(void);
extern void flake_block_cursor_start(FlakeBlockCursor *cursor, int processes);

/* The partition must stay as long as the list. */
extern void flake_scan_list_add(FlakeScanList *list, FlakeScanItem item);

extern Size flake_shared_list_size(const FlakeScanList *list);
extern void flake_shared_list_fill(FlakeSharedList *shared, const FlakeScanList *list);

/* For a worker: a list that points into the shared one. */
extern FlakeScanList *flake_shared_list_attach(FlakeSharedList *shared);

/* Claims at most "most_blocks" blocks of one partition. False when none are left. */
extern bool flake_morsel_claim(FlakeScanList *list, int most_blocks, FlakeMorsel *morsel);

/* Claims all that is left, to skip it. Returns how many partitions nobody had started. */
extern int flake_morsel_claim_rest(FlakeScanList *list);

#endif
