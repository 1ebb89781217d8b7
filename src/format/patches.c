/*
 * Bit packing with exceptions, so that a few outliers do not widen all the values.
 */
#include "postgres.h"

#include "src/format/bitpack.h"
#include "src/format/int_codec.h"

#define SAMPLE_VALUES 48
#define MIN_VALUES (4 * SAMPLE_VALUES)

/* Narrower values cannot repay the surcharge. */
#define MIN_WIDTH 4

/* The values whose distance from "center" has at most "reach" bits are packed. */
typedef struct Window
{
	int64 center;
	int reach;
	int cost;
} Window;

static inline int
distance_bits(int64 value, int64 center)
{
	return flake_bit_width(value > center ? (uint64) value - center : (uint64) center - value);
}

static inline int64
median(int64 first, int64 second, int64 third)
{
	return Max(Min(first, second), Min(Max(first, second), third));
}

/* Tries each reach that the sample suggests. One exception more than it shows is assumed. */
static Window
best_window(const int64 *sample, const FlakeIntFacts *facts, int full_width)
{
	const int third = SAMPLE_VALUES / 3;
	Window best = {.center = median(median(sample[0], sample[third], sample[2 * third]),
									median(sample[5], sample[third + 5], sample[2 * third + 5]),
									median(sample[10], sample[third + 10], sample[2 * third + 10])),
				   .cost = FLAKE_UNSUITED};
	int at_distance[65] = {0};
	int outside = SAMPLE_VALUES;

	for (int index = 0; index < SAMPLE_VALUES; index++)
		at_distance[distance_bits(sample[index], best.center)]++;
	for (int reach = 0; outside > 0; reach++)
	{
		int width = reach == 0 ? 0 : reach + 2 - flake_bit_width(facts->step);
		int bits;

		if (at_distance[reach] == 0)
			continue;
		outside -= at_distance[reach];
		bits = facts->count * width +
			   facts->count * (outside + 1) / SAMPLE_VALUES * (FLAKE_ROW_BITS + full_width);
		if (bits < best.cost)
			best = (Window){best.center, reach, bits};
	}
	best.cost += 3 * FLAKE_NESTED_STREAM_BITS + facts->count;
	return best;
}

static Window
plan_window(const FlakeIntFacts *facts, bool of_deltas)
{
	int width = of_deltas ? facts->delta_width : facts->width;
	int64 sample[SAMPLE_VALUES];

	if (facts->count < MIN_VALUES || width < MIN_WIDTH)
		return (Window){.cost = FLAKE_UNSUITED};
	for (int index = 0; index < SAMPLE_VALUES; index++)
	{
		const int64 *value = facts->values + 1 + flake_sample_row(index, facts->count - 1);

		sample[index] = (int64) ((uint64) value[0] - (of_deltas ? value[-1] : 0));
	}
	return best_window(sample, facts, width);
}

int
flake_patched_deltas_cost(const FlakeIntFacts *facts)
{
	return plan_window(facts, true).cost;
}

static int
patched_cost(const FlakeIntFacts *facts)
{
	int bits = plan_window(facts, false).cost;

	return bits == FLAKE_UNSUITED ? bits : bits + bits / 8;
}

static void
patched_encode(const FlakeIntFacts *facts, FlakeOutput *buffer)
{
	Window window = plan_window(facts, false);
	int64 inside[FLAKE_BATCH_ROWS];
	int64 rows[FLAKE_BATCH_ROWS];
	int exceptions = 0;
	int row = 0;

	do
	{
		bool is_outside = distance_bits(facts->values[row], window.center) > window.reach;

		inside[row] = is_outside ? window.center : facts->values[row];
		rows[exceptions] = row;
		exceptions += is_outside;
	} while (++row < facts->count);
	flake_int_stream_encode(inside, facts->count, FLAKE_FLAT_ENCODINGS, buffer);
	flake_exceptions_encode(facts->values, rows, exceptions, buffer);
}

static void
patched_decode(FlakeCursor *cursor, FlakePick pick, int64 *values)
{
	flake_int_stream_decode(cursor, pick, FLAKE_FLAT_ENCODINGS, values);
	flake_exceptions_apply(cursor, pick, values);
}

const FlakeIntCodec flake_patched_codec = {patched_cost, patched_encode, patched_decode};

void
flake_exceptions_encode(const int64 *values, const int64 *rows, int count, FlakeOutput *buffer)
{
	int64 exceptions[FLAKE_BATCH_ROWS];
	uint32 encodings = buffer->encodings;

	flake_put_varint(buffer, count);
	if (count <= 0)
		return;
	for (int index = 0; index < count; index++)
		exceptions[index] = values[rows[index]];
	flake_int_stream_encode(rows, count, FLAKE_FLAT_ENCODINGS, buffer);
	flake_int_stream_encode(exceptions, count, FLAKE_FLAT_ENCODINGS, buffer);
	buffer->encodings = encodings; /* exceptions do not describe a column */
}

void
flake_exceptions_apply(FlakeCursor *cursor, FlakePick pick, int64 *values)
{
	int count = (int) flake_take_between(cursor, 0, pick.rows);
	int64 rows[FLAKE_BATCH_ROWS];
	int64 exceptions[FLAKE_BATCH_ROWS];
	uint64 index = 0;

	if (count == 0)
		return;
	flake_int_stream_decode(cursor, flake_pick_all(count), FLAKE_FLAT_ENCODINGS, rows);
	flake_int_stream_decode(cursor, flake_pick_all(count), FLAKE_FLAT_ENCODINGS, exceptions);
	for (int exception = 0; exception < count; exception++)
	{
		if (pick.positions == NULL)
			index = rows[exception];
		else
			while (index < (uint64) pick.count && pick.positions[index] < rows[exception])
				index++;
		if (index >= (uint64) pick.count)
			return;
		if (flake_pick_row(pick, (int) index) == rows[exception])
			values[index] = exceptions[exception];
	}
}
