/*
 * The variance and the standard deviation of floats, by the steps of PostgreSQL's float8_accum(),
 * Youngs and Cramer's method, so that one process gets the digits that heap gets.
 */
#include "postgres.h"

#include <math.h>

#include "utils/float.h"
#include "utils/fmgroids.h"

#include "src/scan/aggregate/accumulator.h"

typedef struct Moments
{
	double count;
	double sum;
	double deviations; /* squared */
} Moments;

static pg_noinline double
deviations_of_infinite(double sum_before, double value)
{
	if (!isinf(sum_before) && !isinf(value))
		float_overflow_error();
	return get_float8_nan();
}

static void
update_moments(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	for (int row = 0; row < rows.count; row++)
	{
		Moments *state = flake_state(Moments, self, rows.groups[row]);
		double value = input->floats[row];
		Moments next = {state->count + 1, state->sum + value, state->deviations};
		double gap = value * next.count - next.sum;

		if (state->count > 0)
		{
			next.deviations += gap * gap / (next.count * state->count);
			if (unlikely(isinf(next.sum) || isinf(next.deviations)))
				next.deviations = deviations_of_infinite(state->sum, value);
		}
		else if (!isfinite(value))
			next.deviations = get_float8_nan();
		*state = next;
	}
}

static Moments
joined(Moments left, Moments right)
{
	Moments both = {left.count + right.count};
	double gap;

	if (left.count == 0 || right.count == 0)
		return left.count == 0 ? right : left;
	both.sum = float8_pl(left.sum, right.sum);
	gap = left.sum / left.count - right.sum / right.count;
	both.deviations =
		left.deviations + right.deviations + left.count * right.count * gap * gap / both.count;
	if (isinf(both.deviations) && !isinf(left.deviations) && !isinf(right.deviations))
		float_overflow_error();
	return both;
}

static void
combine_moments(FlakeAccumulator *self, FlakeRows rows, const FlakeGroup *others,
				const FlakeVector *exported)
{
	for (int row = 0; row < rows.count; row++)
	{
		Moments *state = flake_state(Moments, self, rows.groups[row]);

		*state = joined(*state, *flake_state(Moments, self, others[row]));
	}
}

static FlakeVector
finish(FlakeAccumulator *self, FlakeRows rows)
{
	bool of_sample = (self->variant & FLAKE_OF_SAMPLE) != 0;
	double *values = flake_arena_array(rows.arena, double, rows.count);
	bool *nulls = flake_arena_array(rows.arena, bool, rows.count);

	for (int row = 0; row < rows.count; row++)
	{
		const Moments *state = flake_state(Moments, self, rows.groups[row]);
		double degrees = state->count - of_sample;

		nulls[row] = degrees <= 0;
		values[row] = nulls[row] ? 0 : state->deviations / degrees;
		if (self->variant & FLAKE_TAKES_ROOT)
			values[row] = sqrt(values[row]);
	}
	return (FlakeVector){.kind = FLAKE_FLOAT, .nulls = nulls, .floats = values};
}

static const FlakeAccumulatorMethods moments = {
	.state_size = sizeof(Moments),
	.rounds = true,
	.update = update_moments,
	.combine = combine_moments,
};

const FlakeAggregateFunction flake_float_variance_functions[] = {
	{F_VAR_POP_FLOAT4, &moments, 0, finish},
	{F_VAR_POP_FLOAT8, &moments, 0, finish},
	{F_VAR_SAMP_FLOAT4, &moments, FLAKE_OF_SAMPLE, finish},
	{F_VAR_SAMP_FLOAT8, &moments, FLAKE_OF_SAMPLE, finish},
	{F_VARIANCE_FLOAT4, &moments, FLAKE_OF_SAMPLE, finish},
	{F_VARIANCE_FLOAT8, &moments, FLAKE_OF_SAMPLE, finish},
	{F_STDDEV_POP_FLOAT4, &moments, FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_POP_FLOAT8, &moments, FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_SAMP_FLOAT4, &moments, FLAKE_OF_SAMPLE | FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_SAMP_FLOAT8, &moments, FLAKE_OF_SAMPLE | FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_FLOAT4, &moments, FLAKE_OF_SAMPLE | FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_FLOAT8, &moments, FLAKE_OF_SAMPLE | FLAKE_TAKES_ROOT, finish},
	{InvalidOid},
};
