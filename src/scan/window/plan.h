/*
 * The plans of windows, and of the search for each key's first row.
 */
#ifndef FLAKE_WINDOW_PLAN_H
#define FLAKE_WINDOW_PLAN_H

#include "src/scan/query.h"

/*
 * Its columns are the input's targets, then WindowFuncs. The input has each partition's rows in one
 * process, together and in order.
 */
typedef struct FlakeWindowPlan
{
	FlakePlan base;

	/* SortGroupClauses, of which only eqop and tleSortGroupRef, a column from 1, are set. */
	List *partition_keys;
	List *order_keys;

	/*
	 * For each function a list of expressions over the input's columns, with its FILTER as the
	 * last. What lag() and its kin fetch is a plain column, or a constant if it only matters
	 * whether the row exists. They have no default.
	 */
	List *arguments;

	/* Once a row fails these, the rest of its partition is dropped, or gets NULL from all
	 * functions.
	 */
	List *run_conditions;
	bool drops_stopped_rows;

	/* As in WindowAgg. */
	int frame_options;
	Expr *start_offset;
	Expr *end_offset;
	Oid start_in_range;
	Oid end_in_range;
	Oid in_range_collation;
	bool ascending;
	bool nulls_first;
} FlakeWindowPlan;

/* Keeps each key's first row by some order. Its columns are the input's targets, keys first. */
typedef struct FlakeFirstRowsPlan
{
	FlakePlan base;
	List *operators; /* the keys' equality operators */
	List *order;	 /* SortGroupClauses, as for sort/sort.h */
	Oid function;	 /* the window function that it stands in for, or InvalidOid */

	/* It only thins out the rows on their way to an exchange, and may leave several for a key. */
	bool is_partial;
} FlakeFirstRowsPlan;

typedef enum FlakeWindowFamily
{
	FLAKE_WINDOW_UNKNOWN,
	FLAKE_WINDOW_RANKING,
	FLAKE_WINDOW_NAVIGATION, /* fetches its first argument from another row */
	FLAKE_WINDOW_AGGREGATE
} FlakeWindowFamily;

extern FlakeWindowFamily flake_window_family(const WindowFunc *call);

#endif
