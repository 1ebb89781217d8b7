/*
 * Three-valued logic and tests for NULL.
 */
#include "postgres.h"

#include "src/base/cpu.h"
#include "src/scan/expr/nodes.h"
#include "src/scan/kernel/kernel.h"

/* For each row: "if_null" where the flag is set, else the lane, inverted if "invert" is 1. */
static FLAKE_INLINE void
truth_loop(int64 *restrict out, const int64 *lanes, const bool *nulls, int64 invert, int64 if_null,
		   int count)
{
	const uint8 *flags = (const uint8 *) nulls;

	for (int row = 0; row < count; row++)
	{
		int64 value = (lanes ? lanes[row] : 0) ^ invert;
		int64 is_null = flags ? flags[row] : 0;

		out[row] = (value & (is_null ^ 1)) | (if_null & is_null);
	}
}

FLAKE_DISPATCH(void, fill_truth,
			   (int64 * out, const int64 *lanes, const bool *nulls, int64 invert, int64 if_null,
				int count),
			   (out, lanes, nulls, invert, if_null, count),
			   truth_loop(out, lanes, nulls, invert, if_null, count))

/* "lanes" may be NULL for all false. The result has no NULLs. */
static FlakeVector
truth_vector(const int64 *lanes, const bool *nulls, bool invert, bool if_null, FlakeBatch *batch)
{
	int64 *out = flake_arena_array(batch->arena, int64, batch->count);

	fill_truth(out, lanes, nulls, invert, if_null, batch->count);
	return (FlakeVector){.kind = FLAKE_INT, .ints = out};
}

static bool
evaluate_not(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	const FlakeVector *input = flake_evaluate(flake_arg(expr, 0), batch);

	if (input == NULL)
		return false;
	*result = truth_vector(input->ints, input->nulls, true, false, batch);
	result->nulls = input->nulls;
	return true;
}

/* AND and OR: each operand is evaluated for the rows that no earlier one has decided. */
static bool
evaluate_junction(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	bool is_and = ((BoolExpr *) expr->source)->boolop == AND_EXPR;
	FlakeVector decided = truth_vector(NULL, NULL, !is_and, false, batch);
	int64 *values = unconstify(int64 *, decided.ints);
	const FlakePosition *open_rows = NULL;
	int open_count = batch->count;
	bool *saw_null = NULL;
	bool *nulls = NULL;
	ListCell *cell;

	foreach(cell, expr->args)
	{
		FlakeBatch *open = flake_batch_narrow(batch, open_rows, open_count);
		const FlakeVector *input = flake_evaluate(lfirst(cell), open);
		FlakePosition *undecided = flake_positions_alloc(batch->arena, open_count);
		FlakeVector continues;

		if (input == NULL)
			return false;
		if (input->nulls != NULL)
		{
			saw_null = saw_null ? saw_null : flake_arena_zeroed(batch->arena, batch->count);
			for (int index = 0; index < open_count; index++)
				saw_null[flake_position(open_rows, index)] |= input->nulls[index];
		}
		continues = truth_vector(input->ints, input->nulls, !is_and, true, open);
		open_count = flake_select_true(&continues, open_count, undecided);
		open_rows = flake_positions_compose(open_rows, undecided, open_count, batch->arena);
		if (open_count == 0)
			break;
	}

	for (int index = 0; index < open_count; index++)
		values[flake_position(open_rows, index)] = is_and;
	if (saw_null != NULL)
	{
		nulls = flake_arena_zeroed(batch->arena, batch->count);
		for (int index = 0; index < open_count; index++)
			nulls[open_rows[index]] = saw_null[open_rows[index]];
	}
	*result = (FlakeVector){.kind = FLAKE_INT, .nulls = nulls, .ints = values};
	return true;
}

void
flake_init_boolean(FlakeExpr *expr)
{
	expr->evaluate =
		((BoolExpr *) expr->source)->boolop == NOT_EXPR ? evaluate_not : evaluate_junction;
}

static bool
evaluate_test(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	const FlakeVector *input = flake_evaluate(flake_arg(expr, 0), batch);
	BoolTestType test;

	if (input == NULL)
		return false;
	if (IsA(expr->source, NullTest))
		test = ((NullTest *) expr->source)->nulltesttype == IS_NULL ? IS_UNKNOWN : IS_NOT_UNKNOWN;
	else
		test = ((BooleanTest *) expr->source)->booltesttype;

	*result = truth_vector(
		test == IS_UNKNOWN || test == IS_NOT_UNKNOWN ? NULL : input->ints, input->nulls,
		test == IS_NOT_TRUE || test == IS_FALSE || test == IS_NOT_UNKNOWN,
		test == IS_NOT_TRUE || test == IS_NOT_FALSE || test == IS_UNKNOWN, batch);
	return true;
}

void
flake_init_test(FlakeExpr *expr)
{
	expr->evaluate = evaluate_test;
}

static bool
evaluate_nullif(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	const FlakeVector *value = flake_evaluate(flake_arg(expr, 0), batch);
	const FlakeVector *equal = value ? flake_evaluate(flake_arg(expr, 1), batch) : NULL;
	bool *nulls = flake_arena_array(batch->arena, bool, batch->count);

	if (equal == NULL)
		return false;
	for (int row = 0; row < batch->count; row++)
		nulls[row] = flake_vector_is_null(value, row) |
					 (!flake_vector_is_null(equal, row) & (equal->ints[row] != 0));
	*result = *value;
	result->constant = false;
	result->nulls = nulls;
	return true;
}

void
flake_init_nullif(FlakeExpr *expr)
{
	expr->evaluate = evaluate_nullif;
}

static bool
evaluate_distinct(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	const FlakeVector *left = flake_evaluate(flake_arg(expr, 0), batch);
	const FlakeVector *right = left ? flake_evaluate(flake_arg(expr, 1), batch) : NULL;
	const FlakeVector *equal = right ? flake_evaluate(flake_arg(expr, 2), batch) : NULL;
	int64 *values = flake_arena_array(batch->arena, int64, batch->count);
	bool *nulls = flake_arena_array(batch->arena, bool, batch->count);

	if (equal == NULL)
		return false;
	for (int row = 0; row < batch->count; row++)
	{
		int null_count = flake_vector_is_null(left, row) + flake_vector_is_null(right, row);

		values[row] = null_count > 0 ? null_count == 1 : !equal->ints[row];
		nulls[row] = null_count == 0 && flake_vector_is_null(equal, row);
	}
	*result = (FlakeVector){.kind = FLAKE_INT, .nulls = nulls, .ints = values};
	return true;
}

void
flake_init_distinct(FlakeExpr *expr)
{
	expr->evaluate = evaluate_distinct;
}
