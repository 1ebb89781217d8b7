/*
 * Clearing away after tasks that are gone.
 */
#include "postgres.h"

#include "commands/event_trigger.h"
#include "miscadmin.h"

#include "src/base/compat.h"
#include "src/service/detached/statement.h"
#include "src/service/task/orphans.h"
#include "src/service/task/state.h"

/* The row may be newer than our caches, until whoever wrote it has let go of the lock. */
static bool
is_gone(const FlakeTaskKey *key)
{
	return !OidIsValid(flake_task_locate(key)) &&
		   flake_task_try_lock(key->procedure, FLAKE_TASK_LOCK) &&
		   !OidIsValid(flake_task_locate(key));
}

static const char *
fate_of(const FlakeTaskKey *key)
{
	if (key->database != MyDatabaseId)
		return "the run belongs to the database that this one is a copy of";
	return OidIsValid(flake_task_owner(key->procedure)) ? "the task's owner has changed"
														: "the task has been dropped";
}

void
flake_attempt_stop_if_orphaned(const FlakeAttempt *attempt, bool may_wait)
{
	/* A task may drop itself. */
	if (attempt->statement_id == flake_held_statement() || !is_gone(&attempt->task))
		return;
	if (may_wait)
		flake_held_lock(attempt->statement_id);
	else if (!flake_held_try_lock(attempt->statement_id))
		return;
	flake_statement_stop(attempt->statement_id, FLAKE_CANCELLED, ERRCODE_QUERY_CANCELED,
						 fate_of(&attempt->task));
}

FLAKE_SQL_FUNCTION(flake_after_task_ddl);

/* In the transaction of the DROP, so that a run cannot commit after it. */
Datum
flake_after_task_ddl(PG_FUNCTION_ARGS)
{
	ListCell *cell;
	ListCell *attempt;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("function \"after_task_ddl\" can only be called as an event trigger")));
	if (IsBinaryUpgrade || !OidIsValid(flake_extension_schema()))
		PG_RETURN_VOID();
	foreach(cell, flake_task_states_due(DT_NOEND))
	{
		const FlakeTaskState *state = lfirst(cell);

		if (is_gone(&state->key))
			flake_task_state_delete(state);
	}
	foreach(cell, flake_runs())
	{
		foreach(attempt, flake_attempts(((const FlakeRun *) lfirst(cell))->id))
		{
			if (((const FlakeAttempt *) lfirst(attempt))->outcome == FLAKE_OUTCOME_OPEN)
				flake_attempt_stop_if_orphaned(lfirst(attempt), true);
		}
	}
	PG_RETURN_VOID();
}
