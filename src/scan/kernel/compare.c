/*
 * Comparisons of the types whose lanes are integers, numeric among them.
 */
#include "postgres.h"

#include "datatype/timestamp.h"

#include "src/base/decimal.h"
#include "src/scan/kernel/compare.h"
#include "src/scan/kernel/lanes.h"
#include "src/scan/kernel/select.h"

/* Two vectors of integers that count different units, such as days and microseconds. */
typedef struct Comparison
{
	const FlakeVector *left;
	int64 left_factor;
	const FlakeVector *right;
	int64 right_factor;
	int outcomes;
} Comparison;

static Comparison
with_constant_last(Comparison comparison)
{
	int outcomes = comparison.outcomes;

	if (!comparison.left->constant)
		return comparison;
	return (Comparison){comparison.right, comparison.right_factor, comparison.left,
						comparison.left_factor,
						(outcomes & FLAKE_EQUAL) | (outcomes & FLAKE_LESS ? FLAKE_GREATER : 0) |
							(outcomes & FLAKE_GREATER ? FLAKE_LESS : 0)};
}

/* The left lanes for which a comparison with a constant is true. False if there are none. */
static bool
find_span(const Comparison *comparison, FlakeRange *span)
{
	int outcomes = comparison->outcomes;
	int128 constant = (int128) comparison->right->ints[0] * comparison->right_factor;
	int128 below = constant;
	int128 above = constant;
	int128 low;
	int128 high;

	if (comparison->left_factor != 1)
	{
		int128 rest = constant % comparison->left_factor;

		below = constant / comparison->left_factor - (rest < 0);
		above = below + (rest != 0);
	}
	if (outcomes == (FLAKE_LESS | FLAKE_GREATER))
	{
		bool reachable = below == above && below == (int64) below;

		*span = (FlakeRange){(uint64) below + 1, PG_UINT64_MAX - reachable};
		return true;
	}
	low = outcomes & FLAKE_LESS ? PG_INT64_MIN : outcomes & FLAKE_EQUAL ? above : below + 1;
	high = outcomes & FLAKE_GREATER ? PG_INT64_MAX : outcomes & FLAKE_EQUAL ? below : above - 1;
	low = Max(low, PG_INT64_MIN);
	high = Min(high, PG_INT64_MAX);
	*span = (FlakeRange){(uint64) low, (uint64) (high - low)};
	return low <= high;
}

static FLAKE_INLINE void
compare_with_constant(const Comparison *comparison, int count, int64 *restrict result)
{
	const int64 *values = comparison->left->ints;
	FlakeRange found;
	int64 possible = find_span(comparison, &found);
	const FlakeRange span = found;

	for (int row = 0; row < count; row++)
		result[row] = -(int64) flake_span_contains(span, values[row]) & possible;
}

static FLAKE_INLINE bool
compare_body(FlakeKernelCall *call, Comparison comparison)
{
	int count = call->count;
	int outcomes = comparison.outcomes;
	int64 *restrict result = flake_result_ints(call);
	FlakeOperand left = flake_flat_operand(comparison.left->ints);
	FlakeOperand right = flake_flat_operand(comparison.right->ints);

	if (comparison.right->constant)
		compare_with_constant(&comparison, count, result);
	else if (flake_operand_scale(&left, comparison.left_factor, count, call->arena) &&
			 flake_operand_scale(&right, comparison.right_factor, count, call->arena))
	{
		const int64 *first = left.lanes;
		const int64 *second = right.lanes;

		for (int row = 0; row < count; row++)
			result[row] =
				flake_outcome_in(outcomes, first[row] < second[row], second[row] < first[row]);
	}
	else
	{
		for (int row = 0; row < count; row++)
		{
			int128 first = (int128) comparison.left->ints[row] * comparison.left_factor;
			int128 second = (int128) comparison.right->ints[row] * comparison.right_factor;

			result[row] = flake_outcome_in(outcomes, first < second, second < first);
		}
	}
	return true;
}

FLAKE_DISPATCH(bool, compare, (FlakeKernelCall * call, Comparison comparison), (call, comparison),
			   compare_body(call, with_constant_last(comparison)))

static int
select_rows(FlakeKernelCall *call, Comparison comparison, FlakePosition *positions)
{
	FlakeRange span;

	comparison = with_constant_last(comparison);
	if (!comparison.right->constant)
	{
		compare(call, comparison);
		return flake_select_true(&call->result, call->count, positions);
	}
	if (!find_span(&comparison, &span))
		return 0;
	return flake_select_span(comparison.left->ints, call->result.nulls, call->count, span,
							 positions);
}

void
flake_compare_integers(FlakeKernelCall *call, const FlakeVector *left, const FlakeVector *right)
{
	compare(call, (Comparison){left, 1, right, 1, call->variant});
}

static Comparison
of_arguments(const FlakeKernelCall *call, int64 left_factor, int64 right_factor)
{
	return (Comparison){&call->args[0], left_factor, &call->args[1], right_factor, call->variant};
}

static bool
compare_integers(FlakeKernelCall *call)
{
	return compare(call, of_arguments(call, 1, 1));
}

static int
select_integers(FlakeKernelCall *call, FlakePosition *positions)
{
	return select_rows(call, of_arguments(call, 1, 1), positions);
}

static Comparison
of_decimals(const FlakeKernelCall *call)
{
	int finer_by = call->args[0].scale - call->args[1].scale;

	return of_arguments(call, flake_powers_of_ten[Max(-finer_by, 0)],
						flake_powers_of_ten[Max(finer_by, 0)]);
}

static bool
compare_decimals(FlakeKernelCall *call)
{
	return compare(call, of_decimals(call));
}

static int
select_decimals(FlakeKernelCall *call, FlakePosition *positions)
{
	return select_rows(call, of_decimals(call), positions);
}

/* Sign extension keeps the unsigned order. */
static FLAKE_INLINE bool
compare_unsigned_body(FlakeKernelCall *call)
{
	int count = call->count;
	int outcomes = call->variant;
	const uint64 *left = call->args[0].lanes;
	const uint64 *right = call->args[1].lanes;
	int64 *restrict result = flake_result_ints(call);

	for (int row = 0; row < count; row++)
		result[row] = flake_outcome_in(outcomes, left[row] < right[row], right[row] < left[row]);
	return true;
}

FLAKE_KERNEL(compare_unsigned, compare_unsigned_body(call))

/* In microseconds an infinite date lies beyond every timestamp, which is right for finite ones. */
static bool
is_finite_timestamp(const FlakeVector *vector, int count)
{
	return flake_lanes_within(flake_operand(vector), count,
							  (FlakeBounds){DT_NOBEGIN + 1, DT_NOEND - 1});
}

static bool
compare_date_timestamp(FlakeKernelCall *call)
{
	return is_finite_timestamp(&call->args[1], call->count) &&
		   compare(call, of_arguments(call, USECS_PER_DAY, 1));
}

static int
select_date_timestamp(FlakeKernelCall *call, FlakePosition *positions)
{
	if (!is_finite_timestamp(&call->args[1], call->count))
		return -1;
	return select_rows(call, of_arguments(call, USECS_PER_DAY, 1), positions);
}

static bool
compare_timestamp_date(FlakeKernelCall *call)
{
	return is_finite_timestamp(&call->args[0], call->count) &&
		   compare(call, of_arguments(call, 1, USECS_PER_DAY));
}

static int
select_timestamp_date(FlakeKernelCall *call, FlakePosition *positions)
{
	if (!is_finite_timestamp(&call->args[0], call->count))
		return -1;
	return select_rows(call, of_arguments(call, 1, USECS_PER_DAY), positions);
}

bool
flake_kernel_has_bounds(const FlakeKernelEntry *entry)
{
	return entry->variant != (FLAKE_LESS | FLAKE_GREATER) &&
		   (entry->select == select_integers || entry->select == select_decimals ||
			entry->select == select_date_timestamp);
}

bool
flake_comparison_bounds(const FlakeKernelEntry *entry, const FlakeKernelCall *call,
						FlakeBoundedLanes *bounded)
{
	bool counts_days = entry->select == select_date_timestamp;
	Comparison comparison = entry->select == select_decimals
								? of_decimals(call)
								: of_arguments(call, counts_days ? USECS_PER_DAY : 1, 1);
	FlakeRange span;

	if (call->args[0].constant == call->args[1].constant ||
		(counts_days && !is_finite_timestamp(&call->args[1], call->count)))
		return false;
	comparison = with_constant_last(comparison);
	if (!find_span(&comparison, &span))
		return false;
	*bounded = (FlakeBoundedLanes){
		.vector = {.kind = FLAKE_INT, .nulls = call->result.nulls, .ints = comparison.left->ints},
		.low = (int64) span.low,
		.high = (int64) (span.low + span.width)};
	return true;
}

static const FlakeKernelEntry entries[] = {
	FLAKE_COMPARISONS(F_INT2, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_INT24, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_INT28, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_INT4, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_INT42, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_INT48, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_INT8, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_INT82, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_INT84, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_BOOL, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_DATE_, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_TIME_, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_TIMESTAMP_, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_TIMESTAMPTZ_, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_CASH_, , compare_integers, select_integers),
	FLAKE_COMPARISONS(F_NUMERIC_, , compare_decimals, select_decimals),
	FLAKE_COMPARISONS(F_DATE_, _TIMESTAMP, compare_date_timestamp, select_date_timestamp),
	FLAKE_COMPARISONS(F_TIMESTAMP_, _DATE, compare_timestamp_date, select_timestamp_date),
	FLAKE_EQUALITIES(F_ENUM_, , compare_integers, select_integers),
	FLAKE_EQUALITIES(F_OID, , compare_integers, select_integers),
	FLAKE_EQUALITIES(F_CHAR, , compare_integers, select_integers),
	FLAKE_ORDERINGS(F_OID, , compare_unsigned, NULL),
	FLAKE_ORDERINGS(F_CHAR, , compare_unsigned, NULL),
};

const FlakeKernelFamily flake_comparison_kernels = {entries, lengthof(entries), NULL};
