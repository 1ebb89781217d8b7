/*
 * What all ways of decoding a stored row into a slot share.
 */
#ifndef FLAKE_SLOT_COLUMNS_H
#define FLAKE_SLOT_COLUMNS_H

#include "executor/tuptable.h"

#include "src/catalog/manifest.h"

typedef struct FlakeSlotColumns
{
	MemoryContext context;
	Relation relation;

	/* The slot's: while ALTER TABLE rewrites, only that still has the types that are stored. */
	TupleDesc descriptor;
	FlakeType *types; /* of the attributes asked for so far; all zero for a dropped one */

	FlakeArena *row_arena; /* the current row's values */
} FlakeSlotColumns;

static inline bool
flake_slot_column_is_dropped(const FlakeSlotColumns *columns, int index)
{
	return !OidIsValid(columns->types[index].oid);
}

static inline void
flake_slot_set_value(TupleTableSlot *slot, int index, NullableDatum datum)
{
	slot->tts_values[index] = datum.value;
	slot->tts_isnull[index] = datum.isnull;
}

#endif
