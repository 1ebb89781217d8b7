/*
 * The plans of windows, and of the search for each key's first row.
 */
#ifndef FLAKE_WINDOW_PLAN_H
#define FLAKE_WINDOW_PLAN_H

#include "src/scan/query.h"

/*
 * Its columns are the input's targets, then WindowFuncs. The input has each partition's rows in one
 * process, together and in order. But it may end in a piece of rows that are spread; see piece.h.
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

	bool may_get_piece;		/* from the sort or the window below it */
	bool needs_no_exchange; /* any rows make a piece, so it may skip the one that is its input */

	/*
	 * If pieces can be computed apart: how many rows its functions may fetch on each side of a
	 * piece, and from the ends of a partition or of peers that pieces share.
	 */
	int halo;
} FlakeWindowPlan;

/* As a halo. */
#define FLAKE_NEEDS_WHOLE_PARTITIONS (-1)

/* In FlakeCounters.own. */
typedef enum FlakeWindowCounter
{
	FLAKE_WINDOW_KEYS_SPLIT,
	FLAKE_WINDOW_ROWS_COLLECTED
} FlakeWindowCounter;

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

/* Can an aggregate's states for consecutive rows be joined, with the digits of one for all? */
extern bool flake_window_states_join(const WindowFunc *call);

#endif
