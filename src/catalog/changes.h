/*
 * What a commit row holds besides numbers: inline rows, deletions, and what a checkpoint replaces.
 */
#ifndef FLAKE_CHANGES_H
#define FLAKE_CHANGES_H

#include "src/catalog/finished.h"
#include "src/format/inline.h"
#include "src/format/rowset.h"

/* Names a row of a store's partition_catalog. Several may describe the same pages. */
typedef struct FlakePartitionKey
{
	uint64 xid;
	uint64 id;
} FlakePartitionKey;

/* All zero is no change. */
typedef struct FlakeChanges
{
	FlakeInlineRow *rows; /* ascending */
	int64 row_count;
	FlakeRowSet deleted;

	/* Rows that a rewrite has put into frozen partitions, though not everyone sees them yet. */
	FlakeRowSet born;

	/* The old and the new numbers of rows that reclustering has deleted and inserted again. */
	FlakeRowSet moved;

	/*
	 * A checkpoint folds in the commits of all "covered" transactions: their inline rows,
	 * deletions and births are not read any more. Their partitions stay, unless they are retired.
	 */
	FlakeFinished covered;
	FlakePartitionKey *retired;
	int64 retired_count;
} FlakeChanges;

/* NULL if there is no change. */
extern bytea *flake_changes_encode(const FlakeChanges *changes, uint64 store_id, uint64 xid);

/* The result points into "bytes" and into the current memory context. */
extern FlakeChanges flake_changes_decode(FlakeString bytes, uint64 store_id, uint64 xid,
										 const char *table_name);

/* Orders FlakePartitionKeys, for qsort(). */
extern int flake_compare_partition_keys(const void *left, const void *right);

#endif
