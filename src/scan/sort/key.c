/*
 * A sort key, and comparisons of its values.
 */
#include "postgres.h"

#include <math.h>

#include "access/nbtree.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "src/base/collation.h"
#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/scan/sort/key.h"

#define SIGN_BIT (UINT64CONST(1) << 63)
#define ORDER_OF(left, right) (((left) > (right)) - ((left) < (right)))

static Oid
comparison_function(Oid operator)
{
	Oid family;
	Oid type;
	FlakeOrderingStrategy strategy;

	if (!get_ordering_op_properties(operator, & family, &type, &strategy))
		elog(ERROR, "operator %u is not a valid ordering operator", operator);
	return get_opfamily_proc(family, type, type, BTORDER_PROC);
}

static FlakeOrdering
ordering_of(Oid function, Oid collation)
{
	switch (function)
	{
		case F_BTBOOLCMP:
		case F_BTINT2CMP:
		case F_BTINT4CMP:
		case F_BTINT8CMP:
		case F_CASH_CMP:
		case F_DATE_CMP:
		case F_TIME_CMP:
		case F_TIMESTAMP_CMP:
		case F_TIMESTAMPTZ_CMP:
			return FLAKE_ORDER_SIGNED;
		case F_BTCHARCMP: /* extending the sign of these keeps their order */
		case F_BTOIDCMP:
		case F_PG_LSN_CMP:
		case F_XID8CMP:
			return FLAKE_ORDER_UNSIGNED;
		case F_BTFLOAT4CMP:
		case F_BTFLOAT8CMP:
			return FLAKE_ORDER_FLOAT;
		case F_NUMERIC_CMP:
			return FLAKE_ORDER_NUMERIC;
		case F_BYTEACMP:
		case F_UUID_CMP:
		case F_BTTEXT_PATTERN_CMP:
		case F_BTBPCHAR_PATTERN_CMP:
			return FLAKE_ORDER_BYTES;
		case F_BTTEXTCMP:
		case F_BPCHARCMP:
			return flake_collation_sorts_bytewise(collation) ? FLAKE_ORDER_BYTES
															 : FLAKE_ORDER_COLLATED;
		default:
			return FLAKE_ORDER_OTHER;
	}
}

/* A type of the user's may borrow another's comparison function without being held like it. */
static bool
suits_kind(FlakeOrdering ordering, FlakeKind kind)
{
	switch (ordering)
	{
		case FLAKE_ORDER_SIGNED:
		case FLAKE_ORDER_UNSIGNED:
			return kind == FLAKE_INT;
		case FLAKE_ORDER_FLOAT:
			return kind == FLAKE_FLOAT;
		case FLAKE_ORDER_NUMERIC:
			return kind == FLAKE_DECIMAL;
		default:
			return kind == FLAKE_BYTES;
	}
}

FlakeSortKey
flake_sort_key(const SortGroupClause *clause, FlakeType type, Oid collation)
{
	Oid function = comparison_function(clause->sortop);
	FlakeOrdering ordering = ordering_of(function, collation);
	SortSupport support = palloc0(sizeof(SortSupportData));

	/* This also raises the error for a collation that could not be determined. */
	support->ssup_cxt = CurrentMemoryContext;
	support->ssup_collation = collation;
	PrepareSortSupportFromOrderingOp(clause->sortop, support);

	return (FlakeSortKey){.column = (int) clause->tleSortGroupRef - 1,
						  .type = type,
						  .ordering =
							  suits_kind(ordering, type.kind) ? ordering : FLAKE_ORDER_OTHER,
						  .padded = function == F_BPCHARCMP || function == F_BTBPCHAR_PATTERN_CMP,
						  .descending = support->ssup_reverse,
						  .nulls_first = clause->nulls_first,
						  .collation = collation,
						  .support = support,
						  .arena = flake_arena_create(CurrentMemoryContext)};
}

static inline uint64
float_word(double value)
{
	uint64 bits;

	/* Adding zero turns -0 into 0. */
	value += 0.0;
	memcpy(&bits, &value, sizeof(bits));
	return isnan(value) ? PG_UINT64_MAX : bits ^ ((uint64) ((int64) bits >> 63) | SIGN_BIT);
}

static int
compare_datums(const FlakeSortKey *key, const FlakeVector *left, int left_row,
			   const FlakeVector *right, int right_row)
{
	flake_arena_reset(key->arena);
	return key->support->comparator(flake_vector_datum(&key->type, left, left_row, key->arena),
									flake_vector_datum(&key->type, right, right_row, key->arena),
									key->support);
}

static inline int
compare_values(const FlakeSortKey *key, const FlakeVector *left, int left_row,
			   const FlakeVector *right, int right_row)
{
	switch (key->ordering)
	{
		case FLAKE_ORDER_SIGNED:
			return ORDER_OF(left->ints[left_row], right->ints[right_row]);
		case FLAKE_ORDER_UNSIGNED:
			return ORDER_OF((uint64) left->ints[left_row], (uint64) right->ints[right_row]);
		case FLAKE_ORDER_FLOAT:
			return ORDER_OF(float_word(left->floats[left_row]),
							float_word(right->floats[right_row]));
		case FLAKE_ORDER_NUMERIC:
			if (left->kind != FLAKE_DECIMAL || right->kind != FLAKE_DECIMAL)
				break;
			return ORDER_OF((int128) left->ints[left_row] * flake_powers_of_ten[right->scale],
							(int128) right->ints[right_row] * flake_powers_of_ten[left->scale]);
		case FLAKE_ORDER_BYTES:
			return flake_string_compare(flake_key_string(key, left, left_row),
										flake_key_string(key, right, right_row));
		case FLAKE_ORDER_COLLATED:
			return flake_collation_compare(flake_key_string(key, left, left_row),
										   flake_key_string(key, right, right_row), key->collation);
		case FLAKE_ORDER_OTHER:
			break;
	}
	return compare_datums(key, left, left_row, right, right_row);
}

int
flake_key_compare(const FlakeSortKey *key, const FlakeVector *left, int left_row,
				  const FlakeVector *right, int right_row)
{
	int left_null = flake_vector_is_null(left, left_row);
	int right_null = flake_vector_is_null(right, right_row);
	int order;

	if (left_null || right_null)
		return key->nulls_first ? right_null - left_null : left_null - right_null;
	order = compare_values(key, left, left_row, right, right_row);
	return key->descending ? ORDER_OF(0, order) : ORDER_OF(order, 0);
}

uint64 *
flake_key_words(const FlakeSortKey *key, const FlakeVector *vector, int count, FlakeArena *arena)
{
	uint64 flip = flake_key_flip(key) ^ (key->ordering == FLAKE_ORDER_SIGNED ? SIGN_BIT : 0);
	uint64 null_word = key->nulls_first ? 0 : PG_UINT64_MAX;
	uint64 *restrict words = flake_arena_array(arena, uint64, count);

	switch (key->ordering)
	{
		case FLAKE_ORDER_SIGNED:
		case FLAKE_ORDER_UNSIGNED:
			for (int row = 0; row < count; row++)
				words[row] = (uint64) vector->ints[row] ^ flip;
			break;
		case FLAKE_ORDER_FLOAT:
			for (int row = 0; row < count; row++)
				words[row] = float_word(vector->floats[row]) ^ flip;
			break;
		case FLAKE_ORDER_BYTES:
			for (int row = 0; row < count; row++)
			{
				FlakeString string = flake_key_string(key, vector, row);

				words[row] = flake_leading_word(string.data, string.length) ^ flip;
			}
			break;
		default:
			return NULL;
	}
	for (int row = 0; vector->nulls != NULL && row < count; row++)
		words[row] = vector->nulls[row] ? null_word : words[row];
	return words;
}
