/*
 * A run knows only its attempts. Each task's definition is read when its turn comes.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "src/anchor/supervision.h"
#include "src/service/detached/statement.h"
#include "src/service/task/advance.h"
#include "src/service/task/orphans.h"
#include "src/service/task/state.h"

#define FIRST_BACKOFF_MS 500
#define MOST_DOUBLINGS 7

typedef struct Step
{
	const FlakeRun *run;
	List *attempts;
	TimestampTz now;
} Step;

static void
give_up(void)
{
	ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg("a task is in use")));
}

void
flake_task_lock_or_give_up(Oid id, LOCKMODE mode)
{
	if (!flake_task_try_lock(id, mode))
		give_up();
}

/* The last attempt of the task in this run, or NULL. */
static const FlakeAttempt *
last_attempt(const Step *step, const FlakeTask *task)
{
	for (int index = list_length(step->attempts) - 1; index >= 0; index--)
	{
		const FlakeAttempt *attempt = list_nth(step->attempts, index);

		if (flake_task_key_names(&attempt->task, task))
			return attempt;
	}
	return NULL;
}

static void
add_attempt(Step *step, const FlakeTask *task, int number, TimestampTz due_at)
{
	FlakeAttempt *attempt = palloc(sizeof(FlakeAttempt));

	*attempt = (FlakeAttempt){.run_id = step->run->id,
							  .position = list_length(step->attempts),
							  .task = flake_task_key(task),
							  .number = number,
							  .scheduled_at = step->run->scheduled_at};
	if (task->problem == NULL)
		attempt->statement_id = flake_attempt_submit(task, due_at);
	else
	{
		attempt->outcome = FLAKE_OUTCOME_FAILED;
		attempt->finished_at = step->now;
		attempt->error_code = ERRCODE_INVALID_OBJECT_DEFINITION;
		attempt->reason = task->problem;
	}
	flake_attempt_insert(attempt);
	step->attempts = lappend(step->attempts, attempt);
}

/* What follows an attempt */

static bool
has_succeeded(const Step *step, Oid id)
{
	ListCell *cell;

	foreach(cell, step->attempts)
	{
		const FlakeAttempt *attempt = lfirst(cell);

		if (attempt->outcome == FLAKE_OUTCOME_SUCCEEDED && flake_task_locate(&attempt->task) == id)
			return true;
	}
	return false;
}

static bool
has_its_turn(const Step *step, const FlakeTask *task)
{
	ListCell *cell;

	if (task == NULL || task->parents == NIL || task->owner != step->run->root.owner ||
		last_attempt(step, task) != NULL || !flake_task_state_read(task).is_resumed)
		return false;
	foreach(cell, task->parents)
	{
		if (!has_succeeded(step, lfirst_oid(cell)))
			return false;
	}
	return true;
}

/* With the lock, either we see that a task has been dropped, or its DROP sees our attempt. */
static void
start_children(Step *step, const FlakeAttempt *parent)
{
	Oid id = flake_task_locate(&parent->task);
	ListCell *cell;

	if (!OidIsValid(id))
		return;
	foreach(cell, flake_task_dependents(id))
	{
		const FlakeTask *child;

		flake_task_lock_or_give_up(lfirst_oid(cell), AccessShareLock);
		child = flake_task_read(lfirst_oid(cell));
		if (has_its_turn(step, child))
			add_attempt(step, child, 1, step->now);
	}
}

static void
retry(Step *step, const FlakeAttempt *failed)
{
	int backoff = FIRST_BACKOFF_MS << Min(failed->number - 1, MOST_DOUBLINGS);
	const FlakeTask *root = flake_task_of(&step->run->root);
	const FlakeTask *task;

	flake_task_lock_or_give_up(flake_task_locate(&failed->task), AccessShareLock);
	task = flake_task_of(&failed->task);
	if (task != NULL && root != NULL && root->problem == NULL &&
		failed->number <= (task->retries > 0 ? task->retries : root->retries))
		add_attempt(step, task, failed->number + 1,
					TimestampTzPlusMilliseconds(step->now, backoff));
}

static FlakeOutcome
outcome_of(const FlakeStatement *statement)
{
	if (statement->state == FLAKE_SUCCEEDED)
		return statement->is_skipped ? FLAKE_OUTCOME_SKIPPED : FLAKE_OUTCOME_SUCCEEDED;
	return statement->state == FLAKE_CANCELLED ? FLAKE_OUTCOME_CANCELLED : FLAKE_OUTCOME_FAILED;
}

static void
settle_if_ended(Step *step, FlakeAttempt *attempt)
{
	FlakeStatement statement;

	flake_attempt_stop_if_orphaned(attempt, false);

	/* Nobody knows what it did, so it must not run again. */
	if (!flake_statement_peek(attempt->statement_id, &statement))
		statement = (FlakeStatement){.state = FLAKE_FAILED,
									 .has_committed = true,
									 .finished_at = step->now,
									 .error_code = ERRCODE_UNDEFINED_OBJECT,
									 .error = "the record of its statement has expired"};
	if (!flake_statement_is_final(&statement))
		return;
	attempt->outcome = outcome_of(&statement);
	attempt->started_at = statement.started_at;
	attempt->finished_at = statement.finished_at;
	attempt->error_code = statement.error_code;
	attempt->reason = statement.error;
	flake_attempt_write_outcome(attempt);

	if (attempt->outcome == FLAKE_OUTCOME_SUCCEEDED)
		start_children(step, attempt);
	else if (attempt->outcome == FLAKE_OUTCOME_FAILED && !statement.has_committed)
		retry(step, attempt);
}

/* The end of a run */

static bool
was_retried(const Step *step, const FlakeAttempt *attempt)
{
	const FlakeTask *task = flake_task_of(&attempt->task);

	return task != NULL && last_attempt(step, task) != attempt;
}

/* One that was cancelled, or whose root was skipped, is neither a failure nor a success. */
static FlakeOutcome
outcome_of_run(const Step *step)
{
	FlakeOutcome outcome = FLAKE_OUTCOME_SKIPPED;
	ListCell *cell;

	foreach(cell, step->attempts)
	{
		const FlakeAttempt *attempt = lfirst(cell);

		if (attempt->outcome == FLAKE_OUTCOME_FAILED && !was_retried(step, attempt))
			return FLAKE_OUTCOME_FAILED;
		if (attempt->outcome == FLAKE_OUTCOME_CANCELLED ||
			(attempt->outcome == FLAKE_OUTCOME_SUCCEEDED && outcome != FLAKE_OUTCOME_CANCELLED))
			outcome = attempt->outcome;
	}
	return outcome;
}

static void
count_failures(const FlakeTaskKey *key, FlakeOutcome outcome)
{
	const FlakeTask *root = flake_task_of(key);
	FlakeTaskState state;

	if (root == NULL ||
		!(outcome == FLAKE_OUTCOME_FAILED ||
		  (outcome == FLAKE_OUTCOME_SUCCEEDED && flake_task_state_read(root).failures > 0)))
		return;
	flake_task_lock_or_give_up(root->id, FLAKE_TASK_LOCK);
	if ((root = flake_task_of(key)) == NULL)
		return;
	state = flake_task_state_read(root);
	state.failures = outcome == FLAKE_OUTCOME_FAILED ? Min(state.failures, INT_MAX - 1) + 1 : 0;
	if (state.is_resumed && root->suspend_after > 0 && state.failures >= root->suspend_after)
	{
		flake_task_state_suspend(&state);
		ereport(WARNING, (errmsg("task %s is suspended after %d failed runs in a row", root->name,
								 state.failures),
						  errhint("The view flake.task_history has the errors.")));
	}
	flake_task_state_write(root, &state);
}

static void
end_run(const Step *step)
{
	ListCell *cell;

	count_failures(&step->run->root, outcome_of_run(step));
	foreach(cell, step->attempts)
	{
		FlakeAttempt *attempt = lfirst(cell);

		attempt->run_ended_at = step->now;
		flake_attempt_write_run_end(attempt);
	}
	flake_run_delete(step->run);
}

/* Its start, if it had to wait */

static bool
is_next_in_line(const FlakeRun *run)
{
	const FlakeTask *root = flake_task_of(&run->root);
	List *runs = root != NULL ? flake_runs_of(root) : NIL;
	ListCell *cell;

	foreach(cell, runs)
	{
		if (!((const FlakeRun *) lfirst(cell))->is_waiting)
			return false;
	}
	return runs == NIL || ((const FlakeRun *) linitial(runs))->id == run->id;
}

static void
end_waiting(const Step *step)
{
	FlakeRun run = *step->run;
	FlakeHeld anchor;

	if (!flake_held_try_lock(run.id))
		give_up();
	if (flake_held_read(run.id, &anchor) && anchor.due_at == DT_NOEND)
	{
		flake_held_take(&anchor);
		flake_held_transfer(step->now);
	}
	run.is_waiting = false;
	flake_run_write(&run);
}

void
flake_run_advance(const FlakeRun *run)
{
	Step step = {run, flake_attempts(run->id), flake_service_now()};
	bool has_ended = true;

	/* The list grows meanwhile. */
	for (int index = 0; index < list_length(step.attempts); index++)
	{
		FlakeAttempt *attempt = list_nth(step.attempts, index);

		if (attempt->outcome == FLAKE_OUTCOME_OPEN)
			settle_if_ended(&step, attempt);
		has_ended &= attempt->outcome != FLAKE_OUTCOME_OPEN;
	}
	if (has_ended)
		end_run(&step);
	else if (run->is_waiting && is_next_in_line(run))
		end_waiting(&step);
}
