/*
 * How often the keys of a join are equal.
 */
#ifndef FLAKE_JOIN_KEYS_H
#define FLAKE_JOIN_KEYS_H

#include "src/scan/plan/domain.h"

/* One side of an equality. */
typedef struct FlakeJoinKey
{
	Node *expr;
	RelOptInfo *rel; /* NULL if it reads several */
	double rows;	 /* of that, or of the largest, before any condition */
	FlakeDomain domain;
} FlakeJoinKey;

typedef struct FlakeKeyMatch
{
	Selectivity selectivity; /* of a pair of rows */
	Selectivity cover[2];	 /* of each side's rows, the most that can have a partner */
	Selectivity in_range[2]; /* and those within the other's range, which both figures allow for */
} FlakeKeyMatch;

extern FlakeJoinKey *flake_join_key(PlannerInfo *root, Node *expr);

extern FlakeKeyMatch flake_match_key(PlannerInfo *root, const FlakeJoinKey *left,
									 const FlakeJoinKey *right);

/* For several keys between the same two relations. */
extern FlakeKeyMatch flake_match_keys(PlannerInfo *root, List *left, List *right);

#endif
