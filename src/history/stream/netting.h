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

/* Which of the versions with one id and action count as one. */
typedef enum FlakeRepeats
{
	FLAKE_NO_REPEATS,
	FLAKE_REPEATED_VERSIONS, /* those with the same values */
	FLAKE_REPEATED_IDS		 /* all */
} FlakeRepeats;

extern FlakeNetting *flake_netting_begin(TupleDesc descriptor, FlakeRepeats repeats);
extern void flake_netting_add(FlakeNetting *netting, const TupleTableSlot *row, bool is_insert);

/* Gives the changes by id, each deletion before its insertion. */
extern void flake_netting_finish(FlakeNetting *netting, FlakeEmitChange emit, void *argument);

#endif
