/*
 * Function and operator calls: through a kernel, or else through the function itself.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/regproc.h"

#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/scan/expr/function.h"
#include "src/scan/expr/nodes.h"
#include "src/scan/kernel/compare.h"

typedef struct Call
{
	const FlakeKernelEntry *entry; /* or NULL */
	const FlakeKernelEntry *wide;  /* or NULL */
	FlakeKernelCall kernel_call;
	FmgrInfo function;
	FunctionCallInfo arguments;
	const FlakeVector **inputs;
	Datum *constants; /* of the constant inputs, which may be large, and 0 for others */
	bool harmless;	  /* cannot fail and has no effect */
} Call;

static bool
evaluate_inputs(FlakeExpr *expr, FlakeBatch *batch)
{
	Call *call = expr->state;
	ListCell *cell;

	foreach(cell, expr->args)
	{
		if ((call->inputs[foreach_current_index(cell)] = flake_evaluate(lfirst(cell), batch)) ==
			NULL)
			return false;
	}
	return true;
}

static const bool *
either_null(const bool *left, const bool *right, int count, FlakeArena *arena)
{
	uint8 *restrict both;

	if (left == NULL || right == NULL || left == right)
		return left ? left : right;
	both = flake_arena_array(arena, uint8, count);
	for (int row = 0; row < count; row++)
		both[row] = ((const uint8 *) left)[row] | ((const uint8 *) right)[row];
	return (const bool *) both;
}

/* False if a numeric argument does not fit a scaled integer. */
static bool
prepare_kernel_call(FlakeExpr *expr, FlakeBatch *batch)
{
	Call *call = expr->state;
	FlakeKernelCall *kernel_call = &call->kernel_call;
	const bool *nulls = NULL;
	bool fits = true;

	for (int index = 0; index < list_length(expr->args); index++)
	{
		FlakeVector *arg = &kernel_call->args[index];

		*arg = flake_vector_flatten(call->inputs[index], batch->count, batch->arena);
		if (flake_arg(expr, index)->type.kind == FLAKE_DECIMAL)
			fits &= flake_vector_to_decimal(arg, batch->count, batch->arena);
		nulls = either_null(nulls, arg->nulls, batch->count, batch->arena);
	}
	kernel_call->count = batch->count;
	kernel_call->arena = batch->arena;
	kernel_call->result = (FlakeVector){.kind = expr->type.kind, .nulls = nulls};
	return fits;
}

static bool
run_kernels(FlakeExpr *expr, FlakeBatch *batch)
{
	Call *call = expr->state;
	bool fits = prepare_kernel_call(expr, batch);
	FlakeKernelCall wide_call = call->kernel_call;

	if (fits && call->entry != NULL && call->entry->kernel(&call->kernel_call))
		return true;
	if (call->wide == NULL)
		return false;
	wide_call.variant = call->wide->variant;
	if (!call->wide->kernel(&wide_call))
		return false;
	call->kernel_call.result = wide_call.result;
	return true;
}

static Datum
call_for_row(FlakeExpr *expr, int row, bool *is_null)
{
	Call *call = expr->state;
	FunctionCallInfo arguments = call->arguments;
	PgStat_FunctionCallUsage usage;
	Datum value;

	for (int index = 0; index < arguments->nargs; index++)
	{
		NullableDatum *argument = &arguments->args[index];

		argument->value = call->constants[index];
		argument->isnull = *is_null = flake_vector_is_null(call->inputs[index], row);
		if (argument->isnull && call->function.fn_strict)
			return 0;
		if (!argument->isnull && !call->inputs[index]->constant)
			argument->value = flake_vector_datum(&flake_arg(expr, index)->type, call->inputs[index],
												 row, expr->program->row_arena);
	}
	arguments->isnull = false;
	pgstat_init_function_usage(arguments, &usage);
	value = FunctionCallInvoke(arguments);
	pgstat_end_function_usage(&usage, true);
	*is_null = arguments->isnull;
	return value;
}

static void
convert_constants(FlakeExpr *expr, FlakeArena *arena)
{
	Call *call = expr->state;

	for (int index = 0; index < list_length(expr->args); index++)
	{
		const FlakeVector *input = call->inputs[index];

		call->constants[index] =
			input->constant && !flake_vector_is_null(input, 0)
				? flake_vector_datum(&flake_arg(expr, index)->type, input, 0, arena)
				: 0;
	}
}

static bool
call_row_by_row(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	MemoryContext row_context = expr->program->econtext->ecxt_per_tuple_memory;
	FlakeCollector collector = flake_collector_begin(expr, batch);
	MemoryContext caller = MemoryContextSwitchTo(row_context);
	bool fits = true;

	convert_constants(expr, batch->arena);
	for (int row = 0; row < batch->count && fits; row++)
	{
		bool is_null;
		Datum value;

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(row_context);
		flake_arena_reset(expr->program->row_arena);
		value = call_for_row(expr, row, &is_null);
		fits = flake_collector_put(&collector, row, value, is_null);
	}
	MemoryContextSwitchTo(caller);
	if (fits)
		*result = flake_collector_end(&collector);
	return fits;
}

static bool
evaluate_call(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	Call *call = expr->state;
	bool may_call = call->harmless || !expr->program->speculative;
	bool has_kernel = call->entry != NULL || call->wide != NULL;

	if ((!has_kernel && !may_call) || !evaluate_inputs(expr, batch))
		return false;
	if (has_kernel && run_kernels(expr, batch))
	{
		*result = call->kernel_call.result;
		return true;
	}
	return may_call && call_row_by_row(expr, batch, result);
}

int
flake_call_select(FlakeExpr *expr, FlakeBatch *batch, FlakePosition *positions)
{
	Call *call = expr->state;

	if (expr->evaluate != evaluate_call || call->entry == NULL || call->entry->select == NULL ||
		!evaluate_inputs(expr, batch) || !prepare_kernel_call(expr, batch))
		return -1;
	return call->entry->select(&call->kernel_call, positions);
}

static bool
compares_column_with_known(const FlakeExpr *expr)
{
	const Call *call = expr->state;

	if (expr->evaluate != evaluate_call || call->entry == NULL ||
		!flake_kernel_has_bounds(call->entry))
		return false;
	return (flake_arg(expr, 0)->column > 0 && flake_constant_is_known(flake_arg(expr, 1))) ||
		   (flake_arg(expr, 1)->column > 0 && flake_constant_is_known(flake_arg(expr, 0)));
}

static bool
find_bounds(FlakeExpr *expr, FlakeBatch *batch, FlakeBoundedLanes *bounded)
{
	Call *call = expr->state;

	return evaluate_inputs(expr, batch) && prepare_kernel_call(expr, batch) &&
		   flake_comparison_bounds(call->entry, &call->kernel_call, bounded);
}

int
flake_calls_select_between(FlakeExpr *first, FlakeExpr *second, FlakeBatch *batch,
						   FlakePosition *positions)
{
	FlakeBoundedLanes one;
	FlakeBoundedLanes other;

	if (!compares_column_with_known(first) || !compares_column_with_known(second) ||
		!find_bounds(first, batch, &one) || !find_bounds(second, batch, &other) ||
		one.vector.ints != other.vector.ints || one.vector.nulls != other.vector.nulls)
		return -1;
	return flake_select_range(&one.vector, batch->count, Max(one.low, other.low),
							  Min(one.high, other.high), positions);
}

void
flake_init_call(FlakeExpr *expr, Oid function, Oid collation)
{
	Call *call = palloc0(sizeof(Call));
	int count = list_length(expr->args);

	flake_check_execute(function, GetUserId());
	if (IsA(expr->source, FuncExpr) && flake_is_try_cast(function))
	{
		flake_init_try_cast(expr);
		return;
	}
	call->arguments = flake_prepare_call(&call->function, function, expr->source, count, collation);
	call->constants = palloc(sizeof(Datum) * count);
	call->inputs = palloc(sizeof(FlakeVector *) * count);
	call->harmless =
		get_func_leakproof(function) && func_volatile(function) != PROVOLATILE_VOLATILE;
	call->entry = flake_kernel_find(function, collation);
	call->wide = flake_wide_kernel_find(function);
	if (call->entry != NULL)
		call->kernel_call = (FlakeKernelCall){.variant = call->entry->variant,
											  .collation = collation,
											  .context = CurrentMemoryContext};
	else if (call->wide == NULL)
		expr->no_kernel = psprintf("%s has no kernel", format_procedure(function));
	expr->state = call;
	expr->evaluate = evaluate_call;
}
