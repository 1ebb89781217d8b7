/*
 * Which groups of an ascent have rows elsewhere too, and so must leave their table: those in
 * another process's range of keys, and those of stragglers.
 *
 * Stragglers are rows that come out of turn in a large ascent, as updated ones do. They bypass the
 * table, which so needs no index.
 */
#ifndef FLAKE_SHARING_H
#define FLAKE_SHARING_H

#include "src/scan/aggregate/groups.h"

/* Those of one process. Zeros are none. */
typedef struct FlakeStragglers
{
	uint64 rows;
	FlakeBounds keys; /* the first ones, without NULL */
	uint32 *hashes;
	int64 count;
	int64 capacity;
} FlakeStragglers;

typedef struct FlakeSharing FlakeSharing;

/* The parcel has hashes. */
extern void flake_stragglers_add(FlakeStragglers *stragglers, FlakeParcel parcel,
								 MemoryContext context);

/* In every process of the team. NULL unless all have an ascent, and "own" is NULL without one. */
extern FlakeSharing *flake_sharing_exchange(FlakeStage *stage, const FlakeAscent *own,
											const FlakeStragglers *stragglers);

/* No group below this key is still to be selected. False if none is at all. */
extern bool flake_sharing_next_key(const FlakeSharing *sharing, int64 *key);

/* Takes the table's groups in their order. Returns how many it has put into "shared". */
extern int flake_sharing_select(FlakeSharing *sharing, const FlakeGroupTable *table, FlakeRows rows,
								FlakeGroup *shared);

/* Frees what both hold. "sharing" may be NULL. */
extern void flake_sharing_end(FlakeSharing *sharing, FlakeStragglers *stragglers);

#endif
