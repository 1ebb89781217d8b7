/*
 * The changes of a source in a window.
 */
#ifndef FLAKE_STREAM_READ_H
#define FLAKE_STREAM_READ_H

#include "src/history/stream/delta.h"
#include "src/history/stream/netting.h"
#include "src/history/stream/query.h"
#include "src/history/stream/source.h"

/* The columns that follow a source's own. */
#define FLAKE_METADATA_COLUMNS 3

static inline bool
flake_has_row_id(List *attributes, const Bitmapset *positions)
{
	return bms_is_member(list_length(attributes) + FLAKE_METADATA_COLUMNS - 1, positions);
}

extern void flake_set_metadata(Datum *values, bool *nulls, const TupleTableSlot *row, int id_index,
							   bool is_insert, bool is_update);

/* Checks the current user's privileges. Columns that are not wanted may have any value. */
extern void flake_read_changes(const FlakeStreamSource *source, const FlakeSelection *selection,
							   FlakeStreamWindow window, FlakeEmitChange emit, void *argument);

#endif
