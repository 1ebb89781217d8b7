/*
 * Gains and costs of steps that drop rows.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/scan/prune/gain.h"

#define NODE_COST 0.7
#define STRING_NODE_COST 6.0
#define DICTIONARY_COST 1.5
#define ROW_WISE_COST 40.0

double
flake_take_gain(FlakeYield *yield)
{
	double gain = ((double) yield->rows - (double) Min(yield->passed, yield->rows) + 1) /
				  ((double) yield->rows + 1);

	yield->rows /= 2;
	yield->passed /= 2;
	return gain;
}

static double
expression_cost(const FlakeExpr *expr, FlakeBatch *batch)
{
	double cost = expr->no_kernel ? ROW_WISE_COST : NODE_COST;
	ListCell *cell;

	check_stack_depth();
	if (expr->is_constant)
		return 0;
	if (expr->sole_column != NULL && expr->sole_column->type.kind == FLAKE_BYTES)
	{
		const FlakeVector *column = flake_batch_recall(batch, expr->sole_column->slot);

		if (column != NULL && column->dictionary != NULL)
			return DICTIONARY_COST;
	}
	if (expr->type.kind == FLAKE_BYTES)
		cost += STRING_NODE_COST;
	foreach(cell, expr->args)
		cost += expression_cost(lfirst(cell), batch);
	return cost;
}

double
flake_condition_cost(const FlakeExpr *condition, FlakeBatch *batch)
{
	double cost = expression_cost(condition, batch);

	return Max(cost, NODE_COST);
}
