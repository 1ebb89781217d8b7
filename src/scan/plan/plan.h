/*
 * Planning: offers flake paths for scans and grouping, and finishes the chosen plan.
 */
#ifndef FLAKE_PLAN_H
#define FLAKE_PLAN_H

#include "nodes/pathnodes.h"

#include "src/scan/query.h"

/* Installs the planner's hooks. */
extern void flake_planner_init(void);

extern bool flake_rte_is_table(const RangeTblEntry *entry);

/* With those that are the same for all rows. */
extern List *flake_all_conditions(const RelOptInfo *rel);

/* A scan that returns "target", or NULL if the engine cannot scan this relation. */
extern CustomPath *flake_scan_path(PlannerInfo *root, RelOptInfo *rel, PathTarget *target);

/* Adds a path that scans and groups "input" in one node, if the engine can. */
extern void flake_add_group_path(PlannerInfo *root, RelOptInfo *input, RelOptInfo *grouped,
								 GroupPathExtraData *extra);
extern const char *flake_obstacle_text(FlakeObstacle obstacle);

/* Adds a path; under flake.engine = force, in place of the others. */
extern void flake_offer_path(RelOptInfo *rel, CustomPath *path);

/* The facts of the flake scan that a path is or projects, or NULL. */
extern FlakePlanFacts *flake_path_facts(Path *path);

/* For each row. Work with a kernel costs a fraction of what PostgreSQL's executor would. */
extern Cost flake_expr_cost(PlannerInfo *root, Node *expr);
extern Cost flake_column_cost(RelOptInfo *rel, Node *expr);

/* For each scanned row: what workers would save by projecting, less the cost of sending. */
extern Cost flake_projection_cost(const FlakePlanFacts *facts, List *targets);

/* Is it unsafe in a worker, even with the values of its parameters? */
extern bool flake_needs_leader(Node *expr);

/* Is it safe, and free of parameters that change with each outer row? */
extern bool flake_is_worker_safe(PlannerInfo *root, Node *expr);

/* Decides what depends on a node's place in the plan. */
extern void flake_finish_plan(PlannedStmt *statement);

#endif
