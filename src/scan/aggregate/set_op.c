/*
 * The stage that finishes INTERSECT and EXCEPT.
 */
#include "postgres.h"

#include "src/base/settings.h"
#include "src/scan/aggregate/set_op.h"
#include "src/scan/explain.h"

typedef struct SetOpPlan
{
	FlakePlan base;
	SetOpCmd command;
} SetOpPlan;

typedef struct SetOpStage
{
	FlakeStage stage;
	FlakeBatch *batch; /* NULL before the first */
	const FlakeVector *counts;
	int row;
	int64 copies_made; /* of that row */
	FlakePosition block[FLAKE_BATCH_ROWS];
} SetOpStage;

FlakePlan *
flake_plan_set_op(FlakePlan *groups, SetOpCmd command, double rows)
{
	SetOpPlan *plan = flake_plan_over(&flake_set_op_kind, groups);

	plan->command = command;
	plan->base.rows = rows;
	return &plan->base;
}

static int64
copies(SetOpCmd command, int64 left, int64 right)
{
	switch (command)
	{
		case SETOPCMD_INTERSECT:
			return left > 0 && right > 0;
		case SETOPCMD_INTERSECT_ALL:
			return Min(left, right);
		case SETOPCMD_EXCEPT:
			return left > 0 && right == 0;
		default:
			return Max(left - right, 0);
	}
}

static void
open_stage(FlakeStage *stage)
{
	((SetOpStage *) stage)->batch = NULL;
	flake_stage_open(flake_stage_input(stage, 0), stage->may_stop);
}

static int
fill_block(SetOpStage *self)
{
	SetOpCmd command = ((const SetOpPlan *) self->stage.plan)->command;
	int count = 0;

	for (; self->row < self->batch->count; self->row++, self->copies_made = 0)
	{
		int64 wanted =
			copies(command, self->counts[0].ints[self->row], self->counts[1].ints[self->row]);

		for (; self->copies_made < wanted; self->copies_made++)
		{
			if (count == flake_batch_rows)
				return count;
			self->block[count++] = (FlakePosition) self->row;
		}
	}
	return count;
}

static int
advance(FlakeStage *stage)
{
	SetOpStage *self = (SetOpStage *) stage;
	FlakeStage *input = flake_stage_input(stage, 0);
	int count = self->batch != NULL ? fill_block(self) : 0;

	while (count == 0 && (self->batch = flake_stage_next(input)) != NULL)
	{
		self->counts = flake_stage_targets(input, self->batch, input->target_count - 2, 2);
		self->row = 0;
		self->copies_made = 0;
		count = fill_block(self);
	}
	return count;
}

static FlakeVector
load(FlakeStage *stage, int column, const FlakePosition *positions, int count, FlakeArena *arena)
{
	SetOpStage *self = (SetOpStage *) stage;
	FlakeVector vector = *flake_stage_target(flake_stage_input(stage, 0), self->batch, column);

	/* A constant vector would not be gathered, and may have too few lanes. */
	vector.constant = false;
	return flake_vector_gather(
		&vector, flake_positions_compose(self->block, positions, count, arena), count, arena);
}

static void
explain_stage(FlakeExplain *explain, FlakeStage *stage)
{
	static const char *const names[] = {[SETOPCMD_INTERSECT] = "Intersect",
										[SETOPCMD_INTERSECT_ALL] = "Intersect All",
										[SETOPCMD_EXCEPT] = "Except",
										[SETOPCMD_EXCEPT_ALL] = "Except All"};

	flake_explain_operator(explain, names[((const SetOpPlan *) stage->plan)->command],
						   &stage->counters.source);
}

static int
trace(const FlakePlan *plan, int column, int input)
{
	return column;
}

const FlakePlanKind flake_set_op_kind = {
	.streaming = FLAKE_STREAMS_FIRST,
	.row_cost = 0.1,
	.stage_size = sizeof(SetOpStage),
	.open = open_stage,
	.advance = advance,
	.load = load,
	.explain = explain_stage,
	.trace = trace,
};
