/*
 * Checked arithmetic on arrays of 64-bit integers, for integers, decimals, dates and timestamps.
 */
#ifndef FLAKE_LANES_H
#define FLAKE_LANES_H

#include "src/base/vector.h"

/* A constant operand needs only its first lane, which keeps the others out of the CPU's cache. */
typedef struct FlakeOperand
{
	const int64 *lanes;
	bool constant;
} FlakeOperand;

#define FLAKE_DECIMAL_BOUNDS ((FlakeBounds){-PG_INT64_MAX, PG_INT64_MAX})

static inline FlakeBounds
flake_integer_bounds(int bits)
{
	int64 high = PG_INT64_MAX >> (64 - bits);

	return (FlakeBounds){-high - 1, high};
}

static inline bool
flake_outside(FlakeBounds bounds, int64 value)
{
	return (uint64) value - (uint64) bounds.low > (uint64) bounds.high - (uint64) bounds.low;
}

static inline uint64
flake_magnitude(int64 value)
{
	return value < 0 ? -(uint64) value : (uint64) value;
}

static inline FlakeOperand
flake_operand(const FlakeVector *vector)
{
	return (FlakeOperand){vector->ints, vector->constant};
}

static inline FlakeOperand
flake_constant_operand(const int64 *value)
{
	return (FlakeOperand){value, true};
}

static inline FlakeOperand
flake_flat_operand(const int64 *lanes)
{
	return (FlakeOperand){lanes, false};
}

static inline int64
flake_operand_at(FlakeOperand operand, int row)
{
	return operand.lanes[operand.constant ? 0 : row];
}

extern bool flake_lanes_within(FlakeOperand values, int count, FlakeBounds bounds);

/* The least and the greatest that is not NULL. If there is none, "low" is above "high". */
extern FlakeBounds flake_lanes_range(const FlakeVector *vector, int count);

/*
 * These fill "result", which overlaps neither operand. They are false if a result is out of bounds
 * or a divisor is zero. Division rounds towards zero.
 */
typedef bool FlakeLanesOperation(FlakeOperand left, FlakeOperand right, int count,
								 FlakeBounds bounds, int64 *result);

extern FlakeLanesOperation flake_lanes_add;
extern FlakeLanesOperation flake_lanes_subtract;
extern FlakeLanesOperation flake_lanes_multiply;
extern FlakeLanesOperation flake_lanes_divide;
extern FlakeLanesOperation flake_lanes_remainder;

/* Multiplies an operand by "factor". If a product does not fit, leaves it and is false. */
extern bool flake_operand_scale(FlakeOperand *operand, int64 factor, int count, FlakeArena *arena);

#endif
