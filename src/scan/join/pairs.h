/*
 * A block of joined rows, as references to a probe batch and to the build rows. Columns are loaded
 * from those only when they are asked for.
 */
#ifndef FLAKE_JOIN_PAIRS_H
#define FLAKE_JOIN_PAIRS_H

#include "src/scan/join/table.h"

typedef struct FlakePairs
{
	int count;
	FlakeJoinTable *table;
	const uint32 *rows; /* of the table; NULL if no pair has one */
	bool lacks_rows;	/* some of them may be FLAKE_NO_ROW */
	bool rows_ascend;	/* strictly, or else they are all the same */

	FlakeBatch *batch;				/* NULL if no pair has a probe row */
	const FlakePosition *positions; /* in the batch, never descending */

	/*
	 * A probe row may be in several pairs, of this block or of others. Its columns are then loaded
	 * for the whole batch, once.
	 */
	bool repeats;
} FlakePairs;

/*
 * A target of the probe side. A batch without a source has come from a file, and has them in its
 * slots.
 */
extern const FlakeVector *flake_probe_column(FlakeStage *join, FlakeBatch *batch, int column);

/* The first "count" of them, in "arena". */
extern FlakeVector *flake_probe_columns(FlakeStage *join, FlakeBatch *batch, int count,
										FlakeArena *arena);

/* The pairs at "positions". */
extern FlakePairs flake_pairs_pick(const FlakePairs *pairs, const FlakePosition *positions,
								   int count, FlakeArena *arena);

/* The columns of one side, from 0. */
extern FlakeVector flake_pairs_probe_column(const FlakePairs *pairs, int column, FlakeArena *arena);
extern FlakeVector flake_pairs_build_column(const FlakePairs *pairs, int column, FlakeArena *arena);

/* As the kind's load(). */
extern FlakeVector flake_pairs_load(const FlakePairs *pairs, int column,
									const FlakePosition *positions, int count, FlakeArena *arena);

#endif
