/*
 * Finding an aggregate's accumulator, and feeding it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "src/scan/aggregate/accumulator.h"
#include "src/scan/aggregate/aggregation.h"
#include "src/scan/kernel/kernel.h"

const FlakeAggregateFunction *
flake_aggregate_function(Oid function)
{
	static const FlakeAggregateFunction *const families[] = {
		flake_count_functions,			flake_exact_sum_functions,		flake_float_sum_functions,
		flake_exact_variance_functions, flake_float_variance_functions, flake_extreme_functions};

	for (Size family = 0; family < lengthof(families); family++)
	{
		for (const FlakeAggregateFunction *entry = families[family]; entry->methods; entry++)
		{
			if (entry->function == function)
				return entry;
		}
	}
	return &flake_generic_function;
}

/* The square of a numeric without a precision may have more digits than that type can hold. */
const FlakeAggregateFunction *
flake_aggregate_implementation(const Aggref *aggregate)
{
	const FlakeAggregateFunction *function = flake_aggregate_function(aggregate->aggfnoid);

	if (function->methods == flake_exact_variance_functions->methods &&
		linitial_oid(aggregate->aggargtypes) == NUMERICOID &&
		exprTypmod((Node *) linitial_node(TargetEntry, aggregate->args)->expr) < 0)
		return &flake_generic_function;
	return function;
}

bool
flake_aggregate_has_kernel(const Aggref *aggregate)
{
	return flake_aggregate_implementation(aggregate) != &flake_generic_function;
}

/* From 16 on these have combine functions, but their states are no smaller than their rows. */
static bool
collects_rows(Oid function)
{
	return function == F_ARRAY_AGG_ANYNONARRAY || function == F_ARRAY_AGG_ANYARRAY ||
		   function == F_STRING_AGG_TEXT_TEXT || function == F_STRING_AGG_BYTEA_BYTEA;
}

/* Only a parallel-safe aggregate promises that its initial state may be counted many times. */
bool
flake_aggregate_combines(const Aggref *aggregate)
{
	HeapTuple tuple;
	Form_pg_aggregate form;
	bool combines;

	if (flake_aggregate_has_kernel(aggregate))
		return true;
	if (collects_rows(aggregate->aggfnoid) ||
		func_parallel(aggregate->aggfnoid) != PROPARALLEL_SAFE)
		return false;
	tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate->aggfnoid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate->aggfnoid);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	combines = OidIsValid(form->aggcombinefn) &&
			   (aggregate->aggtranstype != INTERNALOID ||
				(OidIsValid(form->aggserialfn) && OidIsValid(form->aggdeserialfn)));
	ReleaseSysCache(tuple);
	return combines;
}

FlakeOrderEffect
flake_aggregate_order_effect(const Aggref *aggregate)
{
	const FlakeAggregateFunction *function = flake_aggregate_implementation(aggregate);

	if (function != &flake_generic_function)
		return function->methods->rounds ? FLAKE_ORDER_ROUNDS : FLAKE_ORDER_IS_IMMATERIAL;
	if (aggregate->aggfnoid >= FirstGenbkiObjectId || !flake_aggregate_combines(aggregate))
		return FLAKE_ORDER_SHOWS;
	return aggregate->aggtranstype == FLOAT8ARRAYOID ? FLAKE_ORDER_ROUNDS
													 : FLAKE_ORDER_IS_IMMATERIAL;
}

FlakeRows
flake_rows_narrow(FlakeRows rows, const FlakePosition *positions, int count)
{
	FlakeGroup *narrowed;

	if (positions == NULL || count == rows.count)
		return (FlakeRows){rows.groups, count, rows.arena};
	narrowed = flake_arena_array(rows.arena, FlakeGroup, count);
#pragma GCC unroll 4
	for (int row = 0; row < count; row++)
		narrowed[row] = rows.groups[positions[row]];
	return (FlakeRows){narrowed, count, rows.arena};
}

void
flake_accumulate(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *args, bool one_group)
{
	const FlakeAccumulatorMethods *methods = self->methods;
	FlakeVector present;

	if (!methods->wants_nulls && self->arg_count > 0 && args->nulls != NULL)
	{
		FlakePosition *positions = flake_positions_alloc(rows.arena, rows.count);
		int count = flake_select_flags(args->nulls, false, rows.count, positions);

		present = *args;
		present.nulls = NULL;
		present = flake_vector_gather(&present, positions, count, rows.arena);
		args = &present;
		rows = flake_rows_narrow(rows, one_group ? NULL : positions, count);
	}
	if (rows.count == 0)
		return;
	if (one_group && methods->update_one != NULL)
		methods->update_one(self, rows, args);
	else
		methods->update(self, rows, args);
}
