/*
 * Evaluation through PostgreSQL's interpreter, a row at a time.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "miscadmin.h"

#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/scan/expr/nodes.h"

FlakeCollector
flake_collector_begin(FlakeExpr *expr, FlakeBatch *batch)
{
	return (FlakeCollector){.expr = expr,
							.batch = batch,
							.lanes = flake_arena_array(batch->arena, FlakeString, batch->count),
							.nulls = flake_arena_array(batch->arena, bool, batch->count)};
}

bool
flake_collector_put(FlakeCollector *collector, int row, Datum value, bool is_null)
{
	const FlakeType *type = &collector->expr->type;
	FlakeProgram *program = collector->expr->program;
	FlakeString *strings = collector->lanes;

	collector->nulls[row] = is_null;
	if (type->kind == FLAKE_INT)
		((int64 *) collector->lanes)[row] = is_null ? 0 : flake_datum_int(type, value);
	else if (type->kind == FLAKE_FLOAT)
		((double *) collector->lanes)[row] = is_null ? 0 : flake_datum_float(type, value);
	else if (is_null)
		strings[row] = flake_empty_string;
	else
	{
		strings[row] = flake_string_copy(flake_datum_bytes(type, value), collector->batch->arena);
		program->produced += strings[row].length;
	}
	return flake_has_room_for_results(program, collector->batch);
}

FlakeVector
flake_collector_end(FlakeCollector *collector)
{
	FlakeBatch *batch = collector->batch;
	FlakeVector vector = {.kind = collector->expr->type.kind, .lanes = collector->lanes};

	if (memchr(collector->nulls, true, batch->count) != NULL)
		vector.nulls = collector->nulls;
	if (vector.kind == FLAKE_DECIMAL)
	{
		vector.kind = FLAKE_BYTES;
		flake_vector_to_decimal(&vector, batch->count, batch->arena);
	}
	return vector;
}

/*
 * Puts one row of these columns into program->row and makes that the econtext's scan tuple. Frees
 * the memory of the row before.
 */
static void
load_row(FlakeProgram *program, List *columns, FlakeBatch *batch, int row)
{
	TupleTableSlot *slot = program->row;
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	ResetExprContext(program->econtext);
	flake_arena_reset(program->row_arena);
	foreach(cell, columns)
	{
		FlakeExpr *column = lfirst(cell);
		const FlakeVector *vector = batch->slots[column->slot];
		int index = column->column - 1;

		if (vector == NULL)
			vector = flake_evaluate(column, batch);
		if (column->column == SelfItemPointerAttributeNumber)
			memcpy(&slot->tts_tid, vector->strings[row].data, sizeof(ItemPointerData));
		if (column->column < 0)
			continue;
		slot->tts_isnull[index] = flake_vector_is_null(vector, row);
		slot->tts_values[index] =
			slot->tts_isnull[index]
				? 0
				: flake_vector_datum(&column->type, vector, row, program->row_arena);
	}
}

static bool
evaluate_row_wise(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	ExprContext *econtext = expr->program->econtext;
	FlakeCollector collector;
	bool fits = true;

	if (expr->program->speculative)
		return false;
	collector = flake_collector_begin(expr, batch);
	for (int row = 0; row < batch->count && fits; row++)
	{
		MemoryContext caller;
		bool is_null;
		Datum value;

		load_row(expr->program, expr->args, batch, row);
		caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
		value = ExecEvalExpr(expr->state, econtext, &is_null);
		fits = flake_collector_put(&collector, row, value, is_null);
		MemoryContextSwitchTo(caller);
	}
	if (fits)
		*result = flake_collector_end(&collector);
	return fits;
}

static const char *
describe(const Expr *source)
{
	switch (nodeTag(source))
	{
		case T_Var:
			return "a whole row";
		case T_SubPlan:
			return "a subquery";
		case T_CoerceViaIO:
			return "a cast through text";
		case T_CoerceToDomain:
			return "a cast to a domain";
		case T_MinMaxExpr:
			return "this form of GREATEST or LEAST";
		case T_ScalarArrayOpExpr:
			return "this form of ANY or ALL";
		case T_CaseExpr:
			return "this form of CASE";
		case T_BoolExpr:
		case T_CoalesceExpr:
			return "so long a list of alternatives";
		case T_ArrayExpr:
		case T_ArrayCoerceExpr:
		case T_SubscriptingRef:
			return "an array constructor, cast or subscript";
		case T_RowExpr:
		case T_RowCompareExpr:
		case T_FieldSelect:
		case T_NullTest:
			return "an operation on a row value";
		default:
			return "this kind of expression";
	}
}

void
flake_init_row_wise(FlakeExpr *expr)
{
	expr->state = ExecInitExpr(expr->source, expr->program->parent);
	expr->evaluate = evaluate_row_wise;
	expr->no_kernel = psprintf("%s has no kernel", describe(expr->source));
}

void
flake_init_fallback(FlakeExpr *expr)
{
	FlakeExpr *row_wise = palloc(sizeof(FlakeExpr));

	*row_wise = *expr;
	row_wise->args = flake_compile_columns(expr->program, (Node *) expr->source);
	flake_init_row_wise(row_wise);
	expr->state = row_wise;
}

bool
flake_fall_back(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	return evaluate_row_wise(expr->state, batch, result);
}
