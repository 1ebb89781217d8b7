/*
 * How many groups a grouping makes, and how many of them HAVING keeps.
 */
#ifndef FLAKE_GROUP_SIZE_H
#define FLAKE_GROUP_SIZE_H

#include "nodes/pathnodes.h"

/* As estimate_num_groups(). */
extern double flake_estimate_groups(PlannerInfo *root, List *keys, double rows);

extern Selectivity flake_having_selectivity(PlannerInfo *root, List *conditions,
											double rows_per_group);

#endif
