/*
 * The groups of one grouping set: their accumulators, and what goes in and comes out.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "src/base/datum.h"
#include "src/scan/aggregate/groups.h"
#include "src/scan/aggregate/arg_sorter.h"
#include "src/scan/aggregate/update.h"

typedef struct FlakeAggregateResult
{
	FlakeAccumulator *accumulator; /* NULL if the set lacks the aggregate */
	FlakeFinisher finish;
} FlakeAggregateResult;

static const FlakeType word_type = {INT8OID, sizeof(int64), FLAKE_INT};
static const FlakeType bytes_type = {BYTEAOID, -1, FLAKE_BYTES};

static int
index_of(const List *list, int value)
{
	for (int index = 0; index < list_length(list); index++)
	{
		if (list_nth_int(list, index) == value)
			return index;
	}
	return -1;
}

static int
input_column(FlakeGroups *groups, const Expr *var)
{
	int target = ((const Var *) var)->varattno - 1;

	groups->inputs = list_append_unique_int(groups->inputs, target);
	return index_of(groups->inputs, target);
}

static bool
can_share(const FlakeAccumulator *left, const FlakeAccumulator *right)
{
	return left->methods == right->methods && left->methods != flake_generic_function.methods &&
		   left->source != NULL && right->source != NULL && left->sorter == NULL &&
		   right->sorter == NULL && left->variant == right->variant &&
		   left->filter == right->filter &&
		   left->source->inputcollid == right->source->inputcollid &&
		   equal(left->source->args, right->source->args);
}

static FlakeAccumulator *
share_accumulator(FlakeGroups *groups, FlakeAccumulator *accumulator)
{
	ListCell *cell;

	foreach(cell, groups->accumulators)
	{
		if (can_share(lfirst(cell), accumulator))
			return lfirst(cell);
	}
	groups->accumulators = lappend(groups->accumulators, accumulator);
	groups->rounds |= accumulator->methods->rounds;
	return accumulator;
}

static bool
may_keep_rows(const Aggref *aggregate)
{
	return (aggregate->aggtranstype == INTERNALOID || get_typlen(aggregate->aggtranstype) < 0) &&
		   !flake_aggregate_combines(aggregate);
}

static FlakeAggregateResult
add_aggregate(FlakeGroups *groups, const FlakeStage *input, Expr *aggregate)
{
	const Aggref *aggref = IsA(aggregate, Aggref) ? (Aggref *) aggregate : NULL;
	int count = aggref ? list_length(aggref->args) : 1;
	FlakeAccumulator *accumulator = palloc(sizeof(FlakeAccumulator));
	const FlakeAggregateFunction *function;

	*accumulator = (FlakeAccumulator){
		.source = aggref,
		.arg_count = count,
		.args = palloc(sizeof(int) * count),
		.arg_types = palloc(sizeof(FlakeType) * count),
		.filter = aggref && aggref->aggfilter ? input_column(groups, aggref->aggfilter) : -1,
		.memory = groups->memory};
	for (int index = 0; index < count; index++)
	{
		Expr *arg = aggref ? list_nth_node(TargetEntry, aggref->args, index)->expr : aggregate;

		accumulator->args[index] = input_column(groups, arg);
		accumulator->arg_types[index] = input->target_types[((Var *) arg)->varattno - 1];
	}
	function = aggref ? flake_aggregate_implementation(aggref)
					  : flake_only_value_function(accumulator->arg_types[0].kind);
	accumulator->methods = function->methods;
	accumulator->variant = function->variant;
	accumulator->export_type =
		function->methods->combine != NULL ? bytes_type : accumulator->arg_types[0];
	if (function == &flake_generic_function)
	{
		flake_generic_prepare(accumulator);
		groups->states_grow |= may_keep_rows(aggref);
	}
	if (aggref != NULL && flake_aggregate_sorts(aggref))
		accumulator->sorter = flake_arg_sorter_create(accumulator);
	return (FlakeAggregateResult){share_accumulator(groups, accumulator), function->finish};
}

static void
create_table(FlakeGroups *groups, const FlakeStage *input)
{
	const FlakeAggregatePlan *plan = groups->plan;
	FlakeGroupKey *keys = palloc(sizeof(FlakeGroupKey) * groups->key_count);
	bool clustered;
	int compared_count = 0;
	int state_bytes = 0;
	ListCell *cell;

	foreach(cell, groups->keys)
	{
		int key = lfirst_int(cell);

		keys[foreach_current_index(cell)] = (FlakeGroupKey){
			input->target_types[key], exprCollation(list_nth(plan->base.columns, key)),
			list_nth_oid(plan->operators, key)};
		compared_count += OidIsValid(list_nth_oid(plan->operators, key));
	}
	foreach(cell, groups->accumulators)
	{
		FlakeAccumulator *accumulator = lfirst(cell);

		accumulator->offset = state_bytes;
		state_bytes += (int) accumulator->methods->state_size;
	}
	clustered = plan->base.kind != &flake_aggregate_kind || groups->is_single;
	groups->table = flake_group_table_create(keys, groups->key_count, state_bytes, clustered);
	foreach(cell, groups->accumulators)
		((FlakeAccumulator *) lfirst(cell))->offset += flake_group_states_offset(groups->table);
	if (!clustered)
		groups->cache = flake_group_cache_create(groups->table, groups->key_count, compared_count);
}

/* An accumulator that cannot combine states gets only their exported values. */
static int
moved_words(const FlakeAccumulator *accumulator)
{
	const FlakeAccumulatorMethods *methods = accumulator->methods;

	return methods->combine != NULL ? (int) (methods->state_size / sizeof(int64)) : 0;
}

static void
describe_forms(FlakeGroups *groups, const FlakeStage *input)
{
	FlakeLayout *rows = &groups->layouts[FLAKE_INPUT_ROWS];
	FlakeLayout *partial = &groups->layouts[FLAKE_PARTIAL_GROUPS];
	int most = groups->key_count;
	ListCell *cell;

	rows->types = palloc(sizeof(FlakeType) * list_length(groups->inputs));
	foreach(cell, groups->inputs)
		rows->types[rows->column_count++] = input->target_types[lfirst_int(cell)];

	foreach(cell, groups->accumulators)
		most += moved_words(lfirst(cell)) + 1;
	partial->types = palloc(sizeof(FlakeType) * most);
	memcpy(partial->types, rows->types, sizeof(FlakeType) * groups->key_count);
	partial->column_count = groups->key_count;
	foreach(cell, groups->accumulators)
	{
		const FlakeAccumulator *accumulator = lfirst(cell);

		for (int word = 0; word < moved_words(accumulator); word++)
			partial->types[partial->column_count++] = word_type;
		if (accumulator->methods->export != NULL)
			partial->types[partial->column_count++] = accumulator->export_type;
	}
}

FlakeGroups *
flake_groups_create(FlakeStage *stage, int set)
{
	const FlakeAggregatePlan *plan = (const FlakeAggregatePlan *) stage->plan;
	const FlakeStage *input = flake_stage_input(stage, 0);
	FlakeGroups *groups = palloc0(sizeof(FlakeGroups));
	ListCell *cell;

	groups->plan = plan;
	groups->set = set;
	groups->keys = list_nth(plan->set_keys, set);
	groups->key_count = list_length(groups->keys);
	groups->is_single = groups->keys == NIL;
	groups->inputs = list_copy(groups->keys);
	groups->memory_limit = flake_account_allowance(&stage->account) / flake_set_count(plan);
	groups->memory = CreateStandaloneExprContext();
	groups->scratch = AllocSetContextCreate(CurrentMemoryContext, "flake aggregate scratch",
											ALLOCSET_DEFAULT_SIZES);
	groups->results = palloc0(sizeof(FlakeAggregateResult) * list_length(plan->aggregates));
	foreach(cell, (List *) list_nth(plan->set_aggregates, set))
		groups->results[lfirst_int(cell)] =
			add_aggregate(groups, input, list_nth(plan->aggregates, lfirst_int(cell)));
	create_table(groups, input);
	describe_forms(groups, input);
	flake_groups_clear(groups, false);
	if (groups->is_single)
	{
		FlakeParcel nothing = {.count = 1, .arena = flake_arena_create(CurrentMemoryContext)};
		FlakeGroup group = flake_groups_find(groups, nothing).groups[0];

		groups->repeated = palloc(sizeof(FlakeGroup) * FLAKE_BATCH_ROWS);
		groups->repeated[groups->repeated_count++] = group;
	}
	return groups;
}

void
flake_groups_clear(FlakeGroups *groups, bool keeps_memory)
{
	ReScanExprContext(groups->memory);
	if (keeps_memory)
		flake_group_table_clear(groups->table);
	else
		flake_group_table_reset(groups->table, groups->memory_limit);
	if (groups->cache != NULL)
		flake_group_cache_reset(groups->cache, groups->memory_limit);
}

void
flake_groups_end(FlakeGroups *groups)
{
	ListCell *cell;

	foreach(cell, groups->accumulators)
	{
		const FlakeAccumulator *accumulator = lfirst(cell);

		if (accumulator->sorter != NULL)
			flake_arg_sorter_end(accumulator->sorter);
	}
	ReScanExprContext(groups->memory);
}

Size
flake_groups_memory(const FlakeGroups *groups)
{
	return flake_group_table_memory(groups->table) +
		   MemoryContextMemAllocated(groups->memory->ecxt_per_tuple_memory, true);
}

FlakeParcel
flake_groups_input(const FlakeGroups *groups, FlakeStage *input, FlakeBatch *batch)
{
	FlakeVector *columns =
		flake_arena_array(batch->arena, FlakeVector, list_length(groups->inputs));
	ListCell *cell;

	foreach(cell, groups->inputs)
		columns[foreach_current_index(cell)] = *flake_stage_target(input, batch, lfirst_int(cell));
	return (FlakeParcel){FLAKE_INPUT_ROWS, columns, batch->count, batch->arena};
}

static MemoryContext
enter_scratch(FlakeGroups *groups)
{
	MemoryContextReset(groups->scratch);
	return MemoryContextSwitchTo(groups->scratch);
}

FlakeRows
flake_groups_find(FlakeGroups *groups, FlakeParcel parcel)
{
	FlakeGroup *found;
	FlakeRows made;
	MemoryContext caller;
	ListCell *cell;

	if (groups->repeated != NULL)
	{
		for (; groups->repeated_count < parcel.count; groups->repeated_count++)
			groups->repeated[groups->repeated_count] = groups->repeated[0];
		return (FlakeRows){groups->repeated, parcel.count, parcel.arena};
	}
	found = flake_arena_array(parcel.arena, FlakeGroup, parcel.count);
	caller = enter_scratch(groups);
	if (groups->cache != NULL && parcel.hashes == NULL)
		made = flake_group_cache_find(groups->cache, parcel.columns, parcel.count, found,
									  parcel.arena);
	else
		made = flake_group_table_find(groups->table, parcel.columns, parcel.hashes, parcel.count,
									  found, parcel.arena);
	foreach(cell, groups->accumulators)
	{
		FlakeAccumulator *accumulator = lfirst(cell);

		if (accumulator->methods->start != NULL)
			accumulator->methods->start(accumulator, made);
	}
	MemoryContextSwitchTo(caller);
	return (FlakeRows){found, parcel.count, parcel.arena};
}

/* Puts the words of states together again, as rows that have nothing else. */
static const FlakeGroup *
assemble_states(const FlakeAccumulator *accumulator, const FlakeVector *words, FlakeRows rows)
{
	int width = moved_words(accumulator);
	int64 *states = flake_arena_array(rows.arena, int64, (Size) width * rows.count);
	FlakeGroup *others = flake_arena_array(rows.arena, FlakeGroup, rows.count);

	for (int word = 0; word < width; word++)
	{
		for (int row = 0; row < rows.count; row++)
			states[row * width + word] = words[word].ints[row];
	}
	for (int row = 0; row < rows.count; row++)
		others[row] = (char *) &states[row * width] - accumulator->offset;
	return others;
}

static void
combine_states(FlakeGroups *groups, FlakeRows rows, const FlakeVector *column)
{
	ListCell *cell;

	foreach(cell, groups->accumulators)
	{
		FlakeAccumulator *accumulator = lfirst(cell);
		const FlakeAccumulatorMethods *methods = accumulator->methods;
		const FlakeVector *exported = column + moved_words(accumulator);

		if (methods->combine != NULL)
			methods->combine(accumulator, rows, assemble_states(accumulator, column, rows),
							 exported);
		else
			flake_accumulate(accumulator, rows, exported, groups->is_single);
		column = exported + (methods->export != NULL);
	}
}

void
flake_groups_update(FlakeGroups *groups, FlakeRows rows, FlakeParcel parcel)
{
	MemoryContext caller = enter_scratch(groups);

	if (parcel.form == FLAKE_PARTIAL_GROUPS)
		combine_states(groups, rows, parcel.columns + groups->key_count);
	else
		flake_update_states(groups, rows, parcel.columns);
	MemoryContextSwitchTo(caller);
}

static FlakeVector
state_word(FlakeRows rows, Size offset)
{
	int64 *words = flake_arena_array(rows.arena, int64, rows.count);

	for (int row = 0; row < rows.count; row++)
		memcpy(&words[row], rows.groups[row] + offset, sizeof(int64));
	return (FlakeVector){.kind = FLAKE_INT, .ints = words};
}

FlakeParcel
flake_groups_export(FlakeGroups *groups, FlakeRows rows)
{
	FlakeVector *columns = flake_arena_array(rows.arena, FlakeVector,
											 groups->layouts[FLAKE_PARTIAL_GROUPS].column_count);
	MemoryContext caller = enter_scratch(groups);
	FlakeVector *column = columns;
	ListCell *cell;

	for (int key = 0; key < groups->key_count; key++)
		*column++ = flake_group_table_key(groups->table, key, rows);
	foreach(cell, groups->accumulators)
	{
		FlakeAccumulator *accumulator = lfirst(cell);

		for (int word = 0; word < moved_words(accumulator); word++)
			*column++ = state_word(rows, accumulator->offset + word * sizeof(int64));
		if (accumulator->methods->export != NULL)
			*column++ = accumulator->methods->export(accumulator, rows);
	}
	MemoryContextSwitchTo(caller);
	return (FlakeParcel){FLAKE_PARTIAL_GROUPS, columns, rows.count, rows.arena};
}

FlakeParcel
flake_groups_coarsen(const FlakeGroups *finer, const FlakeGroups *coarser, FlakeParcel parcel)
{
	int count = coarser->layouts[FLAKE_PARTIAL_GROUPS].column_count;
	FlakeVector *columns = flake_arena_array(parcel.arena, FlakeVector, count);

	for (int index = 0; index < count; index++)
		columns[index] =
			parcel.columns[index < coarser->key_count
							   ? index_of(finer->keys, list_nth_int(coarser->keys, index))
							   : index - coarser->key_count + finer->key_count];
	parcel.columns = columns;
	return parcel;
}

static FlakeVector
constant_column(const FlakeGroups *groups, int column, int value, bool is_null, FlakeRows rows)
{
	FlakeType type = flake_type(exprType(list_nth(groups->plan->base.columns, column)));

	return flake_vector_constant(&type, Int32GetDatum(value), is_null, rows.count, rows.arena);
}

static FlakeVector
load_column(FlakeGroups *groups, int column, FlakeRows rows, const FlakeVector *direct_args)
{
	const FlakeAggregatePlan *plan = groups->plan;
	int aggregate = column - list_length(plan->operators);
	int label = aggregate - list_length(plan->aggregates);
	FlakeAccumulator *accumulator;

	if (label >= 0)
		return constant_column(groups, column,
							   list_nth_int(list_nth(plan->set_labels, groups->set), label), false,
							   rows);
	if (aggregate < 0 && list_member_int(groups->keys, column))
		return flake_group_table_key(groups->table, index_of(groups->keys, column), rows);
	if (aggregate < 0 || (accumulator = groups->results[aggregate].accumulator) == NULL)
		return constant_column(groups, column, 0, true, rows);
	accumulator->direct_args = direct_args;
	return groups->results[aggregate].finish(accumulator, rows);
}

FlakeVector
flake_groups_column(FlakeGroups *groups, int column, FlakeRows rows, const FlakeVector *direct_args)
{
	MemoryContext caller = enter_scratch(groups);
	FlakeVector vector = load_column(groups, column, rows, direct_args);

	MemoryContextSwitchTo(caller);
	return vector;
}
