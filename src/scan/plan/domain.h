/*
 * The values that an expression takes before any condition is applied, traced through subqueries,
 * CTEs, set operations and partitions to the statistics of tables.
 */
#ifndef FLAKE_DOMAIN_H
#define FLAKE_DOMAIN_H

#include "nodes/pathnodes.h"

typedef struct FlakeDomain
{
	double distinct;  /* 0 if unknown */
	double remaining; /* of those, in the rows of a subquery, CTE or parent */
	double null_share;
	bool has_range; /* only integers and dates have one */
	double least;
	double greatest;
} FlakeDomain;

extern FlakeDomain flake_domain(PlannerInfo *root, Node *expr);

/* For a column of a subquery, a CTE or a parent of other relations. */
extern FlakeDomain flake_derived_domain(PlannerInfo *root, RelOptInfo *rel, AttrNumber attribute);

/* The relation's rows before its conditions, which PostgreSQL does not keep for a parent. */
extern double flake_unfiltered_rows(PlannerInfo *root, const RelOptInfo *rel);

/* That of a table's column of numbers, by its histogram; or 0. */
extern double flake_median(PlannerInfo *root, Node *expr);

/* A value of a type of numbers or a date, or else NaN. */
extern double flake_number(Oid type, Datum datum);

/* The column that an expression is, or NULL. */
extern Var *flake_plain_column(Node *expr);

#endif
