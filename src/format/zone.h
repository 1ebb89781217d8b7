/*
 * A zone: what is known about the values of one column in a block, a partition or many partitions.
 */
#ifndef FLAKE_ZONE_H
#define FLAKE_ZONE_H

#include "src/base/vector.h"

typedef union FlakeBound
{
	int64 integer; /* FLAKE_INT, FLAKE_DECIMAL: signed order, whatever the SQL type's order is */
	double real;   /* FLAKE_FLOAT: PostgreSQL's order, with NaN last and -0 equal to 0 */
	FlakeString bytes; /* FLAKE_BYTES: byte order */
} FlakeBound;

typedef struct FlakeZone
{
	bool has_nulls;
	bool has_values; /* some row is not NULL */
	bool has_bounds; /* if not, the members below mean nothing */
	FlakeKind kind;	 /* a numeric column has bounds only where it is FLAKE_DECIMAL */
	uint8 scale;

	/*
	 * Long strings are cut. "min" is then a prefix of the least value, which still bounds it, and
	 * "max" is a prefix of the greatest, which bounds the values' prefixes of that length.
	 */
	bool max_is_prefix;
	FlakeBound min;
	FlakeBound max;

	/* Unless 0, the least and greatest text under the collation with this fingerprint, uncut. */
	uint64 collation;
	FlakeString collated_min;
	FlakeString collated_max;
} FlakeZone;

/* Widens "zone" to cover "other" too; drops the collated bounds. Strings are shared, not copied. */
extern void flake_zone_merge(FlakeZone *zone, const FlakeZone *other);

#endif
