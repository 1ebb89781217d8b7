/*
 * sum and avg of floats. Rows are added in order, so one process gets the digits that heap gets.
 */
#include "postgres.h"

#include <math.h>

#include "utils/float.h"
#include "utils/fmgroids.h"

#include "src/base/cpu.h"
#include "src/scan/aggregate/accumulator.h"

/*
 * PostgreSQL's avg also sums squared deviations, and fails when they overflow. With fewer than
 * 10^13 rows, values and sums below this add nothing that counts toward 10^308.
 */
#define HARMLESS 1e135

typedef enum Variant
{
	SUM_FLOAT4,
	SUM_FLOAT8,
	AVERAGE
} Variant;

typedef struct FloatSum
{
	double sum;
	int64 count;
	double deviations;
} FloatSum;

/* -0 is what leaves every first value unchanged. */
static void
start_sums(FlakeAccumulator *self, FlakeRows rows)
{
	for (int row = 0; row < rows.count; row++)
		flake_state(FloatSum, self, rows.groups[row])->sum = self->variant == AVERAGE ? 0.0 : -0.0;
}

/* The squared deviations once "count" rows with this sum have joined "state". */
static pg_noinline double
check_deviations(FloatSum state, double sum, int64 count)
{
	double before = (double) state.count;
	double added = (double) count;
	double total = float8_pl(state.sum, sum);
	double deviations;
	double gap;

	if (state.count == 0 || count == 0 || !isfinite(total))
		return state.deviations;
	if (count == 1)
	{
		gap = sum * (before + 1) - total;
		deviations = state.deviations + gap * gap / ((before + 1) * before);
	}
	else
	{
		gap = state.sum / before - sum / added;
		deviations = state.deviations + before * added * gap * gap / (before + added);
	}
	if (isinf(deviations))
		float_overflow_error();
	return deviations;
}

static FLAKE_INLINE void
add(FloatSum *state, double sum, int64 count, Variant variant)
{
	if (variant == SUM_FLOAT4)
		state->sum = float4_pl((float4) state->sum, (float4) sum);
	else if (variant == SUM_FLOAT8)
		state->sum = float8_pl(state->sum, sum);
	else
	{
		if (unlikely(fabs(sum) + fabs(state->sum) > HARMLESS))
			state->deviations = check_deviations(*state, sum, count);
		state->sum += sum;
	}
	state->count += count;
}

static FLAKE_INLINE void
update_loop(FlakeAccumulator *self, FlakeRows rows, const double *values, Variant variant,
			bool one_group)
{
	FloatSum only = *flake_state(FloatSum, self, rows.groups[0]);
	Size offset = self->offset;

	for (int row = 0; row < rows.count; row++)
		add(one_group ? &only : (FloatSum *) (rows.groups[row] + offset), values[row], 1, variant);
	if (one_group)
		*flake_state(FloatSum, self, rows.groups[0]) = only;
}

static FLAKE_INLINE void
update(FlakeAccumulator *self, FlakeRows rows, const double *values, bool one_group)
{
	if (self->variant == SUM_FLOAT4)
		update_loop(self, rows, values, SUM_FLOAT4, one_group);
	else if (self->variant == SUM_FLOAT8)
		update_loop(self, rows, values, SUM_FLOAT8, one_group);
	else
		update_loop(self, rows, values, AVERAGE, one_group);
}

static void
update_sums(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	update(self, rows, input->floats, false);
}

static void
update_one_sum(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	update(self, rows, input->floats, true);
}

static void
combine_sums(FlakeAccumulator *self, FlakeRows rows, const FlakeGroup *others,
			 const FlakeVector *exported)
{
	for (int row = 0; row < rows.count; row++)
	{
		FloatSum *state = flake_state(FloatSum, self, rows.groups[row]);
		const FloatSum *other = flake_state(FloatSum, self, others[row]);

		add(state, other->sum, other->count, self->variant);
		state->deviations = float8_pl(state->deviations, other->deviations);
	}
}

static FlakeVector
finish(FlakeAccumulator *self, FlakeRows rows)
{
	double *values = flake_arena_array(rows.arena, double, rows.count);
	bool *nulls = flake_arena_array(rows.arena, bool, rows.count);

	for (int row = 0; row < rows.count; row++)
	{
		const FloatSum *state = flake_state(FloatSum, self, rows.groups[row]);

		nulls[row] = state->count == 0;
		values[row] = self->variant == AVERAGE && !nulls[row] ? state->sum / (double) state->count
															  : state->sum;
	}
	return (FlakeVector){.kind = FLAKE_FLOAT, .nulls = nulls, .floats = values};
}

static const FlakeAccumulatorMethods adder = {
	.state_size = sizeof(FloatSum),
	.rounds = true,
	.start = start_sums,
	.update = update_sums,
	.update_one = update_one_sum,
	.combine = combine_sums,
};

const FlakeAggregateFunction flake_float_sum_functions[] = {
	{F_SUM_FLOAT4, &adder, SUM_FLOAT4, finish},
	{F_SUM_FLOAT8, &adder, SUM_FLOAT8, finish},
	{F_AVG_FLOAT4, &adder, AVERAGE, finish},
	{F_AVG_FLOAT8, &adder, AVERAGE, finish},
	{InvalidOid},
};
