/*
 * Finds where partitions and groups of peers start, by comparing each row with the one before.
 */
#ifndef FLAKE_WINDOW_LEVELS_H
#define FLAKE_WINDOW_LEVELS_H

#include "src/scan/window/pages.h"

typedef struct FlakeLevelFinder FlakeLevelFinder;

/* For an execution. The keys are as in FlakeWindowPlan. */
extern FlakeLevelFinder *flake_level_finder_create(FlakeStage *stage, List *partition_keys,
												   List *order_keys);

/* The FlakeLevel of each row in the input's next batch. It resets "scratch". */
extern const int64 *flake_find_levels(FlakeLevelFinder *finder, FlakeBatch *batch,
									  MemoryContext scratch);

/* A copy with another first one. */
extern const int64 *flake_levels_starting_with(FlakeLevel first, const int64 *levels, int count,
											   FlakeArena *arena);

/* The keys of the row at "position" in the cursor's page, as a message for the function below. */
extern FlakeString flake_pack_level_keys(const FlakeLevelFinder *finder,
										 const FlakePageCursor *cursor, int position,
										 FlakeArena *arena);

/* The level of a row that follows another. */
extern FlakeLevel flake_level_after(const FlakeLevelFinder *finder, FlakeString before,
									FlakeString row, FlakeArena *arena);

#endif
