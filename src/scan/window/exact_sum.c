/*
 * sum and avg of integers and numeric over frames: a scaled 128-bit integer, with a numeric beside
 * it for what is longer. NaN and the infinities are only counted, so that they can leave again. A
 * sum prints as many digits as the longest value in its frame.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/numeric.h"

#include "src/base/datum.h"
#include "src/scan/kernel/numeric.h"
#include "src/scan/window/aggregate.h"
#include "src/scan/window/numerics.h"

/* Leaves room for any number of 64-bit values, after a sum and a value this large. */
#define LARGEST_SUM ((int128) 1 << 124)

typedef enum Outcome
{
	NO_SUM,
	BIGINT_SUM,
	NUMERIC_SUM,
	AVERAGE
} Outcome;

typedef enum Special
{
	NOT_A_NUMBER,
	POSITIVE_INFINITY,
	NEGATIVE_INFINITY
} Special;

#define SPECIALS 3

typedef struct Sum
{
	FlakeWindowAggregate base;
	Outcome outcome;
	MemoryContext context; /* of "rest" */

	int128 sum;
	int scale;
	Numeric rest; /* or NULL */
	int64 count;
	int64 special_count; /* included in "count" */
	int64 specials[SPECIALS];
	int display_scale;
	int64 longest_count; /* of the values that print that many digits */

	FlakeNumerics results;
} Sum;

static FLAKE_INLINE void
restart_sum(FlakeWindowAggregate *aggregate)
{
	Sum *self = (Sum *) aggregate;

	if (unlikely(self->rest != NULL))
		pfree(self->rest);
	self->rest = NULL;
	self->sum = 0;
	self->count = self->special_count = self->longest_count = 0;
	memset(self->specials, 0, sizeof(self->specials));
	self->scale = self->display_scale = 0;
}

static void
add_to_rest(Sum *self, Datum value)
{
	Datum sum =
		self->rest ? DirectFunctionCall2(numeric_add, NumericGetDatum(self->rest), value) : value;
	Size size = VARSIZE(DatumGetPointer(sum));
	Numeric copy = memcpy(MemoryContextAlloc(self->context, size), DatumGetPointer(sum), size);

	if (self->rest != NULL)
	{
		pfree(self->rest);
		pfree(DatumGetPointer(sum));
	}
	self->rest = copy;
}

/* The value at the sum's scale; or 0, if it is too large for that and went into the rest. */
static int128
rescale_or_set_aside(Sum *self, int128 value, int scale, int display_scale)
{
	int32 numeric[(VARHDRSZ + FLAKE_NUMERIC_BYTES) / sizeof(int32)];
	int128 scaled;

	if (!__builtin_mul_overflow(value, flake_powers_of_ten[self->scale - scale], &scaled) &&
		scaled < LARGEST_SUM && scaled > -LARGEST_SUM)
		return scaled;
	SET_VARSIZE(numeric, VARHDRSZ + flake_decimal_format(value, scale, Min(display_scale, scale),
														 VARDATA(numeric)));
	add_to_rest(self, PointerGetDatum(numeric));
	return 0;
}

static void
add_at_scale(Sum *self, int128 value, int scale, int display_scale)
{
	int before = self->scale;

	self->scale = Max(before, scale);
	self->sum = rescale_or_set_aside(self, self->sum, before, self->display_scale) +
				rescale_or_set_aside(self, value, scale, display_scale);
}

/* "count" is negative for values that leave. False if the last of the longest has left. */
static FLAKE_INLINE bool
tally(Sum *self, int64 count, int display_scale)
{
	self->count += count;
	if (display_scale > self->display_scale)
	{
		self->display_scale = display_scale;
		self->longest_count = 0;
	}
	if (display_scale == self->display_scale)
		self->longest_count += count;
	return self->longest_count > 0 || self->display_scale == 0;
}

static Special
special_of(Numeric value)
{
	Datum zero = NumericGetDatum(int64_to_numeric(0));

	if (numeric_is_nan(value))
		return NOT_A_NUMBER;
	return DatumGetBool(DirectFunctionCall2(numeric_gt, NumericGetDatum(value), zero))
			   ? POSITIVE_INFINITY
			   : NEGATIVE_INFINITY;
}

static bool
fold_long_numeric(Sum *self, FlakeString bytes, int sign)
{
	Numeric value = palloc(VARHDRSZ + bytes.length);
	Datum datum = NumericGetDatum(value);

	SET_VARSIZE(value, VARHDRSZ + bytes.length);
	memcpy(VARDATA(value), bytes.data, bytes.length);
	if (numeric_is_nan(value) || numeric_is_inf(value))
	{
		self->specials[special_of(value)] += sign;
		self->special_count += sign;
		return tally(self, sign, 0);
	}
	add_to_rest(self, sign > 0 ? datum : DirectFunctionCall1(numeric_uminus, datum));
	return tally(self, sign, DatumGetInt32(DirectFunctionCall1(numeric_scale, datum)));
}

static pg_noinline bool
fold_slowly(Sum *self, const FlakeVector *vector, FlakePiece piece, int sign)
{
	bool survives = true;

	for (int position = piece.first; position < piece.end && survives; position++)
	{
		int64 value;
		int scale;

		if (flake_vector_is_null(vector, position))
			continue;
		if (vector->kind != FLAKE_BYTES)
		{
			int display_scale = flake_vector_display_scale(vector, position);

			survives = tally(self, sign, display_scale);
			add_at_scale(self, sign * vector->ints[position], vector->scale, display_scale);
		}
		else if (flake_decimal_parse(flake_vector_string(vector, position), &value, &scale))
		{
			survives = tally(self, sign, scale);
			add_at_scale(self, sign * value, scale, scale);
		}
		else
			survives = fold_long_numeric(self, flake_vector_string(vector, position), sign);
	}
	if (vector->kind == FLAKE_BYTES)
		MemoryContextReset(CurrentMemoryContext);
	return survives;
}

/* Adds rows, or subtracts them. */
static FLAKE_INLINE bool
fold(Sum *self, FlakeArguments *arguments, int64 first, int64 end, int sign)
{
	while (first < end)
	{
		FlakePiece piece = flake_arguments_next(arguments, &first, end);
		const FlakeVector *vector = arguments->vectors;
		int128 sum = 0;
		int64 count = 0;

		if (self->count == 0 && self->sum == 0)
			self->scale = vector->scale;
		if (unlikely(vector->kind == FLAKE_BYTES || vector->scale != self->scale ||
					 vector->display_scales != NULL))
		{
			if (!fold_slowly(self, vector, piece, sign))
				return false;
			continue;
		}
		for (int position = piece.first; position < piece.end; position++)
		{
			int64 counts = !flake_vector_is_null(vector, position);

			sum += vector->ints[position] & -counts;
			count += counts;
		}
		self->sum += sign > 0 ? sum : -sum;
		if (count > 0 && !tally(self, sign * count, vector->scale))
			return false;
	}
	return true;
}

static FLAKE_INLINE void
add_to_sum(FlakeWindowAggregate *aggregate, int64 first, int64 end)
{
	fold((Sum *) aggregate, &aggregate->entering, first, end, 1);
}

static FLAKE_INLINE bool
remove_from_sum(FlakeWindowAggregate *aggregate, int64 first, int64 end)
{
	return fold((Sum *) aggregate, &aggregate->leaving, first, end, -1);
}

static Datum
special_sum(const Sum *self)
{
	double sum = get_float8_nan();

	if (self->specials[POSITIVE_INFINITY] == self->special_count)
		sum = get_float8_infinity();
	else if (self->specials[NEGATIVE_INFINITY] == self->special_count)
		sum = -get_float8_infinity();
	return DirectFunctionCall1(float8_numeric, Float8GetDatum(sum));
}

static pg_noinline void
finish_through_numeric(Sum *self, int index)
{
	FlakeArena *arena = self->results.arena;
	Datum result =
		flake_decimal_datum(self->sum, self->scale, Min(self->display_scale, self->scale), arena);

	if (self->special_count > 0)
		result = special_sum(self);
	else if (self->rest != NULL)
		result = DirectFunctionCall2(numeric_add, result, NumericGetDatum(self->rest));
	if (self->outcome == AVERAGE)
		result =
			DirectFunctionCall2(numeric_div, result, flake_decimal_datum(self->count, 0, 0, arena));
	flake_numerics_set_bytes(
		&self->results, index,
		flake_string_copy(flake_datum_bytes(&flake_numeric_type, result), arena));
}

static inline bool
is_short(const Sum *self)
{
	return self->rest == NULL && self->special_count == 0 && self->sum > PG_INT64_MIN &&
		   self->sum <= PG_INT64_MAX;
}

static bool
finish_short_average(Sum *self, int index)
{
	int64 sum = (int64) self->sum;
	uint8 display_scale = (uint8) self->display_scale;
	FlakeVector dividend = {
		.scale = (uint8) self->scale, .display_scales = &display_scale, .ints = &sum};
	FlakeVector divisor = {.ints = &self->count};
	int128 quotient;
	int scale;

	if (!flake_divide_decimals(&dividend, &divisor, 0, &quotient, &scale))
		return false;
	flake_numerics_set_wide(&self->results, index, quotient, scale);
	return true;
}

static FLAKE_INLINE void
finish_sum(FlakeWindowAggregate *aggregate, int index)
{
	Sum *self = (Sum *) aggregate;

	aggregate->nulls[index] = self->count == 0;
	if (self->count == 0)
		flake_numerics_set(&self->results, index, 0, 0, 0);
	else if (self->outcome == BIGINT_SUM || (self->outcome == NUMERIC_SUM && is_short(self)))
		flake_numerics_set(&self->results, index, (int64) self->sum, self->scale,
						   self->display_scale);
	else if (!is_short(self) || !finish_short_average(self, index))
		finish_through_numeric(self, index);
}

static FLAKE_INLINE void
repeat_sum(FlakeWindowAggregate *aggregate, int index)
{
	flake_numerics_repeat(&((Sum *) aggregate)->results, index);
}

/* The struct as it is, of which only the numbers are read, and then the rest. */
static FlakeString
pack_sum(FlakeWindowAggregate *aggregate, FlakeArena *arena)
{
	Sum *self = (Sum *) aggregate;
	Size size = sizeof(Sum) + (self->rest ? VARSIZE(self->rest) : 0);
	char *state = memcpy(flake_arena_alloc(arena, size), self, sizeof(Sum));

	if (self->rest != NULL)
		memcpy(state + sizeof(Sum), self->rest, VARSIZE(self->rest));
	return (FlakeString){state, (uint32) size};
}

static void
join_sum(FlakeWindowAggregate *aggregate, FlakeString state)
{
	Sum *self = (Sum *) aggregate;
	const Sum *other = (const Sum *) state.data;

	tally(self, other->count, other->display_scale);
	add_at_scale(self, other->sum, other->scale, other->display_scale);
	self->special_count += other->special_count;
	for (int special = 0; special < SPECIALS; special++)
		self->specials[special] += other->specials[special];
	if (state.length > sizeof(Sum))
		add_to_rest(self, PointerGetDatum(other + 1));
}

static const FlakeSliding summing = {restart_sum, add_to_sum, remove_from_sum, true,
									 finish_sum,  repeat_sum, pack_sum,		   join_sum};

static void
resume_sums(FlakeWindowFunction *function, const FlakeWindowPiece *piece)
{
	flake_window_aggregate_resume((FlakeWindowAggregate *) function, piece, &summing);
}

static void
compute_sums(FlakeWindowFunction *function, const FlakeSpan *span)
{
	Sum *self = (Sum *) function;

	self->results = flake_numerics_create(span->count, span->arena);
	function->result = (FlakeVector){.kind = FLAKE_INT, .ints = self->results.values};
	flake_slide(&self->base, span, &summing);
	if (self->outcome != BIGINT_SUM)
		function->result = flake_numerics_vector(&self->results, function->result.nulls);
}

static void
open_sum(FlakeWindowFunction *function, FlakePages *pages, bool all_rows)
{
	((Sum *) function)->context = CurrentMemoryContext;
	((Sum *) function)->rest = NULL;
	flake_window_aggregate_open(function, pages, all_rows);
}

static Outcome
outcome_of(const WindowFunc *call)
{
	switch (call->winfnoid)
	{
		case F_SUM_INT2:
		case F_SUM_INT4:
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
			return call->wintype == INT8OID ? BIGINT_SUM : NUMERIC_SUM;
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
		case F_AVG_NUMERIC:
			return AVERAGE;
		default:
			return NO_SUM;
	}
}

bool
flake_is_exact_sum(const WindowFunc *call)
{
	return outcome_of(call) != NO_SUM;
}

FlakeWindowFunction *
flake_window_exact_sum(FlakeStage *stage, const WindowFunc *call, List *arguments)
{
	Sum *self;

	if (!flake_is_exact_sum(call))
		return NULL;
	self = palloc0(sizeof(Sum));
	self->outcome = outcome_of(call);
	flake_window_aggregate_init(&self->base, stage, flake_filtered_argument(call, arguments), true);
	self->base.base.open = open_sum;
	self->base.base.resume = resume_sums;
	self->base.base.compute = compute_sums;
	return &self->base.base;
}
