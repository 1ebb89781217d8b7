/*
 * A Top-N's bound: rows that sort strictly after it are of no use.
 */
#ifndef FLAKE_BOUND_H
#define FLAKE_BOUND_H

#include "src/format/zone.h"
#include "src/scan/prune/site.h"

/* The ranks of places whose values are not compared. */
typedef enum FlakePlaceRank
{
	FLAKE_PLACE_FIRST_NULL,
	FLAKE_PLACE_UNKNOWN, /* it may be any value */
	FLAKE_PLACE_VALUE,
	FLAKE_PLACE_LAST_NULL
} FlakePlaceRank;

/* A place in a sort order. */
typedef struct FlakePlace
{
	FlakePlaceRank rank;
	FlakeKind kind;
	uint8 scale;
	bool is_prefix; /* it stands for the greatest string that starts so */
	FlakeBound value;
} FlakePlace;

/* The place of a row, whose string is not copied. */
extern FlakePlace flake_place_of_row(const FlakeSiteOrder *order, const FlakeType *type,
									 const FlakeVector *vector, int row);

/* No row of the zone sorts before it. "fingerprint" is that of the order's collation. */
extern FlakePlace flake_place_of_zone(const FlakeSiteOrder *order, uint64 fingerprint,
									  const FlakeZone *zone);

extern int flake_place_compare(const FlakeSiteOrder *order, const FlakePlace *left,
							   const FlakePlace *right);

/* The rows that may not sort after "bound", which is not unknown. Room is needed for count + 16. */
extern int flake_select_within_bound(const FlakeSiteOrder *order, const FlakePlace *bound,
									 const FlakeVector *vector, int count,
									 FlakePosition *positions);

#endif
