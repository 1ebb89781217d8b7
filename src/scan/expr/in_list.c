/*
 * IN and NOT IN over a constant list, as a lookup in a set.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "src/base/cpu.h"
#include "src/base/datum.h"
#include "src/scan/expr/equality.h"
#include "src/scan/expr/function.h"
#include "src/scan/expr/nodes.h"

/* Up to this many words are compared one after another, which vectorizes. */
#define SHORT_LIST 8

/* Bits beat that from this many on. */
#define FEWEST_FOR_BITS 5

/* Words get a bit for each value of their range, if that takes at most so many, or so many each. */
#define FEW_BITS 262144
#define BITS_PER_MEMBER 256

typedef struct InList
{
	FlakeEquality equality;
	bool negated;
	FlakeArena *arena;

	bool built;
	bool has_null;
	int count;			 /* of members that are not NULL */
	FlakeVector members; /* in normal form */
	uint32 *slots;		 /* a member's index plus one, by hash */
	int shift;

	uint64 *bits; /* instead of the slots, from "least" on; the one at "span" is not set */
	int64 least;
	uint64 span;
} InList;

static FlakeEquality
list_equality(const ScalarArrayOpExpr *source)
{
	Oid equals = source->useOr ? source->opno : get_negator(source->opno);

	if (!OidIsValid(equals) || source->opno >= FirstNormalObjectId)
		return FLAKE_EQUALITY_OTHER;
	return flake_equality_of(get_opcode(equals), source->inputcollid);
}

bool
flake_in_list_supported(const ScalarArrayOpExpr *source)
{
	return list_equality(source) != FLAKE_EQUALITY_OTHER;
}

/* The slot that holds a row's value, or the empty one where it would go. */
static inline uint32 *
find_slot(const InList *list, const FlakeVector *values, int row)
{
	bool words = values->kind == FLAKE_INT;
	uint64 hash =
		words ? flake_hash_word(values->ints[row], 0) : flake_hash_string(values->strings[row], 0);

	for (uint64 index = hash >> list->shift;; index = (index + 1) & (PG_UINT64_MAX >> list->shift))
	{
		uint32 member = list->slots[index];

		if (member == 0 ||
			(words ? list->members.ints[member - 1] == values->ints[row]
				   : flake_string_equal(list->members.strings[member - 1], values->strings[row])))
			return &list->slots[index];
	}
}

static void
build_slots(InList *list)
{
	/* Sparse, because most lookups miss. */
	int bits = (int) pg_ceil_log2_64((uint64) list->count * 4 + 256);

	list->shift = 64 - bits;
	list->slots = flake_arena_zeroed(list->arena, sizeof(uint32) << bits);
	for (int index = 0; index < list->count; index++)
	{
		CHECK_FOR_INTERRUPTS();
		*find_slot(list, &list->members, index) = index + 1;
	}
}

/* False if the members are no words, or lie too far apart. */
static bool
build_bits(InList *list)
{
	const int64 *members = list->members.ints;
	int64 greatest = PG_INT64_MIN;

	list->bits = NULL;
	list->least = PG_INT64_MAX;
	if (list->members.kind != FLAKE_INT || list->count < FEWEST_FOR_BITS)
		return false;
	for (int index = 0; index < list->count; index++)
	{
		list->least = Min(list->least, members[index]);
		greatest = Max(greatest, members[index]);
	}
	if ((uint64) greatest - list->least >= Max(FEW_BITS, (uint64) list->count * BITS_PER_MEMBER))
		return false;
	list->span = (uint64) greatest - list->least + 1;
	list->bits = flake_arena_zeroed(list->arena, (list->span / 64 + 1) * sizeof(uint64));
	for (int index = 0; index < list->count; index++)
	{
		uint64 bit = (uint64) members[index] - list->least;

		list->bits[bit / 64] |= UINT64CONST(1) << bit % 64;
	}
	return true;
}

static void
build_set(InList *list, ArrayType *array)
{
	FlakeType type = flake_type(ARR_ELEMTYPE(array));
	int16 length;
	bool by_value;
	char align;
	Datum *values;
	bool *nulls;
	int total;

	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &align);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, align, &values, &nulls, &total);
	list->count = 0;
	for (int index = 0; index < total; index++)
	{
		if (!nulls[index])
			values[list->count++] = values[index];
	}
	list->has_null = list->count < total;
	list->members = flake_vector_from_datums(&type, values, NULL, list->count, list->arena);
	list->members = flake_normal_form(list->equality, &list->members, list->count, list->arena);
	pfree(values);
	pfree(nulls);
	if (!build_bits(list))
		build_slots(list);
	list->built = true;
}

static FLAKE_INLINE void
short_list_loop(int64 *restrict found, const int64 *values, int count, const InList *list)
{
	memset(found, 0, sizeof(int64) * count);
	for (int index = 0; index < list->count; index++)
	{
		int64 member = list->members.ints[index];

		for (int row = 0; row < count; row++)
			found[row] |= values[row] == member;
	}
}

FLAKE_DISPATCH(void, search_short_list,
			   (int64 * found, const int64 *values, int count, const InList *list),
			   (found, values, count, list), short_list_loop(found, values, count, list))

static FLAKE_INLINE void
bits_loop(int64 *restrict found, const int64 *values, int count, InList list)
{
#pragma GCC unroll 4
	for (int row = 0; row < count; row++)
	{
		uint64 bit = Min((uint64) values[row] - list.least, list.span);

		found[row] = (int64) (list.bits[bit / 64] >> bit % 64 & 1);
	}
}

FLAKE_DISPATCH(void, search_bits,
			   (int64 * found, const int64 *values, int count, const InList *list),
			   (found, values, count, list), bits_loop(found, values, count, *list))

static FlakeVector
look_up(const InList *list, const FlakeVector *input, int count, FlakeArena *arena)
{
	FlakeVector values = flake_normal_form(list->equality, input, count, arena);
	int64 *found = flake_arena_array(arena, int64, count);
	FlakeVector result = {.kind = FLAKE_INT, .ints = found};

	if (list->bits != NULL)
		search_bits(found, values.ints, count, list);
	else if (values.kind == FLAKE_INT && list->count <= SHORT_LIST)
		search_short_list(found, values.ints, count, list);
	else
	{
		for (int row = 0; row < count; row++)
			found[row] = *find_slot(list, &values, row) != 0;
	}

	/* Against an empty list even NULL gives an answer. */
	if (list->has_null)
	{
		bool *nulls = flake_arena_array(arena, bool, count);

		for (int row = 0; row < count; row++)
			nulls[row] = flake_vector_is_null(input, row) || !found[row];
		result.nulls = nulls;
	}
	else if (list->count > 0)
		result.nulls = input->nulls;
	for (int row = 0; list->negated && row < count; row++)
		found[row] ^= 1;
	return result;
}

static bool
evaluate_in_list(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	InList *list = expr->state;
	const FlakeVector *input = flake_evaluate(flake_arg(expr, 0), batch);
	const FlakeVector *array = input ? flake_evaluate(flake_arg(expr, 1), batch) : NULL;

	if (array == NULL)
		return false;
	if (flake_vector_is_null(array, 0))
	{
		*result = flake_vector_constant(&expr->type, 0, true, batch->count, batch->arena);
		return true;
	}
	if (!list->built)
		build_set(list, DatumGetArrayTypeP(
							flake_vector_datum(&flake_arg(expr, 1)->type, array, 0, list->arena)));
	*result = look_up(list, input, batch->count, batch->arena);
	return true;
}

static void
reset_in_list(FlakeExpr *expr)
{
	InList *list = expr->state;

	list->built = false;
	flake_arena_reset(list->arena);
}

void
flake_init_in_list(FlakeExpr *expr)
{
	const ScalarArrayOpExpr *source = (const ScalarArrayOpExpr *) expr->source;
	InList *list = palloc0(sizeof(InList));

	flake_check_execute(source->opfuncid, GetUserId());
	list->equality = list_equality(source);
	list->negated = !source->useOr;
	list->arena = flake_arena_create(CurrentMemoryContext);
	expr->state = list;
	expr->evaluate = evaluate_in_list;
	if (!IsA(lsecond(source->args), Const))
		expr->reset = reset_in_list;
}
