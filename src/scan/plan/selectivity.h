/*
 * Estimates for a flake table in a query, from its sample.
 */
#ifndef FLAKE_SELECTIVITY_H
#define FLAKE_SELECTIVITY_H

#include "nodes/pathnodes.h"

/* Corrects rel->rows where the sample contradicts it. */
extern void flake_check_rows(PlannerInfo *root, RelOptInfo *rel);

/*
 * At most about so many rows meet the conditions and have an integer column in this range. Negative
 * if no condition was tried on the sample.
 */
extern double flake_rows_within(PlannerInfo *root, RelOptInfo *rel, Var *column, double least,
								double greatest);

/* The groups that these keys make of the rows that meet the conditions, or 0 if that is unknown. */
extern double flake_sampled_groups(PlannerInfo *root, RelOptInfo *rel, List *keys);

/* The combinations of these columns in the whole table, or 0 if it has no sample. */
extern double flake_distinct_rows(PlannerInfo *root, RelOptInfo *rel, const Bitmapset *attributes);

#endif
