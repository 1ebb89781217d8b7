/*
 * Statistics give the bounds of a column, and so of a function that keeps its order. Any other key
 * is computed for each row.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/am/cluster/bounds.h"
#include "src/am/reader.h"
#include "src/am/walk.h"
#include "src/base/collation.h"
#include "src/base/datum.h"
#include "src/base/monotone.h"

/* A bound of this length may have been cut. */
#define CUT_BOUND_BYTES 64

typedef struct Key
{
	SortSupportData order;
	ExprState *expression;
	int16 length;
	bool is_by_value;

	AttrNumber column; /* whose statistics bound it, or 0 */
	FlakeType column_type;
	List *steps;
	uint64 collation; /* the fingerprint that they must have, or 0 if byte order will do */
} Key;

struct FlakeKeyOrder
{
	Relation relation;
	Bitmapset *attributes;
	FlakeArena *arena;
	int count;
	Key keys[FLEXIBLE_ARRAY_MEMBER];
};

static bool
is_text(Oid type_id)
{
	return type_id == TEXTOID || type_id == VARCHAROID;
}

static void
find_column(Key *key, Relation relation, const FlakeKey *definition)
{
	Var *column = flake_monotone_column(definition->expression, &key->steps);
	Oid key_type = getBaseType(definition->type_id);
	Oid type;

	if (column == NULL)
		return;
	key->column_type =
		flake_attribute_type(TupleDescAttr(RelationGetDescr(relation), column->varattno - 1));
	type = key->column_type.oid;
	if (is_text(type) && is_text(key_type))
	{
		if (!flake_collation_sorts_bytewise(definition->collation) &&
			(key->collation = flake_collation_fingerprint(definition->collation)) == 0)
			return;
	}
	else if ((key->steps == NIL && type != key_type) ||
			 !(flake_has_numeric_order(type) || type == UUIDOID || type == BYTEAOID))
		return;
	key->column = column->varattno;
}

FlakeKeyOrder *
flake_key_order(Relation relation, const FlakeKeys *keys)
{
	FlakeKeyOrder *order = palloc0(offsetof(FlakeKeyOrder, keys) + keys->count * sizeof(Key));

	order->relation = relation;
	order->attributes = keys->attributes;
	order->arena = flake_arena_create(CurrentMemoryContext);
	order->count = keys->count;
	for (int i = 0; i < keys->count; i++)
	{
		const FlakeKey *definition = &keys->keys[i];
		Key *key = &order->keys[i];

		key->order.ssup_cxt = CurrentMemoryContext;
		key->order.ssup_collation = definition->collation;
		PrepareSortSupportFromOrderingOp(definition->less_than, &key->order);
		key->expression = ExecInitExpr(definition->expression, NULL);
		get_typlenbyval(definition->type_id, &key->length, &key->is_by_value);
		find_column(key, relation, definition);
	}
	return order;
}

int
flake_compare_key(FlakeKeyOrder *order, int key, NullableDatum left, NullableDatum right)
{
	return ApplySortComparator(left.value, left.isnull, right.value, right.isnull,
							   &order->keys[key].order);
}

/* Replaces a zone's bounds by the exact ones in the key's order. False if it has none. */
static bool
order_as_key(const Key *key, FlakeZone *zone)
{
	if (key->collation != 0)
	{
		zone->min.bytes = zone->collated_min;
		zone->max.bytes = zone->collated_max;
		return zone->collation == key->collation;
	}
	return zone->has_bounds && zone->kind == key->column_type.kind && !zone->max_is_prefix &&
		   (zone->kind != FLAKE_BYTES || zone->min.bytes.length < CUT_BOUND_BYTES);
}

static Datum
datum_of(FlakeKeyOrder *order, const Key *key, const FlakeZone *zone, FlakeBound bound)
{
	FlakeVector vector = {.kind = key->column_type.kind, .scale = zone->scale, .lanes = &bound};

	return flake_vector_datum(&key->column_type, &vector, 0, order->arena);
}

static bool
stored_bounds(FlakeKeyOrder *order, const Key *key, const FlakePartition *partition,
			  FlakeKeyBounds *bounds)
{
	FlakeZone zone;

	if (key->column == 0)
		return false;
	flake_partition_zone(order->relation, partition, key->column, &zone);
	*bounds = (FlakeKeyBounds){{.isnull = !zone.has_values}, {.isnull = zone.has_nulls}};
	if (!zone.has_values)
		return true;
	if (!order_as_key(key, &zone))
		return false;
	bounds->least.value = datum_of(order, key, &zone, zone.min);
	bounds->greatest.value = datum_of(order, key, &zone, zone.max);
	return flake_monotone_apply(key->steps, &bounds->least.value, &bounds->greatest.value);
}

bool
flake_stored_range(FlakeKeyOrder *order, const FlakePartition *partition, FlakeKeyRange *range)
{
	*range =
		(FlakeKeyRange){flake_arena_array(order->arena, FlakeKeyBounds, order->count), 0, true};
	for (; range->is_constant && range->count < order->count; range->count++)
	{
		FlakeKeyBounds *bounds = &range->bounds[range->count];

		if (!stored_bounds(order, &order->keys[range->count], partition, bounds))
			return false;
		range->is_constant =
			flake_compare_key(order, range->count, bounds->least, bounds->greatest) == 0;
	}
	return true;
}

static void
set_bound(const Key *key, NullableDatum *bound, NullableDatum value, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);

	if (!bound->isnull && !key->is_by_value)
		pfree(DatumGetPointer(bound->value));
	if (!value.isnull)
		value.value = datumCopy(value.value, key->is_by_value, key->length);
	*bound = value;
	MemoryContextSwitchTo(caller);
}

/* Once a key has two values, the later ones no longer count. */
static void
add_row(FlakeKeyOrder *order, FlakeKeyRange *range, ExprContext *row, bool is_first,
		MemoryContext context)
{
	for (int i = 0; i < range->count; i++)
	{
		const Key *key = &order->keys[i];
		FlakeKeyBounds *bounds = &range->bounds[i];
		NullableDatum value;

		value.value = ExecEvalExpr(key->expression, row, &value.isnull);
		if (is_first)
		{
			bounds->least.isnull = bounds->greatest.isnull = true;
			set_bound(key, &bounds->least, value, context);
			set_bound(key, &bounds->greatest, value, context);
			continue;
		}
		if (flake_compare_key(order, i, value, bounds->greatest) > 0)
			set_bound(key, &bounds->greatest, value, context);
		else if (flake_compare_key(order, i, value, bounds->least) < 0)
			set_bound(key, &bounds->least, value, context);
		else
			continue;
		range->is_constant = false;
		range->count = i + 1;
	}
}

FlakeKeyRange
flake_scanned_range(FlakeKeyOrder *order, const FlakePartition *partition, MemoryContext context)
{
	FlakeKeyRange range = {MemoryContextAlloc(context, order->count * sizeof(FlakeKeyBounds)),
						   order->count, true};
	FlakeManifest alone = {.count = 1, .partitions = partition};
	FlakeWalk *walk = flake_walk_begin(order->relation, &alone, order->attributes);
	ExprContext *row = CreateStandaloneExprContext();
	uint64 number;

	for (bool is_first = true; flake_walk_next(walk, &number); is_first = false)
	{
		MemoryContext caller;

		row->ecxt_scantuple = flake_walk_values(walk);
		caller = MemoryContextSwitchTo(row->ecxt_per_tuple_memory);
		add_row(order, &range, row, is_first, context);
		MemoryContextSwitchTo(caller);
		ResetExprContext(row);
	}
	FreeExprContext(row, true);
	flake_walk_end(walk);
	return range;
}
