/*
 * A join or a dictionary can repeat one long string in every row of a batch. A stage that copies
 * its rows takes such a batch in parts, so that it can spill between them.
 */
#ifndef FLAKE_PARTS_H
#define FLAKE_PARTS_H

#include "src/base/vector.h"

/* The caller sets all but "count". Then "columns" and "count" are those of the current part. */
typedef struct FlakeParts
{
	const FlakeVector *columns;
	int column_count;
	int rows_left;
	FlakeArena *arena;
	int count;
} FlakeParts;

/* Would it be more than one part? */
extern bool flake_needs_parts(const FlakeVector *columns, int column_count, int count);

/* False at the end. Most batches are one part. */
extern bool flake_parts_next(FlakeParts *parts);

/* The part of some columns that is at "positions". */
extern const FlakeVector *flake_vectors_gather(const FlakeVector *vectors, int vector_count,
											   const FlakePosition *positions, int count,
											   FlakeArena *arena);

#endif
