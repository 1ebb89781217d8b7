/*
 * Making a checkpoint. The caller holds ShareUpdateExclusiveLock on a table that has a store, to
 * the end of the transaction, and has just settled it.
 */
#ifndef FLAKE_MERGE_H
#define FLAKE_MERGE_H

#include "src/am/upkeep/policy.h"
#include "src/am/upkeep/settle.h"

typedef struct FlakeMerged
{
	bool has_checkpoint;
	bool is_cut_short; /* by the policy's bound */
	int64 replaced;	   /* partitions, inline ones too */
	int64 recorded;	   /* the partitions that take their place */
	int64 saved_bytes; /* negative if inline rows have got pages */
} FlakeMerged;

/* Would flake_merge() do anything? Writes nothing. */
extern bool flake_merge_pays(Relation relation, const FlakeSurvey *survey, FlakePolicy policy);

/* Writes the pages, and defers the checkpoint to the commit. */
extern FlakeMerged flake_merge(Relation relation, const FlakeSurvey *survey, FlakePolicy policy);

#endif
