/*
 * Giving up what checkpoints have superseded, once no snapshot needs it. The caller holds
 * ShareUpdateExclusiveLock on a table that has a store.
 */
#ifndef FLAKE_SETTLE_H
#define FLAKE_SETTLE_H

#include "storage/block.h"
#include "utils/relcache.h"

#include "src/am/upkeep/superseded.h"

/* A background worker does not shrink a file by fewer pages. */
#define FLAKE_LEAST_SHRINKAGE 128

/* What settling found in the catalog. */
typedef struct FlakeSurvey
{
	TransactionId horizon;
	BlockNumber freed_pages;
	FlakePurged purged;

	/* Deleted rows. */
	uint64 dead_rows;	  /* that the settled checkpoint has not folded in */
	uint64 unfolded_rows; /* that no checkpoint has */
	uint64 recent_rows;	  /* that some snapshot may see */

	uint64 last_deleter; /* the greatest transaction below the horizon that deleted some, or 0 */
} FlakeSurvey;

/* Settles what it can, and frees all unused pages. Writes no catalog row. */
extern FlakeSurvey flake_settle(Relation relation);

/* A survey's "dead_rows", without settling anything. */
extern uint64 flake_count_dead_rows(Relation relation);

/*
 * Cuts off the free pages at the end of the file, if they are a fair part of it, at least
 * "least_pages", and others let go of the table in a moment, or in two seconds if "is_patient".
 * Returns their number.
 */
extern BlockNumber flake_give_back_tail(Relation relation, BlockNumber least_pages,
										bool is_patient);

#endif
