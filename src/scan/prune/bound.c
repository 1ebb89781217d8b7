/*
 * Testing rows and zones against a Top-N's bound.
 */
#include "postgres.h"

#include "utils/float.h"

#include "src/base/collation.h"
#include "src/base/cpu.h"
#include "src/base/decimal.h"
#include "src/scan/kernel/kernel.h"
#include "src/scan/prune/bound.h"

static FlakePlace
null_place(const FlakeSiteOrder *order)
{
	return (FlakePlace){.rank =
							order->nulls_first ? FLAKE_PLACE_FIRST_NULL : FLAKE_PLACE_LAST_NULL};
}

FlakePlace
flake_place_of_row(const FlakeSiteOrder *order, const FlakeType *type, const FlakeVector *vector,
				   int row)
{
	FlakePlace place = {.rank = FLAKE_PLACE_VALUE, .kind = type->kind, .scale = vector->scale};
	int scale = 0;

	if (flake_vector_is_null(vector, row))
		return null_place(order);
	if (vector->kind == FLAKE_FLOAT)
		place.value.real = vector->floats[row];
	else if (vector->kind != FLAKE_BYTES)
		place.value.integer = vector->ints[row];
	else if (type->kind == FLAKE_BYTES)
		place.value.bytes = flake_vector_string(vector, row);
	else if (flake_decimal_parse(flake_vector_string(vector, row), &place.value.integer, &scale))
		place.scale = (uint8) scale;
	else
		place.rank = FLAKE_PLACE_UNKNOWN;
	return place;
}

FlakePlace
flake_place_of_zone(const FlakeSiteOrder *order, uint64 fingerprint, const FlakeZone *zone)
{
	FlakePlace place = {.rank = FLAKE_PLACE_VALUE, .kind = zone->kind, .scale = zone->scale};

	if (!zone->has_values || (zone->has_nulls && order->nulls_first))
		return null_place(order);
	if (zone->has_bounds && !OidIsValid(order->collation))
	{
		place.value = order->descending ? zone->max : zone->min;
		place.is_prefix = order->descending && zone->max_is_prefix;
	}
	else if (zone->has_bounds && fingerprint != 0 && zone->collation == fingerprint)
		place.value.bytes = order->descending ? zone->collated_max : zone->collated_min;
	else
		place.rank = FLAKE_PLACE_UNKNOWN;
	return place;
}

static int
compare_strings(const FlakePlace *left, const FlakePlace *right)
{
	uint32 left_length = left->value.bytes.length;
	uint32 right_length = right->value.bytes.length;
	int order =
		memcmp(left->value.bytes.data, right->value.bytes.data, Min(left_length, right_length));

	if (order != 0)
		return order > 0 ? 1 : -1;
	if (left_length == right_length)
		return left->is_prefix - right->is_prefix;
	if (left_length < right_length)
		return left->is_prefix ? 1 : -1;
	return right->is_prefix ? -1 : 1;
}

static int
compare_values(const FlakeSiteOrder *order, const FlakePlace *left, const FlakePlace *right)
{
	int128 difference;

	if (left->kind == FLAKE_FLOAT)
		return float8_cmp_internal(left->value.real, right->value.real);
	if (left->kind == FLAKE_BYTES)
		return OidIsValid(order->collation)
				   ? flake_collation_compare(left->value.bytes, right->value.bytes,
											 order->collation)
				   : compare_strings(left, right);
	difference = left->kind == FLAKE_INT
					 ? (int128) left->value.integer - right->value.integer
					 : (int128) left->value.integer * flake_powers_of_ten[right->scale] -
						   (int128) right->value.integer * flake_powers_of_ten[left->scale];
	return (difference > 0) - (difference < 0);
}

int
flake_place_compare(const FlakeSiteOrder *order, const FlakePlace *left, const FlakePlace *right)
{
	/* Kinds differ only in a damaged partition, which is reported when its rows are read. */
	if (left->rank != FLAKE_PLACE_VALUE || right->rank != FLAKE_PLACE_VALUE ||
		left->kind != right->kind)
		return (int) left->rank - (int) right->rank;
	return order->descending ? compare_values(order, right, left)
							 : compare_values(order, left, right);
}

/* The bound at a vector's scale. Cutting off digits lets no fewer rows pass, in either order. */
static int64
bound_at_scale(const FlakePlace *bound, const FlakeVector *vector)
{
	int128 value = bound->value.integer;

	if (vector->kind == FLAKE_DECIMAL)
		value = value * flake_powers_of_ten[vector->scale] / flake_powers_of_ten[bound->scale];
	return (int64) Max(Min(value, PG_INT64_MAX), PG_INT64_MIN);
}

/* A NaN fails no comparison here, so it passes, and as the bound it lets all pass. */
static FLAKE_INLINE bool
test_numbers_loop(FlakeVector vector, FlakeBound bound, bool descending, int count,
				  bool *restrict passes)
{
	if (vector.kind == FLAKE_FLOAT)
		for (int row = 0; row < count; row++)
			passes[row] = descending ? !(vector.floats[row] < bound.real)
									 : !(vector.floats[row] > bound.real);
	else
		for (int row = 0; row < count; row++)
			passes[row] =
				descending ? vector.ints[row] >= bound.integer : vector.ints[row] <= bound.integer;
	return true;
}

FLAKE_DISPATCH(bool, test_numbers,
			   (FlakeVector vector, FlakeBound bound, bool descending, int count, bool *passes),
			   (vector, bound, descending, count, passes),
			   test_numbers_loop(vector, bound, descending, count, passes))

/* Collations, and numerics that are not decimals, are compared no faster than the sort does it. */
static void
test_values(const FlakeSiteOrder *order, const FlakePlace *bound, const FlakeVector *vector,
			int count, bool *passes)
{
	FlakeBound value = bound->value;

	if (bound->rank != FLAKE_PLACE_VALUE)
		memset(passes, bound->rank == FLAKE_PLACE_LAST_NULL, count);
	else if (vector->kind != bound->kind || OidIsValid(order->collation))
		memset(passes, true, count);
	else if (vector->kind == FLAKE_BYTES)
	{
		for (int row = 0; row < count; row++)
		{
			int sign = flake_string_compare(flake_vector_string(vector, row), value.bytes);

			passes[row] = order->descending ? sign >= 0 : sign <= 0;
		}
	}
	else
	{
		if (vector->kind != FLAKE_FLOAT)
			value.integer = bound_at_scale(bound, vector);
		test_numbers(*vector, value, order->descending, count, passes);
	}
}

int
flake_select_within_bound(const FlakeSiteOrder *order, const FlakePlace *bound,
						  const FlakeVector *vector, int count, FlakePosition *positions)
{
	bool nulls_pass = order->nulls_first || bound->rank == FLAKE_PLACE_LAST_NULL;
	bool passes[FLAKE_BATCH_ROWS + FLAKE_PADDING];

	if (bound->rank == FLAKE_PLACE_VALUE && (vector->nulls == NULL || !nulls_pass) &&
		(vector->kind == FLAKE_INT || vector->kind == FLAKE_DECIMAL))
	{
		int64 limit = bound_at_scale(bound, vector);

		return flake_select_range(vector, count, order->descending ? limit : PG_INT64_MIN,
								  order->descending ? PG_INT64_MAX : limit, positions);
	}
	test_values(order, bound, vector, count, passes);
	for (int row = 0; vector->nulls != NULL && row < count; row++)
		passes[row] = vector->nulls[row] ? nulls_pass : passes[row];
	return flake_select_flags(passes, true, count, positions);
}
