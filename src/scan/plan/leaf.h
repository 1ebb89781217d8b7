/*
 * A flake node in PostgreSQL's plan. The planner makes one for each scan, with the conditions as
 * its custom_exprs. Fusing adds the FlakePlan, and makes nodes without a table of its own.
 */
#ifndef FLAKE_LEAF_H
#define FLAKE_LEAF_H

#include "src/scan/operator/table_scan.h"

extern const CustomScanMethods flake_scan_methods;

/* The custom_private of a scan. */
extern List *flake_leaf_private(const FlakeScanFacts *facts, List *prunable);

/* Points into the list, so the planner can still change them. */
extern FlakeScanFacts *flake_leaf_facts(List *custom_private);

/* The plan for a finished scan. */
extern FlakePlan *flake_leaf_plan(const CustomScan *scan, Oid table);

static inline bool
flake_is_node(const Plan *plan)
{
	return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &flake_scan_methods;
}

#endif
