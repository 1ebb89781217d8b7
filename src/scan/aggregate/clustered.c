/*
 * The stage that groups rows which come one group after the other. It keeps their order, and holds
 * only a few groups at a time.
 */
#include "postgres.h"

#include "src/base/settings.h"
#include "src/scan/aggregate/common.h"
#include "src/scan/aggregate/groups.h"
#include "src/scan/aggregate/arg_sorter.h"
#include "src/scan/operator/pipeline.h"
#include "src/scan/parallel/channel.h"

/* The most groups that are started at a time, since an ordered-set aggregate's state is large. */
#define MOST_NEW_GROUPS 128

typedef struct ClusteredAggregate
{
	FlakeStage stage;
	FlakeProgram *program;
	List *direct_args; /* for each aggregate, a list of FlakeExpr */

	FlakeGroups *groups; /* NULL between executions */
	FlakeParcel pending; /* the rows of the input's batch that are not yet grouped */
	bool input_ended;
	FlakeRows block;
	FlakeGroup batch[MOST_NEW_GROUPS];
} ClusteredAggregate;

static void
init(FlakeStage *stage)
{
	ClusteredAggregate *self = (ClusteredAggregate *) stage;
	const FlakeAggregatePlan *plan = (const FlakeAggregatePlan *) stage->plan;
	ListCell *cell;

	flake_aggregate_check_privileges(plan);
	self->program = flake_stage_program(stage, plan->base.columns);
	foreach(cell, plan->aggregates)
	{
		List *args = IsA(lfirst(cell), Aggref) ? lfirst_node(Aggref, cell)->aggdirectargs : NIL;

		self->direct_args = lappend(self->direct_args, flake_compile_list(self->program, args));
	}
}

static void
open_stage(FlakeStage *stage)
{
	ClusteredAggregate *self = (ClusteredAggregate *) stage;

	self->groups = flake_groups_create(stage, 0);
	self->pending.count = 0;
	self->block.count = 0;
	self->input_ended = false;
	flake_program_reset(self->program);
	flake_stage_open(flake_stage_input(stage, 0), stage->may_stop && !self->groups->is_single);
}

static bool
has_pending_rows(ClusteredAggregate *self)
{
	FlakeStage *input = flake_stage_input(&self->stage, 0);
	FlakeBatch *batch;

	if (self->pending.count > 0 || self->input_ended)
		return !self->input_ended;
	batch = flake_stage_next(input);
	self->input_ended = batch == NULL;
	if (batch != NULL)
		self->pending = flake_groups_input(self->groups, input, batch);
	return batch != NULL;
}

static void
take_rows(ClusteredAggregate *self, int count)
{
	FlakeParcel *pending = &self->pending;
	FlakeParcel first = {FLAKE_INPUT_ROWS, pending->columns, count, pending->arena};
	int column_count = self->groups->layouts[FLAKE_INPUT_ROWS].column_count;
	FlakeVector *rest = flake_arena_array(pending->arena, FlakeVector, column_count);

	if (count == 0)
		return;
	flake_groups_update(self->groups, flake_groups_find(self->groups, first), first);
	for (int index = 0; index < column_count; index++)
		rest[index] = flake_vector_slice(&pending->columns[index], count);
	pending->columns = rest;
	pending->count -= count;
}

/* Reads up to the first row of another group. */
static void
complete_last_group(ClusteredAggregate *self)
{
	const FlakeParcel *pending = &self->pending;

	while (has_pending_rows(self))
	{
		int count = self->groups->is_single ? pending->count : Min(pending->count, MOST_NEW_GROUPS);
		int continuing = flake_group_table_continuing(self->groups->table, pending->columns, count,
													  pending->arena);

		take_rows(self, continuing);
		if (continuing < count)
			break;
	}
}

static void
drain_sorters(const FlakeGroups *groups)
{
	ListCell *cell;

	foreach(cell, groups->accumulators)
	{
		const FlakeAccumulator *accumulator = lfirst(cell);

		if (accumulator->sorter != NULL)
			flake_arg_sorter_drain(accumulator->sorter);
	}
}

static int
advance(FlakeStage *stage)
{
	ClusteredAggregate *self = (ClusteredAggregate *) stage;
	FlakeGroups *groups = self->groups;
	FlakeGroupCursor cursor = {0};

	/* A later group's rows could raise an error that nobody would have met. */
	int most = stage->may_stop ? 1 : Min(MOST_NEW_GROUPS, flake_batch_rows);

	if (self->block.count > 0)
		flake_groups_clear(groups, true);
	if (!groups->is_single && has_pending_rows(self))
		take_rows(self, Min(self->pending.count, most));
	complete_last_group(self);
	drain_sorters(groups);
	flake_account_set(&stage->account, flake_groups_memory(groups));
	if (groups->is_single && flake_own_process(stage) != 0)
		return 0;
	self->block = (FlakeRows){
		self->batch, flake_group_table_next(groups->table, &cursor, self->batch, MOST_NEW_GROUPS)};
	flake_finish_fallible_aggregates(stage, self->block.count);
	return self->block.count;
}

static FlakeVector
load(FlakeStage *stage, int column, const FlakePosition *positions, int count, FlakeArena *arena)
{
	ClusteredAggregate *self = (ClusteredAggregate *) stage;
	int aggregate = column - list_length(self->groups->plan->operators);
	bool is_aggregate = aggregate >= 0 && aggregate < list_length(self->direct_args);
	List *exprs = is_aggregate ? list_nth(self->direct_args, aggregate) : NIL;
	FlakeVector *direct_args = flake_arena_array(arena, FlakeVector, list_length(exprs));
	FlakeRows rows = {self->block.groups, self->block.count, arena};
	ListCell *cell;

	foreach(cell, exprs)
	{
		FlakeBatch *batch = flake_batch_create(&stage->source, positions, count,
											   list_length(self->program->nodes), arena);
		const FlakeVector *vector;

		self->program->produced = 0;
		if ((vector = flake_evaluate(lfirst(cell), batch)) == NULL)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("direct argument of an ordered-set aggregate is too large"),
					errhint("Set flake.engine to \"off\" for this query."));
		direct_args[foreach_current_index(cell)] = *vector;
	}
	return flake_groups_column(self->groups, column, flake_rows_narrow(rows, positions, count),
							   direct_args);
}

static void
close_stage(FlakeStage *stage)
{
	ClusteredAggregate *self = (ClusteredAggregate *) stage;
	FlakeGroups *groups = self->groups;

	self->groups = NULL;
	if (groups != NULL)
		flake_groups_end(groups);
}

static void
explain_stage(FlakeExplain *explain, FlakeStage *stage)
{
	flake_aggregate_explain(explain, stage, "Group Aggregate");
}

const FlakePlanKind flake_clustered_aggregate_kind = {
	FLAKE_AGGREGATE_MEMBERS,
	.streaming = FLAKE_STREAMS_FIRST,
	.row_cost = 2.0,
	.stage_size = sizeof(ClusteredAggregate),
	.init = init,
	.open = open_stage,
	.advance = advance,
	.load = load,
	.close = close_stage,
	.explain = explain_stage,
};
