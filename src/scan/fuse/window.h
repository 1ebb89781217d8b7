/*
 * What the translations of windows and of first rows share.
 */
#ifndef FLAKE_FUSE_WINDOW_H
#define FLAKE_FUSE_WINDOW_H

#include "src/scan/fuse/fuse.h"

/* Columns of a node's outer child that rows must agree in. */
typedef struct FlakeEqualColumns
{
	List *columns; /* from 1 */
	List *operators;
} FlakeEqualColumns;

extern FlakeEqualColumns flake_equal_columns(int count, const AttrNumber *columns,
											 const Oid *operators);

/* Is the node's child a sort that flake_child_order() describes? */
extern bool flake_can_sort_anew(const Plan *node);

/* Can the node's rows be spread by a hash of these, and sorted anew as its child sorts them? */
extern bool flake_can_redistribute(const Plan *node, FlakeEqualColumns keys);

/* The child's columns that the keys, its sort and "exprs" use, as Vars. The keys come first. */
extern List *flake_sorted_columns(const Plan *node, FlakeEqualColumns keys, Node *exprs);

/* The order of the node's child, with references to "columns". */
extern List *flake_child_order(const Plan *node, List *columns);

/* Is it a sort key on one of the first columns, in which equal keys are not told apart? */
extern bool flake_sorts_by_key(const SortGroupClause *sort_key, FlakeEqualColumns keys);

/* "input" has the keys as its first targets. */
extern FlakePlan *flake_plan_exchange_by(FlakePlan *input, FlakeEqualColumns keys);

/*
 * The first of the child's rows for each key, with "exprs" as targets, which must not be evaluated
 * for the other rows. The node must pass flake_can_redistribute().
 */
extern FlakePlan *flake_plan_first_rows(FlakeFuser *fuser, Plan *node, FlakeEqualColumns keys,
										List *exprs, FlakeNeeds needs);

#endif
