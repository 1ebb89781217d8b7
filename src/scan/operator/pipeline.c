/*
 * Push pipelines and their streaming operators.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/scan/operator/pipeline.h"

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

void
flake_pipeline_append(FlakePipeline *pipeline, FlakeOperator *last)
{
	FlakeOperator **link = &pipeline->first;

	while (*link != NULL)
		link = &(*link)->next;
	*link = last;
	last->pipeline = pipeline;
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
next_batch(FlakePipeline *pipeline)
{
	FlakeSource *source = pipeline->source;
	int first = source->count - pipeline->rows_left;
	int count = Min(pipeline->rows_left, pipeline->batch_limit);
	const FlakePosition *positions = source->positions;

	flake_arena_reset(pipeline->arena);
	if (count < source->count)
	{
		FlakePosition *part = flake_positions_alloc(pipeline->arena, count);

		for (int index = 0; index < count; index++)
			part[index] = (FlakePosition) flake_position(positions, first + index);
		positions = part;
	}
	pipeline->program->produced = 0;
	pipeline->program->batches++;
	return flake_batch_create(source, positions, count, list_length(pipeline->program->nodes),
							  pipeline->arena);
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

	CHECK_FOR_INTERRUPTS();
	if (pipeline->rows_left == 0 && !advance(pipeline))
		return FLAKE_FINISHED;

	batch = pipeline->declined = next_batch(pipeline);
	pipeline->conditions_met = 0;
	accepted = push(pipeline->first, pipeline->source_step, batch);
	if (pipeline->program->produced > FLAKE_MOST_PRODUCED_BYTES)
		pipeline->batch_limit = (batch->count + 3) / 4;
	else if (pipeline->program->produced < FLAKE_MOST_PRODUCED_BYTES / 4)
		pipeline->batch_limit = Min(pipeline->batch_limit * 2, FLAKE_BATCH_ROWS);

	/* Its results were too large. The next step takes fewer of the same rows. */
	if (!accepted && !pipeline->program->speculative)
		return FLAKE_PUSHED;
	pipeline->rows_left -= batch->count;
	if (accepted)
		return FLAKE_PUSHED;
	pipeline->profile->counters.rows[pipeline->source_step] += batch->count;
	return FLAKE_DECLINED;
}

static bool
push_filter(FlakeOperator *self, FlakeBatch *batch)
{
	FlakePipeline *pipeline = self->pipeline;
	uint64 proven = batch->source->proven;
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
