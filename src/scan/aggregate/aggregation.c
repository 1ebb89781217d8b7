/*
 * Hash aggregation as an operator.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/regproc.h"

#include "src/am/table.h"
#include "src/scan/aggregate/aggregation.h"
#include "src/scan/aggregate/witness.h"
#include "src/scan/expr/function.h"

/*
 * Updating a few groups row by row waits for each store. Sorting the rows by group first costs a
 * pass for each group, and pays up to this many groups for each accumulator that it serves.
 */
#define SPLIT_GROUPS_PER_ACCUMULATOR 3
#define MOST_SPLIT_GROUPS 16

typedef struct FlakeAggregateResult
{
	FlakeAccumulator *accumulator;
	FlakeFinisher finish;
} FlakeAggregateResult;

/* An accumulator's share of a batch. */
typedef struct Input
{
	FlakePosition *positions; /* NULL without FILTER */
	int count;
	FlakeVector *args;
} Input;

static const FlakeAggregateFunction *
find_function(Oid function)
{
	static const FlakeAggregateFunction *const families[] = {
		flake_count_functions, flake_exact_sum_functions, flake_float_sum_functions,
		flake_extreme_functions};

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

bool
flake_aggregate_has_kernel(Oid function)
{
	return find_function(function) != &flake_generic_function;
}

static bool
evaluate_all(List *exprs, FlakeBatch *batch, FlakeVector **vectors)
{
	ListCell *cell;

	*vectors = flake_arena_array(batch->arena, FlakeVector, list_length(exprs));
	foreach(cell, exprs)
	{
		const FlakeVector *vector = flake_evaluate(lfirst(cell), batch);

		if (vector == NULL)
			return false;
		(*vectors)[foreach_current_index(cell)] = *vector;
	}
	return true;
}

static bool
evaluate_input(const FlakeAccumulator *accumulator, FlakeBatch *batch, Input *input)
{
	*input = (Input){.count = batch->count};
	if (accumulator->filter != NULL)
		input->count = flake_select(accumulator->filter, batch, &input->positions);
	if (input->count <= 0)
		return input->count == 0;
	return evaluate_all(accumulator->args,
						flake_batch_narrow(batch, input->positions, input->count), &input->args);
}

static bool
takes_split_rows(const FlakeAccumulator *accumulator, const Input *input)
{
	return accumulator->methods->update_one != NULL && accumulator->filter == NULL &&
		   (accumulator->args == NIL || input->args->nulls == NULL);
}

static void
update_groups(FlakeAggregation *aggregation, const Input *inputs, FlakeRows rows)
{
	const FlakeGroupRows *split;
	int worthwhile = 0;
	ListCell *cell;

	foreach(cell, aggregation->accumulators)
		worthwhile += takes_split_rows(lfirst(cell), &inputs[foreach_current_index(cell)]);
	split = flake_groups_split(aggregation->groups, rows,
							   Min(worthwhile * SPLIT_GROUPS_PER_ACCUMULATOR, MOST_SPLIT_GROUPS));
	foreach(cell, aggregation->accumulators)
	{
		const Input *input = &inputs[foreach_current_index(cell)];
		const FlakePosition *positions = aggregation->keys != NIL ? input->positions : NULL;

		if (split != NULL && takes_split_rows(lfirst(cell), input))
			flake_groups_update_split(aggregation->groups, lfirst(cell), split, input->args,
									  rows.arena);
		else if (input->count > 0)
			flake_groups_update(aggregation->groups, lfirst(cell),
								flake_rows_narrow(rows, positions, input->count), input->args);
	}
}

/* Everything is evaluated before any state changes, since evaluation may decline the batch. */
static bool
push_rows(FlakeOperator *self, FlakeBatch *batch)
{
	FlakeAggregation *aggregation = (FlakeAggregation *) self;
	Input *inputs = flake_arena_array(batch->arena, Input, list_length(aggregation->accumulators));
	FlakeVector *keys;
	ListCell *cell;

	if (!evaluate_all(aggregation->keys, batch, &keys))
		return false;
	foreach(cell, aggregation->accumulators)
	{
		if (!evaluate_input(lfirst(cell), batch, &inputs[foreach_current_index(cell)]))
			return false;
	}

	update_groups(aggregation, inputs,
				  flake_groups_find(aggregation->groups, keys, batch->count, batch->arena));
	flake_groups_keep_limit(aggregation->groups);
	return true;
}

static FlakeAggregation *
source_aggregation(FlakeSource *source)
{
	return (FlakeAggregation *) ((char *) source - offsetof(FlakeAggregation, source));
}

static bool
next_groups(FlakeSource *source)
{
	FlakeAggregation *aggregation = source_aggregation(source);

	aggregation->finished = flake_groups_next(aggregation->groups);
	source->count = aggregation->finished.count;
	return source->count > 0;
}

/* An aggregate is finished only for the groups that HAVING and Top-N have left. */
static FlakeVector
load_result(FlakeSource *source, AttrNumber column, const FlakePosition *positions, int count,
			FlakeArena *arena)
{
	FlakeAggregation *aggregation = source_aggregation(source);
	FlakeStep step = flake_profile_switch(aggregation->profile, FLAKE_STEP_AGGREGATE);
	MemoryContext caller = MemoryContextSwitchTo(aggregation->scratch);
	int index = column - 1 - list_length(aggregation->keys);
	FlakeVector vector;
	FlakeRows rows;

	aggregation->finished.arena = arena;
	rows = flake_rows_narrow(aggregation->finished, positions, count);
	if (index < 0)
		vector = flake_groups_key(aggregation->groups, column - 1, rows);
	else
		vector = aggregation->results[index].finish(aggregation->results[index].accumulator, rows);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(aggregation->scratch);
	flake_profile_switch(aggregation->profile, step);
	return vector;
}

/* Equal expressions compile to the same node unless they are volatile. */
static bool
can_share(const FlakeAccumulator *left, const FlakeAccumulator *right)
{
	return left->methods == right->methods && left->methods != flake_generic_function.methods &&
		   left->variant == right->variant && left->filter == right->filter &&
		   left->source->inputcollid == right->source->inputcollid &&
		   equal(left->source->aggargtypes, right->source->aggargtypes) &&
		   (left->args == NIL || linitial(left->args) == linitial(right->args));
}

static FlakeAccumulator *
add_accumulator(FlakeAggregation *aggregation, FlakeAccumulator *accumulator)
{
	ListCell *cell;

	foreach(cell, aggregation->accumulators)
	{
		if (can_share(lfirst(cell), accumulator))
			return lfirst(cell);
	}
	aggregation->accumulators = lappend(aggregation->accumulators, accumulator);
	aggregation->sink.exprs = list_concat(aggregation->sink.exprs, accumulator->args);
	if (accumulator->filter != NULL)
		aggregation->sink.exprs = lappend(aggregation->sink.exprs, accumulator->filter);
	return accumulator;
}

static FlakeAggregateResult
add_aggregate(FlakeAggregation *aggregation, FlakeProgram *program, const Aggref *aggref,
			  ExprContext *memory)
{
	const FlakeAggregateFunction *function = find_function(aggref->aggfnoid);
	FlakeAccumulator *accumulator = palloc(sizeof(FlakeAccumulator));
	ListCell *cell;

	flake_check_execute(aggref->aggfnoid, GetUserId());
	*accumulator = (FlakeAccumulator){
		.methods = function->methods,
		.variant = function->variant,
		.source = aggref,
		.filter = aggref->aggfilter ? flake_compile(program, aggref->aggfilter) : NULL,
		.memory = memory};
	foreach(cell, aggref->args)
		accumulator->args = lappend(accumulator->args,
									flake_compile(program, lfirst_node(TargetEntry, cell)->expr));
	if (function == &flake_generic_function)
	{
		flake_generic_prepare(accumulator);
		aggregation->row_wise =
			lappend(aggregation->row_wise,
					psprintf("%s has no kernel", format_procedure(aggref->aggfnoid)));
	}
	return (FlakeAggregateResult){add_accumulator(aggregation, accumulator), function->finish};
}

static FlakeGroupKey *
describe_keys(FlakeAggregation *aggregation, List *keys, List *key_operators)
{
	FlakeGroupKey *specs = palloc(sizeof(FlakeGroupKey) * list_length(keys));

	for (int index = 0; index < list_length(keys); index++)
	{
		FlakeGroupKey *spec = &specs[index];

		spec->type = flake_type(exprType(list_nth(keys, index)));
		spec->collation = exprCollation(list_nth(keys, index));
		spec->equals_operator = list_nth_oid(key_operators, index);
		spec->equality = flake_equality_of(get_opcode(spec->equals_operator), spec->collation);
		if (spec->equality == FLAKE_EQUALITY_OTHER)
			aggregation->row_wise =
				lappend(aggregation->row_wise, psprintf("grouping by %s has no kernel",
														format_operator(spec->equals_operator)));
	}
	return specs;
}

FlakeAggregation *
flake_aggregation_create(FlakeProgram *program, List *keys, List *key_operators, List *aggrefs,
						 FlakeProfile *profile)
{
	FlakeAggregation *aggregation = palloc0(sizeof(FlakeAggregation));
	ExprContext *memory = CreateStandaloneExprContext();
	ListCell *cell;

	aggregation->keys = flake_compile_list(program, keys);
	aggregation->sink = (FlakeOperator){
		.push = push_rows, .step = FLAKE_STEP_AGGREGATE, .exprs = list_copy(aggregation->keys)};
	aggregation->source = (FlakeSource){.advance = next_groups, .load = load_result};
	aggregation->profile = profile;
	aggregation->scratch = AllocSetContextCreate(CurrentMemoryContext, "flake aggregate results",
												 ALLOCSET_DEFAULT_SIZES);
	aggregation->results = palloc(sizeof(FlakeAggregateResult) * list_length(aggrefs));
	foreach(cell, aggrefs)
		aggregation->results[foreach_current_index(cell)] =
			add_aggregate(aggregation, program, lfirst_node(Aggref, cell), memory);
	aggregation->groups =
		flake_groups_create(describe_keys(aggregation, keys, key_operators), list_length(keys),
							aggregation->accumulators, memory, profile);
	return aggregation;
}

/* Not positive unless the argument is a plain column. */
static AttrNumber
argument_column(const Aggref *aggregate)
{
	const Expr *argument = linitial_node(TargetEntry, aggregate->args)->expr;

	if (IsA(argument, RelabelType))
		argument = ((const RelabelType *) argument)->arg;
	if (!IsA(argument, Var))
		return InvalidAttrNumber;
	return ((const Var *) argument)->varattno;
}

/* False unless the argument is a plain column of which the partition has statistics. */
static bool
argument_chunk(const Aggref *aggregate, const FlakePartition *partition, FlakeChunkInfo *chunk)
{
	AttrNumber column = argument_column(aggregate);
	int index;

	if (partition->summary == NULL || column <= 0)
		return false;
	index = flake_summary_find(partition->summary, flake_column_id(column));
	if (index >= 0)
		flake_summary_chunk(partition->summary, index, chunk);
	return index >= 0;
}

static bool
can_summarize(const FlakeAccumulatorMethods *methods, const Aggref *aggregate,
			  const FlakePartition *partition)
{
	FlakeChunkInfo chunk;

	if (methods->summarize == NULL || aggregate->aggfilter != NULL)
		return false;
	return aggregate->args == NIL ||
		   (argument_chunk(aggregate, partition, &chunk) &&
			methods->can_summarize(&chunk, partition->visible_rows < partition->ref.rows));
}

bool
flake_metadata_may_answer(List *aggregates, const FlakePartition *partition)
{
	ListCell *cell;

	foreach(cell, aggregates)
	{
		const Aggref *aggregate = lfirst_node(Aggref, cell);

		if (!can_summarize(find_function(aggregate->aggfnoid)->methods, aggregate, partition))
			return false;
	}
	return true;
}

bool
flake_aggregation_can_summarize(const FlakeAggregation *aggregation,
								const FlakePartition *partition)
{
	ListCell *cell;

	if (aggregation->keys != NIL)
		return false;
	foreach(cell, aggregation->accumulators)
	{
		const FlakeAccumulator *accumulator = lfirst(cell);

		if (!can_summarize(accumulator->methods, accumulator->source, partition))
			return false;
	}
	return true;
}

List *
flake_aggregation_take_unproven(const FlakeAggregation *aggregation, Relation relation,
								List **partitions)
{
	List *unproven = NIL;
	ListCell *cell;

	foreach(cell, aggregation->accumulators)
	{
		const FlakeAccumulator *accumulator = lfirst(cell);

		if (accumulator->methods->summarizes_bound && *partitions != NIL)
			flake_find_witness(relation, argument_column(accumulator->source), accumulator->variant,
							   partitions, &unproven);
	}
	return unproven;
}

void
flake_aggregation_summarize(FlakeAggregation *aggregation, const FlakePartition *partition)
{
	FlakeGroup group = flake_groups_find(aggregation->groups, NULL, 1, NULL).groups[0];
	ListCell *cell;

	foreach(cell, aggregation->accumulators)
	{
		FlakeAccumulator *accumulator = lfirst(cell);
		FlakeChunkInfo chunk;
		bool has_chunk =
			accumulator->args != NIL && argument_chunk(accumulator->source, partition, &chunk);

		accumulator->methods->summarize(accumulator, group, partition->visible_rows,
										has_chunk ? &chunk : NULL);
	}
}
