/*
 * The variance and the standard deviation of integers and numeric, with PostgreSQL's digits. The
 * state is those of count(x), sum(x) and sum(x * x), one after the other.
 */
#include "postgres.h"

#include <math.h>

#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/scan/aggregate/accumulator.h"
#include "src/scan/kernel/numeric.h"

#define COUNT_BYTES sizeof(int64)
#define SUM_BYTES (2 * sizeof(int64))

/* Its square fits in 63 bits. */
#define LARGEST_ROOT INT64CONST(3037000499)

typedef enum Term
{
	COUNT,
	SUM,
	SQUARES
} Term;

#define TERMS 3

typedef struct Part
{
	FlakeAccumulator accumulator;
	FlakeFinisher finish;
} Part;

/* What a result is made of. */
typedef struct Statistic
{
	FlakeVector terms[TERMS];
	bool of_sample;
	bool takes_root;
	FlakeArena *arena;
} Statistic;

static Part
part_of(const FlakeAccumulator *self, Term term)
{
	const FlakeAggregateFunction *function =
		flake_aggregate_function(term == COUNT ? F_COUNT_ANY : F_SUM_NUMERIC);
	Part part = {*self, function->finish};

	Assert(function->methods->state_size == (term == COUNT ? COUNT_BYTES : SUM_BYTES));
	part.accumulator.methods = function->methods;
	part.accumulator.offset += term == COUNT ? 0 : (int) (COUNT_BYTES + (term - SUM) * SUM_BYTES);
	return part;
}

static Datum
numeric_at(const FlakeVector *vector, int row, FlakeArena *arena)
{
	if (vector->kind == FLAKE_INT)
		return flake_decimal_datum(vector->ints[row], 0, 0, arena);
	return flake_vector_datum(&flake_numeric_type, vector, row, arena);
}

static FlakeVector
long_squares(const FlakeVector *input, int count, FlakeArena *arena)
{
	Datum *squares = flake_arena_array(arena, Datum, count);

	for (int row = 0; row < count; row++)
	{
		Datum value = numeric_at(input, row, arena);

		squares[row] = DirectFunctionCall2(numeric_mul, value, value);
	}
	return flake_vector_from_datums(&flake_numeric_type, squares, NULL, count, arena);
}

/* The digits that they print do not matter, since those of the sum decide. */
static FlakeVector
squares_of(const FlakeVector *input, int count, FlakeArena *arena)
{
	int64 *squares = flake_arena_array(arena, int64, count);
	bool fits = input->kind != FLAKE_BYTES && 2 * input->scale <= FLAKE_MAX_SCALE;

	for (int row = 0; fits && row < count; row++)
	{
		fits = input->ints[row] >= -LARGEST_ROOT && input->ints[row] <= LARGEST_ROOT;
		squares[row] = fits ? input->ints[row] * input->ints[row] : 0;
	}
	if (!fits)
		return long_squares(input, count, arena);
	return (FlakeVector){.kind = FLAKE_DECIMAL, .scale = 2 * input->scale, .ints = squares};
}

static void
update_parts(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input, bool one_group)
{
	FlakeVector squares = squares_of(input, rows.count, rows.arena);

	for (Term term = COUNT; term < TERMS; term++)
	{
		Part part = part_of(self, term);

		flake_accumulate(&part.accumulator, rows, term == SQUARES ? &squares : input, one_group);
	}
}

static void
update_many(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	update_parts(self, rows, input, false);
}

static void
update_one(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	update_parts(self, rows, input, true);
}

/* Mostly empty. Otherwise the length of what the sum exports, that, and what the squares export. */
static FlakeVector
export_parts(FlakeAccumulator *self, FlakeRows rows)
{
	Part sum = part_of(self, SUM);
	Part squares = part_of(self, SQUARES);
	FlakeVector first = sum.accumulator.methods->export(&sum.accumulator, rows);
	FlakeVector second = squares.accumulator.methods->export(&squares.accumulator, rows);
	FlakeString *both = flake_arena_array(rows.arena, FlakeString, rows.count);

	for (int row = 0; row < rows.count; row++)
	{
		FlakeString left = first.strings[row];
		FlakeString right = second.strings[row];
		uint32 length = sizeof(uint32) + left.length + right.length;
		char *bytes;

		both[row] = flake_empty_string;
		if (length == sizeof(uint32))
			continue;
		bytes = flake_arena_alloc(rows.arena, length);
		memcpy(bytes, &left.length, sizeof(uint32));
		memcpy(bytes + sizeof(uint32), left.data, left.length);
		memcpy(bytes + sizeof(uint32) + left.length, right.data, right.length);
		both[row] = (FlakeString){bytes, length};
	}
	return (FlakeVector){.kind = FLAKE_BYTES, .strings = both};
}

static FlakeString
exported_part(FlakeString both, Term term)
{
	uint32 first_length;

	if (both.length == 0)
		return both;
	first_length = flake_load32(both.data);
	if (term == SUM)
		return (FlakeString){both.data + sizeof(uint32), first_length};
	return (FlakeString){both.data + sizeof(uint32) + first_length,
						 both.length - sizeof(uint32) - first_length};
}

static void
combine_parts(FlakeAccumulator *self, FlakeRows rows, const FlakeGroup *others,
			  const FlakeVector *exported)
{
	FlakeString *strings = flake_arena_array(rows.arena, FlakeString, rows.count);
	FlakeVector own = {.kind = FLAKE_BYTES, .strings = strings};

	for (Term term = COUNT; term < TERMS; term++)
	{
		Part part = part_of(self, term);

		for (int row = 0; term != COUNT && row < rows.count; row++)
			strings[row] = exported_part(exported->strings[row], term);
		part.accumulator.methods->combine(&part.accumulator, rows, others, &own);
	}
}

/* The root of value * 10^-scale, rounded to as many digits. False if that takes too many bits. */
static bool
take_root(int128 *value, int scale)
{
	int128 square;
	int128 root;

	if (scale > FLAKE_MAX_SCALE ||
		__builtin_mul_overflow(*value, flake_powers_of_ten[scale], &square) ||
		square >= (int128) 1 << 124)
		return false;
	root = (int128) sqrt((double) square) + 1;
	for (root = (root + square / root) / 2; root * root > square;)
		root--;
	*value = root + (square - root * root > root);
	return true;
}

/* False unless it can be done in 128 bits. */
static bool
compute_quickly(const Statistic *statistic, int row, Datum *result)
{
	const FlakeVector *sum = &statistic->terms[SUM];
	const FlakeVector *squares = &statistic->terms[SQUARES];
	int64 count = statistic->terms[COUNT].ints[row];
	uint8 display_scale = (uint8) (2 * flake_vector_display_scale(sum, row));
	int64 dividend;
	int64 divisor;
	int128 value;
	int scale = 0;

	if (sum->kind != FLAKE_DECIMAL || squares->kind != FLAKE_DECIMAL ||
		squares->scale != 2 * sum->scale || count > LARGEST_ROOT)
		return false;
	value = (int128) count * squares->ints[row] - (int128) sum->ints[row] * sum->ints[row];
	dividend = (int64) value;
	divisor = count * (count - statistic->of_sample);
	if (value > PG_INT64_MAX)
		return false;
	if (value > 0 && (!flake_divide_decimals(&(FlakeVector){.scale = squares->scale,
															.display_scales = &display_scale,
															.ints = &dividend},
											 &(FlakeVector){.ints = &divisor}, 0, &value, &scale) ||
					  (statistic->takes_root && !take_root(&value, scale))))
		return false;
	*result = flake_decimal_datum(value, scale, scale, statistic->arena);
	return true;
}

static int
compare(Datum left, Datum right)
{
	return DatumGetInt32(DirectFunctionCall2(numeric_cmp, left, right));
}

static Datum
square_of(Datum value)
{
	return DirectFunctionCall2(numeric_mul, value, value);
}

/* numeric_sqrt() may give more digits than are wanted, and have rounded up to a tie among them. */
static Datum
root_of(Datum variance)
{
	Datum scale = DirectFunctionCall1(numeric_scale, variance);
	Datum root = DirectFunctionCall1(numeric_sqrt, variance);
	Datum down = DirectFunctionCall2(numeric_trunc, root, scale);
	Datum nearest = DirectFunctionCall2(numeric_round, root, scale);
	bool is_tie = compare(DirectFunctionCall2(numeric_sub, root, down),
						  DirectFunctionCall2(numeric_sub, nearest, root)) == 0;

	return is_tie && compare(square_of(root), variance) > 0 ? down : nearest;
}

static Datum
compute(const Statistic *statistic, int row)
{
	FlakeArena *arena = statistic->arena;
	Datum count = numeric_at(&statistic->terms[COUNT], row, arena);
	Datum degrees =
		flake_decimal_datum(statistic->terms[COUNT].ints[row] - statistic->of_sample, 0, 0, arena);
	Datum squared_sum = square_of(numeric_at(&statistic->terms[SUM], row, arena));
	Datum value = DirectFunctionCall2(
		numeric_sub,
		DirectFunctionCall2(numeric_mul, count, numeric_at(&statistic->terms[SQUARES], row, arena)),
		squared_sum);
	Datum zero = flake_decimal_datum(0, 0, 0, arena);

	if (numeric_is_nan(DatumGetNumeric(value)))
		return value;
	if (compare(value, zero) <= 0)
		return zero;
	value =
		DirectFunctionCall2(numeric_round, value, DirectFunctionCall1(numeric_scale, squared_sum));
	value =
		DirectFunctionCall2(numeric_div, value, DirectFunctionCall2(numeric_mul, count, degrees));
	return statistic->takes_root ? root_of(value) : value;
}

static FlakeVector
finish(FlakeAccumulator *self, FlakeRows rows)
{
	Statistic statistic = {.of_sample = (self->variant & FLAKE_OF_SAMPLE) != 0,
						   .takes_root = (self->variant & FLAKE_TAKES_ROOT) != 0,
						   .arena = rows.arena};
	Datum *values = flake_arena_array(rows.arena, Datum, rows.count);
	bool *nulls = flake_arena_array(rows.arena, bool, rows.count);

	for (Term term = COUNT; term < TERMS; term++)
	{
		Part part = part_of(self, term);

		statistic.terms[term] = part.finish(&part.accumulator, rows);
	}
	for (int row = 0; row < rows.count; row++)
	{
		nulls[row] = statistic.terms[COUNT].ints[row] <= statistic.of_sample;
		if (!nulls[row] && !compute_quickly(&statistic, row, &values[row]))
			values[row] = compute(&statistic, row);
	}
	return flake_vector_from_datums(&flake_numeric_type, values, nulls, rows.count, rows.arena);
}

static const FlakeAccumulatorMethods sums = {
	.state_size = COUNT_BYTES + 2 * SUM_BYTES,
	.update = update_many,
	.update_one = update_one,
	.export = export_parts,
	.combine = combine_parts,
};

const FlakeAggregateFunction flake_exact_variance_functions[] = {
	{F_VAR_POP_INT2, &sums, 0, finish},
	{F_VAR_POP_INT4, &sums, 0, finish},
	{F_VAR_POP_INT8, &sums, 0, finish},
	{F_VAR_POP_NUMERIC, &sums, 0, finish},
	{F_VAR_SAMP_INT2, &sums, FLAKE_OF_SAMPLE, finish},
	{F_VAR_SAMP_INT4, &sums, FLAKE_OF_SAMPLE, finish},
	{F_VAR_SAMP_INT8, &sums, FLAKE_OF_SAMPLE, finish},
	{F_VAR_SAMP_NUMERIC, &sums, FLAKE_OF_SAMPLE, finish},
	{F_VARIANCE_INT2, &sums, FLAKE_OF_SAMPLE, finish},
	{F_VARIANCE_INT4, &sums, FLAKE_OF_SAMPLE, finish},
	{F_VARIANCE_INT8, &sums, FLAKE_OF_SAMPLE, finish},
	{F_VARIANCE_NUMERIC, &sums, FLAKE_OF_SAMPLE, finish},
	{F_STDDEV_POP_INT2, &sums, FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_POP_INT4, &sums, FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_POP_INT8, &sums, FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_POP_NUMERIC, &sums, FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_SAMP_INT2, &sums, FLAKE_OF_SAMPLE | FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_SAMP_INT4, &sums, FLAKE_OF_SAMPLE | FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_SAMP_INT8, &sums, FLAKE_OF_SAMPLE | FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_SAMP_NUMERIC, &sums, FLAKE_OF_SAMPLE | FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_INT2, &sums, FLAKE_OF_SAMPLE | FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_INT4, &sums, FLAKE_OF_SAMPLE | FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_INT8, &sums, FLAKE_OF_SAMPLE | FLAKE_TAKES_ROOT, finish},
	{F_STDDEV_NUMERIC, &sums, FLAKE_OF_SAMPLE | FLAKE_TAKES_ROOT, finish},
	{InvalidOid},
};
