/*
 * The partitions that a scan must read, and the cursor from which processes claim runs of their
 * blocks (file stealing).
 */
#ifndef FLAKE_MORSELS_H
#define FLAKE_MORSELS_H

#include "port/atomics.h"
#include "storage/spin.h"

#include "src/catalog/manifest.h"

typedef struct FlakeScanItem
{
	const FlakePartition *partition; /* a worker's has no summary */
	uint64 proven;
	uint64 blocks;		  /* a bit for each that Bloom filters leave; morsels have the others too */
	uint64 blocks_before; /* in earlier items */
} FlakeScanItem;

/* The most processes that can keep order. */
#define FLAKE_MOST_RANGES 64

/* The items that one process is going to claim, unless another steals the later ones. */
typedef struct FlakeItemRange
{
	int next;
	int end;
} FlakeItemRange;

typedef struct FlakeBlockCursor
{
	int processes;
	pg_atomic_uint64 next_block; /* counts over all items */

	/* Instead, for processes that keep order. The first to claim gets all items as its range. */
	slock_t lock;
	bool is_divided;
	FlakeItemRange ranges[FLAKE_MOST_RANGES];
} FlakeBlockCursor;

typedef struct FlakeScanList
{
	FlakeScanItem *items;
	int count;
	int capacity;
	uint64 rows; /* about as many as will be read */
	uint64 blocks;
	FlakeBlockCursor *cursor;
	FlakeItemRange *range; /* this process's, if it keeps order */
	uint64 range_start;	   /* the blocks before that range */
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

/*
 * Claims at most "most_blocks" blocks of one partition. False when none are left, or if it
 * "is_early" for a process that keeps order and is near the end of its range.
 */
extern bool flake_morsel_claim(FlakeScanList *list, int most_blocks, bool is_early,
							   FlakeMorsel *morsel);

/*
 * In each process that shares the list: it claims whole partitions, and consecutive ones for as
 * long as it can. Then it steals the second half of the longest range of another.
 */
extern void flake_scan_list_keep_order(FlakeScanList *list, int process);

/* For those that keep order: nobody is to claim a partition that starts at this block or later. */
extern void flake_morsel_drop_ranges(FlakeScanList *list, uint64 block);

/* Claims all that is left, to skip it. Returns how many partitions nobody had started. */
extern int flake_morsel_claim_rest(FlakeScanList *list);

#endif
