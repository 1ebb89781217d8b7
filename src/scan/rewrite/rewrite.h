/*
 * Rewrites of a query before it is planned, which turn subqueries into joins.
 */
#ifndef FLAKE_REWRITE_H
#define FLAKE_REWRITE_H

#include "optimizer/planner.h"

/*
 * Rewrites "query", which it may change, and has "plan" plan it. It leaves alone what the engine
 * will not run. It may plan several forms, and returns the cheapest.
 */
extern PlannedStmt *flake_rewrite_and_plan(planner_hook_type plan, Query *query, const char *text,
										   int cursor_options, ParamListInfo parameters);

#endif
