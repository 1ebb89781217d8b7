/*
 * One comparison of a column with constants, tested against zones.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "src/base/collation.h"
#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/format/bloom.h"
#include "src/scan/expr/equality.h"
#include "src/scan/expr/function.h"
#include "src/scan/prune/comparison.h"
#include "src/base/monotone.h"

/* A list that cannot be searched is gone through for each zone, so it must be short. */
#define LONGEST_UNSORTED_LIST 64

/* How bounds are compared with constants. */
typedef enum Order
{
	ORDER_WORD,
	ORDER_FUNCTION, /* the operator family's comparison, on Datums */
	ORDER_BYTES,
	ORDER_COLLATED,
	ORDER_PREFIX /* no order: matching values start with the constant */
} Order;

typedef struct Value
{
	Datum datum;
	int64 word; /* also a numeric's digits, if "scale" is not negative */
	int scale;
	FlakeString bytes;
	bool prefix_suffices;
} Value;

struct FlakeComparison
{
	Order order;
	StrategyNumber strategy;
	bool negated;		/* each comparison's result is inverted */
	bool is_list;		/* the operand is an array */
	bool needs_all;		/* ALL, not ANY */
	bool is_pattern;	/* the operand is a LIKE pattern */
	bool is_padded;		/* its trailing blanks do not count */
	bool in_local_time; /* a timestamp column is compared with timestamptz */
	bool can_sort;
	Oid collation;
	uint64 fingerprint;
	FlakeType column_type;
	FlakeType operand_type;
	List *steps;
	FmgrInfo compare;

	/* The operand. */
	int count;
	Value *values;
	bool has_null;
	bool sorted;
	uint64 *hashes; /* of a lookup, or NULL */
	FlakeArena *scratch;
};

typedef struct Bounds
{
	const FlakeZone *zone;
	bool has_datums;
	Datum datums[2];
} Bounds;

bool
flake_is_scan_constant(Expr *expr)
{
	return IsA(expr, Const) ||
		   !(contain_var_clause((Node *) expr) || flake_may_be_volatile((Node *) expr));
}

static bool
choose_string_order(FlakeComparison *comparison, Oid type, FlakeEquality equality)
{
	bool is_equality = comparison->strategy == BTEqualStrategyNumber;

	comparison->can_sort = true;
	comparison->order = ORDER_BYTES;
	if (equality == FLAKE_EQUALITY_PADDED)
	{
		comparison->order = ORDER_PREFIX;
		comparison->is_padded = true;
		comparison->can_sort = false;
		return is_equality;
	}
	if (equality != FLAKE_EQUALITY_BYTES)
		return false;
	if (type != TEXTOID || is_equality || flake_collation_sorts_bytewise(comparison->collation))
		return true;
	comparison->order = ORDER_COLLATED;
	comparison->fingerprint = flake_collation_fingerprint(comparison->collation);
	return comparison->fingerprint != 0;
}

/* "opno" has the column on its left. */
static bool
choose_order(FlakeComparison *comparison, Oid opno, Oid column_side)
{
	Oid family = lookup_type_cache(column_side, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	FlakeEquality equality;
	int strategy;
	Oid left;
	Oid right;

	if (!OidIsValid(family) || !OidIsValid(opno) || opno >= FirstNormalObjectId)
		return false;
	if (!op_in_opfamily(opno, family))
	{
		opno = get_negator(opno);
		comparison->negated = true;
		if (!OidIsValid(opno) || !op_in_opfamily(opno, family))
			return false;
	}
	get_op_opfamily_properties(opno, family, false, &strategy, &left, &right);
	comparison->strategy = (StrategyNumber) strategy;
	equality = flake_equality_of(
		get_opcode(get_opfamily_member(family, left, right, BTEqualStrategyNumber)),
		comparison->collation);

	if (comparison->column_type.kind == FLAKE_BYTES)
		return choose_string_order(comparison, left, equality);
	if (equality == FLAKE_EQUALITY_WORD && comparison->steps == NIL)
	{
		comparison->order = ORDER_WORD;
		comparison->can_sort = true;
		return flake_has_numeric_order(left) || strategy == BTEqualStrategyNumber;
	}
	if (!flake_has_numeric_order(left))
		return false;
	comparison->order = ORDER_FUNCTION;
	comparison->can_sort = left == right;
	comparison->in_local_time = left == TIMESTAMPOID && right == TIMESTAMPTZOID;
	fmgr_info(get_opfamily_proc(family, left, right, BTORDER_PROC), &comparison->compare);
	return true;
}

static bool
choose_prefix(FlakeComparison *comparison, Oid function)
{
	comparison->negated = function == F_TEXTNLIKE || function == F_BPCHARNLIKE;
	comparison->is_pattern =
		comparison->negated || function == F_TEXTLIKE || function == F_BPCHARLIKE;
	comparison->order = ORDER_PREFIX;
	return (comparison->is_pattern || function == F_STARTS_WITH) &&
		   flake_collation_equals_bytewise(comparison->collation);
}

FlakeComparison *
flake_comparison_create(Expr *condition, AttrNumber *column, Expr **operand)
{
	FlakeComparison comparison = {0};
	Oid opno = InvalidOid;
	Oid function;
	List *args;
	Expr *column_side;
	Var *var;

	if (IsA(condition, OpExpr))
	{
		opno = ((OpExpr *) condition)->opno;
		function = ((OpExpr *) condition)->opfuncid;
		args = ((OpExpr *) condition)->args;
	}
	else if (IsA(condition, ScalarArrayOpExpr))
	{
		opno = ((ScalarArrayOpExpr *) condition)->opno;
		function = ((ScalarArrayOpExpr *) condition)->opfuncid;
		args = ((ScalarArrayOpExpr *) condition)->args;
		comparison.is_list = true;
		comparison.needs_all = !((ScalarArrayOpExpr *) condition)->useOr;
	}
	else if (IsA(condition, FuncExpr))
	{
		function = ((FuncExpr *) condition)->funcid;
		args = ((FuncExpr *) condition)->args;
	}
	else
		return NULL;
	if (list_length(args) != 2)
		return NULL;

	column_side = linitial(args);
	*operand = lsecond(args);
	if (IsA(condition, OpExpr) && !flake_is_scan_constant(*operand))
	{
		column_side = lsecond(args);
		*operand = linitial(args);
		opno = get_commutator(opno);
		function = InvalidOid;
	}
	var = flake_monotone_column(column_side, &comparison.steps);
	if (var == NULL || !flake_is_scan_constant(*operand))
		return NULL;

	*column = var->varattno;
	comparison.collation = exprInputCollation((Node *) condition);
	comparison.column_type = flake_type(var->vartype);
	comparison.operand_type =
		flake_type(comparison.is_list ? get_base_element_type(exprType((Node *) *operand))
									  : exprType((Node *) *operand));
	if (!choose_prefix(&comparison, function) &&
		(comparison.is_pattern ||
		 !choose_order(&comparison, opno, getBaseType(exprType((Node *) column_side)))))
		return NULL;
	return memcpy(palloc(sizeof(comparison)), &comparison, sizeof(comparison));
}

/* Every server encoding keeps ASCII bytes for ASCII characters, so bytes can be scanned. */
static void
take_pattern_prefix(Value *value)
{
	FlakeString pattern = value->bytes;
	char *prefix = palloc(pattern.length + 1);
	uint32 length = 0;
	uint32 next = 0;

	for (; next < pattern.length && pattern.data[next] != '%' && pattern.data[next] != '_'; next++)
	{
		if (pattern.data[next] == '\\' && ++next == pattern.length)
			break;
		prefix[length++] = pattern.data[next];
	}
	value->bytes = (FlakeString){prefix, length};
	value->prefix_suffices = next + 1 == pattern.length && pattern.data[next] == '%';
}

static Value
make_value(const FlakeComparison *comparison, Datum datum)
{
	const FlakeType *type = &comparison->operand_type;
	Value value = {.datum = datum, .scale = -1, .prefix_suffices = !comparison->is_padded};

	if (type->kind == FLAKE_INT)
		value.word = flake_datum_int(type, datum);
	else if (type->kind != FLAKE_FLOAT)
		value.bytes = flake_datum_bytes(type, datum);

	if (type->kind == FLAKE_DECIMAL &&
		(comparison->steps != NIL || !flake_decimal_parse(value.bytes, &value.word, &value.scale)))
		value.scale = -1;
	if (comparison->is_padded)
		value.bytes = flake_string_unpadded(value.bytes);
	if (comparison->is_pattern)
		take_pattern_prefix(&value);
	return value;
}

static int
compare_values(const void *left_pointer, const void *right_pointer, void *state)
{
	FlakeComparison *comparison = state;
	const Value *left = left_pointer;
	const Value *right = right_pointer;

	if (comparison->order == ORDER_WORD)
		return (left->word > right->word) - (left->word < right->word);
	if (comparison->order == ORDER_BYTES)
		return flake_string_compare(left->bytes, right->bytes);
	return DatumGetInt32(FunctionCall2(&comparison->compare, left->datum, right->datum));
}

bool
flake_comparison_is_lookup(const FlakeComparison *comparison)
{
	return comparison->strategy == BTEqualStrategyNumber && !comparison->negated &&
		   !comparison->needs_all && comparison->steps == NIL &&
		   (comparison->order == ORDER_WORD || comparison->order == ORDER_BYTES ||
			comparison->is_padded);
}

static uint64 *
hash_values(const FlakeComparison *comparison)
{
	uint64 *hashes = palloc(sizeof(uint64) * comparison->count);

	for (int index = 0; index < comparison->count; index++)
	{
		const Value *value = &comparison->values[index];
		char padded[FLAKE_BLOOM_VALUE_BYTES + FLAKE_PADDING] = {0};
		FlakeString bytes = {padded, Min(value->bytes.length, FLAKE_BLOOM_VALUE_BYTES)};

		/* A longer value is in no filter, so any hash will do for it. */
		if (bytes.length > 0)
			memcpy(padded, value->bytes.data, bytes.length);
		hashes[index] = comparison->order == ORDER_WORD ? flake_sketch_hash_int(value->word)
														: flake_bloom_hash_bytes(bytes);
	}
	return hashes;
}

const uint64 *
flake_comparison_hashes(const FlakeComparison *comparison, int *count)
{
	*count = comparison->count;
	return comparison->hashes;
}

void
flake_comparison_bind(FlakeComparison *comparison, Datum value, bool is_null)
{
	Datum *datums = &value;
	bool *nulls = &is_null;
	int count = 1;

	if (comparison->is_list && !is_null)
	{
		ArrayType *array = DatumGetArrayTypeP(value);
		int16 length;
		bool by_value;
		char align;

		get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &align);
		deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, align, &datums, &nulls,
						  &count);
	}
	comparison->scratch = flake_arena_create(CurrentMemoryContext);
	comparison->values = MemoryContextAllocHuge(CurrentMemoryContext, sizeof(Value) * count);
	comparison->count = 0;
	for (int index = 0; index < count; index++)
	{
		if (!nulls[index])
			comparison->values[comparison->count++] = make_value(comparison, datums[index]);
	}
	comparison->has_null = comparison->count < count;
	comparison->hashes =
		flake_comparison_is_lookup(comparison) && comparison->count <= FLAKE_MOST_LOOKUPS
			? hash_values(comparison)
			: NULL;

	/* IN and NOT IN need only the least member that is not below the zone. */
	comparison->sorted = comparison->can_sort && comparison->strategy == BTEqualStrategyNumber &&
						 comparison->negated == comparison->needs_all && comparison->count > 1;
	if (comparison->sorted)
		qsort_interruptible(comparison->values, comparison->count, sizeof(Value), compare_values,
							comparison);
}

static Datum
bound_datum(FlakeComparison *comparison, const FlakeZone *zone, const FlakeBound *bound)
{
	FlakeVector vector = {.kind = zone->kind, .scale = zone->scale, .lanes = bound};

	return flake_vector_datum(&comparison->column_type, &vector, 0, comparison->scratch);
}

static bool
compute_datums(FlakeComparison *comparison, Bounds *bounds)
{
	flake_arena_reset(comparison->scratch);
	bounds->datums[0] = bound_datum(comparison, bounds->zone, &bounds->zone->min);
	bounds->datums[1] = bound_datum(comparison, bounds->zone, &bounds->zone->max);
	bounds->has_datums = true;
	if (!flake_monotone_apply(comparison->steps, &bounds->datums[0], &bounds->datums[1]))
		return false;
	if (comparison->in_local_time)
		flake_widen_near_offset_changes(&bounds->datums[0], &bounds->datums[1]);
	return true;
}

static bool
starts_with(FlakeString string, FlakeString prefix)
{
	return string.length >= prefix.length && memcmp(string.data, prefix.data, prefix.length) == 0;
}

/* The sign of the upper or lower bound minus the value. */
static int
compare_bound(FlakeComparison *comparison, Bounds *bounds, bool upper, const Value *value)
{
	const FlakeZone *zone = bounds->zone;
	const FlakeBound *bound = upper ? &zone->max : &zone->min;

	switch (comparison->order)
	{
		case ORDER_WORD:
			return (bound->integer > value->word) - (bound->integer < value->word);
		case ORDER_COLLATED:
			return flake_collation_compare(upper ? zone->collated_max : zone->collated_min,
										   value->bytes, comparison->collation);
		case ORDER_FUNCTION:
			if (value->scale >= 0)
			{
				int128 left = (int128) bound->integer * flake_powers_of_ten[value->scale];
				int128 right = (int128) value->word * flake_powers_of_ten[zone->scale];

				return (left > right) - (left < right);
			}
			if (!bounds->has_datums)
				compute_datums(comparison, bounds);
			return DatumGetInt32(
				FunctionCall2(&comparison->compare, bounds->datums[upper], value->datum));
		default:
			if (upper && zone->max_is_prefix && starts_with(value->bytes, bound->bytes))
				return 1;
			return flake_string_compare(bound->bytes, value->bytes);
	}
}

static int
outcomes(bool may_be_true, bool may_be_false)
{
	return (may_be_true ? FLAKE_MAY_BE_TRUE : 0) | (may_be_false ? FLAKE_MAY_BE_FALSE : 0);
}

static int
test_value(FlakeComparison *comparison, Bounds *bounds, const Value *value)
{
	int low = compare_bound(comparison, bounds, false, value);
	int high = compare_bound(comparison, bounds, true, value);

	if (comparison->order == ORDER_PREFIX)
	{
		bool min_matches = starts_with(bounds->zone->min.bytes, value->bytes);
		bool max_matches = starts_with(bounds->zone->max.bytes, value->bytes);

		return outcomes((low <= 0 || min_matches) && high >= 0,
						!(value->prefix_suffices && min_matches && max_matches));
	}
	switch (comparison->strategy)
	{
		case BTLessStrategyNumber:
			return outcomes(low < 0, high >= 0);
		case BTLessEqualStrategyNumber:
			return outcomes(low <= 0, high > 0);
		case BTGreaterEqualStrategyNumber:
			return outcomes(high >= 0, low < 0);
		case BTGreaterStrategyNumber:
			return outcomes(high > 0, low <= 0);
		default:
			return outcomes(low <= 0 && high >= 0, low != 0 || high != 0);
	}
}

static int
first_not_below(FlakeComparison *comparison, Bounds *bounds)
{
	int first = 0;
	int last = comparison->count - 1;

	while (first < last)
	{
		int middle = first + (last - first) / 2;

		if (compare_bound(comparison, bounds, false, &comparison->values[middle]) > 0)
			first = middle + 1;
		else
			last = middle;
	}
	return first;
}

/* The outcomes of ANY for the rows that are not NULL. ALL is computed as NOT ANY of the opposite.
 */
static int
test_any(FlakeComparison *comparison, const FlakeZone *zone)
{
	Bounds bounds = {.zone = zone};
	int result = FLAKE_MAY_BE_FALSE;
	int first = 0;
	int end = comparison->count;

	if (!zone->has_bounds || zone->kind != comparison->column_type.kind ||
		(comparison->order == ORDER_COLLATED && zone->collation != comparison->fingerprint) ||
		(!comparison->sorted && comparison->count > LONGEST_UNSORTED_LIST) ||
		(comparison->steps != NIL && !compute_datums(comparison, &bounds)))
		return FLAKE_MAY_BE_TRUE | FLAKE_MAY_BE_FALSE;

	if (comparison->sorted)
	{
		first = first_not_below(comparison, &bounds);
		end = first + 1;
	}
	for (int index = first; index < end; index++)
	{
		int one = test_value(comparison, &bounds, &comparison->values[index]);

		if (comparison->negated != comparison->needs_all)
			one = flake_negate_outcomes(one);
		result = ((result | one) & FLAKE_MAY_BE_TRUE) | (result & one & FLAKE_MAY_BE_FALSE);
	}
	return result;
}

int
flake_comparison_test(FlakeComparison *comparison, const FlakeZone *zone)
{
	int result = zone->has_nulls ? FLAKE_MAY_BE_NULL : 0;

	if (comparison->count == 0)
		result = comparison->has_null ? FLAKE_MAY_BE_NULL : FLAKE_MAY_BE_FALSE;
	else if (zone->has_values)
		result |= test_any(comparison, zone);

	if (comparison->has_null && (result & FLAKE_MAY_BE_FALSE))
		result = (result & ~FLAKE_MAY_BE_FALSE) | FLAKE_MAY_BE_NULL;
	return comparison->needs_all ? flake_negate_outcomes(result) : result;
}
