/*
 * Push pipelines and their streaming operators.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/am/reader.h"
#include "src/scan/operator/pipeline.h"

/* With more than one row in so many hidden, decoding only the visible ones costs less. */
#define FEW_HIDDEN_SHARE 4

FlakePipeline *
flake_pipeline_create(FlakeSource *source, FlakeStep source_step, FlakeProgram *program,
					  FlakeProfile *profile)
{
	FlakePipeline *pipeline = palloc0(sizeof(FlakePipeline));

	pipeline->source = source;
	pipeline->source_step = source_step;
	pipeline->program = program;
	pipeline->profile = profile;
	pipeline->arena = flake_arena_create(CurrentMemoryContext);
	return pipeline;
}

/* One call on plain columns and constants, so that no row decides what else is evaluated. */
static bool
is_plain_condition(const FlakeExpr *condition)
{
	ListCell *cell;

	if (condition->is_volatile ||
		!(IsA(condition->source, OpExpr) || IsA(condition->source, ScalarArrayOpExpr)))
		return false;
	foreach(cell, condition->args)
	{
		const FlakeExpr *arg = lfirst(cell);

		if (!arg->is_constant && arg->column <= 0)
			return false;
	}
	return true;
}

void
flake_pipeline_append(FlakePipeline *pipeline, FlakeOperator *last)
{
	FlakeOperator **link = &pipeline->first;

	while (*link != NULL)
		link = &(*link)->next;
	*link = last;
	last->pipeline = pipeline;
	if (last->step == FLAKE_STEP_FILTER && is_plain_condition(linitial(last->exprs)))
		pipeline->early_condition = linitial(last->exprs);
}

FlakeOperator *
flake_pipeline_find(const FlakePipeline *pipeline, FlakeStep step)
{
	FlakeOperator *found = pipeline->first;

	while (found != NULL && found->step != step)
		found = found->next;
	return found;
}

void
flake_pipeline_reset(FlakePipeline *pipeline)
{
	pipeline->rows_left = 0;

	/* A volatile program cannot redo a batch that turns out too large, so it feels its way. */
	pipeline->batch_limit = pipeline->program->has_volatile ? 1 : FLAKE_BATCH_ROWS;
	flake_program_reset(pipeline->program);
}

static bool
push(FlakeOperator *to, FlakeStep from, FlakeBatch *batch)
{
	FlakeProfile *profile = to->pipeline->profile;
	FlakeStep caller = flake_profile_switch(profile, to->step);
	bool accepted = to->push(to, batch);

	if (accepted)
		profile->counters.rows[from] += batch->count;
	flake_profile_switch(profile, caller);
	return accepted;
}

bool
flake_operator_emit(FlakeOperator *self, FlakeBatch *batch)
{
	return push(self->next, self->step, batch);
}

static FlakeBatch *
create_batch(FlakePipeline *pipeline, const FlakePosition *positions, int count)
{
	return flake_batch_create(pipeline->source, positions, count,
							  list_length(pipeline->program->nodes), pipeline->arena);
}

/*
 * A whole block decodes faster than most of one. So the first condition is tried on all its rows,
 * with nothing that could fail, and the hidden ones are dropped from those that meet it.
 */
static FlakeBatch *
filter_whole_block(FlakePipeline *pipeline)
{
	FlakeProgram *program = pipeline->program;
	FlakeStep caller = flake_profile_switch(pipeline->profile, FLAKE_STEP_FILTER);
	FlakeBatch *batch = create_batch(pipeline, NULL, pipeline->source->stored_rows);
	const uint64 *hidden = pipeline->source->hidden;
	bool was_speculative = program->speculative;
	FlakePosition *positions;
	int selected;
	int count = 0;

	program->speculative = true;
	selected = flake_select(pipeline->early_condition, batch, &positions);
	program->speculative = was_speculative;
	for (int index = 0; index < selected; index++)
	{
		uint32 position = positions[index];

		positions[count] = (FlakePosition) position;
		count += (int) (~hidden[position / 64] >> (position % 64) & 1);
	}
	flake_profile_switch(pipeline->profile, caller);
	if (selected < 0)
		return NULL;
	pipeline->proven |= 1;
	return flake_batch_narrow(batch, positions, count);
}

static bool
may_filter_whole_block(const FlakePipeline *pipeline, int count)
{
	const FlakeSource *source = pipeline->source;

	return source->hidden != NULL && pipeline->early_condition != NULL && !(source->proven & 1) &&
		   count == source->count &&
		   (source->stored_rows - count) * FEW_HIDDEN_SHARE <= source->stored_rows;
}

/* Of the block's next "count" visible rows. It may lack those that fail the first condition. */
static FlakeBatch *
next_batch(FlakePipeline *pipeline, int count)
{
	FlakeSource *source = pipeline->source;
	int first = source->count - pipeline->rows_left;
	const FlakePosition *positions = NULL;
	FlakeBatch *batch;

	flake_arena_reset(pipeline->arena);
	pipeline->program->produced = 0;
	pipeline->program->batches++;
	pipeline->proven = source->proven;
	source->visible = NULL;
	if (may_filter_whole_block(pipeline, count) && (batch = filter_whole_block(pipeline)) != NULL)
		return batch;

	if (source->hidden != NULL)
		flake_block_visible_rows(source->stored_rows, source->hidden, 0, pipeline->arena,
								 &positions);
	source->visible = positions;
	if (count < source->count)
	{
		FlakePosition *part = flake_positions_alloc(pipeline->arena, count);

		for (int index = 0; index < count; index++)
			part[index] = (FlakePosition) flake_position(positions, first + index);
		positions = part;
	}
	return create_batch(pipeline, positions, count);
}

static bool
advance(FlakePipeline *pipeline)
{
	FlakeStep caller = flake_profile_switch(pipeline->profile, pipeline->source_step);
	bool found = pipeline->source->advance(pipeline->source);

	flake_profile_switch(pipeline->profile, caller);
	pipeline->rows_left = found ? pipeline->source->count : 0;
	return found;
}

FlakeProgress
flake_pipeline_step(FlakePipeline *pipeline)
{
	FlakeBatch *batch;
	bool accepted;
	int count;

	CHECK_FOR_INTERRUPTS();
	if (pipeline->rows_left == 0 && !advance(pipeline))
		return FLAKE_FINISHED;

	count = Min(pipeline->rows_left, pipeline->batch_limit);
	batch = pipeline->declined = next_batch(pipeline, count);
	pipeline->conditions_met = 0;
	accepted = batch->count == 0 || push(pipeline->first, pipeline->source_step, batch);
	if (pipeline->program->produced > FLAKE_MOST_PRODUCED_BYTES)
		pipeline->batch_limit = (count + 3) / 4;
	else if (pipeline->program->produced < FLAKE_MOST_PRODUCED_BYTES / 4)
		pipeline->batch_limit = Min(pipeline->batch_limit * 2, FLAKE_BATCH_ROWS);

	/* Its results were too large. The next step takes fewer of the same rows. */
	if (!accepted && !pipeline->program->speculative)
		return FLAKE_PUSHED;
	pipeline->rows_left -= count;

	/* push() has counted the rows that it got, if they were accepted. */
	pipeline->profile->counters.rows[pipeline->source_step] +=
		count - (accepted ? batch->count : 0);
	return accepted ? FLAKE_PUSHED : FLAKE_DECLINED;
}

static bool
push_filter(FlakeOperator *self, FlakeBatch *batch)
{
	FlakePipeline *pipeline = self->pipeline;
	uint64 proven = pipeline->proven;
	ListCell *cell;

	foreach(cell, self->exprs)
	{
		if (!(proven & 1))
		{
			FlakePosition *positions;
			int count = flake_select(lfirst(cell), batch, &positions);

			if (count <= 0)
				return count == 0;
			batch = pipeline->declined = flake_batch_narrow(batch, positions, count);
		}
		pipeline->conditions_met++;
		proven >>= 1;
	}
	return flake_operator_emit(self, batch);
}

FlakeOperator *
flake_filter_create(List *conditions, FlakeStep step)
{
	FlakeOperator *filter = palloc(sizeof(FlakeOperator));

	*filter = (FlakeOperator){.push = push_filter, .step = step, .exprs = conditions};
	return filter;
}

/* Plain columns cannot fail, so they wait until an operator further on wants them. */
static bool
push_project(FlakeOperator *self, FlakeBatch *batch)
{
	ListCell *cell;

	foreach(cell, self->exprs)
	{
		FlakeExpr *target = lfirst(cell);

		if (target->column == InvalidAttrNumber && flake_evaluate(target, batch) == NULL)
			return false;
	}
	return flake_operator_emit(self, batch);
}

FlakeOperator *
flake_project_create(List *targets)
{
	FlakeOperator *project = palloc(sizeof(FlakeOperator));

	*project = (FlakeOperator){.push = push_project, .step = FLAKE_STEP_PROJECT, .exprs = targets};
	return project;
}

static bool
push_output(FlakeOperator *self, FlakeBatch *batch)
{
	FlakeOutlet *output = (FlakeOutlet *) self;
	ListCell *cell;

	foreach(cell, self->exprs)
		output->columns[foreach_current_index(cell)] = *flake_evaluate(lfirst(cell), batch);
	output->count = batch->count;
	return true;
}

FlakeOutlet *
flake_outlet_create(List *targets)
{
	FlakeOutlet *output = palloc0(sizeof(FlakeOutlet));

	output->base =
		(FlakeOperator){.push = push_output, .step = FLAKE_STEP_OUTPUT, .exprs = targets};
	output->columns = palloc(sizeof(FlakeVector) * list_length(targets));
	return output;
}
