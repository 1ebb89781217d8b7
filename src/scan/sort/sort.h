/*
 * The stage that sorts. Its keys are SortGroupClauses whose tleSortGroupRef is a target of the
 * input, from 1, compared under that target's collation. The result has the input's targets.
 */
#ifndef FLAKE_SORT_H
#define FLAKE_SORT_H

#include "src/scan/fuse/fuse.h"

/* All rows in order, in the leader. With a "limit", only the rows that it could return. */
extern FlakePlan *flake_plan_sort(FlakeFuser *fuser, FlakePlan *input, List *keys,
								  const Limit *limit);

/*
 * Each process's own rows in order. For the first "clustered" keys any order will do that keeps
 * rows together whose keys are equal by their eqop, so they need no collation.
 */
extern FlakePlan *flake_plan_local_sort(FlakePlan *input, List *keys, int clustered);

#endif
