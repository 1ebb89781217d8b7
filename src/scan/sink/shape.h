/*
 * Adding the stages of a load to a finished plan.
 */
#ifndef FLAKE_SHAPE_H
#define FLAKE_SHAPE_H

#include "nodes/plannodes.h"

#include "src/scan/sink/sink.h"

typedef struct FlakeLoadSpec
{
	Index table; /* as in FlakeLoadPlan */
	bool sets_tag;
	bool must_drain;
	int most_workers;
	FlakeRowRules rules;
} FlakeLoadSpec;

/* Returns the node to put in the place of "source". */
extern Plan *flake_plan_load(Plan *source, const FlakeLoadSpec *spec);

/* Has each team whose rows stream out of the node yield them in the order of its scans. */
extern void flake_keep_scan_order(Plan *source);

#endif
