/*
 * The range of keys in each partition, and how the ranges lie to each other.
 *
 * A partition's range is in the first key that has more than one value in it, and leaves out its
 * two ends. If there is no such key, the partition is "constant". So sorted rows never overlap,
 * wherever they are cut into partitions.
 *
 * A "cell" is a stretch of keys that a set of partitions have in common to which no other can be
 * added. Cells are numbered in the keys' order. Two partitions overlap if they share one.
 */
#ifndef FLAKE_RANGES_H
#define FLAKE_RANGES_H

#include "utils/hsearch.h"

#include "src/am/cluster/keys.h"
#include "src/catalog/manifest.h"

typedef struct FlakeCells
{
	int first;
	int last;
	bool is_constant;
} FlakeCells;

typedef struct FlakeLayout
{
	int count;
	FlakeCells *partitions; /* as in the manifest */
	int cell_count;
} FlakeLayout;

/* Remembers the ranges that took a scan, for one set of keys. All zero but "context" is empty. */
typedef struct FlakeRangeCache
{
	MemoryContext context;
	HTAB *ranges;
} FlakeRangeCache;

/* Reads the keys' columns in those partitions whose statistics do not suffice. */
extern FlakeLayout flake_lay_out(Relation relation, const FlakeManifest *manifest,
								 const FlakeKeys *keys, FlakeRangeCache *cache);

/*
 * For compaction: by the statistics of the first column in the table's first key, with text in byte
 * order. A partition without bounds covers everything. It runs no user's code, and works even if
 * the key does not. NULL if the table has no key.
 */
extern const FlakeCells *flake_rough_cells(Relation relation, const FlakeManifest *manifest);

/* For each partition, the most partitions that share one of its cells, itself included. */
extern int *flake_layout_depths(const FlakeLayout *layout);

/* For each partition, how many others it overlaps. */
extern int *flake_layout_overlaps(const FlakeLayout *layout);

#endif
