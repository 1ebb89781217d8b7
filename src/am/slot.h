/*
 * The slot of a flake table: a virtual slot that has system columns, and that can stand on a stored
 * row and decode its columns only when they are asked for.
 */
#ifndef FLAKE_SLOT_H
#define FLAKE_SLOT_H

#include "executor/tuptable.h"

#include "src/catalog/manifest.h"

extern const TupleTableSlotOps flake_slot_ops;

/* Rows of one block that are decoded together. */
typedef struct FlakeRowGroup
{
	const FlakePartition *partition;
	uint64 blocks; /* all that will be read of the partition */
	int block;
	const FlakePosition *positions;
	int count;
	uint64 serial; /* 0 until a slot has seen the group; reset it after any change */
} FlakeRowGroup;

/* Puts a group's row into the slot, which needs nothing of the group afterwards. */
extern void flake_slot_store(TupleTableSlot *slot, Relation relation, FlakeRowGroup *group,
							 int index);

/* Puts one row into the slot, which needs nothing of "row" afterwards. It reads no page yet. */
extern void flake_slot_fetch(TupleTableSlot *slot, Relation relation, const FlakeRow *row);

/* Sets the system columns. The slot may be of any type. */
extern void flake_slot_set_identity(TupleTableSlot *slot, Relation relation, uint64 row_number,
									uint64 xid);

/* Sets xmax, until the slot is cleared. */
extern void flake_slot_set_locker(TupleTableSlot *slot, TransactionId xid);

#endif
