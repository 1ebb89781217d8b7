/*
 * What the planner's hooks know of the statement being planned, and of its paths.
 */
#ifndef FLAKE_PLANNING_H
#define FLAKE_PLANNING_H

#include "src/scan/plan/plan.h"

typedef struct FlakePlanning
{
	bool will_finish; /* false if the library was loaded in mid-planning */
	bool has_table;
	bool is_large;		/* some flake table is not small, nor are its partitions together */
	bool looked_ahead;	/* for such a table */
	bool may_fuse;		/* some table may get an engine scan */
	int setting_level;	/* at which settings were changed for this planning, or 0 */
	double member_rows; /* in the partitions and other children seen so far */
	Cost cte_surcharge; /* what PostgreSQL charges for reading CTEs beyond the engine's cost */
	struct FlakeJoinGraph *graph; /* during a join search */
} FlakePlanning;

extern FlakePlanning flake_planning;

/* The planner of a subquery or CTE, if it has run. */
extern PlannerInfo *flake_subroot(PlannerInfo *root, const RelOptInfo *rel);

/* Do the rows of a finished query level come from the engine? */
extern bool flake_level_in_engine(PlannerInfo *root);

/* For a subquery or CTE whose rows do. */
extern void flake_describe_derived(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *entry);

extern bool flake_is_scan_path(const Path *path);

/* Will fusing make it part of a flake node? */
extern bool flake_path_in_engine(const Path *path);

/* The input of a projection, sort, grouping or window; NULL for other paths. */
extern Path *flake_subpath(const Path *path);

/* The cheapest such path without parameters that no setting discourages, or NULL. */
extern Path *flake_engine_path(const RelOptInfo *rel);

/* A nested loop that passes values to its inner side. */
extern bool flake_is_lookup_join(const Path *path);

/* One whose inner side is a function that the engine can call. */
extern bool flake_is_flatten_path(const Path *path);

/* Raises the cost of a lookup join for the engine's rows, in case there are many more of them. */
extern void flake_charge_for_risk(JoinPath *join);

/* False if a row that changed meanwhile would have to be joined again. */
extern bool flake_joins_can_fuse(const PlannerInfo *root);

/* Of the rows that pruning leaves, those that metadata does not answer ungrouped aggregates for. */
extern Selectivity flake_unanswered_share(PlannerInfo *root, RelOptInfo *rel, List *aggregates);

/* Replaces PostgreSQL's ways to join two relations by the engine's. */
extern void flake_add_join_path(PlannerInfo *root, RelOptInfo *joined, RelOptInfo *outer,
								RelOptInfo *inner, JoinPathExtraData *extra);

/* Sets the flags of a function in FROM. */
extern void flake_describe_function(RelOptInfo *rel, const RangeTblEntry *entry);

/* Adds the engine's way to join such a function to the relation that gives its arguments. */
extern void flake_add_flatten_path(PlannerInfo *root, RelOptInfo *joined, RelOptInfo *outer,
								   RelOptInfo *inner, JoinType type, JoinPathExtraData *extra);

/* As standard_join_search(), for relations of which the engine reads some. */
extern RelOptInfo *flake_search_joins(PlannerInfo *root, List *rels);

/* The search that would be used without flake. */
extern RelOptInfo *flake_postgres_join_search(PlannerInfo *root, List *rels);

extern void flake_add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
								  RelOptInfo *output, void *extra);

#endif
