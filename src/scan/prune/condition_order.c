/*
 * Ordering a scan's conditions by their gain. Only a comparison that cannot fail goes ahead of its
 * turn, so no other condition ever sees a row that it would not see on heap.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "nodes/nodeFuncs.h"
#include "utils/float.h"
#include "utils/lsyscache.h"

#include "src/scan/operator/table_scan.h"
#include "src/scan/prune/condition_order.h"
#include "src/scan/prune/gain.h"

typedef struct Condition
{
	const FlakeExpr *expr;
	FlakeYield yield;
	double cost;
	double gain;
	bool may_move;
	int step; /* comparisons of one column share its decoding, and go with the first of them */
} Condition;

struct FlakeConditionOrder
{
	const FlakeScanPlan *plan;
	bool has_steps;
	int64 rows_since_review;
	int count;
	uint8 numbers[FLAKE_ORDERED_CONDITIONS];
	Condition conditions[FLEXIBLE_ARRAY_MEMBER];
};

FlakeConditionOrder *
flake_condition_order_create(const FlakeStage *stage)
{
	int count = Min(list_length(stage->conditions), FLAKE_ORDERED_CONDITIONS);
	FlakeConditionOrder *order;

	if (stage->plan->kind != &flake_scan_kind || count < 2)
		return NULL;
	order = palloc0(offsetof(FlakeConditionOrder, conditions) + sizeof(Condition) * count);
	order->plan = (const FlakeScanPlan *) stage->plan;
	order->count = count;
	for (int number = 0; number < count; number++)
	{
		order->numbers[number] = (uint8) number;
		order->conditions[number].expr = list_nth(stage->conditions, number);
	}
	return order;
}

static bool
is_plain_operand(const FlakeExpr *operand)
{
	if (operand->column > 0 || IsA(operand->source, Const))
		return true;
	return IsA(operand->source, Param) && ((Param *) operand->source)->paramkind == PARAM_EXTERN;
}

/* The built-in comparisons of numeric are not marked as leakproof, but raise no error either. */
static bool
cannot_fail(const FlakeExpr *condition)
{
	Node *source = (Node *) condition->source;
	Oid type;
	Oid function;
	ListCell *cell;

	foreach(cell, condition->args)
	{
		if (!is_plain_operand(lfirst(cell)))
			return false;
	}
	if (IsA(source, OpExpr))
		function = ((OpExpr *) source)->opfuncid;
	else if (IsA(source, ScalarArrayOpExpr))
		function = ((ScalarArrayOpExpr *) source)->opfuncid;
	else
		return condition->column > 0 || (IsA(source, NullTest) && condition->no_kernel == NULL);
	if (condition->no_kernel != NULL || condition->args == NIL || function >= FirstNormalObjectId)
		return false;
	type = ((FlakeExpr *) linitial(condition->args))->type.oid;
	return type == NUMERICOID ||
		   (get_func_leakproof(function) &&
			(OidIsValid(exprInputCollation(source)) || !type_is_collatable(type)));
}

static void
find_steps(FlakeConditionOrder *order)
{
	for (int number = 0; number < order->count; number++)
	{
		Condition *condition = &order->conditions[number];

		condition->may_move = number < list_length(order->plan->prunable) &&
							  list_nth_int(order->plan->prunable, number) &&
							  cannot_fail(condition->expr);
		condition->step = number;
		for (int earlier = number - 1; earlier >= 0; earlier--)
		{
			if (condition->may_move && order->conditions[earlier].may_move &&
				condition->expr->sole_column != NULL &&
				condition->expr->sole_column == order->conditions[earlier].expr->sole_column)
				condition->step = earlier;
		}
	}
	order->has_steps = true;
}

static double
step_rank(const FlakeConditionOrder *order, int step)
{
	double passing = 1;
	double cost = 0;

	for (int number = step; number < order->count; number++)
	{
		if (order->conditions[number].step != step)
			continue;
		passing *= 1 - order->conditions[number].gain;
		cost = Max(cost, order->conditions[number].cost);
	}
	return passing < 1 ? cost / (1 - passing) : get_float8_infinity();
}

/* "waiting" has a bit for each condition that has no turn yet. */
static int
best_step(const FlakeConditionOrder *order, uint32 waiting)
{
	int best = __builtin_ctz(waiting);

	for (int number = best + 1; number < order->count; number++)
	{
		const Condition *condition = &order->conditions[number];

		if ((waiting >> number & 1) && condition->may_move && condition->step == number &&
			step_rank(order, number) < step_rank(order, best))
			best = number;
	}
	return best;
}

void
flake_condition_order_review(FlakeConditionOrder *order, int rows)
{
	uint32 waiting;

	if (order == NULL || (order->rows_since_review += rows) <= FLAKE_REVIEW_ROWS)
		return;
	order->rows_since_review = rows;
	if (!order->has_steps)
		find_steps(order);
	for (int number = 0; number < order->count; number++)
	{
		Condition *condition = &order->conditions[number];

		if (condition->yield.rows >= FLAKE_ENOUGH_ROWS)
			condition->gain = flake_take_gain(&condition->yield);
	}
	waiting = (1U << order->count) - 1;
	for (int turn = 0; waiting != 0;)
	{
		int step = best_step(order, waiting);

		for (int number = step; number < order->count; number++)
		{
			if (order->conditions[number].step != step)
				continue;
			order->numbers[turn++] = (uint8) number;
			waiting &= ~(1U << number);
		}
	}
}

int
flake_condition_at(const FlakeConditionOrder *order, int turn)
{
	return order != NULL && turn < order->count ? order->numbers[turn] : turn;
}

void
flake_condition_passed(FlakeConditionOrder *order, int number, FlakeBatch *batch, int count)
{
	Condition *condition;

	if (order == NULL || number >= order->count)
		return;
	condition = &order->conditions[number];
	condition->yield.rows += batch->count;
	condition->yield.passed += count;
	if (condition->cost == 0)
		condition->cost = flake_condition_cost(condition->expr, batch);
}
