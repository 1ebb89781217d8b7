/*
 * Inserting rows: they are buffered under one budget, and written to the store as partitions.
 */
#ifndef FLAKE_WRITE_H
#define FLAKE_WRITE_H

#include "executor/tuptable.h"

#include "src/am/pending.h"
#include "src/catalog/state.h"

/* An empty builder for rows with these columns. */
extern FlakeBuilder *flake_table_builder(TupleDesc descriptor);

/*
 * Makes the checks that hold for as long as one command does one kind of change, and opens its
 * span. "rows" is how many it is about to insert.
 */
extern FlakePending *flake_write_begin(Relation relation, CommandId command, CmdType operation,
									   uint32 rows);

/* Adds rows to the span that flake_write_begin() has just opened. */
extern void flake_write_append(FlakePending *pending, Relation relation, TupleTableSlot **slots,
							   int count, bool frozen);

/* Both in one. Gives each slot its TID. Every snapshot sees "frozen" rows, if their store is a new
 * one. */
extern void flake_write_rows(Relation relation, TupleTableSlot **slots, int count,
							 CommandId command, bool frozen);

/* For a rewrite: a row that it has just written as frozen keeps its life from the old store. */
extern void flake_write_inherit(Relation relation, uint64 row_number, FlakeLife life);

/* Writes the buffered rows, if any, to their store, which "relation" must have. */
extern void flake_write_buffer(FlakePending *pending, Relation relation);

/* The same for whichever store the relation has. Needed before it loses or changes its file. */
extern void flake_write_flush(Relation relation);

#endif
