/*
 * Single rows of partitions, through this process's cache of indexed blocks. Values are copied out,
 * so nothing points into the cache between calls.
 */
#ifndef FLAKE_LOOKUP_H
#define FLAKE_LOOKUP_H

#include "src/am/slot_columns.h"
#include "src/store/fetch.h"

/* One slot's means to look rows up. All zero but "columns" is a valid start. */
typedef struct FlakeLookup
{
	const FlakeSlotColumns *columns;

	/* Made in the columns' memory context when a block is not in the cache. */
	FlakeFetcher *fetcher;
	FlakeArena *scratch;
	FlakeIdentity identity;
} FlakeLookup;

/* Sets the slot's attributes that it lacks of its first "count" from a row of a partition. */
extern void flake_lookup_row(FlakeLookup *lookup, const FlakePartitionRef *partition,
							 uint32 position, int count, TupleTableSlot *slot);

/* Sets "lineage" if the row stores one. The partition must have the hidden column. */
extern bool flake_lookup_lineage(Relation relation, FlakePartitionRef partition, uint32 position,
								 uint64 *lineage);

/* Does the cache have the first "count" attributes of a block? */
extern bool flake_lookup_has_block(Relation relation, const FlakePartitionRef *partition, int block,
								   int count);

#endif
