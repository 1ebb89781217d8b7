/*
 * Walking PostgreSQL's finished plans.
 */
#ifndef FLAKE_TREE_H
#define FLAKE_TREE_H

#include "nodes/plannodes.h"

/* Where a node keeps its children, as Plan **. A flake node has none. */
extern List *flake_child_links(Plan *node);

/* The nodes of these trees, which may be NULL, each before its children. */
extern List *flake_list_nodes(List *trees);

/* The same by plan_node_id. Of two with one id, the first counts. */
extern Plan **flake_index_nodes(List *trees);

/* A target list of OUTER_VARs, for a node that returns its child's rows as they are. */
extern List *flake_passing_targets(const Plan *child);

/* Does the node use a parameter that can differ from one of its executions to the next? */
extern bool flake_may_change(const PlannedStmt *statement, const Plan *node);

#endif
