/*
 * The part of a plan that becomes one flake node, while it is translated.
 */
#ifndef FLAKE_REGION_H
#define FLAKE_REGION_H

#include "src/scan/fuse/fuse.h"

/* What all of a statement's regions share. */
typedef struct FlakeFusion
{
	PlannedStmt *statement;
	Bitmapset *engine_subplans; /* the ids of those that read the engine's scans */
	int *cte_readers;			/* by subplan id */
	Bitmapset *absorbed_ctes;
} FlakeFusion;

/* A node that stays PostgreSQL's, and feeds the region. */
typedef struct FlakeFeeder
{
	Plan *node;
	FlakeNeeds needs;
} FlakeFeeder;

typedef struct FlakeRegion
{
	FlakeFuser fuser;
	FlakeFusion *fusion;
	List *feeders;
	List *cte_reads;
	List *extra_trees; /* origins that are not below the region's top */
} FlakeRegion;

/* Do the node's rows come, in part, from one of the engine's scans? */
extern bool flake_reads_engine(const FlakeFusion *fusion, Plan *node);

/* Why the engine cannot run a join, grouping, sort or window; or NULL. */
extern const char *flake_obstacle(const Plan *node, FlakeNeeds needs);

/* Is it such a node that the engine can run, or does it only hand on the rows of one? */
extern bool flake_starts_region(const FlakeFusion *fusion, Plan *node, FlakeNeeds needs);

/* The plan whose targets are the node's target list. */
extern FlakePlan *flake_translate(FlakeRegion *region, Plan *node, FlakeNeeds needs);

extern FlakePlan *flake_row_source(FlakeRegion *region, Plan *node, FlakeNeeds needs);

/* The region's node. PostgreSQL's stay below it, unexecuted, for EXPLAIN to take names from. */
extern CustomScan *flake_stand_in_for(const FlakeRegion *region, Plan *top);

/* A reader without an input. flake_resolve_ctes() supplies those. */
extern FlakePlan *flake_fuse_cte_scan(FlakeRegion *region, CteScan *scan, FlakeNeeds needs);

/* If "may_share", takes over the CTEs of which the region has all the readers. */
extern void flake_resolve_ctes(FlakeRegion *region, FlakePlan *root, bool may_share);

#endif
