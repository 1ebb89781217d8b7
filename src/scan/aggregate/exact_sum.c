/*
 * sum and avg of integers and numeric, in 128-bit integers. What does not fit, and NaN and the
 * infinities, go into a numeric beside them.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "src/base/cpu.h"
#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/scan/aggregate/accumulator.h"

/*
 * Only the slow path can come near overflow, and it keeps sums below this. The fast path then adds
 * fewer than 2^48 values below 2^63.
 */
#define LARGEST_SUM ((int128) 1 << 120)

/* The tally packs the count, the scale and the display scale, to be tested and bumped at once. */
#define ONE_ROW (UINT64CONST(1) << 16)
#define scales_of(scale, display_scale) ((uint64) (scale) << 8 | (display_scale))
#define tally_scale(tally) ((uint8) ((tally) >> 8))
#define tally_display_scale(tally) ((uint8) (tally))

typedef struct Sum
{
	int128 sum;
	uint64 tally;
	Numeric rest; /* or NULL */
} Sum;

static const FlakeType numeric_type = {NUMERICOID, -1, FLAKE_DECIMAL};

static void
add_to_rest(FlakeAccumulator *self, Sum *state, Datum value)
{
	MemoryContext caller;

	if (state->rest != NULL)
	{
		value = DirectFunctionCall2(numeric_add, NumericGetDatum(state->rest), value);
		pfree(state->rest);
	}
	caller = MemoryContextSwitchTo(self->memory->ecxt_per_tuple_memory);
	state->rest = DatumGetNumeric(datumCopy(value, false, -1));
	MemoryContextSwitchTo(caller);
}

/* Raises a value's scale, or moves it to the state's numeric if it would grow too large. */
static int128
rescale_or_set_aside(FlakeAccumulator *self, Sum *state, int128 value, uint64 tally, int scale,
					 FlakeArena *arena)
{
	int128 scaled;

	if (!__builtin_mul_overflow(value, flake_powers_of_ten[scale - tally_scale(tally)], &scaled) &&
		scaled < LARGEST_SUM / 2 && scaled > -LARGEST_SUM / 2)
		return scaled;
	add_to_rest(self, state,
				flake_decimal_datum(value, tally_scale(tally), tally_display_scale(tally), arena));
	return 0;
}

static pg_noinline void
add_at_other_scale(FlakeAccumulator *self, Sum *state, int128 value, uint64 tally,
				   FlakeArena *arena)
{
	int scale = Max(tally_scale(state->tally), tally_scale(tally));
	int display_scale = Max(tally_display_scale(state->tally), tally_display_scale(tally));

	state->sum = rescale_or_set_aside(self, state, state->sum, state->tally, scale, arena) +
				 rescale_or_set_aside(self, state, value, tally, scale, arena);
	state->tally =
		(state->tally / ONE_ROW + tally / ONE_ROW) * ONE_ROW | scales_of(scale, display_scale);
}

/* Adds the sum of some rows, whose tally is given. */
static FLAKE_INLINE void
add(FlakeAccumulator *self, Sum *state, int128 value, uint64 tally, FlakeArena *arena)
{
	uint64 scales = tally % ONE_ROW;
	uint64 before = state->tally == 0 ? scales : state->tally;

	if (likely(before % ONE_ROW == scales))
	{
		state->sum += value;
		state->tally = before + (tally - scales);
	}
	else
		add_at_other_scale(self, state, value, tally, arena);
}

static void
add_numerics(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	for (int row = 0; row < rows.count; row++)
	{
		Sum *state = flake_state(Sum, self, rows.groups[row]);
		int64 value;
		int scale;

		if (flake_decimal_parse(flake_vector_string(input, row), &value, &scale))
			add(self, state, value, ONE_ROW | scales_of(scale, scale), rows.arena);
		else
		{
			add_to_rest(self, state, flake_vector_datum(&numeric_type, input, row, rows.arena));
			state->tally += ONE_ROW;
		}
	}
}

/* A sum prints as many digits as its longest input, so a row that prints fewer adds nothing new. */
static void
add_mixed_scales(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	for (int row = 0; row < rows.count; row++)
	{
		Sum *state = flake_state(Sum, self, rows.groups[row]);
		int display_scale =
			Max(input->display_scales[row], Min(tally_display_scale(state->tally), input->scale));

		add(self, state, input->ints[row], ONE_ROW | scales_of(input->scale, display_scale),
			rows.arena);
	}
}

static void
update_sum(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	uint64 tally = ONE_ROW | scales_of(input->scale, input->scale);
	const int64 *values = input->ints;
	Size offset = self->offset;

	if (input->kind == FLAKE_BYTES)
		add_numerics(self, rows, input);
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
		add_numerics(self, rows, input);
		return;
	}
	for (int row = 0; input->display_scales != NULL && row < rows.count; row++)
		display_scale = Max(display_scale, input->display_scales[row]);
	add(self, flake_state(Sum, self, rows.groups[0]), total(input->ints, rows.count),
		rows.count * ONE_ROW | scales_of(input->scale, display_scale), rows.arena);
}

static FlakeVector
export_rests(FlakeAccumulator *self, FlakeRows rows)
{
	Datum *rests;
	bool *nulls;
	bool any = false;

	for (int row = 0; row < rows.count; row++)
		any |= flake_state(Sum, self, rows.groups[row])->rest != NULL;
	if (!any)
		return (FlakeVector){0};

	rests = flake_arena_array(rows.arena, Datum, rows.count);
	nulls = flake_arena_array(rows.arena, bool, rows.count);
	for (int row = 0; row < rows.count; row++)
	{
		rests[row] = NumericGetDatum(flake_state(Sum, self, rows.groups[row])->rest);
		nulls[row] = DatumGetPointer(rests[row]) == NULL;
	}
	return flake_vector_from_datums(&numeric_type, rests, nulls, rows.count, rows.arena);
}

static void
combine_sums(FlakeAccumulator *self, FlakeRows rows, const FlakeGroup *others,
			 const FlakeVector *rests)
{
	for (int row = 0; row < rows.count; row++)
	{
		Sum *state = flake_state(Sum, self, rows.groups[row]);
		const Sum *other = flake_state(Sum, self, others[row]);

		if (other->sum == (int64) other->sum)
			add(self, state, other->sum, other->tally, rows.arena);
		else
			add_at_other_scale(self, state, other->sum, other->tally, rows.arena);
		if (other->rest != NULL)
			add_to_rest(self, state, flake_vector_datum(&numeric_type, rests, row, rows.arena));
	}
}

static const bool *
empty_groups(FlakeAccumulator *self, FlakeRows rows)
{
	bool *empty = flake_arena_array(rows.arena, bool, rows.count);

	for (int row = 0; row < rows.count; row++)
		empty[row] = flake_state(Sum, self, rows.groups[row])->tally < ONE_ROW;
	return memchr(empty, true, rows.count) ? empty : NULL;
}

static FlakeVector
finish_through_numeric(FlakeAccumulator *self, FlakeRows rows, bool average)
{
	Datum *values = flake_arena_array(rows.arena, Datum, rows.count);

	for (int row = 0; row < rows.count; row++)
	{
		const Sum *state = flake_state(Sum, self, rows.groups[row]);

		values[row] = flake_decimal_datum(state->sum, tally_scale(state->tally),
										  tally_display_scale(state->tally), rows.arena);
		if (state->rest != NULL)
			values[row] =
				DirectFunctionCall2(numeric_add, values[row], NumericGetDatum(state->rest));
		if (average && state->tally >= ONE_ROW)
			values[row] =
				DirectFunctionCall2(numeric_div, values[row],
									flake_decimal_datum(state->tally / ONE_ROW, 0, 0, rows.arena));
	}
	return flake_vector_from_datums(&numeric_type, values, empty_groups(self, rows), rows.count,
									rows.arena);
}

static FlakeVector
finish_average(FlakeAccumulator *self, FlakeRows rows)
{
	return finish_through_numeric(self, rows, true);
}

/* Like PostgreSQL's, a sum of int2 or int4 wraps around in a bigint. */
static FlakeVector
finish_bigint_sum(FlakeAccumulator *self, FlakeRows rows)
{
	int64 *sums = flake_arena_array(rows.arena, int64, rows.count);

	for (int row = 0; row < rows.count; row++)
		sums[row] = (int64) flake_state(Sum, self, rows.groups[row])->sum;
	return (FlakeVector){.kind = FLAKE_INT, .nulls = empty_groups(self, rows), .ints = sums};
}

static FlakeVector
finish_numeric_sum(FlakeAccumulator *self, FlakeRows rows)
{
	FlakeVector sums = finish_bigint_sum(self, rows);
	uint8 *display_scales = flake_arena_array(rows.arena, uint8, rows.count);
	bool fits = true;
	bool mixed = false;

	for (int row = 0; row < rows.count; row++)
		sums.scale = Max(sums.scale, tally_scale(flake_state(Sum, self, rows.groups[row])->tally));
	for (int row = 0; row < rows.count; row++)
	{
		const Sum *state = flake_state(Sum, self, rows.groups[row]);
		bool has_rows = state->tally >= ONE_ROW;

		display_scales[row] = tally_display_scale(state->tally);
		fits &= state->rest == NULL && state->sum == sums.ints[row] && state->sum != PG_INT64_MIN &&
				(state->sum == 0 || tally_scale(state->tally) == sums.scale);
		mixed |= has_rows && display_scales[row] != sums.scale;
	}
	if (!fits)
		return finish_through_numeric(self, rows, false);
	sums.kind = FLAKE_DECIMAL;
	sums.display_scales = mixed ? display_scales : NULL;
	return sums;
}

static const FlakeAccumulatorMethods adder = {
	.state_size = sizeof(Sum),
	.update = update_sum,
	.update_one = update_one_sum,
	.export = export_rests,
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
