/*
 * Turns deleted and inserted row versions, in any order, into net changes. It spills like a sort.
 */
#ifndef FLAKE_STREAM_NETTING_H
#define FLAKE_STREAM_NETTING_H

#include "executor/tuptable.h"

/* A row has the source's columns and then its id. All its values are there. */
typedef void (*FlakeEmitChange)(void *argument, const TupleTableSlot *row, bool is_insert,
								bool is_update);

typedef struct FlakeNetting FlakeNetting;

/*
 * If it "has_repeats", a version may be added several times. Of those with one id and action, only
 * one then counts.
 */
extern FlakeNetting *flake_netting_begin(TupleDesc descriptor, bool has_repeats);
extern void flake_netting_add(FlakeNetting *netting, const TupleTableSlot *row, bool is_insert);

/* Gives the changes by id, each deletion before its insertion. */
extern void flake_netting_finish(FlakeNetting *netting, FlakeEmitChange emit, void *argument);

#endif
