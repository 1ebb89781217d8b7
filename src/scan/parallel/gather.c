/*
 * The Gather and Leader stages. Without workers, both just hand their input's rows on.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "src/scan/engine.h"
#include "src/scan/operator/relay.h"
#include "src/scan/operator/table_scan.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/parallel/gather.h"
#include "src/scan/parallel/prospects.h"
#include "src/scan/parallel/scan_lists.h"
#include "src/scan/parallel/team.h"

/*
 * A worker starts with cold caches, and the leader waits for it to exit. With a join, the leader
 * also waits for it to start, and each builds a table.
 */
#define SETUP_COSTS_PER_WORKER 4
#define SETUP_COSTS_WITH_JOIN 9

typedef struct Gathering
{
	FlakeRelay relay;
	List *stages;
	int workers; /* if its consumer has chosen them, or 0 */
	FlakeChannel *channel;
	bool own_rows_ended;
	FlakeArena *arena;

	sigjmp_buf *restart; /* while it could start again */
	int restart_workers;
	FlakeProspects prospects;
} Gathering;

FlakeStage *
flake_gather_above(FlakeStage *stage)
{
	while (stage->plan->kind != &flake_gather_kind)
	{
		if (stage->consumers == NIL)
			return NULL;
		stage = linitial(stage->consumers);
		if (stage->plan->kind == &flake_leader_kind)
			return NULL;
	}
	return stage;
}

int
flake_workers_for_work(const FlakeGatherPlan *plan, double work)
{
	double worker_cost =
		parallel_setup_cost * (plan->has_join ? SETUP_COSTS_WITH_JOIN : SETUP_COSTS_PER_WORKER);

	if (work <= 0)
		return 0;

	/* The estimate says little about such code, and a team cannot grow. */
	if (work >=
		worker_cost * (plan->costliest_edge == FLAKE_EDGE_TO_ANY_CODE ? 1 : plan->most_workers))
		return plan->most_workers;
	return (int) (work / worker_cost);
}

int
flake_workers_for(const FlakeGatherPlan *plan, double rows)
{
	return flake_workers_for_work(plan, rows * plan->cost_per_row);
}

static bool
workers_are_possible(const FlakeStage *stage)
{
	const FlakeGatherPlan *plan = (const FlakeGatherPlan *) stage->plan;

	return (!stage->may_stop || plan->may_run_ahead) &&
		   flake_workers_are_possible(plan->calls_user_code);
}

/* Prunes, and so learns how much work is left. */
static int
choose_workers(Gathering *gather)
{
	const FlakeGatherPlan *plan = (const FlakeGatherPlan *) gather->relay.base.plan;
	uint64 rows = 0;
	uint64 blocks = 0;
	ListCell *cell;

	foreach(cell, gather->stages)
	{
		FlakeStage *stage = lfirst(cell);

		flake_stage_prepare(stage);
		if (!flake_is_shared_scan(stage))
			continue;
		rows += flake_scan_list(stage)->rows;
		blocks += flake_scan_list(stage)->blocks;
	}

	/* Without an edge, a block is the least that a process can get. */
	return (int) Min((uint64) flake_workers_for(plan, (double) rows),
					 Max(plan->costliest_edge != FLAKE_NO_EDGE ? rows : blocks, 1) - 1);
}

int
flake_gather_choose_workers(FlakeStage *stage)
{
	return workers_are_possible(stage) ? choose_workers((Gathering *) stage) : 0;
}

void
flake_gather_set_workers(FlakeStage *stage, int workers)
{
	ListCell *cell;

	foreach(cell, ((Gathering *) stage)->stages)
		flake_stage_prepare(lfirst(cell));
	((Gathering *) stage)->workers = workers;
}

/* What they run may be unsafe in parallel mode, or want workers of its own. */
static void
drain_leader_stages(const Gathering *gather)
{
	ListCell *cell;

	foreach(cell, gather->stages)
	{
		FlakeStage *stage = lfirst(cell);

		if (stage->plan->kind != &flake_leader_kind || stage->state > FLAKE_STAGE_PREPARED)
			continue;
		flake_stage_open(linitial(stage->inputs), false);
		flake_relay_spool((FlakeRelay *) stage, flake_relay_advance);
		flake_stage_close(linitial(stage->inputs));
	}
}

static void
end_team(Gathering *gather)
{
	FlakeTeam *team = gather->relay.base.team;
	ListCell *cell;

	gather->relay.base.team = NULL;
	if (team != NULL)
		flake_team_finish(team);

	/* One that was drained need not have been opened. */
	foreach(cell, gather->stages)
	{
		if (((FlakeStage *) lfirst(cell))->plan->kind == &flake_leader_kind)
			flake_relay_close(lfirst(cell));
	}
}

/* Workers' batches go first, since a worker whose queue is full stands still. */
static int
advance_team(FlakeStage *stage)
{
	Gathering *gather = (Gathering *) stage;
	FlakeStage *input = linitial(stage->inputs);

	flake_arena_reset(gather->arena);
	for (;;)
	{
		uint64 steps = stage->engine->steps;
		FlakeString message;
		FlakeBatch *batch;

		if (flake_channel_receive(gather->channel, FLAKE_ANY_PROCESS, gather->own_rows_ended,
								  &message))
			return flake_relay_message(&gather->relay, message, gather->arena);
		if (gather->own_rows_ended)
		{
			end_team(gather);
			return 0;
		}
		if ((batch = flake_stage_poll(input)) != NULL)
			return flake_relay_batch(&gather->relay, input, batch);
		gather->own_rows_ended = !input->is_paused;
		if (gather->own_rows_ended)
			flake_stage_close(input);
		else
			flake_team_idle(stage->team, steps);
	}
}

static void
init_gather(FlakeStage *stage)
{
	((Gathering *) stage)->stages = flake_team_stages(stage);
}

/* A row source cannot be read twice, and the calls of a user's function might show. */
static bool
may_start_again(const Gathering *gather)
{
	const FlakeGatherPlan *plan = (const FlakeGatherPlan *) gather->relay.base.plan;
	ListCell *cell;

	foreach(cell, gather->stages)
	{
		const FlakeStage *stage = lfirst(cell);

		if (stage->plan->kind == &flake_leader_kind)
			return false;
	}
	return !plan->calls_user_code && !plan->is_volatile;
}

/* The Gather above if it could still start again, or NULL. */
static Gathering *
gather_on_trial(FlakeStage *stage)
{
	Gathering *gather = (Gathering *) flake_gather_above(stage);

	return gather != NULL && gather->restart != NULL ? gather : NULL;
}

static void
restart_if_worth(Gathering *gather, double work)
{
	gather->restart_workers =
		flake_workers_for_work((const FlakeGatherPlan *) gather->relay.base.plan, work);
	if (gather->restart_workers > 0)
		siglongjmp(*gather->restart, 1);
}

void
flake_gather_reconsider(FlakeStage *stage, double work)
{
	Gathering *gather = gather_on_trial(stage);

	if (gather != NULL && flake_skew_handling != FLAKE_SKEW_OFF)
		restart_if_worth(gather, work);
}

void
flake_gather_weigh_scan(FlakeStage *scan)
{
	Gathering *gather = gather_on_trial(scan);

	if (gather != NULL)
		restart_if_worth(gather, flake_prospects_weigh(&gather->prospects, scan));
}

/* Opens the input without a team. False if that was given up for one. */
static bool
open_on_trial(Gathering *gather)
{
	FlakeStage *stage = &gather->relay.base;
	sigjmp_buf restart;

	if (sigsetjmp(restart, 0) != 0)
	{
		gather->restart = NULL;
		MemoryContextSwitchTo(stage->context);
		return false;
	}
	gather->restart = &restart;
	flake_stage_open(linitial(stage->inputs), stage->may_stop);
	gather->restart = NULL;
	return true;
}

/* Returns how many workers to launch, or 0 once the input is open without any. */
static int
try_alone(Gathering *gather)
{
	FlakeCounters *before = palloc(sizeof(FlakeCounters) * list_length(gather->stages));
	int workers;
	ListCell *cell;

	for_each_from(cell, gather->stages, 1)
		before[foreach_current_index(cell)] = ((FlakeStage *) lfirst(cell))->counters;
	gather->prospects.scans = NIL;
	workers = choose_workers(gather);
	if (workers > 0 && !flake_prospects_find(&gather->prospects, gather->stages))
		return workers;
	if (open_on_trial(gather))
		return 0;
	flake_stage_close(linitial(gather->relay.base.inputs));
	for_each_from(cell, gather->stages, 1)
	{
		((FlakeStage *) lfirst(cell))->state = FLAKE_STAGE_IDLE;
		((FlakeStage *) lfirst(cell))->counters = before[foreach_current_index(cell)];
	}
	workers = choose_workers(gather);
	return Max(workers, gather->restart_workers);
}

static void
open_gather(FlakeStage *stage)
{
	Gathering *gather = (Gathering *) stage;
	int workers = gather->workers;

	gather->workers = 0;
	if (workers == 0 && workers_are_possible(stage))
	{
		if (!may_start_again(gather))
			workers = choose_workers(gather);
		else if ((workers = try_alone(gather)) == 0)
			return;
	}
	if (workers > 0)
	{
		drain_leader_stages(gather);
		stage->team = flake_team_launch(gather->stages, workers);
	}
	if (stage->team == NULL)
	{
		flake_stage_open(linitial(stage->inputs), stage->may_stop);
		return;
	}
	stage->counters.own[FLAKE_WORKERS_LAUNCHED] += stage->team->processes - 1;
	gather->channel = flake_channel_create(stage);
	gather->own_rows_ended = false;
	gather->arena = flake_arena_create(CurrentMemoryContext);
	flake_stage_open(linitial(stage->inputs), false);

	/* Parallel mode can stay on across returned rows only if the executor itself entered it. */
	if (!stage->engine->parent->state->es_use_parallel_mode)
		flake_relay_spool(&gather->relay, advance_team);
}

static int
advance_gather(FlakeStage *stage)
{
	return stage->team ? advance_team(stage) : flake_relay_advance(stage);
}

static void
close_gather(FlakeStage *stage)
{
	end_team((Gathering *) stage);
	flake_relay_close(stage);
}

const FlakePlanKind flake_gather_kind = {
	.streaming = FLAKE_STREAMS_ALL,
	.stage_size = sizeof(Gathering),
	.init = init_gather,
	.open = open_gather,
	.advance = advance_gather,
	.load = flake_relay_load,
	.close = close_gather,
};

/* In a worker it has no input. */
static void
open_leader(FlakeStage *stage)
{
	if (stage->inputs != NIL && ((FlakeRelay *) stage)->reader == NULL)
		flake_stage_open(linitial(stage->inputs), stage->may_stop);
}

static int
advance_leader(FlakeStage *stage)
{
	return stage->inputs != NIL ? flake_relay_advance(stage) : 0;
}

const FlakePlanKind flake_leader_kind = {
	.streaming = FLAKE_STREAMS_ALL,
	.stage_size = sizeof(FlakeRelay),
	.open = open_leader,
	.advance = advance_leader,
	.load = flake_relay_load,
	.close = flake_relay_close,
};
