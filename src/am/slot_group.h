/*
 * Decodes rows of one block together, a column at a time, for a slot that will visit them.
 */
#ifndef FLAKE_SLOT_GROUP_H
#define FLAKE_SLOT_GROUP_H

#include "src/am/reader.h"
#include "src/am/slot_columns.h"

typedef struct FlakeGroupDecoder
{
	const FlakeSlotColumns *columns;

	FlakePartitionRef partition;
	uint64 blocks; /* to read ahead */
	int block;
	const FlakePosition *positions;
	int count;

	FlakeReader *reader; /* or NULL until a column is decoded */
	bool prefetched;
	MemoryContext scratch;
	FlakeArena *arena; /* reset for each group */
	FlakeVector *vectors;
	int decoded; /* the first so many attributes have a vector */
} FlakeGroupDecoder;

/* Lives in the columns' memory context. */
extern FlakeGroupDecoder *flake_group_decoder_create(const FlakeSlotColumns *columns);

/* Copies what it needs, and reads nothing yet. */
extern void flake_group_decoder_turn(FlakeGroupDecoder *decoder, const FlakePartitionRef *partition,
									 uint64 blocks, int block, const FlakePosition *positions,
									 int count);

/* Sets the slot's attributes that it lacks of its first "count" from one of the group's rows. */
extern void flake_group_decoder_read(FlakeGroupDecoder *decoder, int index, int count,
									 TupleTableSlot *slot);

static inline bool
flake_is_same_partition(const FlakePartitionRef *left, const FlakePartitionRef *right)
{
	return left->store_id == right->store_id && left->id == right->id;
}

#endif
