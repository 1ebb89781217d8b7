/*
 * The stage above a costly pipeline, whose input has an adaptive edge. In a team it does nothing.
 * Alone, it times the pipeline on its first rows, and launches workers for just that pipeline if
 * the rest is worth it. Their results keep the order of the rows.
 */
#ifndef FLAKE_HELPERS_H
#define FLAKE_HELPERS_H

#include "src/scan/operator/stage.h"

extern const FlakePlanKind flake_helpers_kind;

/* In FlakeCounters.own. */
#define FLAKE_HELPERS_LAUNCHED 0

extern FlakePlan *flake_plan_helpers(FlakePlan *pipeline, int most_workers);

/* What a worker of its team does. */
extern void flake_helpers_work(FlakeStage *stage);

#endif
