/*
 * A round looks only at the runs that have not ended and the ticks that are due. Each has its own
 * transaction, so one that fails or is locked holds up no other.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "src/anchor/counter.h"
#include "src/anchor/supervision.h"
#include "src/base/settings.h"
#include "src/service/supervisor.h"
#include "src/service/task/advance.h"
#include "src/service/task/scheduler.h"
#include "src/service/task/state.h"

/* Usually the exit of a runner wakes the supervisor sooner. */
#define POLL_MS 500

/* Nothing tells us when the database allows connections again. */
#define CLOSED_POLL_MS 10000

static void
record_tick_without_run(const FlakeTask *root, TimestampTz tick, FlakeOutcome outcome,
						const char *reason)
{
	TimestampTz now = flake_service_now();

	flake_attempt_insert(&(FlakeAttempt){
		.run_id = flake_next_id(),
		.task = flake_task_key(root),
		.number = 1,
		.scheduled_at = tick,
		.outcome = outcome,
		.finished_at = now,
		.error_code = outcome == FLAKE_OUTCOME_FAILED ? ERRCODE_INVALID_OBJECT_DEFINITION : 0,
		.reason = reason,
		.run_ended_at = now});
}

/* The next tick is one after now, so all that were missed run once. */
static void
fire(const void *argument)
{
	const FlakeTaskState *listed = argument;
	Oid id = flake_task_locate(&listed->key);
	TimestampTz now = flake_service_now();
	const FlakeTask *root;
	FlakeTaskState state;
	TimestampTz tick;

	flake_task_lock_or_give_up(OidIsValid(id) ? id : listed->key.procedure, FLAKE_TASK_LOCK);
	if ((root = flake_task_of(&listed->key)) == NULL)
	{
		flake_task_state_delete(listed);
		return;
	}
	state = flake_task_state_read(root);
	if ((tick = state.next_run_at) > now)
		return;

	/* The first two are for a procedure that was replaced by hand. */
	if (root->problem != NULL)
	{
		record_tick_without_run(root, tick, FLAKE_OUTCOME_FAILED, root->problem);
		flake_task_state_suspend(&state);
		ereport(WARNING, (errmsg("task %s is suspended: %s", root->name, root->problem)));
	}
	else if (root->schedule_text == NULL)
		state.next_run_at = DT_NOEND;
	else
	{
		if (flake_runs_of(root) == NIL)
			flake_run_start(root, tick, false);
		else
			record_tick_without_run(root, tick, FLAKE_OUTCOME_SKIPPED,
									"the previous run had not ended");
		state.next_run_at = flake_schedule_next(&root->schedule, tick, now);
	}
	flake_task_state_write(root, &state);
}

static TimestampTz
fire_ticks(void)
{
	TimestampTz now = flake_service_now();
	TimestampTz next = flake_task_earliest_due();
	ListCell *cell;

	if (next > now)
		return next;
	if (!flake_supervisor_database_is_open())
		return TimestampTzPlusMilliseconds(now, CLOSED_POLL_MS);
	foreach(cell, flake_task_states_due(now))
		flake_supervisor_try(fire, lfirst(cell));

	/* What is still due is locked or not committed. COMMIT PREPARED would wake nobody. */
	next = flake_task_earliest_due();
	return next > now ? next : TimestampTzPlusMilliseconds(now, POLL_MS);
}

static void
advance(const void *run)
{
	flake_run_advance(run);
}

TimestampTz
flake_schedule_tasks(void)
{
	TimestampTz next;
	TimestampTz poll;
	ListCell *cell;

	/* First, so that a tick is not skipped for a run that is over. */
	foreach(cell, flake_runs())
		flake_supervisor_try(advance, lfirst(cell));

	/* Otherwise they would fire only while something else happened to keep the supervisor alive. */
	next = flake_is_preloaded ? fire_ticks() : DT_NOEND;
	poll = TimestampTzPlusMilliseconds(flake_service_now(), POLL_MS);
	return flake_runs() != NIL ? Min(next, poll) : next;
}
