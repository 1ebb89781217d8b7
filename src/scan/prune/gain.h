/*
 * What a step that drops rows gains and costs. The step that costs least for each row that it drops
 * should go first.
 *
 * Shares of rows are measured. Costs are estimated and not timed, so that a query takes the same
 * course each time. They are for each row, in units of decoding an integer.
 */
#ifndef FLAKE_GAIN_H
#define FLAKE_GAIN_H

#include "src/scan/expr/expr.h"

/* Steps are put in order again after so many rows, if they have seen enough of them. */
#define FLAKE_REVIEW_ROWS 8192
#define FLAKE_ENOUGH_ROWS 256

/* The rows that a step got and passed on; older ones count for less. */
typedef struct FlakeYield
{
	uint64 rows;
	uint64 passed;
} FlakeYield;

/* The share of rows dropped, which is never quite 0. Lets the counts decay. */
extern double flake_take_gain(FlakeYield *yield);

/* Of a condition that has been evaluated for "batch", or for one that it was narrowed from. */
extern double flake_condition_cost(const FlakeExpr *condition, FlakeBatch *batch);

#endif
