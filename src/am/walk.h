/*
 * A walk over a manifest's rows in the order of their numbers, for index builds and rewrites. It
 * reads only the given columns, and only of blocks in which some row's values are asked for.
 */
#ifndef FLAKE_WALK_H
#define FLAKE_WALK_H

#include "executor/tuptable.h"
#include "nodes/bitmapset.h"
#include "port/atomics.h"

#include "src/catalog/manifest.h"

typedef struct FlakeWalk FlakeWalk;

/* The numbers of all attributes that are not dropped. */
extern Bitmapset *flake_live_attributes(Relation relation);

extern FlakeWalk *flake_walk_begin(Relation relation, const FlakeManifest *manifest,
								   Bitmapset *attributes);

/* Shares the rows with other processes' walks over the same rows. "next_row" starts at 0. */
extern void flake_walk_share(FlakeWalk *walk, pg_atomic_uint64 *next_row);

/* Counts pages in these two parameters of the running command's progress. */
extern void flake_walk_report(FlakeWalk *walk, int total_parameter, int done_parameter);

extern bool flake_walk_next(FlakeWalk *walk, uint64 *row_number);

/* The current row, with NULL for other attributes. Valid until the walk moves on. */
extern TupleTableSlot *flake_walk_values(FlakeWalk *walk);

/* The store that has the current row's bytes. */
extern uint64 flake_walk_home(const FlakeWalk *walk);

extern void flake_walk_end(FlakeWalk *walk);

#endif
