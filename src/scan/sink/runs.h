/*
 * The stage that shares out rows which only the leader has, in runs of a partition's size.
 */
#ifndef FLAKE_RUNS_H
#define FLAKE_RUNS_H

#include "src/scan/operator/stage.h"

/* Before there are workers: opens the source, and returns its stage. */
extern FlakeStage *flake_runs_open_source(FlakeStage *stage);

/*
 * After that: reads ahead until it has more than "rows", or a run's bytes. Returns the number of
 * rows if those were all, and otherwise -1.
 */
extern int64 flake_runs_look_ahead(FlakeStage *stage, uint64 rows);

/* The same for all rows. */
extern int64 flake_runs_drain(FlakeStage *stage);

/* The run that the latest rows belong to, from 0. */
extern int64 flake_runs_current(const FlakeStage *stage);

/* In any process: the leader is to start no further run. */
extern void flake_runs_stop(FlakeStage *stage);

#endif
