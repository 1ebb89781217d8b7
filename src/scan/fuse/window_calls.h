/*
 * The columns and expressions of one window's plan.
 */
#ifndef FLAKE_FUSE_WINDOW_CALLS_H
#define FLAKE_FUSE_WINDOW_CALLS_H

#include "src/scan/fuse/fuse.h"

/* The WindowFuncs in a node's target list. */
extern List *flake_window_calls(const Plan *node);

/* With the expressions from the node's target list in place of the references to them. */
extern List *flake_run_conditions(const WindowAgg *node);

/* The plan for one node, over an input whose targets are "columns", Vars of the node's child. */
extern FlakePlan *flake_plan_window(const WindowAgg *node, FlakePlan *input, List *columns);

/* The expressions that are both a result of the node and the argument of lag() or its kin. */
extern List *flake_shared_arguments(const WindowAgg *node);

#endif
