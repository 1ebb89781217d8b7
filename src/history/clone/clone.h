/*
 * What cloning a table and cloning schemas have in common.
 */
#ifndef FLAKE_CLONE_H
#define FLAKE_CLONE_H

#include "src/am/past/point.h"
#include "src/catalog/manifest.h"
#include "src/history/clone/rebuild.h"

typedef struct FlakeSource
{
	Oid id;
	Oid root_id;				   /* itself, or the table that it is cloned as a partition of */
	const FlakeManifest *manifest; /* NULL if its rows are scanned, or it has none of its own */
	bool is_unborn;				   /* at the point */
	const char *why_copied;		   /* or NULL */
} FlakeSource;

typedef struct FlakeClone
{
	FlakeRebuild rebuild;
	List *sources; /* of FlakeSource, each root before its partitions */
	Snapshot snapshot;
	bool is_past;
	TimestampTz time;
} FlakeClone;

/*
 * Adds a locked relation and locks and adds its partitions, after checking that the user may read
 * all of it.
 */
extern void flake_clone_add(FlakeClone *clone, Oid relation_id);

/*
 * Once all are added: fixes one point for them, and finds their rows. Takes out the tables that did
 * not exist then, and returns their ids. "point" is NULL for now.
 */
extern List *flake_clone_fix_point(FlakeClone *clone, const FlakePoint *point);

/* Once the roots have their new names: names the partitions, and reads all definitions. */
extern void flake_clone_describe(FlakeClone *clone);

/* Runs the steps and fills the tables. */
extern void flake_clone_build(FlakeClone *clone);

#endif
