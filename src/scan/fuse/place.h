/*
 * Decides which of a node's plans run on workers too. A Gather goes above each part that is safe in
 * them, and within that a Leader above each part that is not.
 */
#ifndef FLAKE_PLACE_H
#define FLAKE_PLACE_H

#include "src/scan/plan/leaf.h"

/* Sets "wants_parallel_mode" if workers are planned, and the executor may enter that mode. */
extern FlakePlan *flake_place(FlakePlan *root, FlakeDrain drain, bool *wants_parallel_mode);

/* Does the plan rely on which process has a row of "input", or on their order there? */
extern bool flake_binds_input(const FlakePlan *plan, bool is_bound, const FlakePlan *input);

/* Moves the targets, and the conditions after the first "kept", into a pipeline of their own. */
extern FlakePlan *flake_hoist_results(FlakePlan *plan, int kept);

/* Could a worker run this plan's own step without its team? */
extern bool flake_is_safe_in_worker(const FlakePlan *plan);

/* The cost of it and its inputs, without those that are replicated. */
extern Cost flake_plan_work(const FlakePlan *plan);

#endif
