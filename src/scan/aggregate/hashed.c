/*
 * The stage that groups by hashing. A set whose keys another one has too is not given the input,
 * but rolled up from that one's groups as they are put out.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/scan/aggregate/common.h"
#include "src/scan/aggregate/grouping.h"
#include "src/scan/aggregate/metadata.h"
#include "src/scan/aggregate/partitions.h"
#include "src/scan/explain.h"
#include "src/scan/memory/parts.h"
#include "src/scan/operator/table_scan.h"

typedef struct Set
{
	FlakeGroups *groups;
	FlakeGrouping *grouping;
	struct Set *source; /* the one that it is rolled up from, or NULL */
	List *coarser;		/* those that are rolled up from it */
} Set;

typedef struct HashAggregate
{
	FlakeStage stage;
	List *sets; /* those with more keys first; NIL between executions */
	int current;
	FlakeRows block;
} HashAggregate;

static int
compare_sets(const ListCell *left, const ListCell *right)
{
	const FlakeGroups *first = ((const Set *) lfirst(left))->groups;
	const FlakeGroups *second = ((const Set *) lfirst(right))->groups;

	return first->key_count != second->key_count ? second->key_count - first->key_count
												 : first->set - second->set;
}

static void
create_sets(HashAggregate *self)
{
	const FlakeAggregatePlan *plan = (const FlakeAggregatePlan *) self->stage.plan;
	MemoryContext caller = MemoryContextSwitchTo(self->stage.context);

	for (int index = list_length(self->sets); index < flake_set_count(plan); index++)
	{
		Set *set = palloc0(sizeof(Set));

		set->groups = flake_groups_create(&self->stage, index);
		self->sets = lappend(self->sets, set);
	}
	list_sort(self->sets, compare_sets);
	MemoryContextSwitchTo(caller);
}

static List *
summarize(void *state, Relation relation, List *partitions)
{
	HashAggregate *self = state;

	create_sets(self);
	return flake_summarize_partitions(((Set *) linitial(self->sets))->groups,
									  flake_plan_input(self->stage.plan, 0), relation, partitions);
}

/* A replicated plan's workers would miss what the leader has summarized. */
static void
init(FlakeStage *stage)
{
	const FlakeAggregatePlan *plan = (const FlakeAggregatePlan *) stage->plan;
	FlakeStage *input = flake_stage_input(stage, 0);

	flake_aggregate_check_privileges(plan);
	if (plan->operators == NIL && flake_set_count(plan) == 1 && !plan->base.replicated &&
		input->plan->kind == &flake_scan_kind)
		flake_scan_set_summarizer(input, summarize, stage);
}

static bool
can_roll_up(const FlakeGroups *finer, const FlakeGroups *coarser)
{
	const List *aggregates = finer->plan->set_aggregates;
	ListCell *cell;

	foreach(cell, coarser->keys)
	{
		if (!list_member_int(finer->keys, lfirst_int(cell)))
			return false;
	}
	return equal(list_nth(aggregates, finer->set), list_nth(aggregates, coarser->set));
}

/* The one with the fewest keys. */
static void
choose_source(HashAggregate *self, int index)
{
	Set *set = list_nth(self->sets, index);

	CHECK_FOR_INTERRUPTS();
	while (set->source == NULL && --index >= 0)
	{
		Set *finer = list_nth(self->sets, index);

		if (can_roll_up(finer->groups, set->groups))
		{
			set->source = finer;
			finer->coarser = lappend(finer->coarser, set);
		}
	}
}

static void
add_input(const Set *set, FlakeParcel parcel)
{
	FlakeParts parts = {parcel.columns, set->groups->layouts[parcel.form].column_count,
						parcel.count, parcel.arena};

	while (flake_parts_next(&parts))
		flake_grouping_add(set->grouping,
						   (FlakeParcel){parcel.form, parts.columns, parts.count, parcel.arena});
}

static void
open_stage(FlakeStage *stage)
{
	HashAggregate *self = (HashAggregate *) stage;
	FlakeStage *input = flake_stage_input(stage, 0);
	FlakeBatch *batch;
	ListCell *cell;

	create_sets(self);
	foreach(cell, self->sets)
	{
		Set *set = lfirst(cell);

		set->grouping = flake_grouping_create(stage, set->groups);
		if (flake_grouping_may_combine(set->grouping))
			choose_source(self, foreach_current_index(cell));
	}
	flake_stage_open(input, false);
	while ((batch = flake_stage_next(input)) != NULL)
	{
		foreach(cell, self->sets)
		{
			Set *set = lfirst(cell);

			if (set->source == NULL)
				add_input(set, flake_groups_input(set->groups, input, batch));
		}
	}
	flake_stage_close(input);
	self->current = 0;
	flake_grouping_finish(((Set *) linitial(self->sets))->grouping);
}

static void
roll_up(const Set *set, FlakeRows rows)
{
	FlakeParcel parcel = flake_groups_export(set->groups, rows);
	ListCell *cell;

	foreach(cell, set->coarser)
	{
		const Set *coarser = lfirst(cell);

		flake_grouping_add(coarser->grouping,
						   flake_groups_coarsen(set->groups, coarser->groups, parcel));
	}
}

static int
advance(FlakeStage *stage)
{
	HashAggregate *self = (HashAggregate *) stage;
	Set *set = list_nth(self->sets, self->current);

	while ((self->block = flake_grouping_next(set->grouping)).count == 0)
	{
		if (++self->current == list_length(self->sets))
			return 0;
		set = list_nth(self->sets, self->current);
		flake_grouping_finish(set->grouping);
	}
	if (set->coarser != NIL)
		roll_up(set, self->block);
	if (!stage->may_stop)
		flake_finish_fallible_aggregates(stage, self->block.count);
	return self->block.count;
}

static FlakeVector
load(FlakeStage *stage, int column, const FlakePosition *positions, int count, FlakeArena *arena)
{
	HashAggregate *self = (HashAggregate *) stage;
	Set *set = list_nth(self->sets, self->current);
	FlakeRows rows = {self->block.groups, self->block.count, arena};

	return flake_groups_column(set->groups, column, flake_rows_narrow(rows, positions, count),
							   NULL);
}

static void
close_stage(FlakeStage *stage)
{
	HashAggregate *self = (HashAggregate *) stage;
	List *sets = self->sets;
	ListCell *cell;

	self->sets = NIL;
	foreach(cell, sets)
	{
		Set *set = lfirst(cell);

		if (set->grouping != NULL)
			flake_grouping_end(set->grouping);
		flake_groups_end(set->groups);
	}
}

/* An execution may have been prepared and never opened. */
static void
prepare(FlakeStage *stage)
{
	((HashAggregate *) stage)->sets = NIL;
}

static void
explain_stage(FlakeExplain *explain, FlakeStage *stage)
{
	flake_aggregate_explain(explain, stage, "Hash Aggregate");
	if (((const FlakeAggregatePlan *) stage->plan)->operators == NIL)
		return;
	flake_explain_unless_zero(explain, "Rows Partitioned",
							  stage->counters.own[FLAKE_ROWS_PARTITIONED]);
	flake_explain_unless_zero(explain, "Rows Exchanged", stage->counters.own[FLAKE_ROWS_SENT]);
	flake_explain_memory(explain, stage);
}

const FlakePlanKind flake_aggregate_kind = {
	FLAKE_AGGREGATE_MEMBERS,
	.streaming = FLAKE_STREAMS_NONE,
	.row_cost = 1.0,
	.stage_size = sizeof(HashAggregate),
	.init = init,
	.prepare = prepare,
	.open = open_stage,
	.advance = advance,
	.load = load,
	.close = close_stage,
	.explain = explain_stage,
};
