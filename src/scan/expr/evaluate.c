/*
 * Evaluation of any node, and the leaves: columns and constants.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/base/datum.h"
#include "src/scan/expr/nodes.h"
#include "src/scan/kernel/kernel.h"

typedef struct Constant
{
	ExprState *evaluator; /* NULL for a literal */
	FlakeArena *arena;
	FlakeVector vector;
	int filled;		  /* lanes of "vector"; 0 until it is evaluated */
	uint64 wanted_in; /* the first batch of which a row reached it, or 0 */
} Constant;

/* The dictionary-encoded column that alone decides this node's value, or NULL. IS NULL is faster
 * without. */
static const FlakeVector *
sole_dictionary(FlakeExpr *expr, FlakeBatch *batch)
{
	const FlakeVector *column;

	if (expr->sole_column == NULL || expr->sole_column == expr ||
		expr->sole_column->type.kind != FLAKE_BYTES)
		return NULL;
	if (IsA(expr->source, NullTest) && flake_arg(expr, 0) == expr->sole_column &&
		expr->no_kernel == NULL)
		return NULL;
	column = flake_evaluate(expr->sole_column, batch);
	return column->dictionary != NULL ? column : NULL;
}

/* The codes by which this node's results are remembered, or NULL. */
static const FlakeVector *
memo_codes(FlakeExpr *expr, FlakeBatch *batch)
{
	const FlakeVector *codes = flake_wants_day_codes(expr, batch)
								   ? flake_day_codes(expr->sole_column, batch)
								   : sole_dictionary(expr, batch);

	return codes != NULL && flake_memo_has_room(expr, codes->dictionary) ? codes : NULL;
}

const FlakeVector *
flake_evaluate(FlakeExpr *expr, FlakeBatch *batch)
{
	const FlakeVector *known = flake_batch_recall(batch, expr->slot);
	const FlakeVector *column;
	FlakeVector result;

	if (known != NULL)
		return known;
	check_stack_depth();
	column = memo_codes(expr, batch);
	if (column ? !flake_memo_evaluate(expr, batch, column, &result)
			   : !expr->evaluate(expr, batch, &result))
		return NULL;
	return flake_batch_remember(batch, expr->slot, result);
}

int
flake_select(FlakeExpr *expr, FlakeBatch *batch, FlakePosition **positions)
{
	const FlakeVector *truth;
	int count = -1;

	*positions = flake_positions_alloc(batch->arena, batch->count);
	if (!flake_wants_day_codes(expr, batch) && memo_codes(expr, batch) == NULL)
		count = flake_call_select(expr, batch, *positions);
	if (count >= 0)
		return count;
	truth = flake_evaluate(expr, batch);
	return truth ? flake_select_true(truth, batch->count, *positions) : -1;
}

int
flake_select_between(FlakeExpr *first, FlakeExpr *second, FlakeBatch *batch,
					 FlakePosition **positions)
{
	if (first->sole_column == NULL || first->sole_column != second->sole_column)
		return -1;
	*positions = flake_positions_alloc(batch->arena, batch->count);
	return flake_calls_select_between(first, second, batch, *positions);
}

static bool
evaluate_column(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	FlakeSource *source = batch->source;

	source->gaps = flake_batch_gaps(batch);
	*result = source->load(source, expr->column, batch->positions, batch->count, batch->arena);
	source->gaps = NULL;
	return true;
}

void
flake_init_column(FlakeExpr *expr)
{
	expr->evaluate = evaluate_column;
}

static bool
cannot_fail(const FlakeExpr *expr)
{
	const Param *param = (const Param *) expr->source;

	if (!IsA(expr->source, Param))
		return IsA(expr->source, Const) || IsA(expr->source, SQLValueFunction);
	return param->paramkind == PARAM_EXTERN ||
		   expr->program->econtext->ecxt_param_exec_vals[param->paramid].execPlan == NULL;
}

static void
compute_constant(FlakeExpr *expr, Constant *constant)
{
	ExprContext *econtext = expr->program->econtext;
	MemoryContext caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	bool is_null;
	Datum value;

	if (constant->evaluator != NULL)
		value = ExecEvalExpr(constant->evaluator, econtext, &is_null);
	else
	{
		value = castNode(Const, expr->source)->constvalue;
		is_null = castNode(Const, expr->source)->constisnull;
	}
	constant->vector = flake_vector_constant(&expr->type, value, is_null, 1, constant->arena);
	constant->filled = 1;
	MemoryContextSwitchTo(caller);
}

static bool
evaluate_constant(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	Constant *constant = expr->state;

	if (constant->filled == 0)
	{
		/* Once a declined batch has been gone through, heap too would have evaluated this. */
		if (constant->wanted_in == 0)
			constant->wanted_in = expr->program->batches;
		if (expr->program->speculative && constant->wanted_in == expr->program->batches &&
			!cannot_fail(expr))
			return false;
		compute_constant(expr, constant);
	}
	if (constant->filled < batch->count)
	{
		constant->filled = Min(batch->count * 2, FLAKE_BATCH_ROWS);
		constant->vector =
			flake_vector_repeat(&constant->vector, 0, constant->filled, constant->arena);
	}
	*result = constant->vector;
	return true;
}

bool
flake_constant_is_known(const FlakeExpr *expr)
{
	return expr->evaluate == evaluate_constant && ((const Constant *) expr->state)->filled > 0;
}

static void
reset_constant(FlakeExpr *expr)
{
	Constant *constant = expr->state;

	constant->filled = 0;
	constant->wanted_in = 0;
	flake_arena_reset(constant->arena);
}

void
flake_init_constant(FlakeExpr *expr)
{
	Constant *constant = palloc0(sizeof(Constant));

	constant->arena = flake_arena_create(CurrentMemoryContext);
	if (!IsA(expr->source, Const))
	{
		constant->evaluator = ExecInitExpr(expr->source, expr->program->parent);
		expr->reset = reset_constant;
	}
	expr->is_constant = true;
	expr->state = constant;
	expr->evaluate = evaluate_constant;
}
