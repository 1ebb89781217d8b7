/*
 * sum and avg of integers and numeric. A sum is a scaled 64-bit integer in its group's row. One
 * that outgrows it moves out to 128 bits, with a numeric beside them for NaN and what is longer
 * still.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "src/base/cpu.h"
#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/scan/aggregate/accumulator.h"
#include "src/scan/kernel/numeric.h"

/* The tally packs the count, the scale and the display scale, to be tested and bumped at once. */
#define ONE_ROW (UINT64CONST(1) << 16)
#define scales_of(scale, display_scale) ((uint64) (scale) << 8 | (display_scale))
#define tally_scale(tally) ((uint8) ((tally) >> 8))
#define tally_display_scale(tally) ((uint8) (tally))
#define IS_WIDE (ONE_ROW - 1) /* in place of the scales */

typedef struct Wide
{
	int128 sum;
	int scale;
	int display_scale;
	Numeric rest; /* or NULL */
} Wide;

typedef struct Sum
{
	union
	{
		int64 sum;
		Wide *wide;
	};
	uint64 tally;
} Sum;

static inline bool
is_wide(const Sum *state)
{
	return state->tally % ONE_ROW == IS_WIDE;
}

static Wide
widened(const Sum *state)
{
	if (is_wide(state))
		return *state->wide;
	return (Wide){state->sum, tally_scale(state->tally), tally_display_scale(state->tally)};
}

static void
store(FlakeAccumulator *self, Sum *state, const Wide *wide, uint64 more_rows)
{
	uint64 rows = (state->tally / ONE_ROW + more_rows) * ONE_ROW;

	if (!is_wide(state) && wide->rest == NULL && wide->sum == (int64) wide->sum)
	{
		*state = (Sum){.sum = (int64) wide->sum,
					   .tally = rows | scales_of(wide->scale, wide->display_scale)};
		return;
	}
	if (!is_wide(state))
		state->wide = MemoryContextAlloc(self->memory->ecxt_per_tuple_memory, sizeof(Wide));
	*state->wide = *wide;
	state->tally = rows | IS_WIDE;
}

static void
add_to_rest(FlakeAccumulator *self, Wide *wide, Datum value)
{
	MemoryContext caller;

	if (wide->rest != NULL)
	{
		value = DirectFunctionCall2(numeric_add, NumericGetDatum(wide->rest), value);
		pfree(wide->rest);
	}
	caller = MemoryContextSwitchTo(self->memory->ecxt_per_tuple_memory);
	wide->rest = DatumGetNumeric(datumCopy(value, false, -1));
	MemoryContextSwitchTo(caller);
}

/* The value at "scale", small enough to be added to another; or 0, if it went into the rest. */
static int128
rescale_or_set_aside(FlakeAccumulator *self, Wide *wide, Wide value, int scale, FlakeArena *arena)
{
	const int128 limit = (int128) 1 << 125;
	int128 scaled = value.sum;

	if ((scale == value.scale ||
		 !__builtin_mul_overflow(value.sum, flake_powers_of_ten[scale - value.scale], &scaled)) &&
		scaled < limit && scaled > -limit)
		return scaled;
	add_to_rest(self, wide,
				flake_decimal_datum(value.sum, value.scale, value.display_scale, arena));
	return 0;
}

/* Adds the sum of some rows, whose tally is given. */
static pg_noinline void
add_slowly(FlakeAccumulator *self, Sum *state, int128 value, uint64 tally, FlakeArena *arena)
{
	Wide more = {value, tally_scale(tally), tally_display_scale(tally)};
	Wide wide = widened(state);
	int scale = Max(wide.scale, more.scale);
	int128 before = rescale_or_set_aside(self, &wide, wide, scale, arena);

	wide.sum = before + rescale_or_set_aside(self, &wide, more, scale, arena);
	wide.scale = scale;
	wide.display_scale = Max(wide.display_scale, more.display_scale);
	store(self, state, &wide, tally / ONE_ROW);
}

static FLAKE_INLINE void
add(FlakeAccumulator *self, Sum *state, int64 value, uint64 tally, FlakeArena *arena)
{
	uint64 scales = tally % ONE_ROW;
	uint64 before = state->tally == 0 ? scales : state->tally;
	int64 sum;

	if (likely(before % ONE_ROW == scales && !__builtin_add_overflow(state->sum, value, &sum)))
		*state = (Sum){.sum = sum, .tally = before + (tally - scales)};
	else
		add_slowly(self, state, value, tally, arena);
}

static void
add_numeric(FlakeAccumulator *self, Sum *state, FlakeString numeric, uint64 rows, FlakeArena *arena)
{
	Wide wide;
	int64 value;
	int scale;

	if (flake_decimal_parse(numeric, &value, &scale))
	{
		add(self, state, value, rows * ONE_ROW | scales_of(scale, scale), arena);
		return;
	}
	wide = widened(state);
	add_to_rest(self, &wide, flake_bytes_datum(&flake_numeric_type, numeric, arena));
	store(self, state, &wide, rows);
}

static void
add_numerics(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input, bool one_group)
{
	for (int row = 0; row < rows.count; row++)
		add_numeric(self, flake_state(Sum, self, rows.groups[one_group ? 0 : row]),
					flake_vector_string(input, row), 1, rows.arena);
}

/* A sum prints as many digits as its longest input, so a row that prints fewer adds nothing new. */
static void
add_mixed_scales(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	uint64 longest = scales_of(input->scale, input->scale);

	for (int row = 0; row < rows.count; row++)
	{
		Sum *state = flake_state(Sum, self, rows.groups[row]);
		uint64 scales = scales_of(input->scale, input->display_scales[row]);
		uint64 before = state->tally % ONE_ROW;

		scales = before <= longest ? Max(scales, before) : scales;
		add(self, state, input->ints[row], ONE_ROW | scales, rows.arena);
	}
}

static void
update_sum(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	uint64 tally = ONE_ROW | scales_of(input->scale, input->scale);
	const int64 *values = input->ints;
	Size offset = self->offset;

	if (input->kind == FLAKE_BYTES)
		add_numerics(self, rows, input, false);
	else if (input->display_scales != NULL)
		add_mixed_scales(self, rows, input);
	else
	{
#pragma GCC unroll 2
		for (int row = 0; row < rows.count; row++)
			add(self, (Sum *) (rows.groups[row] + offset), values[row], tally, rows.arena);
	}
}

/* The halves of the values, offset to be unsigned, are summed apart, so that nothing overflows. */
static FLAKE_INLINE int128
total_loop(const int64 *values, int count)
{
	uint64 high = 0;
	uint64 low = 0;

	for (int row = 0; row < count; row++)
	{
		uint64 value = (uint64) values[row] ^ (uint64) PG_INT64_MIN;

		high += value >> 32;
		low += (uint32) value;
	}
	return ((int128) high << 32) + low + (int128) PG_INT64_MIN * count;
}

FLAKE_DISPATCH(int128, total, (const int64 *values, int count), (values, count),
			   total_loop(values, count))

static void
update_one_sum(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	uint8 display_scale = input->display_scales ? 0 : input->scale;

	if (input->kind == FLAKE_BYTES)
	{
		add_numerics(self, rows, input, true);
		return;
	}
	for (int row = 0; input->display_scales != NULL && row < rows.count; row++)
		display_scale = Max(display_scale, input->display_scales[row]);
	add_slowly(self, flake_state(Sum, self, rows.groups[0]), total(input->ints, rows.count),
			   rows.count * ONE_ROW | scales_of(input->scale, display_scale), rows.arena);
}

static Datum
sum_as_numeric(const Sum *state, FlakeArena *arena)
{
	Wide wide = widened(state);
	Datum sum = flake_decimal_datum(wide.sum, wide.scale, wide.display_scale, arena);

	return wide.rest ? DirectFunctionCall2(numeric_add, sum, NumericGetDatum(wide.rest)) : sum;
}

static FlakeVector
export_wide_sums(FlakeAccumulator *self, FlakeRows rows)
{
	FlakeString *sums = flake_arena_array(rows.arena, FlakeString, rows.count);

	for (int row = 0; row < rows.count; row++)
	{
		const Sum *state = flake_state(Sum, self, rows.groups[row]);

		sums[row] = flake_empty_string;
		if (is_wide(state))
			sums[row] = flake_string_copy(
				flake_datum_bytes(&flake_numeric_type, sum_as_numeric(state, rows.arena)),
				rows.arena);
	}
	return (FlakeVector){.kind = FLAKE_BYTES, .strings = sums};
}

static void
combine_sums(FlakeAccumulator *self, FlakeRows rows, const FlakeGroup *others,
			 const FlakeVector *wide_sums)
{
	for (int row = 0; row < rows.count; row++)
	{
		Sum *state = flake_state(Sum, self, rows.groups[row]);
		const Sum *other = flake_state(Sum, self, others[row]);

		if (is_wide(other))
			add_numeric(self, state, wide_sums->strings[row], other->tally / ONE_ROW, rows.arena);
		else
			add(self, state, other->sum, other->tally, rows.arena);
	}
}

static const bool *
empty_groups(FlakeAccumulator *self, FlakeRows rows)
{
	bool *empty = flake_arena_array(rows.arena, bool, rows.count);
	bool any = false;

	for (int row = 0; row < rows.count; row++)
		any |= empty[row] = flake_state(Sum, self, rows.groups[row])->tally < ONE_ROW;
	return any ? empty : NULL;
}

static FlakeVector
finish_through_numeric(FlakeAccumulator *self, FlakeRows rows)
{
	Datum *values = flake_arena_array(rows.arena, Datum, rows.count);

	for (int row = 0; row < rows.count; row++)
		values[row] = sum_as_numeric(flake_state(Sum, self, rows.groups[row]), rows.arena);
	return flake_vector_from_datums(&flake_numeric_type, values, empty_groups(self, rows),
									rows.count, rows.arena);
}

static FlakeString
average(const Sum *state, FlakeArena *arena)
{
	int64 count = (int64) Max(state->tally / ONE_ROW, 1);
	uint8 display_scale = tally_display_scale(state->tally);
	FlakeVector sum = {
		.scale = tally_scale(state->tally), .display_scales = &display_scale, .ints = &state->sum};
	int128 quotient;
	int scale;
	Datum result;

	if (!is_wide(state) && state->sum != PG_INT64_MIN &&
		flake_divide_decimals(&sum, &(FlakeVector){.ints = &count}, 0, &quotient, &scale))
	{
		char *bytes = flake_arena_alloc(arena, FLAKE_NUMERIC_BYTES);

		return (FlakeString){bytes, flake_decimal_format(quotient, scale, scale, bytes)};
	}
	result = DirectFunctionCall2(numeric_div, sum_as_numeric(state, arena),
								 flake_decimal_datum(count, 0, 0, arena));
	return flake_string_copy(flake_datum_bytes(&flake_numeric_type, result), arena);
}

static FlakeVector
finish_average(FlakeAccumulator *self, FlakeRows rows)
{
	FlakeString *averages = flake_arena_array(rows.arena, FlakeString, rows.count);
	FlakeVector result = {
		.kind = FLAKE_BYTES, .nulls = empty_groups(self, rows), .strings = averages};

	for (int row = 0; row < rows.count; row++)
		averages[row] = average(flake_state(Sum, self, rows.groups[row]), rows.arena);
	flake_vector_to_decimal(&result, rows.count, rows.arena);
	return result;
}

/* Past 2^32 rows it can leave bigint's range, which is an error here and wraps around on heap. */
static FlakeVector
finish_bigint_sum(FlakeAccumulator *self, FlakeRows rows)
{
	int64 *sums = flake_arena_array(rows.arena, int64, rows.count);

	for (int row = 0; row < rows.count; row++)
	{
		const Sum *state = flake_state(Sum, self, rows.groups[row]);

		sums[row] = state->sum;
		if (unlikely(is_wide(state)))
			sums[row] =
				DatumGetInt64(DirectFunctionCall1(numeric_int8, sum_as_numeric(state, rows.arena)));
	}
	return (FlakeVector){.kind = FLAKE_INT, .nulls = empty_groups(self, rows), .ints = sums};
}

static FlakeVector
finish_numeric_sum(FlakeAccumulator *self, FlakeRows rows)
{
	int64 *sums = flake_arena_array(rows.arena, int64, rows.count);
	uint8 *display_scales = flake_arena_array(rows.arena, uint8, rows.count);
	uint8 scale = 0;
	bool fits = true;
	bool mixed = false;

	for (int row = 0; row < rows.count; row++)
		scale = Max(scale, tally_scale(flake_state(Sum, self, rows.groups[row])->tally));
	for (int row = 0; row < rows.count; row++)
	{
		const Sum *state = flake_state(Sum, self, rows.groups[row]);

		sums[row] = state->sum;
		display_scales[row] = tally_display_scale(state->tally);
		fits &= (state->sum != PG_INT64_MIN) &
				((state->sum == 0) | (tally_scale(state->tally) == scale));
		mixed |= (state->tally >= ONE_ROW) & (display_scales[row] != scale);
	}

	/* The mark of a wide sum reads as a scale that is too large. */
	if (!fits || scale > FLAKE_MAX_SCALE)
		return finish_through_numeric(self, rows);
	return (FlakeVector){.kind = FLAKE_DECIMAL,
						 .scale = scale,
						 .nulls = empty_groups(self, rows),
						 .display_scales = mixed ? display_scales : NULL,
						 .ints = sums};
}

static const FlakeAccumulatorMethods adder = {
	.state_size = sizeof(Sum),
	.update = update_sum,
	.update_one = update_one_sum,
	.export = export_wide_sums,
	.combine = combine_sums,
};

const FlakeAggregateFunction flake_exact_sum_functions[] = {
	{F_SUM_INT2, &adder, 0, finish_bigint_sum},
	{F_SUM_INT4, &adder, 0, finish_bigint_sum},
	{F_SUM_INT8, &adder, 0, finish_numeric_sum},
	{F_SUM_NUMERIC, &adder, 0, finish_numeric_sum},
	{F_AVG_INT2, &adder, 0, finish_average},
	{F_AVG_INT4, &adder, 0, finish_average},
	{F_AVG_INT8, &adder, 0, finish_average},
	{F_AVG_NUMERIC, &adder, 0, finish_average},
	{InvalidOid},
};
