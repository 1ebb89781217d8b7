/*
 * A lane of a scan's walk holds one morsel, and finds the blocks of it that are worth scanning.
 * Only scan_walk.c uses it.
 */
#ifndef FLAKE_SCAN_LANE_H
#define FLAKE_SCAN_LANE_H

#include "src/am/reader.h"
#include "src/scan/json/read.h"
#include "src/scan/operator/scan_forecast.h"
#include "src/scan/operator/scan_walk.h"
#include "src/scan/operator/table_scan.h"
#include "src/scan/prune/condition_order.h"
#include "src/scan/prune/skipping.h"

/* A claimed morsel with its reader. */
typedef struct FlakeLane
{
	FlakeScanWalk *walk;
	FlakeReader *reader;
	FlakeMorsel morsel; /* its blocks are those not yet scanned */
	bool claimed;
	bool starts_partition;
	bool pruned;
	int block;
	int blocks_claimed; /* these two are not in the progress yet */
	int rows_scanned;
	uint64 proven[FLAKE_PARTITION_BLOCKS];
	FlakePlace *places; /* for a Top-N: the best of each block */
} FlakeLane;

struct FlakeScanWalk
{
	FlakeStage *stage;
	Relation relation;
	const FlakePaths *paths;
	FlakePruner *pruner;
	FlakeSifter *top_n;									/* or NULL */
	Bitmapset *first_columns[FLAKE_ORDERED_CONDITIONS]; /* by the condition that goes first */
	MemoryContext context;

	/* NULL until an object is met. */
	FlakeForecast *forecast;
	MemoryContext forecast_context;
	Bitmapset *likely_columns;

	FlakeScanList *list; /* NULL if there is nothing to claim */
	bool only_looks_up;
	int claim_blocks;
	FlakeLane lanes[FLAKE_AHEAD_LANES];
	FlakeLane *current;
	FlakeLane *ahead;
	bool blocks_get_pruned; /* in the last morsel */
	bool awaits_bound;		/* the first morsel of a Top-N may be its last, and is hardly read */
};

static inline int
flake_lane_number(const FlakeLane *lane)
{
	return (int) (lane - lane->walk->lanes);
}

/* Every process goes through all of a replicated scan, and the leader counts for them. */
static inline void
flake_walk_tally(const FlakeScanWalk *walk, FlakeScanCounter counter, uint64 amount)
{
	if (!walk->stage->plan->replicated || walk->stage->engine->parent != NULL)
		walk->stage->counters.own[counter] += amount;
}

/* These tell the walk's forecast, if it has one. */
extern void flake_lane_announce_use(const FlakeLane *lane, AttrNumber column, FlakeUse use);
extern void flake_lane_announce_end(const FlakeLane *lane);

extern void flake_lane_open(FlakeLane *lane, const FlakePartition *partition, uint64 blocks);

/* The morsel's blocks that Bloom filters leave for the pruner's conditions. */
extern uint64 flake_lane_look_up(FlakeLane *lane);

/* The list is in the Top-N's order, so if this is true no later partition is of use either. */
extern bool flake_lane_ends_top_n(FlakeLane *lane);

/* Applies the join filters to the partition as a whole. */
extern bool flake_lane_may_join(FlakeLane *lane);

/* Drops the blocks that their bounds rule out. */
extern void flake_lane_prune(FlakeLane *lane);

/* Chooses the next block: the first, or for a Top-N the best. False if none is left. */
extern bool flake_lane_take_block(FlakeLane *lane);

#endif
