/*
 * Looks up the keys of a probe batch in an index.
 */
#ifndef FLAKE_JOIN_LOOKUP_H
#define FLAKE_JOIN_LOOKUP_H

#include "src/scan/join/table.h"

/* The probe rows whose word is in the index. */
typedef struct FlakeHits
{
	int count;
	FlakePosition *positions;
	uint32 *heads;	/* what the directory has for each */
	int equal_keys; /* how many of the first keys are known to equal those of their candidates */
} FlakeHits;

/* Leaves out the rows that "skipped", which may be NULL, marks. */
extern FlakeHits flake_join_look_up(FlakeJoinTable *table, FlakeJoinIndex *index,
									const FlakeVector *keys, const bool *skipped, int count,
									FlakeArena *arena);

#endif
