/*
 * The encodings of integers. One pass over the values gives the facts from which each codec tells
 * its size. All arithmetic is modulo 2^64, so no range of values needs a special case.
 */
#include "postgres.h"

#include "src/base/cpu.h"
#include "src/format/bitpack.h"
#include "src/format/divisor.h"
#include "src/format/int_codec.h"

uint64
flake_integers_step(const int64 *values, int count, FlakeBounds range)
{
	uint64 step = (uint64) range.high - range.low;
	int row = 0;

	while (step > 1 && row < count)
	{
		FlakeDivisor divisor = flake_divisor(step);
		uint64 rest = 0;

		while (row < count &&
			   flake_divide((uint64) values[row] - range.low, divisor) <= divisor.largest_quotient)
			row++;
		if (row < count)
			rest = (uint64) values[row] - range.low;
		while (rest != 0)
		{
			uint64 remainder = step % rest;

			step = rest;
			rest = remainder;
		}
	}
	return Max(step, 1);
}

static FLAKE_INLINE FlakeBounds
range_loop(const int64 *values, int count)
{
	int64 min = values[0];
	int64 max = values[0];

	for (int row = 0; row < count; row++)
	{
		min = Min(min, values[row]);
		max = Max(max, values[row]);
	}
	return (FlakeBounds){min, max};
}

FLAKE_DISPATCH(FlakeBounds, find_range, (const int64 *values, int count), (values, count),
			   range_loop(values, count))

FlakeBounds
flake_integers_range(const int64 *values, int count)
{
	return find_range(values, count);
}

/* Sets the range and the runs, and returns the span of the differences between neighbours. */
static FLAKE_INLINE uint64
survey_loop(FlakeIntFacts *facts)
{
	const int64 *values = facts->values;
	FlakeBounds range = {values[0], values[0]};
	FlakeBounds deltas = {PG_INT64_MAX, PG_INT64_MIN};
	int64 runs = 1;

	for (int row = 1; row < facts->count; row++)
	{
		int64 delta = (int64) ((uint64) values[row] - values[row - 1]);

		range.low = Min(range.low, values[row]);
		range.high = Max(range.high, values[row]);
		deltas.low = Min(deltas.low, delta);
		deltas.high = Max(deltas.high, delta);
		runs += delta != 0;
	}
	facts->range = range;
	facts->runs = (int) runs;
	return (uint64) deltas.high - deltas.low;
}

FLAKE_DISPATCH(uint64, survey, (FlakeIntFacts * facts), (facts), survey_loop(facts))

/* Constant */

static int
constant_cost(const FlakeIntFacts *facts)
{
	return facts->runs == 1 ? 0 : FLAKE_UNSUITED;
}

static void
constant_encode(const FlakeIntFacts *facts, FlakeOutput *buffer)
{
	flake_put_signed(buffer, facts->values[0]);
}

static void
constant_decode(FlakeCursor *cursor, FlakePick pick, int64 *values)
{
	int64 value = flake_take_signed(cursor);

	for (int index = 0; index < pick.count; index++)
		values[index] = value;
}

static const FlakeIntCodec constant_codec = {constant_cost, constant_encode, constant_decode};

/* Plain */

static int
plain_cost(const FlakeIntFacts *facts)
{
	return facts->count * 64;
}

static void
plain_encode(const FlakeIntFacts *facts, FlakeOutput *buffer)
{
	flake_put_bytes(buffer, facts->values, facts->count * sizeof(int64));
}

static void
plain_decode(FlakeCursor *cursor, FlakePick pick, int64 *values)
{
	const char *bytes = flake_take_bytes(cursor, pick.rows * sizeof(int64));

	for (int index = 0; index < pick.count; index++)
		values[index] = (int64) flake_load64(bytes + flake_pick_row(pick, index) * sizeof(int64));
}

static const FlakeIntCodec plain_codec = {plain_cost, plain_encode, plain_decode};

/* Frame of reference with bit packing */

static int
packed_cost(const FlakeIntFacts *facts)
{
	return facts->width <= FLAKE_MAX_PACKED_WIDTH ? facts->count * facts->width + 1
												  : FLAKE_UNSUITED;
}

/* Each write waits for the one before, so "group" numbers are joined first. Returns rows done. */
static FLAKE_INLINE int
pack_groups(const FlakeIntFacts *facts, int row, int group, FlakeBitWriter *writer)
{
	FlakeDivisor divisor = flake_divisor(facts->step);

	for (; row + group <= facts->count; row += group)
	{
		uint64 joined = 0;

		for (int member = group - 1; member >= 0; member--)
		{
			uint64 number = (uint64) facts->values[row + member] - facts->range.low;

			joined = joined << facts->width |
					 (facts->step == 1 ? number : flake_divide(number, divisor));
		}
		flake_write_bits(writer, joined, group * facts->width);
	}
	return row;
}

static FLAKE_INLINE bool
pack_loop(FlakeIntFacts facts, FlakeBitWriter writer)
{
	int row = 0;

	if (4 * facts.width <= FLAKE_MAX_PACKED_WIDTH)
		row = pack_groups(&facts, row, 4, &writer);
	else if (2 * facts.width <= FLAKE_MAX_PACKED_WIDTH)
		row = pack_groups(&facts, row, 2, &writer);
	pack_groups(&facts, row, 1, &writer);
	return true;
}

FLAKE_DISPATCH(bool, pack, (FlakeIntFacts facts, FlakeBitWriter writer), (facts, writer),
			   pack_loop(facts, writer))

static void
packed_encode(const FlakeIntFacts *facts, FlakeOutput *buffer)
{
	flake_put_varint(buffer, facts->width);
	flake_put_signed(buffer, facts->range.low);
	flake_put_varint(buffer, facts->step);
	pack(*facts, flake_put_bits(buffer, facts->count, facts->width));
}

static FlakePacked
take_packed(FlakeCursor *cursor, int rows)
{
	FlakePacked packed;

	packed.width = (int) flake_take_between(cursor, 1, FLAKE_MAX_PACKED_WIDTH);
	packed.base = flake_take_signed(cursor);
	packed.step = flake_take_varint(cursor);
	packed.bits = flake_take_bytes(cursor, flake_packed_bytes(rows, packed.width));
	return packed;
}

bool
flake_take_packed_if(FlakeCursor *cursor, int rows, FlakePacked *packed)
{
	if (!flake_take_encoding_if(cursor, FLAKE_ENCODING_PACKED))
		return false;
	*packed = take_packed(cursor, rows);
	return true;
}

static void
packed_decode(FlakeCursor *cursor, FlakePick pick, int64 *values)
{
	flake_unpack(take_packed(cursor, pick.rows), pick, values);
}

static const FlakeIntCodec packed_codec = {packed_cost, packed_encode, packed_decode};

/* Delta */

static int
delta_cost(const FlakeIntFacts *facts)
{
	int bits = Min(facts->count * facts->delta_width, flake_patched_deltas_cost(facts));

	return (bits + 2 * facts->count) * 5 / 4 + FLAKE_NESTED_STREAM_BITS;
}

static void
delta_encode(const FlakeIntFacts *facts, FlakeOutput *buffer)
{
	int64 deltas[FLAKE_BATCH_ROWS];

	for (int row = 1; row < facts->count; row++)
		deltas[row - 1] = (int64) ((uint64) facts->values[row] - facts->values[row - 1]);
	flake_put_signed(buffer, facts->values[0]);
	flake_int_stream_encode(deltas, facts->count - 1, FLAKE_DELTA_ENCODINGS, buffer);
}

static void
delta_decode(FlakeCursor *cursor, FlakePick pick, int64 *values)
{
	int64 all[FLAKE_BATCH_ROWS];
	int64 *sums = pick.positions ? all : values;
	int span = flake_pick_span(pick).count;
	uint64 sum = flake_take_signed(cursor);

	flake_require(cursor, pick.rows > 1, "differences of one value");
	flake_int_stream_decode(cursor, (FlakePick){pick.rows - 1, span - 1, NULL},
							FLAKE_DELTA_ENCODINGS, sums + 1);
	sums[0] = (int64) sum;
#pragma GCC unroll 8
	for (int row = 1; row < span; row++)
		sums[row] = (int64) (sum += sums[row]);
	if (pick.positions)
		flake_pick_values(all, pick, values);
}

static const FlakeIntCodec delta_codec = {delta_cost, delta_encode, delta_decode};

static const FlakeIntCodec *const codecs[FLAKE_ENCODING_COUNT] = {
	[FLAKE_ENCODING_CONSTANT] = &constant_codec,
	[FLAKE_ENCODING_RUN_ENDS] = &flake_run_ends_codec,
	[FLAKE_ENCODING_RUN_MARKS] = &flake_run_marks_codec,
	[FLAKE_ENCODING_DELTA] = &delta_codec,
	[FLAKE_ENCODING_PACKED] = &packed_codec,
	[FLAKE_ENCODING_PLAIN] = &plain_codec,
	[FLAKE_ENCODING_PATCHED] = &flake_patched_codec,
};

FlakeBounds
flake_int_stream_encode(const int64 *values, int count, uint32 allowed, FlakeOutput *buffer)
{
	FlakeIntFacts facts = {.values = values, .count = count};
	uint64 delta_span = survey(&facts);
	FlakeEncoding best = FLAKE_ENCODING_PLAIN;
	int best_cost = FLAKE_UNSUITED;

	facts.step = flake_integers_step(values, count, facts.range);
	facts.width = flake_bit_width(((uint64) facts.range.high - facts.range.low) / facts.step);
	facts.delta_width = flake_bit_width(delta_span / facts.step);
	for (int encoding = 0; encoding < FLAKE_ENCODING_COUNT; encoding++)
	{
		int cost = (allowed & FLAKE_ENCODING_BIT(encoding)) ? codecs[encoding]->cost(&facts)
															: FLAKE_UNSUITED;

		if (cost < best_cost)
		{
			best = encoding;
			best_cost = cost;
		}
	}

	/* A constant inside another encoding does not describe a column. */
	if (best == FLAKE_ENCODING_CONSTANT && allowed != FLAKE_ALL_ENCODINGS)
		flake_put_byte(buffer, best);
	else
		flake_put_encoding(buffer, best);
	codecs[best]->encode(&facts, buffer);
	return facts.range;
}

bool
flake_int_stream_decode(FlakeCursor *cursor, FlakePick pick, uint32 allowed, int64 *values)
{
	uint8 encoding = flake_take_byte(cursor);

	flake_require(cursor,
				  encoding < FLAKE_ENCODING_COUNT && (allowed & FLAKE_ENCODING_BIT(encoding)),
				  "an unknown encoding of integers");
	codecs[encoding]->decode(cursor, pick, values);
	return encoding == FLAKE_ENCODING_CONSTANT;
}

FlakeBounds
flake_integers_encode(const int64 *values, int count, FlakeOutput *buffer)
{
	return flake_int_stream_encode(values, count, FLAKE_ALL_ENCODINGS, buffer);
}

bool
flake_integers_decode(FlakeCursor *cursor, FlakePick pick, int64 *values)
{
	return flake_int_stream_decode(cursor, pick, FLAKE_ALL_ENCODINGS, values);
}

static FLAKE_INLINE bool
narrow_loop(const int64 *values, int count, uint32 limit, uint32 *restrict codes)
{
	for (int index = 0; index < count; index++)
		codes[index] = Min((uint32) values[index], limit);
	return true;
}

FLAKE_DISPATCH(bool, narrow, (const int64 *values, int count, uint32 limit, uint32 *codes),
			   (values, count, limit, codes), narrow_loop(values, count, limit, codes))

bool
flake_codes_decode(FlakeCursor *cursor, FlakePick pick, uint32 entries, uint32 *codes)
{
	FlakeCursor ahead = *cursor;
	int64 values[FLAKE_BATCH_ROWS];
	FlakePacked packed;
	bool constant;

	if (flake_take_packed_if(&ahead, pick.rows, &packed) && packed.step == 1 &&
		packed.width <= FLAKE_MAX_NARROW_WIDTH)
	{
		flake_unpack_codes(packed, pick, entries - 1, codes);
		*cursor = ahead;
		return false;
	}
	constant = flake_integers_decode(cursor, pick, values);
	narrow(values, pick.count, entries - 1, codes);
	return constant;
}

void
flake_offsets_encode(const uint32 *offsets, int count, FlakeOutput *buffer)
{
	int64 sizes[FLAKE_BATCH_ROWS];
	uint32 encodings = buffer->encodings;

	Assert(count > 0);
	for (int item = 0; item < count; item++)
		sizes[item] = offsets[item + 1] - offsets[item];
	flake_put_varint(buffer, offsets[count] - offsets[0]);
	flake_integers_encode(sizes, count, buffer);
	buffer->encodings = encodings; /* how sizes are stored does not describe a column */
}

uint32
flake_offsets_decode(FlakeCursor *cursor, FlakePick pick, uint32 *offsets)
{
	uint64 total = flake_take_between(cursor, 0, FLAKE_MAX_CHUNK_BYTES);
	FlakePick span = flake_pick_span(pick);
	uint64 end = 0;

	flake_codes_decode(cursor, span, PG_UINT32_MAX, offsets + 1);
	offsets[0] = 0;
#pragma GCC unroll 8
	for (int item = 1; item <= span.count; item++)
		offsets[item] = (uint32) (end += offsets[item]);
	flake_require(cursor, end <= total, "values longer than their block");
	return (uint32) total;
}
