/*
 * Kernels of smallint, integer and bigint. The variant is the number of bits in the result.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "src/scan/kernel/family.h"
#include "src/scan/kernel/lanes.h"

typedef enum Operation
{
	BIT_AND,
	BIT_OR,
	BIT_XOR,
	BIT_NOT,
	SHIFT_LEFT,
	SHIFT_RIGHT,
	ABSOLUTE,
	IS_NOT_ZERO
} Operation;

static bool
arithmetic(FlakeKernelCall *call, FlakeLanesOperation *operation)
{
	return operation(flake_operand(&call->args[0]), flake_operand(&call->args[1]), call->count,
					 flake_integer_bounds(call->variant), flake_result_ints(call));
}

FLAKE_KERNEL(add, arithmetic(call, flake_lanes_add))
FLAKE_KERNEL(subtract, arithmetic(call, flake_lanes_subtract))
FLAKE_KERNEL(multiply, arithmetic(call, flake_lanes_multiply))
FLAKE_KERNEL(divide, arithmetic(call, flake_lanes_divide))
FLAKE_KERNEL(modulo, arithmetic(call, flake_lanes_remainder))

static bool
subtract_from_zero(FlakeKernelCall *call)
{
	const int64 zero = 0;

	return flake_lanes_subtract(flake_constant_operand(&zero), flake_operand(&call->args[0]),
								call->count, flake_integer_bounds(call->variant),
								flake_result_ints(call));
}

FLAKE_KERNEL(negate, subtract_from_zero(call))

static FLAKE_INLINE int64
apply(Operation operation, int64 left, int64 right, int bits)
{
	switch (operation)
	{
		case BIT_AND:
			return left & right;
		case BIT_OR:
			return left | right;
		case BIT_XOR:
			return left ^ right;
		case BIT_NOT:
			return ~left;
		case SHIFT_LEFT:
			return (int64) ((uint64) left << right << (64 - bits)) >> (64 - bits);
		case SHIFT_RIGHT:
			return left >> right;
		case ABSOLUTE:
			return (int64) flake_magnitude(left);
		case IS_NOT_ZERO:
			return left != 0;
	}
	pg_unreachable();
}

/* For operations that cannot fail. */
static FLAKE_INLINE bool
map(FlakeKernelCall *call, Operation operation, int arg_count)
{
	int count = call->count;
	int bits = call->variant;
	const int64 *left = call->args[0].ints;
	const int64 *right = call->args[arg_count - 1].ints;
	int64 *restrict result = flake_result_ints(call);

	for (int row = 0; row < count; row++)
		result[row] = apply(operation, left[row], right[row], bits);
	return true;
}

static bool
argument_within(const FlakeKernelCall *call, int arg, int64 low, int64 high)
{
	return flake_lanes_within(flake_operand(&call->args[arg]), call->count,
							  (FlakeBounds){low, high});
}

/* What PostgreSQL does for any other distance depends on the CPU. */
static bool
distance_is_defined(const FlakeKernelCall *call)
{
	return argument_within(call, 1, 0, Max(call->variant, 32) - 1);
}

static bool
has_opposite(const FlakeKernelCall *call)
{
	int64 high = flake_integer_bounds(call->variant).high;

	return argument_within(call, 0, -high, high);
}

static bool
fits_result(const FlakeKernelCall *call)
{
	FlakeBounds bounds = flake_integer_bounds(call->variant);

	return argument_within(call, 0, bounds.low, bounds.high);
}

FLAKE_KERNEL(bit_and, map(call, BIT_AND, 2))
FLAKE_KERNEL(bit_or, map(call, BIT_OR, 2))
FLAKE_KERNEL(bit_xor, map(call, BIT_XOR, 2))
FLAKE_KERNEL(bit_not, map(call, BIT_NOT, 1))
FLAKE_KERNEL(shift_left, distance_is_defined(call) && map(call, SHIFT_LEFT, 2))
FLAKE_KERNEL(shift_right, distance_is_defined(call) && map(call, SHIFT_RIGHT, 2))
FLAKE_KERNEL(absolute, has_opposite(call) && map(call, ABSOLUTE, 1))
FLAKE_KERNEL(to_boolean, map(call, IS_NOT_ZERO, 1))
FLAKE_KERNEL(narrow, fits_result(call) && flake_kernel_identity(call))

/* Equal values of all three types hash alike. The forms that give 64 bits take a seed. */
static bool
hash(FlakeKernelCall *call)
{
	int64 *result = flake_result_ints(call);

	for (int row = 0; row < call->count; row++)
	{
		int64 value = call->args[0].ints[row];
		uint32 folded = (uint32) (value ^ value >> 32 ^ value >> 63);

		result[row] = call->variant == 64
						  ? (int64) hash_bytes_uint32_extended(folded, call->args[1].ints[row])
						  : (int32) hash_bytes_uint32(folded);
	}
	return true;
}

static const FlakeKernelEntry entries[] = {
	{F_INT2PL, add, 16},
	{F_INT24PL, add, 32},
	{F_INT28PL, add, 64},
	{F_INT4PL, add, 32},
	{F_INT42PL, add, 32},
	{F_INT48PL, add, 64},
	{F_INT8PL, add, 64},
	{F_INT82PL, add, 64},
	{F_INT84PL, add, 64},

	{F_INT2MI, subtract, 16},
	{F_INT24MI, subtract, 32},
	{F_INT28MI, subtract, 64},
	{F_INT4MI, subtract, 32},
	{F_INT42MI, subtract, 32},
	{F_INT48MI, subtract, 64},
	{F_INT8MI, subtract, 64},
	{F_INT82MI, subtract, 64},
	{F_INT84MI, subtract, 64},

	{F_INT2MUL, multiply, 16},
	{F_INT24MUL, multiply, 32},
	{F_INT28MUL, multiply, 64},
	{F_INT4MUL, multiply, 32},
	{F_INT42MUL, multiply, 32},
	{F_INT48MUL, multiply, 64},
	{F_INT8MUL, multiply, 64},
	{F_INT82MUL, multiply, 64},
	{F_INT84MUL, multiply, 64},

	{F_INT2DIV, divide, 16},
	{F_INT24DIV, divide, 32},
	{F_INT28DIV, divide, 64},
	{F_INT4DIV, divide, 32},
	{F_INT42DIV, divide, 32},
	{F_INT48DIV, divide, 64},
	{F_INT8DIV, divide, 64},
	{F_INT82DIV, divide, 64},
	{F_INT84DIV, divide, 64},

	{F_INT2MOD, modulo, 16},
	{F_INT4MOD, modulo, 32},
	{F_INT8MOD, modulo, 64},
	{F_MOD_INT2_INT2, modulo, 16},
	{F_MOD_INT4_INT4, modulo, 32},
	{F_MOD_INT8_INT8, modulo, 64},
	{F_INT2UM, negate, 16},
	{F_INT4UM, negate, 32},
	{F_INT8UM, negate, 64},
	{F_INT2ABS, absolute, 16},
	{F_INT4ABS, absolute, 32},
	{F_INT8ABS, absolute, 64},
	{F_ABS_INT2, absolute, 16},
	{F_ABS_INT4, absolute, 32},
	{F_ABS_INT8, absolute, 64},
	{F_INT2SHL, shift_left, 16},
	{F_INT4SHL, shift_left, 32},
	{F_INT8SHL, shift_left, 64},
	{F_INT2SHR, shift_right, 16},
	{F_INT4SHR, shift_right, 32},
	{F_INT8SHR, shift_right, 64},

	{F_INT2AND, bit_and},
	{F_INT4AND, bit_and},
	{F_INT8AND, bit_and},
	{F_INT2OR, bit_or},
	{F_INT4OR, bit_or},
	{F_INT8OR, bit_or},
	{F_INT2XOR, bit_xor},
	{F_INT4XOR, bit_xor},
	{F_INT8XOR, bit_xor},
	{F_INT2NOT, bit_not},
	{F_INT4NOT, bit_not},
	{F_INT8NOT, bit_not},

	{F_HASHINT2, hash, 32},
	{F_HASHINT4, hash, 32},
	{F_HASHINT8, hash, 32},
	{F_HASHINT2EXTENDED, hash, 64},
	{F_HASHINT4EXTENDED, hash, 64},
	{F_HASHINT8EXTENDED, hash, 64},

	/* A cast is named for its result and then its argument. */
	{F_INT2_INT4, narrow, 16},
	{F_INT2_INT8, narrow, 16},
	{F_INT4_INT8, narrow, 32},
	{F_INT4_INT2, flake_kernel_identity},
	{F_INT8_INT2, flake_kernel_identity},
	{F_INT8_INT4, flake_kernel_identity},
	{F_INT4_BOOL, flake_kernel_identity},
	{F_BOOL_INT4, to_boolean},
};

const FlakeKernelFamily flake_integer_kernels = {entries, lengthof(entries), NULL};
