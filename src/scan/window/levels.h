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

/* The FlakeLevel of each row in the input's next batch. It leaks into the current context. */
extern const int64 *flake_find_levels(FlakeLevelFinder *finder, FlakeBatch *batch);

#endif
