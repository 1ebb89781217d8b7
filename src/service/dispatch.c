/*
 * The supervisor never waits for a statement's lock. What it cannot do now it finds again in its
 * next round, and so does its successor: all that it must know is in the anchor table.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/am/upkeep/worker.h"
#include "src/anchor/fault.h"
#include "src/anchor/instance.h"
#include "src/anchor/recovery.h"
#include "src/anchor/stats.h"
#include "src/anchor/supervision.h"
#include "src/base/settings.h"
#include "src/base/tables.h"
#include "src/scan/warehouse/detached.h"
#include "src/service/agenda.h"
#include "src/service/detached/queueing.h"
#include "src/service/detached/runner.h"
#include "src/service/dispatch.h"
#include "src/service/supervisor.h"

/* After it has found a lock taken, or no worker free. */
#define AGAIN_MS 100

/* A death is no sign that the next attempt would come too early. */
#define MOST_BACKOFF_AFTER_DEATH_MS 1000

/* A command can catch a cancellation. If it is still there after this time, it is terminated. */
#define PATIENCE_MS 2000

/* A runner that this supervisor has started, until it is seen to have confirmed. */
typedef struct Launch
{
	uint64 statement_id;
	uint64 instance_id;
	BackgroundWorkerHandle *handle;
	bool has_warehouse;
} Launch;

typedef struct Round
{
	TimestampTz now;
	TimestampTz next;
	bool is_starved;
	List *startable; /* anchors */
} Round;

/* In TopMemoryContext. */
static List *launches;
static List *running; /* anchors */
static Round current;

static void
try_again_soon(void)
{
	current.next = Min(current.next, TimestampTzPlusMilliseconds(current.now, AGAIN_MS));
}

/* False if the lock is taken, or the anchor is no longer as it was listed. */
static bool
lock_unchanged(const FlakeHeld *listed)
{
	FlakeHeld anchor;

	if (!flake_held_try_lock(listed->statement_id))
	{
		try_again_soon();
		return false;
	}
	return flake_held_read(listed->statement_id, &anchor) &&
		   anchor.instance_id == listed->instance_id && anchor.pid == listed->pid;
}

static void
stop(const FlakeHeld *anchor, int error_code, const char *error)
{
	if (lock_unchanged(anchor))
		flake_statement_stop(anchor->statement_id, FLAKE_FAILED, error_code, error);
}

/* As the owner for this transaction: hands the statement on, or else finalizes it. */
static void
retry_lost_statement(uint64 statement_id, bool had_begun)
{
	FlakeStatement statement;

	if (flake_statement_read(statement_id, &statement))
	{
		statement.attempt += !had_begun;
		if (flake_statement_requeue(&statement, ERRCODE_ADMIN_SHUTDOWN,
									had_begun ? "the statement's worker was lost"
											  : "the statement's worker could not start"))
		{
			int backoff = flake_statement_backoff(&statement);

			flake_held_transfer(TimestampTzPlusMilliseconds(
				flake_service_now(), Min(backoff, MOST_BACKOFF_AFTER_DEATH_MS)));
			flake_anchor_count(FLAKE_TRANSFERS, 1);
			return;
		}
	}
	flake_statement_flush(statement_id);
}

static bool
is_statement(const FlakeHeld *anchor)
{
	return anchor->work == FLAKE_WORK_DETACHED || anchor->work == FLAKE_WORK_TASK;
}

static void
recover(const FlakeHeld *anchor)
{
	if (!lock_unchanged(anchor))
		return;
	if (flake_recovery_record_death(anchor))
	{
		flake_fault_step(FLAKE_STEP_RECORDING_DEATH);
		flake_supervisor_commit();
		flake_fault_step(FLAKE_STEP_DEATH_RECORDED);
		if (!lock_unchanged(anchor))
			return;
	}
	if (!flake_recovery_claim(anchor->statement_id, anchor->instance_id))
		return;
	if (!is_statement(anchor))
		flake_held_release();
	else
		retry_lost_statement(anchor->statement_id, true);
	flake_fault_step(FLAKE_STEP_CLAIMING);
	flake_supervisor_commit();
	flake_fault_step(FLAKE_STEP_CLAIMED);

	/* Only once, since it may be the compaction that crashes the server. */
	if (anchor->work == FLAKE_WORK_COMPACTION && anchor->moves == 0)
		flake_worker_retry(anchor->relation_id);
}

static void
signal_runner(const FlakeHeld *anchor, int signal_number)
{
	if (!flake_recovery_owner_is_gone(anchor))
		kill(anchor->pid, signal_number);
}

static void
watch_runner(const FlakeHeld *anchor)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	FlakeStatement statement;
	const char *obstacle;
	int error_code;

	running = lappend(running, memcpy(palloc(sizeof(FlakeHeld)), anchor, sizeof(FlakeHeld)));
	MemoryContextSwitchTo(caller);
	if (!flake_statement_peek(anchor->statement_id, &statement))
		return;
	if (statement.is_stopped)
		signal_runner(anchor, current.now - statement.finished_at < PATIENCE_MS * (int64) 1000
								  ? SIGINT
								  : SIGTERM);
	else if (statement.state != FLAKE_RUNNING)
		return;
	else if ((obstacle = flake_statement_obstacle(&statement, &error_code)) != NULL)
		stop(anchor, error_code, obstacle);
	else if (statement.order.timeout > 0 &&
			 current.now - statement.started_at >= statement.order.timeout)
		stop(anchor, ERRCODE_QUERY_CANCELED, "canceling statement due to its timeout");
}

static void
look_after(const FlakeHeld *anchor)
{
	if (flake_recovery_owner_is_gone(anchor))
		recover(anchor);
	else if (anchor->pid != 0 && is_statement(anchor))
		watch_runner(anchor);
	else if (anchor->pid == 0 && lock_unchanged(anchor))
	{
		/* It was stopped while it was queued. */
		flake_held_take(anchor);
		flake_statement_flush(anchor->statement_id);
	}
}

/* Starting runners */

static Launch *
launch_of(const FlakeHeld *anchor)
{
	ListCell *cell;

	foreach(cell, launches)
	{
		if (((Launch *) lfirst(cell))->instance_id == anchor->instance_id)
			return lfirst(cell);
	}
	return NULL;
}

/* A runner that has ended without confirming counts as an attempt, or it might do so for ever. */
static bool
is_settled(const Launch *launch)
{
	FlakeHeld anchor;
	pid_t pid;

	if (GetBackgroundWorkerPid(launch->handle, &pid) != BGWH_STOPPED)
		return false;
	if (!flake_held_try_lock(launch->statement_id))
		return false;
	if (flake_held_read(launch->statement_id, &anchor) &&
		anchor.instance_id == launch->instance_id && anchor.pid == 0)
	{
		flake_held_take(&anchor);
		retry_lost_statement(anchor.statement_id, false);
	}
	flake_supervisor_commit();
	return true;
}

static void
forget_launch(Launch *launch)
{
	launches = list_delete_ptr(launches, launch);
	pfree(launch->handle);
	pfree(launch);
}

/* An extension that is created anew gives out the same ids again. */
static void
forget_former_extension(void)
{
	static Oid known_table_id;
	Oid table_id = flake_own_relation_id("anchor_catalog");

	if (table_id == known_table_id)
		return;
	known_table_id = table_id;
	flake_dispatch_terminate_runners();
	while (launches != NIL)
		forget_launch(linitial(launches));
}

static int
most_runners(void)
{
	return flake_detached_workers >= 0 ? flake_detached_workers
									   : Min(Max(max_worker_processes / 2, 1), 128);
}

/* Those in warehouses have their limits there. */
static bool
has_room_for(const FlakeHeld *anchor)
{
	int runners = 0;
	ListCell *cell;

	if (flake_held_has_warehouse(anchor))
		return true;
	foreach(cell, running)
		runners += !flake_held_has_warehouse(lfirst(cell));
	foreach(cell, launches)
		runners += !((Launch *) lfirst(cell))->has_warehouse;
	return !current.is_starved && runners < most_runners();
}

/* Fails a statement whose turn will never come. */
static bool
is_its_turn(const FlakeHeld *anchor, const FlakeStatement *statement)
{
	FlakeTurn turn = {.ask_again_at = DT_NOEND};

	if ((turn.failure = flake_statement_obstacle(statement, &turn.error_code)) == NULL)
		turn = flake_queueing_turn(anchor, statement->order.role, current.now);
	if (turn.failure != NULL)
		stop(anchor, turn.error_code, turn.failure);
	else
		current.next = Min(current.next, turn.ask_again_at);
	return turn.has_come;
}

/* Until its runner takes the seat over. */
static bool
needs_seat(uint64 instance_id)
{
	ListCell *cell;

	foreach(cell, current.startable)
	{
		const FlakeHeld *anchor = lfirst(cell);

		if (anchor->instance_id == instance_id && anchor->due_at != FLAKE_WATCHED)
			return true;
	}
	return launch_of(&(FlakeHeld){.instance_id = instance_id}) != NULL;
}

static void
start_runner(const FlakeHeld *anchor)
{
	FlakeStatement statement;
	BackgroundWorkerHandle *handle;
	MemoryContext caller;

	if (launch_of(anchor) != NULL || !has_room_for(anchor) ||
		!flake_statement_peek(anchor->statement_id, &statement) ||
		!is_its_turn(anchor, &statement) || current.is_starved)
		return;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	if ((handle = flake_runner_start(anchor, statement.order.role)) != NULL)
	{
		Launch *launch = palloc(sizeof(Launch));

		*launch = (Launch){anchor->statement_id, anchor->instance_id, handle,
						   flake_held_has_warehouse(anchor)};
		launches = lappend(launches, launch);
	}
	else
	{
		current.is_starved = true;
		try_again_soon();
	}
	MemoryContextSwitchTo(caller);
}

/* Supervisors could fill all workers' slots, and no launcher would bring back one that left. */
static void
share_workers(void)
{
	if (flake_supervision_give_way(flake_dispatch_is_starved() && running == NIL))
		proc_exit(0);
	if (flake_supervision_start_others())
		try_again_soon();
}

TimestampTz
flake_dispatch(void)
{
	bool may_start = flake_supervisor_database_is_open();
	List *anchors;
	ListCell *cell;

	current = (Round){.now = flake_service_now()};
	forget_former_extension();
	foreach(cell, list_copy(launches))
	{
		if (is_settled(lfirst(cell)))
			forget_launch(lfirst(cell));
	}
	anchors = flake_agenda(current.now, most_runners(), &current.next);
	anchors = list_concat(flake_queueing_agenda(current.now, &current.next), anchors);
	current.startable = may_start ? anchors : NIL;
	flake_unseat_statements(needs_seat);
	list_free_deep(running);
	running = NIL;
	foreach(cell, anchors)
	{
		const FlakeHeld *anchor = lfirst(cell);

		if (anchor->pid != 0 && launch_of(anchor) != NULL)
			forget_launch(launch_of(anchor));
		if (anchor->due_at == FLAKE_WATCHED)
			look_after(anchor);
		else if (may_start)
			start_runner(anchor);
		if (GetTopTransactionIdIfAny() != InvalidTransactionId)
			flake_supervisor_commit();
	}
	if (!flake_is_preloaded)
		share_workers();
	return current.next;
}

bool
flake_dispatch_has_runners(void)
{
	return running != NIL;
}

bool
flake_dispatch_is_starved(void)
{
	return current.is_starved && launches == NIL;
}

void
flake_dispatch_terminate_runners(void)
{
	ListCell *cell;

	foreach(cell, running)
		signal_runner(lfirst(cell), SIGTERM);
	foreach(cell, launches)
		TerminateBackgroundWorker(((Launch *) lfirst(cell))->handle);
}
