/*
 * A table that was loaded in the order of its key gives each process that key in ascending order.
 * A key above all earlier ones starts a group without a search, and a group needs no merging unless
 * another process had keys around it.
 */
#ifndef FLAKE_ASCENT_H
#define FLAKE_ASCENT_H

#include "src/scan/kernel/lanes.h"
#include "src/scan/operator/stage.h"

/* The ranges that the keys of each batch had, by their low ends. Zeros are an empty one. */
typedef struct FlakeAscent
{
	FlakeBounds *ranges;
	int64 count;
	int64 capacity;
} FlakeAscent;

/* Does none of these keys lie below an earlier one? */
extern bool flake_ascent_admits(const FlakeAscent *ascent, const FlakeVector *key, int count);

extern void flake_ascent_extend(FlakeAscent *ascent, FlakeBounds range, MemoryContext context);

/*
 * In every process of the team. "own" is NULL if its keys did not ascend. True if those of all did,
 * and then "others" has their ranges.
 */
extern bool flake_ascent_exchange(FlakeStage *stage, const FlakeAscent *own, FlakeAscent *others);

/* Is the key in one of the ranges? It drops those below, so keys must be asked for in order. */
static inline bool
flake_ascent_covers(FlakeAscent *ascent, int64 key)
{
	for (; ascent->count > 0 && ascent->ranges->high < key; ascent->count--)
		ascent->ranges++;
	return ascent->count > 0 && ascent->ranges->low <= key;
}

#endif
