/*
 * A flake node in PostgreSQL's plan. The planner makes one for each scan, with the conditions as
 * its custom_exprs, and after them the point if it reads the past. Fusing adds the FlakePlan, and
 * makes nodes without a table of its own.
 */
#ifndef FLAKE_LEAF_H
#define FLAKE_LEAF_H

#include "src/scan/operator/table_scan.h"

extern const CustomScanMethods flake_scan_methods;

/* Will the node's consumer fetch every row? */
typedef enum FlakeDrain
{
	FLAKE_DRAIN_UNKNOWN,
	FLAKE_DRAIN_WITH_PLAN, /* if the plan as a whole is run to its end */
	FLAKE_DRAIN_ALWAYS
} FlakeDrain;

/* What depends on the node's place in the finished plan. */
typedef struct FlakeNodePlace
{
	FlakeDrain drain;
	bool is_repeatable; /* it sorts or groups, so PostgreSQL expects a plain rescan to be cheap */
} FlakeNodePlace;

/* The custom_private of a scan. */
extern List *flake_leaf_private(const FlakeScanFacts *facts, List *prunable);

extern void flake_leaf_set_point(CustomScan *scan, Expr *point);
extern List *flake_leaf_conditions(const CustomScan *scan);

/* Points into the list, so the planner can still change them. */
extern FlakeScanFacts *flake_leaf_facts(List *custom_private);

extern FlakeNodePlace *flake_leaf_place(const CustomScan *scan);

/*
 * Sets what the node runs. "extra_trees" are the origins that are not below its outer plan, and
 * "obstacle" is why PostgreSQL runs the node above, or NULL.
 */
extern void flake_leaf_finish(CustomScan *scan, FlakePlan *placed, List *extra_trees,
							  const char *obstacle);

/* These are empty unless that was done. */
extern const FlakePlan *flake_leaf_placed(const CustomScan *scan);
extern List *flake_leaf_extra_trees(const CustomScan *scan);
extern const char *flake_leaf_obstacle(const CustomScan *scan);

/* The plan for a finished scan. */
extern FlakePlan *flake_leaf_plan(const CustomScan *scan, Oid table);

static inline bool
flake_is_node(const Plan *plan)
{
	return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &flake_scan_methods;
}

#endif
