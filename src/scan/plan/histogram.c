/*
 * A histogram of a column, made from the bounds of its partitions.
 *
 * Numbers and times are taken to be spread evenly between the bounds of each partition. That is
 * close for a column that the load was sorted by, whatever its distribution. Strings get only
 * their two ends, because the planner would take more bounds for a fair sample to try patterns on.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "src/base/collation.h"
#include "src/base/decimal.h"
#include "src/scan/plan/histogram.h"

#define BUCKETS 100
#define SAMPLES (10 * BUCKETS)

/* Its multiples, modulo 1, cover the unit interval evenly in any stretch. */
#define GOLDEN_RATIO 0.6180339887498949

/* The greatest double that is a valid int64. */
#define INT64_LIMIT 9223372036854774784.0

static double
bound_number(const FlakeZone *zone, FlakeBound bound)
{
	if (zone->kind == FLAKE_FLOAT)
		return bound.real;
	if (zone->kind == FLAKE_DECIMAL)
		return (double) bound.integer / (double) flake_powers_of_ten[zone->scale];
	return (double) bound.integer;
}

/* Nothing can be spread evenly up to an infinity. */
static bool
has_finite_bounds(const FlakeType *type, const FlakeZone *zone)
{
	if (!zone->has_values || !zone->has_bounds || zone->kind != type->kind)
		return false;
	if (type->oid == DATEOID)
		return !DATE_NOT_FINITE(zone->min.integer) && !DATE_NOT_FINITE(zone->max.integer);
	if (type->oid == TIMESTAMPOID || type->oid == TIMESTAMPTZOID)
		return !TIMESTAMP_NOT_FINITE(zone->min.integer) && !TIMESTAMP_NOT_FINITE(zone->max.integer);
	return isfinite(bound_number(zone, zone->min)) && isfinite(bound_number(zone, zone->max));
}

static Datum
number_datum(const FlakeType *type, double number)
{
	if (type->kind == FLAKE_DECIMAL)
		return DirectFunctionCall1(float8_numeric, Float8GetDatum(number));
	if (type->kind == FLAKE_FLOAT)
		return type->oid == FLOAT4OID ? Float4GetDatum((float4) number) : Float8GetDatum(number);
	return Int64GetDatum((int64) Min(rint(number), INT64_LIMIT));
}

static int
compare_doubles(const void *left, const void *right)
{
	double a = *(const double *) left;
	double b = *(const double *) right;

	return (a > b) - (a < b);
}

/* Draws SAMPLES values, from each span as many as its share. "ends" gets the outermost bounds. */
static int
draw_samples(const FlakeType *type, const FlakeValueSpan *spans, int count, double bounded_values,
			 double *samples, double *ends)
{
	double passed = 0;
	int drawn = 0;

	for (int index = 0; index < count; index++)
	{
		const FlakeZone *zone = &spans[index].zone;
		double min, max;

		if (!has_finite_bounds(type, zone))
			continue;
		min = bound_number(zone, zone->min);
		max = bound_number(zone, zone->max);
		ends[0] = Min(ends[0], min);
		ends[1] = Max(ends[1], max);
		passed += spans[index].values;
		for (; drawn < SAMPLES && (drawn + 0.5) * bounded_values < passed * SAMPLES; drawn++)
		{
			double share = fmod(drawn * GOLDEN_RATIO, 1);

			samples[drawn] = Max(min, Min(max, min * (1 - share) + max * share));
		}
	}
	return drawn;
}

static int
number_bounds(const FlakeType *type, const FlakeValueSpan *spans, int count, Datum *bounds)
{
	double samples[SAMPLES];
	double ends[2] = {INFINITY, -INFINITY};
	double values = 0;
	double bounded_values = 0;
	int drawn;

	for (int index = 0; index < count; index++)
	{
		values += spans[index].values;
		if (has_finite_bounds(type, &spans[index].zone))
			bounded_values += spans[index].values;
	}
	if (bounded_values <= values / 2)
		return 0;
	drawn = draw_samples(type, spans, count, bounded_values, samples, ends);
	qsort(samples, drawn, sizeof(double), compare_doubles);

	bounds[0] = number_datum(type, ends[0]);
	for (int bucket = 1; bucket < BUCKETS; bucket++)
		bounds[bucket] = number_datum(type, samples[bucket * drawn / BUCKETS]);
	bounds[BUCKETS] = number_datum(type, ends[1]);
	return BUCKETS + 1;
}

static Datum
string_datum(const FlakeType *type, FlakeString bytes)
{
	int length = (int) bytes.length;

	if (type->oid == UUIDOID)
		return PointerGetDatum(memcpy(palloc0(UUID_LEN), bytes.data, Min(length, UUID_LEN)));

	/* A bound may be cut inside a character. */
	if (type->oid != BYTEAOID)
		length = pg_encoding_verifymbstr(GetDatabaseEncoding(), bytes.data, length);
	return PointerGetDatum(cstring_to_text_with_len(bytes.data, length));
}

static int
compare_strings(FlakeString left, FlakeString right, Oid collation)
{
	return OidIsValid(collation) ? flake_collation_compare(left, right, collation)
								 : flake_string_compare(left, right);
}

/* "collation" is invalid for byte order. */
static int
string_bounds(const FlakeType *type, Oid collation, const FlakeValueSpan *spans, int count,
			  Datum *bounds)
{
	uint64 fingerprint = OidIsValid(collation) ? flake_collation_fingerprint(collation) : 0;
	FlakeString least = {0};
	FlakeString greatest = {0};

	if (OidIsValid(collation) && fingerprint == 0)
		return 0;
	for (int index = 0; index < count; index++)
	{
		const FlakeZone *zone = &spans[index].zone;
		FlakeString min = fingerprint != 0 ? zone->collated_min : zone->min.bytes;
		FlakeString max = fingerprint != 0 ? zone->collated_max : zone->max.bytes;

		if (!zone->has_values)
			continue;
		if (!zone->has_bounds || zone->kind != FLAKE_BYTES ||
			(fingerprint != 0 && zone->collation != fingerprint))
			return 0;
		if (least.data == NULL || compare_strings(min, least, collation) < 0)
			least = min;
		if (greatest.data == NULL || compare_strings(max, greatest, collation) > 0)
			greatest = max;
	}
	if (least.data == NULL)
		return 0;
	bounds[0] = string_datum(type, least);
	bounds[1] = string_datum(type, greatest);
	return 2;
}

static int
find_bounds(const FlakeType *type, Oid collation, const FlakeValueSpan *spans, int count,
			Datum *bounds)
{
	if (flake_has_numeric_order(type->oid) && type->oid != BOOLOID)
		return number_bounds(type, spans, count, bounds);
	switch (type->oid)
	{
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
		case BYTEAOID:
		case UUIDOID:
			if (OidIsValid(collation) && flake_collation_sorts_bytewise(collation))
				collation = InvalidOid;
			return string_bounds(type, collation, spans, count, bounds);
		default:
			return 0;
	}
}

ArrayType *
flake_histogram(Oid type_oid, Oid collation, const FlakeValueSpan *spans, int count)
{
	FlakeType type = flake_type(type_oid);
	Datum bounds[BUCKETS + 1];
	int bound_count = find_bounds(&type, collation, spans, count, bounds);
	int16 length;
	bool by_value;
	char alignment;

	if (bound_count == 0)
		return NULL;
	get_typlenbyvalalign(type_oid, &length, &by_value, &alignment);
	return construct_array(bounds, bound_count, type_oid, length, by_value, alignment);
}
