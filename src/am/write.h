/*
 * Inserting rows: they are buffered under one budget, and written to the store as partitions.
 */
#ifndef FLAKE_WRITE_H
#define FLAKE_WRITE_H

#include "executor/tuptable.h"

#include "src/am/pending.h"

/* Gives each slot its TID. The rows count as transaction "xid"'s, or as this one's if that is 0. */
extern void flake_write_rows(Relation relation, TupleTableSlot **slots, int count,
							 CommandId command, uint64 xid);

/* Writes the buffered rows, if any, to their store, which "relation" must have. */
extern void flake_write_buffer(FlakePending *pending, Relation relation);

/* The same for whichever store the relation has. Needed before it loses or changes its file. */
extern void flake_write_flush(Relation relation);

extern void flake_write_end_transaction(void);

#endif
