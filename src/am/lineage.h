/*
 * A row's lineage is an id that survives UPDATE, compaction, reclustering and rewrites.
 *
 * A plain insert stores none, and an update always does. So among the rows that a commit wrote,
 * those with a lineage of their own are new versions of other rows, or have been moved.
 */
#ifndef FLAKE_LINEAGE_H
#define FLAKE_LINEAGE_H

#include "src/am/walk.h"

/* That of a row which stores none. Store ids are random, so no two stores' ranges meet. */
static inline uint64
flake_implied_lineage(uint64 home_store_id, uint64 row_number)
{
	return home_store_id + row_number;
}

/* The current row's. These read nothing in a partition where no row has its own. */
extern uint64 flake_walk_lineage(FlakeWalk *walk);
extern bool flake_walk_has_own_lineage(FlakeWalk *walk);

/* Sets the lineage of any one row, and returns whether it is its own. */
extern bool flake_row_lineage(Relation relation, const FlakeRow *row, uint64 *lineage);

/* As flake_write_rows(). */
extern void flake_write_row_with_lineage(Relation relation, TupleTableSlot *slot, CommandId command,
										 bool frozen, uint64 lineage);

/*
 * An UPDATE that moves a row to another partition of a table reaches us as a deletion and then an
 * insertion. The first tells its lineage, and the second asks for it.
 */
extern void flake_note_departure(Relation relation, CommandId command, uint64 lineage);
extern bool flake_take_arrival(Relation relation, CommandId command, uint64 *lineage);

#endif
