/*
 * A batch: some rows of a source's current block. Its columns are loaded when first asked for, and
 * only for its rows, which is what makes materialization late.
 */
#ifndef FLAKE_BATCH_H
#define FLAKE_BATCH_H

#include "access/attnum.h"

#include "src/base/vector.h"

typedef struct FlakeSource FlakeSource;

/* Rows that come a block at a time: a table's partitions, or the groups of an aggregate. */
struct FlakeSource
{
	/* Moves to the next block and sets the members below. False at the end. */
	bool (*advance)(FlakeSource *source);

	/* A column of the current block. The result lasts until "arena" is reset. */
	FlakeVector (*load)(FlakeSource *source, AttrNumber column, const FlakePosition *positions,
						int count, FlakeArena *arena);

	int count; /* of visible rows; at least 1 */

	/* If the block has other rows too: a bit for each of its "stored_rows", set for those. */
	const uint64 *hidden;
	int stored_rows;
	const FlakePosition
		*visible; /* all that are not hidden, if the pipeline has listed them; or NULL */

	/* Optional, during a load: a bit for each of those rows, set if "positions" lacks it. */
	const uint8 *gaps;

	uint64 proven; /* a bit for each of the first 64 conditions that is true for all these rows */
};

typedef struct FlakeBatch
{
	int count;
	FlakeArena *arena;
	FlakeSource *source;
	const FlakePosition *positions; /* in the source's block */

	/* A narrowed batch gathers from its parent what that has already. */
	struct FlakeBatch *parent;
	const FlakePosition *parent_positions;

	/* The expressions evaluated so far, by FlakeExpr.slot. */
	int slot_count;
	const FlakeVector **slots;

	bool has_loaded;
	const uint8 *gaps; /* or NULL until they are wanted */
} FlakeBatch;

extern FlakeBatch *flake_batch_create(FlakeSource *source, const FlakePosition *positions,
									  int count, int slot_count, FlakeArena *arena);

/* The rows at "positions" as a batch of their own; "batch" itself if they are all of it. */
extern FlakeBatch *flake_batch_narrow(FlakeBatch *batch, const FlakePosition *positions, int count);

/* The vector in a slot of this batch or of one that it was narrowed from, or NULL. */
extern const FlakeVector *flake_batch_recall(FlakeBatch *batch, int slot);
extern const FlakeVector *flake_batch_remember(FlakeBatch *batch, int slot, FlakeVector vector);

/* For its source's next load, or NULL if they would not pay. */
extern const uint8 *flake_batch_gaps(FlakeBatch *batch);

/* outer[inner[i]] for each i. */
extern const FlakePosition *flake_positions_compose(const FlakePosition *outer,
													const FlakePosition *inner, int count,
													FlakeArena *arena);

/* With the slack that the select kernels need. */
static inline FlakePosition *
flake_positions_alloc(FlakeArena *arena, int count)
{
	return flake_arena_array(arena, FlakePosition, count + 16);
}

static inline int
flake_position(const FlakePosition *positions, int index)
{
	return positions ? positions[index] : index;
}

#endif
