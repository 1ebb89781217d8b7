/*
 * flake.resume_task(), suspend_task() and execute_task().
 */
#include "postgres.h"

#include "miscadmin.h"
#include "tcop/utility.h"

#include "src/anchor/counter.h"
#include "src/anchor/supervision.h"
#include "src/base/arguments.h"
#include "src/base/compat.h"
#include "src/base/settings.h"
#include "src/service/detached/statement.h"
#include "src/service/task/arguments.h"
#include "src/service/task/run.h"
#include "src/service/task/state.h"

#define MOST_WAITING_RUNS 100

static FlakeTask *
open_argument(FunctionCallInfo fcinfo, const char *function)
{
	flake_refuse_null(fcinfo, 0, "task");
	PreventCommandIfReadOnly(function);
	return flake_task_open(PG_GETARG_OID(0));
}

static void
check_runnable(const FlakeTask *task)
{
	flake_check_scheduler(GetUserId());
	flake_check_scheduler(task->owner);
	if (task->problem != NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
						errmsg("task %s cannot run: %s", task->name, task->problem),
						task->hint != NULL ? errhint("%s", task->hint) : 0));
}

static void
resume(HTAB *nodes, const FlakeTask *task)
{
	FlakeTaskState state = flake_task_state_read(task);
	TimestampTz now = flake_service_now();

	check_runnable(task);
	flake_task_refuse_misplaced(flake_graph_node(nodes, task->id, NoLock));
	if (task->schedule_text != NULL && !flake_is_preloaded)
		ereport(WARNING,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("the schedule of task %s does not fire, since flake is not preloaded",
						task->name),
				 errhint("Add flake to shared_preload_libraries and restart the server, or call "
						 "flake.execute_task().")));
	if (task->schedule_text != NULL && state.next_run_at == DT_NOEND)
	{
		state.next_run_at = flake_schedule_next(&task->schedule, now, now);
		if (flake_is_preloaded)
			flake_supervision_wake_at_commit();
	}
	else if (state.is_resumed)
		return;
	state.is_resumed = true;
	state.failures = 0;
	flake_task_state_write(task, &state);
}

FLAKE_SQL_FUNCTION(flake_resume_task);

Datum
flake_resume_task(PG_FUNCTION_ARGS)
{
	const FlakeTask *task = open_argument(fcinfo, "flake.resume_task()");
	HTAB *nodes = flake_graph_begin();
	ListCell *cell;

	flake_refuse_null(fcinfo, 1, "recursive");
	resume(nodes, task);
	if (!PG_GETARG_BOOL(1))
		PG_RETURN_VOID();
	foreach(cell, list_delete_first(flake_graph_below(task->id)))
	{
		if (flake_task_read(lfirst_oid(cell)) != NULL)
			resume(nodes, flake_task_open(lfirst_oid(cell)));
	}
	PG_RETURN_VOID();
}

FLAKE_SQL_FUNCTION(flake_suspend_task);

Datum
flake_suspend_task(PG_FUNCTION_ARGS)
{
	const FlakeTask *task = open_argument(fcinfo, "flake.suspend_task()");
	FlakeTaskState state = flake_task_state_read(task);

	if (state.is_resumed)
	{
		flake_task_state_suspend(&state);
		flake_task_state_write(task, &state);
	}
	PG_RETURN_VOID();
}

static void
mention_suspended_child(const FlakeTask *root)
{
	ListCell *cell;

	foreach(cell, list_delete_first(flake_graph_below(root->id)))
	{
		const FlakeTask *task = flake_task_read(lfirst_oid(cell));

		if (task != NULL && !flake_task_state_read(task).is_resumed)
		{
			ereport(NOTICE, (errmsg("task %s is suspended, and will not run", task->name),
							 errhint("Call flake.resume_task() for it.")));
			return;
		}
	}
}

FLAKE_SQL_FUNCTION(flake_execute_task);

Datum
flake_execute_task(PG_FUNCTION_ARGS)
{
	const FlakeTask *task = open_argument(fcinfo, "flake.execute_task()");
	List *runs = flake_runs_of(task);
	uint64 id;

	check_runnable(task);
	if (task->parents != NIL)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("task %s is not the root of its graph", task->name),
						errhint("Execute the root, or run this one alone with CALL.")));
	if (list_length(runs) > MOST_WAITING_RUNS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("%d runs of task %s are already waiting", MOST_WAITING_RUNS, task->name),
				 errhint("Wait for them, or stop them with flake.cancel().")));
	mention_suspended_child(task);
	id = flake_run_start(task, flake_service_now(), runs != NIL);
	flake_flush_ids();
	PG_RETURN_INT64(id);
}
