/*
 * The stage that repeats its input for each grouping set.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"

#include "src/base/datum.h"
#include "src/scan/aggregate/expand.h"
#include "src/scan/explain.h"
#include "src/scan/parallel/channel.h"

typedef struct Expansion
{
	FlakeStage stage;
	FlakeBatch *batch; /* NULL once the input has ended */
	int set;
} Expansion;

static void
open_stage(FlakeStage *stage)
{
	Expansion *self = (Expansion *) stage;

	flake_stage_open(flake_stage_input(stage, 0), false);
	self->batch = flake_stage_next(flake_stage_input(stage, 0));
	self->set = -1;
}

static int
advance(FlakeStage *stage)
{
	Expansion *self = (Expansion *) stage;
	const List *sets = ((const FlakeExpandPlan *) stage->plan)->set_keys;

	if (++self->set == list_length(sets) && self->batch != NULL)
	{
		self->batch = flake_stage_next(flake_stage_input(stage, 0));
		self->set = 0;
	}
	if (self->batch != NULL)
		return self->batch->count;
	while (self->set < list_length(sets) && list_nth(sets, self->set) != NIL)
		self->set++;
	return self->set < list_length(sets) && flake_own_process(stage) == 0;
}

static FlakeVector
load(FlakeStage *stage, int column, const FlakePosition *positions, int count, FlakeArena *arena)
{
	static const FlakeType label_type = {INT4OID, sizeof(int32), FLAKE_INT};
	Expansion *self = (Expansion *) stage;
	const FlakeExpandPlan *plan = (const FlakeExpandPlan *) stage->plan;
	FlakeStage *input = flake_stage_input(stage, 0);
	int label = column - input->target_count;

	if (label >= 0)
		return flake_vector_constant(
			&label_type, Int32GetDatum(list_nth_int(list_nth(plan->set_labels, self->set), label)),
			false, count, arena);
	if (self->batch == NULL ||
		(column < plan->key_count && !list_member_int(list_nth(plan->set_keys, self->set), column)))
		return flake_vector_constant(&input->target_types[column], 0, true, count, arena);
	return flake_vector_gather(flake_stage_target(input, self->batch, column), positions, count,
							   arena);
}

static void
explain_stage(FlakeExplain *explain, FlakeStage *stage)
{
	flake_explain_operator(explain, "Repeat for Grouping Sets", &stage->counters.source);
}

const FlakePlanKind flake_expand_kind = {
	.node_members = {offsetof(FlakeExpandPlan, set_keys), offsetof(FlakeExpandPlan, set_labels)},
	.streaming = FLAKE_STREAMS_FIRST,
	.row_cost = 0.1,
	.stage_size = sizeof(Expansion),
	.open = open_stage,
	.advance = advance,
	.load = load,
	.explain = explain_stage,
};
