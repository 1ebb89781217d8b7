/*
 * Numbers the distinct strings among many, in the order in which they first come.
 */
#ifndef FLAKE_SORT_DISTINCT_H
#define FLAKE_SORT_DISTINCT_H

#include "src/base/vector.h"

typedef struct FlakeDistinct
{
	FlakeString *strings; /* not copies */
	uint32 count;
	uint64 *slots; /* the upper half of a hash, and a string's number plus 1 */
	int slot_bits;
	FlakeArena *arena;
} FlakeDistinct;

/* For at most "most" distinct strings. Memory is touched only as it is needed. */
extern FlakeDistinct flake_distinct_create(uint32 most, FlakeArena *arena);

/* Sets "numbers" for up to a batch of strings. */
extern void flake_distinct_add(FlakeDistinct *distinct, const FlakeString *strings, int count,
							   uint32 *numbers);

#endif
