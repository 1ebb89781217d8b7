/*
 * A subscript of a literal array, as in (ARRAY['low', 'high'])[n]: a look-up in a vector.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/lsyscache.h"

#include "src/scan/expr/nodes.h"

typedef struct Elements
{
	int64 lower_bound;
	int count;
	FlakeVector values; /* and then a NULL, for any other subscript */
} Elements;

static ArrayType *
array_of(const SubscriptingRef *source)
{
	return DatumGetArrayTypeP(((const Const *) source->refexpr)->constvalue);
}

bool
flake_element_supported(const SubscriptingRef *source)
{
	const ArrayType *array;

	if (!IsA(source->refexpr, Const) || ((const Const *) source->refexpr)->constisnull ||
		!type_is_array(source->refcontainertype) || list_length(source->refupperindexpr) != 1 ||
		source->reflowerindexpr != NIL || source->refassgnexpr != NULL)
		return false;
	array = array_of(source);
	return ARR_NDIM(array) == 1 && ARR_DIMS(array)[0] < FLAKE_BATCH_ROWS;
}

static bool
evaluate_element(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	const Elements *elements = expr->state;
	const FlakeVector *subscripts = flake_evaluate(flake_arg(expr, 0), batch);
	FlakePosition *positions = flake_positions_alloc(batch->arena, batch->count);

	if (subscripts == NULL)
		return false;
	for (int row = 0; row < batch->count; row++)
	{
		uint64 position = (uint64) subscripts->ints[row] - elements->lower_bound;

		positions[row] = flake_vector_is_null(subscripts, row)
							 ? elements->count
							 : Min(position, (uint64) elements->count);
	}
	*result = flake_vector_gather(&elements->values, positions, batch->count, batch->arena);
	return true;
}

void
flake_init_element(FlakeExpr *expr)
{
	ArrayType *array = array_of((const SubscriptingRef *) expr->source);
	Elements *elements = palloc(sizeof(Elements));
	FlakeBatch all = {.count = ARR_DIMS(array)[0] + 1,
					  .arena = flake_arena_create(CurrentMemoryContext)};
	FlakeCollector collector = flake_collector_begin(expr, &all);
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	bool is_null;
	Datum value;

	for (elements->count = 0; array_iterate(iterator, &value, &is_null); elements->count++)
		flake_collector_put(&collector, elements->count, value, is_null);
	flake_collector_put(&collector, elements->count, 0, true);
	array_free_iterator(iterator);
	elements->lower_bound = ARR_LBOUND(array)[0];
	elements->values = flake_collector_end(&collector);
	expr->state = elements;
	expr->evaluate = evaluate_element;
}
