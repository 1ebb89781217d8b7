/*
 * A site: one filter of a sieve, at one stage. FlakePlan.sieves is a list of them.
 *
 * A key sieve has a filter for each key, and one for all its keys together. Each is traced down the
 * plan by itself, since keys may come from different tables.
 */
#ifndef FLAKE_SITE_H
#define FLAKE_SITE_H

#include "nodes/primnodes.h"

#include "src/scan/expr/equality.h"

/* Further keys are left to the join. */
#define FLAKE_SIEVE_KEYS 4
#define FLAKE_SIEVE_FILTERS (FLAKE_SIEVE_KEYS + 1)

typedef enum FlakeSiteRole
{
	FLAKE_SITE_FREE,
	FLAKE_SITE_LATE, /* only after the conditions, which must see every row */

	/*
	 * The stage's input was sieved, so it may yield rows that heap never has: those for part of a
	 * group. None of them passes the filter, which must drop them before any
	 * expression sees them.
	 */
	FLAKE_SITE_GUARD
} FlakeSiteRole;

typedef struct FlakeSiteKeys
{
	int count;
	int numbers[FLAKE_SIEVE_KEYS]; /* among the join's keys */
	FlakeEquality equalities[FLAKE_SIEVE_KEYS];
} FlakeSiteKeys;

typedef struct FlakeSiteOrder
{
	bool descending;
	bool nulls_first;
	Oid collation; /* set only if strings do not sort by their bytes */
} FlakeSiteOrder;

/* Holds no pointer, so that a plan can keep it as bytes. */
typedef struct FlakeSite
{
	int sieve;
	FlakeSiteRole role;
	bool is_bound;
	FlakeSiteOrder order; /* of a bound */
	int filter;			  /* of a key sieve */
	FlakeSiteKeys keys;
} FlakeSite;

/* For a member of FlakePlan.sieves. "columns" gets a Var for each key. */
extern const FlakeSite *flake_site_open(List *member, List **columns);

#endif
