/*
 * Workers that are launched late. The leader works in rounds: it stocks as many input rows as its
 * memory allows, since reading them may be unsafe in parallel mode, shares them out through the
 * edge, and sorts the results back by the ordinals of their rows.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"

#include "src/scan/engine.h"
#include "src/scan/operator/relay.h"
#include "src/scan/operator/wire.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/parallel/edge.h"
#include "src/scan/parallel/helpers.h"
#include "src/scan/parallel/team.h"
#include "src/scan/plan/costly.h"
#include "src/scan/sort/sorter.h"

/* The work that pays for a worker at the default parallel_setup_cost. */
#define TIME_PER_WORKER (25 * FLAKE_MILLISECOND)

/* The share of that which the leader spends alone, to be sure of the pace. */
#define TRIAL_SHARE 0.05

/* One slice may take this much longer for other reasons, such as compiling a function. */
#define LONGEST_STALL (100 * FLAKE_MILLISECOND)

/* Stocking, moving and sorting a value, in nanoseconds, with a margin. */
#define HANDLING_TIME_PER_VALUE 100.0

#define MOST_STOCK_BYTES ((Size) 16 * 1024 * 1024)

typedef struct HelpersPlan
{
	FlakePlan base;
	int most_workers;
} HelpersPlan;

typedef struct Helping
{
	FlakeRelay relay;
	FlakeStage *pipeline;
	FlakeEdge *edge;
	FlakeAccount stock;
	int most_launched;	 /* in a round of this execution */
	uint64 next_ordinal; /* for a result */

	MemoryContext round; /* NULL while the leader is alone */
	FlakeSorter *sorter;
	FlakeSource *sorted;
} Helping;

FlakePlan *
flake_plan_helpers(FlakePlan *pipeline, int most_workers)
{
	HelpersPlan *plan = flake_plan_over(&flake_helpers_kind, pipeline);

	plan->base.ordered = pipeline->ordered;
	plan->most_workers = most_workers;
	return &plan->base;
}

static void
init_helpers(FlakeStage *stage)
{
	Helping *self = (Helping *) stage;

	self->pipeline = linitial(stage->inputs);
	self->edge = flake_stage_input(self->pipeline, 0)->edge;
	self->stock = stage->account;
}

/* Deciding */

static double
time_per_worker(void)
{
	return TIME_PER_WORKER * parallel_setup_cost / DEFAULT_PARALLEL_SETUP_COST;
}

static bool
is_forced(const FlakeEdge *edge)
{
	return flake_skew_handling == FLAKE_SKEW_FORCE &&
		   (edge->stage->plan->edge == FLAKE_EDGE_TO_ANY_CODE || parallel_setup_cost == 0);
}

/* The latest rows show where a slow stretch begins, and the mean shows slow rows that lie apart. */
static double
time_per_row(const FlakeEdgeRun *run, uint64 longest_stall)
{
	uint64 time = run->consumer_time - Min(run->slowest_slice, longest_stall);

	return Max(run->pace.steady, (double) time / (double) Max(run->consumer_rows, 1));
}

/* Where the estimate has been passed, as many rows are expected as have come. */
static bool
wants_helpers(FlakeEdge *edge)
{
	const FlakeEdgeRun *run = &edge->run;
	const FlakeStage *consumer = linitial(edge->stage->consumers);
	double expected = edge->stage->plan->rows - (double) run->own_rows;
	double done = (double) flake_slicer_ordinal(&run->held);
	double rows = run->held.rows_left + Max(expected, done);
	double row_time = time_per_row(run, LONGEST_STALL);
	int values = edge->stage->target_count + consumer->target_count + 1;

	if (run->stock != NULL)
		return false;
	return is_forced(edge) ||
		   ((double) run->consumer_time >= time_per_worker() * TRIAL_SHARE &&
			row_time > HANDLING_TIME_PER_VALUE * values && row_time * rows > time_per_worker());
}

/* The cautious estimate has only just passed the mark for one, and a team cannot grow. */
static int
workers_for(const Helping *self, uint64 rows)
{
	double most = Min(((const HelpersPlan *) self->relay.base.plan)->most_workers, rows - 1);
	double work = time_per_row(&self->edge->run, 0) * (double) rows;

	if (is_forced(self->edge) || work >= time_per_worker() * most)
		return (int) most;
	return (int) (work / time_per_worker());
}

static void
open_helpers(FlakeStage *stage)
{
	Helping *self = (Helping *) stage;

	self->most_launched = 0;
	self->next_ordinal = 0;
	flake_stage_open(self->pipeline, stage->may_stop);
	if (stage->team != NULL || stage->may_stop || flake_skew_handling == FLAKE_SKEW_OFF ||
		!flake_workers_are_possible(flake_calls_user_code(self->pipeline->plan)))
		return;
	self->edge->run.is_active = true;
	self->edge->run.wants_helpers = wants_helpers;
}

/* A round */

/* The pipeline's targets and then an ordinal. A slice's results lie within its own ordinals. */
static const FlakeVector *
numbered_results(Helping *self, FlakeBatch *batch)
{
	const FlakeEdgeRun *run = &self->edge->run;
	int count = self->pipeline->target_count;
	FlakeVector *columns = flake_arena_array(batch->arena, FlakeVector, count + 1);
	int64 *ordinals = flake_arena_array(batch->arena, int64, batch->count);

	if (self->next_ordinal < run->handed_ordinal ||
		self->next_ordinal >= run->handed_ordinal + run->handed.rows)
		self->next_ordinal = run->handed_ordinal;
	for (int row = 0; row < batch->count; row++)
		ordinals[row] = (int64) self->next_ordinal++;
	for (int target = 0; target < count; target++)
		columns[target] = *flake_stage_target(self->pipeline, batch, target);
	columns[count] = (FlakeVector){.kind = FLAKE_INT, .ints = ordinals};
	return columns;
}

void
flake_helpers_work(FlakeStage *stage)
{
	Helping *self = (Helping *) stage;
	FlakeChannel *channel = flake_channel_create(stage);
	FlakeBatch *batch;

	flake_stage_open(self->pipeline, false);
	while ((batch = flake_stage_next(self->pipeline)) != NULL)
		flake_channel_send_rows(channel, 0, numbered_results(self, batch),
								self->pipeline->target_count + 1, batch->count, batch->arena);
	flake_channel_finish(channel);
}

static FlakeSorter *
create_sorter(Helping *self)
{
	int count = self->pipeline->target_count;
	FlakeType *types = palloc(sizeof(FlakeType) * (count + 1));

	memcpy(types, self->pipeline->target_types, sizeof(FlakeType) * count);
	types[count] = flake_type(INT8OID);
	return flake_sorter_by_ordinal(&self->relay.base.account, types, count + 1);
}

static void
receive_results(Helping *self, FlakeChannel *channel, bool wait, FlakeArena *arena)
{
	int column_count = self->pipeline->target_count + 1;
	FlakeString message;

	while (flake_channel_receive(channel, FLAKE_ANY_PROCESS, wait, &message))
	{
		FlakeVector *columns = flake_arena_array(arena, FlakeVector, column_count);

		flake_sorter_add(self->sorter, columns,
						 flake_wire_unpack(message, columns, column_count, arena));
		flake_arena_reset(arena);
	}
}

/* The pipeline must not see the end of the stock, since more rounds may follow. */
static void
collect_results(Helping *self, FlakeTeam *team)
{
	FlakeStage *stage = &self->relay.base;
	FlakeChannel *channel = flake_channel_create(stage);
	FlakeArena *arena = flake_arena_create(CurrentMemoryContext);

	self->edge->seat.leads_helpers = true;
	for (;;)
	{
		uint64 steps = stage->engine->steps;
		FlakeBatch *batch;

		receive_results(self, channel, false, arena);
		if ((batch = flake_stage_poll(self->pipeline)) != NULL)
			flake_sorter_add(self->sorter, numbered_results(self, batch), batch->count);
		else if (flake_board_is_over(&team->board, self->edge->seat.number))
			break;
		else
			flake_team_idle(team, steps);
	}
	receive_results(self, channel, true, arena);
}

/* In a worker the pipeline's input has no rows of its own. */
static const FlakePlan *
plan_for_helpers(const Helping *self)
{
	FlakePlan *top = memcpy(palloc(FLAKE_PLAN_BYTES), self->relay.base.plan, FLAKE_PLAN_BYTES);
	FlakePlan *pipeline = memcpy(palloc(FLAKE_PLAN_BYTES), self->pipeline->plan, FLAKE_PLAN_BYTES);
	FlakePlan *input = flake_plan_over(&flake_leader_kind, flake_plan_input(pipeline, 0));

	input->edge = flake_plan_input(pipeline, 0)->edge;
	pipeline->inputs = list_make1(input);
	top->inputs = list_make1(pipeline);
	return top;
}

static void
end_round(Helping *self)
{
	if (self->sorter != NULL)
		flake_sorter_end(self->sorter);
	if (self->round != NULL)
		MemoryContextDelete(self->round);
	self->round = NULL;
	self->sorter = NULL;
	self->sorted = NULL;
	flake_account_set(&self->relay.base.account, 0);
}

/* Without workers, the edge goes through its stock alone. */
static void
run_round(Helping *self)
{
	FlakeStage *stage = &self->relay.base;
	Size stock_bytes = Min(flake_account_allowance(&self->stock) / 4, MOST_STOCK_BYTES);
	int workers = workers_for(self, flake_edge_stock(self->edge, &self->stock, stock_bytes));
	MemoryContext caller;
	FlakeTeam *team;

	if (workers == 0)
		return;
	self->round = AllocSetContextCreate(stage->context, "flake round", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(self->round);
	team = flake_team_launch_for(flake_team_stages(stage), plan_for_helpers(self), workers);
	if (team != NULL)
	{
		stage->counters.own[FLAKE_HELPERS_LAUNCHED] +=
			Max(team->processes - 1 - self->most_launched, 0);
		self->most_launched = Max(self->most_launched, team->processes - 1);
		self->sorter = create_sorter(self);
		collect_results(self, team);
		flake_team_disband(team);
		self->sorted = flake_sorter_finish(self->sorter);
	}
	MemoryContextSwitchTo(caller);
	if (team == NULL)
		end_round(self);
}

static int
advance_helpers(FlakeStage *stage)
{
	Helping *self = (Helping *) stage;

	for (;;)
	{
		int count;

		if (self->sorted != NULL && self->sorted->advance(self->sorted))
			return self->sorted->count;
		if (self->sorted != NULL)
			end_round(self);
		if ((count = flake_relay_poll(stage)) != FLAKE_PAUSE || stage->team != NULL)
			return count;
		run_round(self);
	}
}

static FlakeVector
load_helped(FlakeStage *stage, int column, const FlakePosition *positions, int count,
			FlakeArena *arena)
{
	FlakeSource *sorted = ((Helping *) stage)->sorted;

	if (sorted == NULL)
		return flake_relay_load(stage, column, positions, count, arena);
	return sorted->load(sorted, (AttrNumber) column, positions, count, arena);
}

static void
close_helpers(FlakeStage *stage)
{
	end_round((Helping *) stage);
	flake_account_set(&((Helping *) stage)->stock, 0);
}

const FlakePlanKind flake_helpers_kind = {
	.streaming = FLAKE_STREAMS_ALL,
	.stage_size = sizeof(Helping),
	.init = init_helpers,
	.open = open_helpers,
	.advance = advance_helpers,
	.load = load_helped,
	.close = close_helpers,
};
