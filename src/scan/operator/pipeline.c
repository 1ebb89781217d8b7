/*
 * Takes a source's blocks through run-time filters, conditions and targets.
 *
 * A batch runs ahead of its consumer. Where that may stop at any row, the pipeline is speculative:
 * it does only what cannot fail, and goes through a batch that needs more one row for each call. So
 * an error comes exactly when heap would raise it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/am/reader.h"
#include "src/base/settings.h"
#include "src/scan/engine.h"
#include "src/scan/operator/pipeline.h"
#include "src/scan/prune/condition_order.h"
#include "src/scan/prune/sieve.h"

/* With more than one row in so many hidden, decoding only the visible ones costs less. */
#define FEW_HIDDEN_SHARE 4

struct FlakePipeline
{
	FlakeStage *stage;
	FlakeEngine *engine;
	FlakeSource *source;
	FlakeProgram *program;
	List *conditions;
	FlakeConditionOrder *order; /* or NULL */
	List *computed_targets;		/* plain columns cannot fail, so they wait until they are wanted */
	FlakeSieves *sieves;
	FlakeCounters *counters;
	FlakeArena *arena;
	FlakeArena *row_arena;
	bool speculative;

	/* The source's block goes in several batches if its results are too large for one. */
	int rows_left;
	int batch_limit;

	uint64 plain_conditions; /* a bit for each that may be tried on hidden rows */
	uint64 proven;			 /* as in the source, for the current batch */

	FlakeBatch *declined; /* the rows still in play, while they go one by one */
	int conditions_met;
	int next_row;
};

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

FlakePipeline *
flake_pipeline_create(FlakeStage *stage, FlakeSource *source, FlakeProgram *program,
					  List *conditions, List *targets, FlakeSieves *sieves, FlakeCounters *counters)
{
	FlakePipeline *pipeline = palloc(sizeof(FlakePipeline));
	ListCell *cell;

	*pipeline = (FlakePipeline){.stage = stage,
								.engine = stage->engine,
								.source = source,
								.program = program,
								.conditions = conditions,
								.order = flake_condition_order_create(stage),
								.sieves = sieves,
								.counters = counters,
								.arena = flake_arena_create(CurrentMemoryContext),
								.row_arena = flake_arena_create(CurrentMemoryContext)};
	foreach(cell, targets)
	{
		if (((FlakeExpr *) lfirst(cell))->column == InvalidAttrNumber)
			pipeline->computed_targets = lappend(pipeline->computed_targets, lfirst(cell));
	}
	for (int number = 0; number < Min(list_length(conditions), FLAKE_ORDERED_CONDITIONS); number++)
		pipeline->plain_conditions |= (uint64) is_plain_condition(list_nth(conditions, number))
									  << number;
	return pipeline;
}

void
flake_pipeline_open(FlakePipeline *pipeline, bool may_stop)
{
	FlakeProgram *program = pipeline->program;
	bool alternates = pipeline->engine->alternates_calls ||
					  (pipeline->engine->calls_reach_top && pipeline->stage->team == NULL);

	pipeline->rows_left = 0;
	pipeline->declined = NULL;
	pipeline->speculative = may_stop || (program->has_volatile && alternates);

	/* A volatile program cannot redo a batch that turns out too large, so it feels its way. */
	pipeline->batch_limit = program->has_volatile ? 1 : flake_batch_rows;
	flake_program_reset(program);
}

int
flake_pipeline_first_condition(const FlakePipeline *pipeline)
{
	return flake_condition_at(pipeline->order, 0);
}

void
flake_pipeline_close(FlakePipeline *pipeline)
{
	pipeline->rows_left = 0;
	pipeline->declined = NULL;
	flake_arena_free(pipeline->arena);
	flake_arena_free(pipeline->row_arena);
}

static void
charge(const FlakePipeline *pipeline, FlakeMeter *meter)
{
	flake_clock_switch(&pipeline->engine->clock, meter);
}

static FlakeBatch *
create_batch(FlakePipeline *pipeline, const FlakePosition *positions, int count, FlakeArena *arena)
{
	return flake_batch_create(pipeline->source, positions, count,
							  list_length(pipeline->program->nodes), arena);
}

static bool
is_proven(const FlakePipeline *pipeline, int number)
{
	return number < 64 && (pipeline->proven >> number & 1);
}

/* Applies the condition whose turn it is, and the next too if they make a range. Moves "turn". */
static bool
apply_condition(FlakePipeline *pipeline, FlakeBatch **batch, int *turn)
{
	int number = flake_condition_at(pipeline->order, *turn);
	int next = flake_condition_at(pipeline->order, *turn + 1);
	FlakeExpr *condition = list_nth(pipeline->conditions, number);
	FlakePosition *positions;
	bool took_both = false;
	int count = -1;

	if (*turn + 1 < list_length(pipeline->conditions) && !is_proven(pipeline, next))
	{
		count = flake_select_between(condition, list_nth(pipeline->conditions, next), *batch,
									 &positions);
		took_both = count >= 0;
	}
	if (!took_both && (count = flake_select(condition, *batch, &positions)) < 0)
		return false;
	flake_condition_passed(pipeline->order, number, *batch, count);
	*batch = count > 0 ? flake_batch_narrow(*batch, positions, count) : NULL;
	if (took_both && count > 0)
		flake_condition_passed(pipeline->order, next, *batch, count);
	*turn += 1 + took_both;
	return true;
}

static FlakeBatch *
drop_hidden_rows(FlakeBatch *batch)
{
	const uint64 *hidden = batch->source->hidden;
	const FlakePosition *stored = batch->positions;
	FlakePosition *kept = flake_positions_alloc(batch->arena, batch->count);
	int selected = batch->count;
	int count = 0;

	for (int row = 0; row < selected; row++)
	{
		uint32 position = flake_position(stored, row);

		kept[count] = (FlakePosition) row;
		count += (int) (~hidden[position / 64] >> (position % 64) & 1);
	}
	return flake_batch_narrow(batch, kept, count);
}

/*
 * A whole block decodes faster than most of one. So the first condition is tried on all its rows,
 * with nothing that could fail, and the hidden ones are dropped from those that meet it.
 */
static FlakeBatch *
filter_whole_block(FlakePipeline *pipeline)
{
	FlakeBatch *whole =
		create_batch(pipeline, NULL, pipeline->source->stored_rows, pipeline->arena);
	FlakeBatch *batch = whole;
	int turns = 0;

	charge(pipeline, &pipeline->counters->filter);
	pipeline->program->speculative = true;
	if (!apply_condition(pipeline, &batch, &turns))
		return NULL;
	for (int turn = 0; turn < turns; turn++)
		pipeline->proven |= UINT64CONST(1) << flake_condition_at(pipeline->order, turn);
	return batch != NULL ? drop_hidden_rows(batch)
						 : flake_batch_narrow(whole, flake_positions_alloc(whole->arena, 0), 0);
}

static bool
may_filter_whole_block(const FlakePipeline *pipeline, int count)
{
	const FlakeSource *source = pipeline->source;

	return source->hidden != NULL &&
		   ((pipeline->plain_conditions & ~source->proven) >>
				flake_pipeline_first_condition(pipeline) &
			1) &&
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
	return create_batch(pipeline, positions, count, pipeline->arena);
}

static bool
sift(FlakePipeline *pipeline, FlakeBatch **batch, bool before_conditions)
{
	if (pipeline->sieves == NULL)
		return true;
	charge(pipeline, &pipeline->counters->sieve);
	*batch = flake_sieves_apply(pipeline->sieves, *batch, before_conditions);
	return *batch != NULL;
}

/*
 * Applies the conditions from "*met" on, and evaluates the targets. False if an expression declines
 * the batch. Leaves the rows still in play in "*batch", or NULL.
 */
static bool
evaluate(FlakePipeline *pipeline, FlakeBatch **batch, int *met)
{
	FlakeCounters *counters = pipeline->counters;
	int filtered;
	ListCell *cell;

	if (pipeline->conditions != NIL)
		charge(pipeline, &counters->filter);
	while (*met < list_length(pipeline->conditions))
	{
		if (is_proven(pipeline, flake_condition_at(pipeline->order, *met)))
			++*met;
		else if (!apply_condition(pipeline, batch, met))
			return false;
		else if (*batch == NULL)
			return true;
	}
	filtered = (*batch)->count;
	if (sift(pipeline, batch, false))
	{
		if (pipeline->computed_targets != NIL)
			charge(pipeline, &counters->project);
		foreach(cell, pipeline->computed_targets)
		{
			if (flake_evaluate(lfirst(cell), *batch) == NULL)
				return false;
		}
		counters->sieve.rows += (*batch)->count;
		counters->project.rows += (*batch)->count;
	}
	counters->filter.rows += filtered;
	return true;
}

/* Decoding a column for all rows at once costs far less than for each alone. */
static void
go_row_by_row(FlakePipeline *pipeline, FlakeBatch *batch)
{
	ListCell *cell;

	foreach(cell, pipeline->program->nodes)
	{
		if (((FlakeExpr *) lfirst(cell))->column != InvalidAttrNumber)
			flake_evaluate(lfirst(cell), batch);
	}
	pipeline->declined = batch;
	pipeline->next_row = 0;
}

static FlakeBatch *
try_next_row(FlakePipeline *pipeline)
{
	FlakeBatch *declined = pipeline->declined;
	int met = pipeline->conditions_met;
	FlakePosition *row;
	FlakeBatch *batch;

	flake_arena_reset(pipeline->row_arena);
	row = flake_positions_alloc(pipeline->row_arena, 1);
	*row = (FlakePosition) pipeline->next_row++;
	batch = create_batch(pipeline,
						 flake_positions_compose(declined->positions, row, 1, pipeline->row_arena),
						 1, pipeline->row_arena);
	batch->parent = declined;
	batch->parent_positions = row;
	if (pipeline->next_row == declined->count)
		pipeline->declined = NULL;

	pipeline->counters->rows_deferred++;
	pipeline->program->produced = 0;
	pipeline->program->speculative = false;
	if (!evaluate(pipeline, &batch, &met))
		elog(ERROR, "flake expression declined a single row");
	return batch;
}

static FlakeBatch *
try_next_batch(FlakePipeline *pipeline)
{
	FlakeProgram *program = pipeline->program;
	int count = Min(pipeline->rows_left, pipeline->batch_limit);
	FlakeBatch *batch = next_batch(pipeline, count);
	bool accepted = true;

	program->speculative = pipeline->speculative;
	pipeline->conditions_met = 0;
	flake_condition_order_review(pipeline->order, count);
	if (batch->count == 0)
		batch = NULL;
	else if (sift(pipeline, &batch, true))
		accepted = evaluate(pipeline, &batch, &pipeline->conditions_met);
	if (program->produced > FLAKE_MOST_PRODUCED_BYTES)
		pipeline->batch_limit = (count + 3) / 4;
	else if (program->produced < FLAKE_MOST_PRODUCED_BYTES / 4)
		pipeline->batch_limit = Min(pipeline->batch_limit * 2, flake_batch_rows);

	/* Its results were too large. The next try takes fewer of the same rows. */
	if (!accepted && !pipeline->speculative)
		return NULL;
	pipeline->rows_left -= count;
	pipeline->counters->source.rows += count;
	if (!accepted)
		go_row_by_row(pipeline, batch);
	return accepted ? batch : NULL;
}

FlakeBatch *
flake_pipeline_next(FlakePipeline *pipeline)
{
	FlakeMeter *caller = flake_clock_switch(&pipeline->engine->clock, &pipeline->counters->source);
	FlakeBatch *batch = NULL;

	while (batch == NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (pipeline->declined != NULL)
			batch = try_next_row(pipeline);
		else if (pipeline->rows_left > 0)
			batch = try_next_batch(pipeline);
		else if (pipeline->source->advance(pipeline->source))
			pipeline->rows_left = pipeline->source->count;
		else
			break;
	}
	charge(pipeline, caller);
	return batch;
}
