/*
 * The least and the greatest value of a key in one partition.
 */
#ifndef FLAKE_BOUNDS_H
#define FLAKE_BOUNDS_H

#include "nodes/execnodes.h"
#include "utils/sortsupport.h"

#include "src/am/cluster/keys.h"
#include "src/catalog/manifest.h"

typedef struct FlakeKeyBounds
{
	NullableDatum least;
	NullableDatum greatest;
} FlakeKeyBounds;

/* The bounds of the first keys, of which all but the last have only one value. */
typedef struct FlakeKeyRange
{
	FlakeKeyBounds *bounds;
	int count;
	bool is_constant;
} FlakeKeyRange;

typedef struct FlakeKeyOrder FlakeKeyOrder;

/* Lives in the current memory context. */
extern FlakeKeyOrder *flake_key_order(Relation relation, const FlakeKeys *keys);

extern int flake_compare_key(FlakeKeyOrder *order, int key, NullableDatum left,
							 NullableDatum right);

/* Includes rows that are deleted. False if the statistics do not tell. */
extern bool flake_stored_range(FlakeKeyOrder *order, const FlakePartition *partition,
							   FlakeKeyRange *range);

/* Of the visible rows. The result is in "context". */
extern FlakeKeyRange flake_scanned_range(FlakeKeyOrder *order, const FlakePartition *partition,
										 MemoryContext context);

#endif
