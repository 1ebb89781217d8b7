/*
 * Decides which of a node's plans run on workers too. A Gather goes above each part that is safe in
 * them, and within that a Leader above each part that is not.
 */
#ifndef FLAKE_PLACE_H
#define FLAKE_PLACE_H

#include "src/scan/plan/leaf.h"

/* Sets "wants_parallel_mode" if workers are planned, and the executor may enter that mode. */
extern FlakePlan *flake_place(FlakePlan *root, FlakeDrain drain, bool *wants_parallel_mode);

#endif
