/*
 * Inserting rows: they are buffered under one budget, and written to the store as partitions.
 */
#ifndef FLAKE_WRITE_H
#define FLAKE_WRITE_H

#include "executor/tuptable.h"

#include "src/am/pending.h"
#include "src/base/settings.h"
#include "src/catalog/state.h"

/* An empty builder for rows with these columns. */
extern FlakeBuilder *flake_table_builder(TupleDesc descriptor);

static inline bool
flake_partition_is_full(const FlakeBuilder *builder)
{
	return flake_builder_rows(builder) >= (uint32) flake_partition_rows ||
		   flake_builder_is_full(builder);
}

/* How many of "count" rows it may take: one at least, since the setting may have been lowered. */
static inline int
flake_partition_room(const FlakeBuilder *builder, int count)
{
	return Min(count, Max(flake_partition_rows - (int) flake_builder_rows(builder), 1));
}

/* Are its rows too few for pages of their own? */
extern bool flake_rows_fit_inline(const FlakeBuilder *builder);

/* Encodes its rows, into the current memory context, and writes them to the relation's store. */
extern FlakePartitionRef flake_write_partition(Relation relation, FlakeBuilder *builder, uint64 id,
											   FlakeString *header);

/* Makes sure that the relation has a store, and returns what the transaction has done to that. */
extern FlakePending *flake_write_enter_store(Relation relation);

/*
 * Makes the checks that hold for as long as one command does one kind of change, and opens its
 * span. "rows" is how many it is about to insert. CMD_UTILITY stands for reclustering.
 */
extern FlakePending *flake_write_begin(Relation relation, CommandId command, CmdType operation,
									   uint32 rows);

/* Sets numbers aside for so many rows, so that no other inserter cuts their partitions short. */
extern void flake_write_reserve(FlakePending *pending, Relation relation, uint64 rows);

/* Adds a row that continues another to the span that flake_write_begin() has just opened. */
extern void flake_write_append_with_lineage(FlakePending *pending, Relation relation,
											TupleTableSlot *slot, bool frozen, uint64 lineage);

/* The same for some of "count" rows of vectors, from "first" on. Returns their numbers. */
extern FlakeRange flake_write_append_vectors(FlakePending *pending, Relation relation,
											 const FlakeVector *columns, int first, int count,
											 bool frozen);

/* The same for all rows of a partition that a writer has made. */
extern FlakeRange flake_write_adopt(FlakePending *pending, Relation relation, FlakePartitionRef ref,
									const char *header, bool frozen);

/* Begins and appends. Gives each slot its TID. Every snapshot sees "frozen" rows, if their store is
 * a new one. */
extern void flake_write_rows(Relation relation, TupleTableSlot **slots, int count,
							 CommandId command, bool frozen);

/* For a rewrite: a row that it has just written as frozen keeps its life from the old store. */
extern void flake_write_inherit(Relation relation, uint64 row_number, FlakeLife life);

/* Notes that a row's number is one of the two that reclustering has given it. */
extern void flake_write_note_reclustered(FlakePending *pending, uint64 row_number);

/* Makes a partition with pages of the buffered rows, however few they are. */
extern void flake_write_end_partition(FlakePending *pending, Relation relation);

/* Writes the buffered rows, if any, to their store, which "relation" must have. */
extern void flake_write_buffer(FlakePending *pending, Relation relation);

/* The same for whichever store the relation has. Needed before it loses or changes its file. */
extern void flake_write_flush(Relation relation);

/* Rows stay buffered for later statements to join, unless a rewrite is about to swap files. */
extern void flake_write_end_bulk(Relation relation);

#endif
