/*
 * What the settled checkpoint supersedes. The present no longer needs any of it, and the past needs
 * it until it expires. The caller holds ShareUpdateExclusiveLock on a table that has a store.
 */
#ifndef FLAKE_SUPERSEDED_H
#define FLAKE_SUPERSEDED_H

#include "src/catalog/commits.h"

/* All zero is nothing. */
typedef struct FlakeSuperseded
{
	TimestampTz stamp; /* of the settled checkpoint */
	uint64 xid;
	FlakeFinished covered;
	FlakeRetired retired; /* by it and the earlier ones that are current */

	/* Of the last of those that kept no past, or 0. Nobody has ever read what came before. */
	TimestampTz unread_before;
} FlakeSuperseded;

/* "checkpoints" are the current ones. */
extern FlakeSuperseded flake_find_superseded(Relation relation, const FlakeCommits *checkpoints);

/* The catalog rows that a purge would remove, or leave to the past. */
typedef struct FlakePurged
{
	int64 rows;
	bool frees_pages; /* once every snapshot sees it */
} FlakePurged;

extern FlakePurged flake_count_purged(Relation relation, const FlakeSuperseded *superseded);

/* Only at pre-commit. */
extern void flake_purge(Relation relation);

#endif
