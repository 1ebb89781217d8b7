/*
 * Merging zones.
 */
#include "postgres.h"

#include "utils/float.h"

#include "src/base/decimal.h"
#include "src/format/zone.h"

static bool
rescale_bounds(FlakeZone *zone, int scale)
{
	int digits = scale - zone->scale;

	zone->scale = (uint8) scale;
	return flake_decimal_rescale(zone->min.integer, digits, &zone->min.integer) &&
		   flake_decimal_rescale(zone->max.integer, digits, &zone->max.integer);
}

static void
merge_integers(FlakeZone *zone, FlakeZone other)
{
	if (zone->kind == FLAKE_DECIMAL && zone->scale != other.scale)
	{
		int scale = Max(zone->scale, other.scale);

		zone->has_bounds = rescale_bounds(zone, scale) && rescale_bounds(&other, scale);
	}
	zone->min.integer = Min(zone->min.integer, other.min.integer);
	zone->max.integer = Max(zone->max.integer, other.max.integer);
}

/* A prefix stands for every string that starts with it, so it is above all of those. */
static bool
has_greater_max(const FlakeZone *zone, const FlakeZone *than)
{
	FlakeString left = zone->max.bytes;
	FlakeString right = than->max.bytes;
	int order = memcmp(left.data, right.data, Min(left.length, right.length));

	if (order != 0)
		return order > 0;
	return left.length <= right.length ? zone->max_is_prefix : !than->max_is_prefix;
}

static void
merge_bounds(FlakeZone *zone, const FlakeZone *other)
{
	if (zone->kind == FLAKE_FLOAT)
	{
		zone->min.real = float8_min(zone->min.real, other->min.real);
		zone->max.real = float8_max(zone->max.real, other->max.real);
	}
	else if (zone->kind == FLAKE_BYTES)
	{
		if (flake_string_compare(other->min.bytes, zone->min.bytes) < 0)
			zone->min = other->min;
		if (has_greater_max(other, zone))
		{
			zone->max = other->max;
			zone->max_is_prefix = other->max_is_prefix;
		}
	}
	else
		merge_integers(zone, *other);
}

void
flake_zone_merge(FlakeZone *zone, const FlakeZone *other)
{
	bool has_nulls = zone->has_nulls || other->has_nulls;

	if (!zone->has_values)
		*zone = *other;
	else if (other->has_values)
	{
		zone->has_bounds = zone->has_bounds && other->has_bounds && zone->kind == other->kind;
		if (zone->has_bounds)
			merge_bounds(zone, other);
	}
	zone->has_nulls = has_nulls;
	zone->collation = 0;
}
