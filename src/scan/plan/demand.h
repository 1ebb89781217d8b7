/*
 * What PostgreSQL's nodes do with their children's rows.
 */
#ifndef FLAKE_DEMAND_H
#define FLAKE_DEMAND_H

#include "src/scan/plan/leaf.h"

typedef struct FlakeDemand
{
	FlakeDrain drain;
	const Limit *limit; /* that bounds the rows, or NULL */
	bool any_order;
	bool may_mark; /* the parent may go back to a marked row */
	bool may_rescan;
	bool is_rechecked;	  /* EvalPlanQual may run the node with one row of each table */
	const char *obstacle; /* why the nearest work above is left to PostgreSQL, or NULL */
} FlakeDemand;

/* On a node's inner child, or on any other. */
extern FlakeDemand flake_child_demand(const PlannedStmt *statement, const Plan *plan,
									  FlakeDemand demand, bool inner);

/* Is that range table entry a flake table? */
extern bool flake_entry_is_table(List *entries, Index entry);

#endif
