/*
 * Appending numbers to a row store. Integers and decimals of 64 bits take 32 until one needs more.
 * A column of numeric has one scale, the largest so far, and turns into strings if a value does not
 * fit. Each such change rewrites the column, and can happen only a few times.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/base/cpu.h"
#include "src/base/decimal.h"
#include "src/scan/memory/row_store_layout.h"

/* False if a value does not fit in 32 bits. */
static FLAKE_INLINE bool
write_lanes(void *restrict lanes, Size width, const int64 *restrict values,
			const FlakePosition *positions, int count)
{
	uint64 excess = 0;

	for (int i = 0; i < count; i++)
	{
		int64 value = values[flake_position_at(positions, i)];

		excess |= (uint64) value - (uint64) PG_INT32_MIN;
		if (width == sizeof(int8))
			((int8 *) lanes)[i] = (int8) value;
		else if (width == sizeof(int16))
			((int16 *) lanes)[i] = (int16) value;
		else if (width == sizeof(int32))
			((int32 *) lanes)[i] = (int32) value;
		else
			((int64 *) lanes)[i] = value;
	}
	return excess >> 32 == 0;
}

/* False if a value may have been cut off. */
static bool
write_integers(FlakeStoredLanes *lanes, uint32 row, const int64 *values,
			   const FlakePosition *positions, int count)
{
	char *to = flake_stored_lane(lanes, row);

	if (lanes->width == sizeof(int32))
		return write_lanes(to, sizeof(int32), values, positions, count);
	if (lanes->width == sizeof(int8))
		write_lanes(to, sizeof(int8), values, positions, count);
	else if (lanes->width == sizeof(int16))
		write_lanes(to, sizeof(int16), values, positions, count);
	else
		write_lanes(to, sizeof(int64), values, positions, count);
	return true;
}

static bool
needs_64_bits(const FlakeVector *vector, const FlakePosition *positions, int count)
{
	for (int i = 0; i < count; i++)
	{
		int row = flake_position_at(positions, i);

		if (vector->ints[row] != (int32) vector->ints[row] && !flake_vector_is_null(vector, row))
			return true;
	}
	return false;
}

/* Of a column of 32 or 64 bits; 0 for NULL. */
static int64
stored_integer(const FlakeStoredColumn *column, uint32 row)
{
	const char *lane = flake_stored_lane(&column->values, row);

	if (row % FLAKE_SEGMENT_ROWS == 0)
		CHECK_FOR_INTERRUPTS();
	if (column->nulls.segments != NULL && *flake_stored_lane(&column->nulls, row))
		return 0;
	return column->values.width == sizeof(int32) ? *(const int32 *) lane : *(const int64 *) lane;
}

/* Multiplies the rows so far by "factor", and leaves them 64 bits wide. */
static void
widen(FlakeRowStore *store, FlakeStoredColumn *column, int64 factor)
{
	bool in_place = column->values.width == sizeof(int64);
	FlakeStoredLanes wide =
		in_place ? column->values : flake_stored_lanes_create(store, sizeof(int64));

	for (uint32 row = 0; row < store->count; row++)
		*(int64 *) flake_stored_lane(&wide, row) = stored_integer(column, row) * factor;
	if (!in_place)
		flake_stored_lanes_replace(&column->values, wide);
}

static Size
first_width(const FlakeType *type)
{
	if (type->kind == FLAKE_FLOAT)
		return sizeof(double);
	return type->kind == FLAKE_INT ? Min((Size) type->length, sizeof(int32)) : sizeof(int32);
}

void
flake_store_integers(FlakeRowStore *store, FlakeStoredColumn *column, const FlakeVector *vector,
					 const FlakePosition *positions, int count)
{
	if (column->values.segments == NULL)
		column->values = flake_stored_lanes_create(store, first_width(&column->type));
	if (write_integers(&column->values, store->count, vector->ints, positions, count) ||
		!needs_64_bits(vector, positions, count))
		return;
	widen(store, column, 1);
	write_integers(&column->values, store->count, vector->ints, positions, count);
}

/* False if a row so far does not fit at that scale. */
static bool
raise_scale(FlakeRowStore *store, FlakeStoredColumn *column, int scale)
{
	int digits = scale - column->scale;
	int64 scaled;

	if (column->has_scale)
	{
		for (uint32 row = 0; row < store->count; row++)
			if (!flake_decimal_rescale(stored_integer(column, row), digits, &scaled))
				return false;
		widen(store, column, flake_powers_of_ten[digits]);
		if (column->display_scales.segments == NULL)
			column->display_scales = flake_stored_bytes_create(store, column->scale);
	}
	column->scale = (uint8) scale;
	return true;
}

/* Decimals with their own display scales, on their way to the scale of a column. */
typedef struct Decimals
{
	int64 values[FLAKE_BATCH_ROWS];
	uint8 scales[FLAKE_BATCH_ROWS];
	uint8 display_scales[FLAKE_BATCH_ROWS];
	int largest_scale; /* -1 if all are NULL */
} Decimals;

static bool
read_decimals(const FlakeVector *vector, const FlakePosition *positions, int count,
			  Decimals *decimals)
{
	decimals->largest_scale = -1;
	for (int i = 0; i < count; i++)
	{
		int row = flake_position_at(positions, i);
		int64 value = 0;
		int scale = 0;
		int display_scale = 0;

		if (!flake_vector_is_null(vector, row))
		{
			if (vector->kind == FLAKE_DECIMAL)
			{
				value = vector->ints[row];
				scale = vector->scale;
				display_scale = flake_vector_display_scale(vector, row);
			}
			else if (flake_decimal_parse(flake_vector_string(vector, row), &value, &scale))
				display_scale = scale;
			else
				return false;
			decimals->largest_scale = Max(decimals->largest_scale, scale);
		}
		decimals->values[i] = value;
		decimals->scales[i] = (uint8) scale;
		decimals->display_scales[i] = (uint8) display_scale;
	}
	return true;
}

/* False if they do not fit, or the rows so far do not at their scale. */
static bool
store_mixed_decimals(FlakeRowStore *store, FlakeStoredColumn *column, const FlakeVector *vector,
					 const FlakePosition *positions, int count)
{
	Decimals decimals;
	FlakeVector scaled = {.kind = FLAKE_DECIMAL, .ints = decimals.values};
	bool prints_fewer = false;

	if (!read_decimals(vector, positions, count, &decimals) ||
		(decimals.largest_scale > column->scale &&
		 !raise_scale(store, column, decimals.largest_scale)))
		return false;
	for (int i = 0; i < count; i++)
	{
		if (!flake_decimal_rescale(decimals.values[i], column->scale - decimals.scales[i],
								   &decimals.values[i]))
			return false;
		prints_fewer |= decimals.display_scales[i] != column->scale &&
						!flake_vector_is_null(vector, flake_position_at(positions, i));
	}
	column->has_scale |= decimals.largest_scale >= 0;
	if (prints_fewer && column->display_scales.segments == NULL)
		column->display_scales = flake_stored_bytes_create(store, column->scale);
	if (column->display_scales.segments != NULL)
		memcpy(flake_stored_lane(&column->display_scales, store->count), decimals.display_scales,
			   count);
	flake_store_integers(store, column, &scaled, NULL, count);
	return true;
}

static const char *
store_formatted(FlakeRowStore *store, int64 value, int scale, int display_scale)
{
	char bytes[FLAKE_NUMERIC_BYTES] = {0};

	return flake_store_string(
		store, (FlakeString){bytes, flake_decimal_format(value, scale, display_scale, bytes)});
}

static void
turn_into_strings(FlakeRowStore *store, FlakeStoredColumn *column)
{
	FlakeStoredLanes strings = flake_stored_lanes_create(store, sizeof(char *));
	const FlakeStoredLanes *display_scales = &column->display_scales;

	for (uint32 row = 0; row < store->count; row++)
		*(const char **) flake_stored_lane(&strings, row) = store_formatted(
			store, stored_integer(column, row), column->scale,
			display_scales->segments ? *flake_stored_lane(display_scales, row) : column->scale);
	flake_stored_lanes_replace(&column->values, strings);
	flake_stored_lanes_replace(&column->display_scales, (FlakeStoredLanes){NULL, 0});
	column->form = FLAKE_STORED_STRINGS;
}

static void
store_as_strings(FlakeRowStore *store, FlakeStoredColumn *column, const FlakeVector *vector,
				 const FlakePosition *positions, int count)
{
	const char **to = (const char **) flake_stored_lane(&column->values, store->count);

	for (int i = 0; i < count; i++)
	{
		int row = flake_position_at(positions, i);

		if (flake_vector_is_null(vector, row))
			to[i] = store_formatted(store, 0, 0, 0);
		else if (vector->kind == FLAKE_BYTES)
			to[i] = flake_store_string(store, flake_vector_string(vector, row));
		else
			to[i] = store_formatted(store, vector->ints[row], vector->scale,
									flake_vector_display_scale(vector, row));
	}
}

void
flake_store_numerics(FlakeRowStore *store, FlakeStoredColumn *column, const FlakeVector *vector,
					 const FlakePosition *positions, int count)
{
	if (column->form == FLAKE_STORED_NUMBERS)
	{
		if (vector->kind == FLAKE_DECIMAL && column->has_scale && vector->scale == column->scale &&
			vector->display_scales == NULL && column->display_scales.segments == NULL)
		{
			flake_store_integers(store, column, vector, positions, count);
			return;
		}
		if (store_mixed_decimals(store, column, vector, positions, count))
			return;
		turn_into_strings(store, column);
	}
	store_as_strings(store, column, vector, positions, count);
}
