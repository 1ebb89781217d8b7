/*
 * sum and avg of floats over frames. To get PostgreSQL's digits, each frame is added up from its
 * head.
 */
#include "postgres.h"

#include <math.h>

#include "utils/float.h"
#include "utils/fmgroids.h"

#include "src/scan/window/aggregate.h"

/* PostgreSQL's avg also sums squared deviations. Numbers below this cannot make those overflow. */
#define HARMLESS 1e135

typedef struct FloatSum
{
	FlakeWindowAggregate base;
	Oid function;
	bool is_average;
	double sum;
	double deviations;
	int64 count;
	double *results;
} FloatSum;

/* -0 is what leaves every first value unchanged. */
static FLAKE_INLINE void
restart_sum(FlakeWindowAggregate *aggregate)
{
	FloatSum *self = (FloatSum *) aggregate;

	self->sum = self->is_average ? 0.0 : -0.0;
	self->deviations = 0;
	self->count = 0;
}

/* For a value that joins "count" others with this sum. */
static pg_noinline void
check_deviations(FloatSum *self, double sum, int64 count, double value)
{
	double total = float8_pl(sum, value);
	double rows = (double) count + 1;
	double gap = value * rows - total;

	if (count == 0 || !isfinite(total))
		return;
	self->deviations += gap * gap / (rows * (double) count);
	if (isinf(self->deviations))
		float_overflow_error();
}

static FLAKE_INLINE void
add_to_sum(FlakeWindowAggregate *aggregate, int64 first, int64 end)
{
	FloatSum *self = (FloatSum *) aggregate;
	double sum = self->sum;
	int64 count = self->count;

	while (first < end)
	{
		FlakePiece piece = flake_arguments_next(&aggregate->entering, &first, end);
		const FlakeVector *vector = aggregate->entering.vectors;

		for (int position = piece.first; position < piece.end; position++)
		{
			double value = vector->floats[position];

			if (flake_vector_is_null(vector, position))
				continue;
			if (self->is_average && unlikely(fabs(sum) + fabs(value) > HARMLESS))
				check_deviations(self, sum, count, value);
			sum = self->function == F_SUM_FLOAT4 ? float4_pl((float4) sum, (float4) value)
												 : float8_pl(sum, value);
			count++;
		}
	}
	self->sum = sum;
	self->count = count;
}

static FLAKE_INLINE void
finish_sum(FlakeWindowAggregate *aggregate, int index)
{
	FloatSum *self = (FloatSum *) aggregate;

	aggregate->nulls[index] = self->count == 0;
	self->results[index] =
		self->is_average && self->count > 0 ? self->sum / (double) self->count : self->sum;
}

static FLAKE_INLINE void
repeat_sum(FlakeWindowAggregate *aggregate, int index)
{
	((FloatSum *) aggregate)->results[index] = ((FloatSum *) aggregate)->results[index - 1];
}

static const FlakeSliding summing = {
	.restart = restart_sum, .add = add_to_sum, .finish = finish_sum, .repeat = repeat_sum};

static void
compute_sums(FlakeWindowFunction *function, const FlakeSpan *span)
{
	FloatSum *self = (FloatSum *) function;

	self->results = flake_arena_array(span->arena, double, span->count);
	function->result = (FlakeVector){.kind = FLAKE_FLOAT, .floats = self->results};
	flake_slide(&self->base, span, &summing);
}

FlakeWindowFunction *
flake_window_float_sum(FlakeStage *stage, const WindowFunc *call, List *arguments)
{
	bool is_average = call->winfnoid == F_AVG_FLOAT4 || call->winfnoid == F_AVG_FLOAT8;
	FloatSum *self;

	if (!is_average && call->winfnoid != F_SUM_FLOAT4 && call->winfnoid != F_SUM_FLOAT8)
		return NULL;
	self = palloc0(sizeof(FloatSum));
	self->function = call->winfnoid;
	self->is_average = is_average;
	flake_window_aggregate_init(&self->base, stage, flake_filtered_argument(call, arguments),
								false);
	self->base.base.compute = compute_sums;
	self->base.base.can_fail = true;
	return &self->base.base;
}
