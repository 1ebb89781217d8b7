/*
 * A runner's life: it confirms the anchor, runs the command, and then either flushes the record
 * and releases the anchor, or transfers it. If it fails at anything but the command it just exits,
 * and the supervisor claims what it holds.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/prepare.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/anchor/fault.h"
#include "src/anchor/instance.h"
#include "src/anchor/stats.h"
#include "src/anchor/supervision.h"
#include "src/base/clock.h"
#include "src/base/settings.h"
#include "src/scan/warehouse/detached.h"
#include "src/scan/warehouse/warehouse.h"
#include "src/service/detached/command.h"
#include "src/service/detached/login.h"
#include "src/service/detached/runner.h"
#include "src/service/mask.h"
#include "src/service/monitor/watch.h"
#include "src/service/redact.h"

/* How long the writes that are pending at a transfer may wait for a lock. */
#define DRAIN_TIMEOUT "1s"

#define BACKOFF_POLL_MS 20

typedef struct Assignment
{
	Oid database_id;
	Oid role;
	bool is_superuser;
	uint64 statement_id;
	uint64 instance_id;
} Assignment;

extern PGDLLEXPORT void flake_runner_main(Datum argument);

/* As of the start of this attempt. */
static FlakeStatement own;
static FlakeCommandProgress progress;
static bool is_in_command;

BackgroundWorkerHandle *
flake_runner_start(const FlakeHeld *anchor, Oid role)
{
	BackgroundWorker worker = flake_describe_worker("flake statement", "flake_runner_main");
	Assignment assignment = {MyDatabaseId, role, superuser_arg(role), anchor->statement_id,
							 anchor->instance_id};
	BackgroundWorkerHandle *handle;

	snprintf(worker.bgw_name, sizeof(worker.bgw_name), "flake statement " UINT64_FORMAT,
			 anchor->statement_id);
	worker.bgw_notify_pid = MyProcPid;
	memcpy(worker.bgw_extra, &assignment, sizeof(assignment));
	return RegisterDynamicBackgroundWorker(&worker, &handle) ? handle : NULL;
}

/* Transactions */

static void
set_locally(const char *name, const char *value)
{
	set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

/* Whatever the role or the command has set does not apply to our own work. */
static void
begin_bookkeeping(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	XactIsoLevel = XACT_READ_COMMITTED;
	set_locally("lock_timeout", "0");
	set_locally("synchronous_commit", "local");
}

static FlakeStatement
lock_own_row(void)
{
	FlakeStatement statement;

	flake_held_lock(own.id);
	if (!flake_statement_read(own.id, &statement))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("statement " UINT64_FORMAT " no longer exists", own.id)));
	return statement;
}

/* Only such an action can be cancelled. Returns NULL, or its error after the rollback. */
static ErrorData *
attempt(void (*action)(void), bool logs_error)
{
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		RESUME_CANCEL_INTERRUPTS();
		action();
		HOLD_CANCEL_INTERRUPTS();
	}
	PG_CATCH();
	{
		HOLD_CANCEL_INTERRUPTS();
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(TopMemoryContext);
		error = CopyErrorData();
		if (logs_error)
			EmitErrorReport();
		error->message =
			unconstify(char *, flake_redact_message(error->message, own.order.command));
		FlushErrorState();
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(TopMemoryContext);
	return error;
}

/* The command */

void
flake_runner_before_commit(void)
{
	FlakeStatement statement;
	const char *obstacle;
	int error_code;

	/* A lazy VACUUM must not write a row, and a second run of it does no harm. */
	if (!is_in_command || proc_exit_inprogress || (MyProc->statusFlags & PROC_IN_VACUUM))
		return;
	statement = lock_own_row();
	if (flake_statement_is_final(&statement))
		ereport(ERROR, (errcode(ERRCODE_QUERY_CANCELED), errmsg("the statement has been stopped")));
	if ((obstacle = flake_statement_obstacle(&statement, &error_code)) != NULL)
		ereport(ERROR, (errcode(error_code), errmsg("%s", obstacle)));
	if (!progress.is_ending)
	{
		if (!statement.has_committed)
		{
			statement.has_committed = true;
			flake_statement_write(&statement);
		}
		return;
	}
	statement.is_skipped = progress.is_skipped;
	statement.rows = progress.rows;
	flake_statement_finish(&statement, FLAKE_SUCCEEDED, 0, NULL);
	is_in_command = false;
	flake_fault_step(FLAKE_STEP_FINALIZING);
}

/* Even where the role has a setting: a runner that queued would hold its worker meanwhile. */
static const char *
own_warehouse(void)
{
	return own.order.warehouse != NULL ? own.order.warehouse : "";
}

static void
run_command(void)
{
	flake_command_apply_settings(own.order.settings);
	SetConfigOption(FLAKE_WAREHOUSE_SETTING, own_warehouse(), PGC_USERSET, PGC_S_SESSION);
	progress = (FlakeCommandProgress){0};
	is_in_command = true;
	flake_watch_open_held(own.id, own.order.command);
	flake_command_run(&own, &progress);

	/* It ended with ROLLBACK. */
	if (is_in_command)
	{
		StartTransactionCommand();
		CommitTransactionCommand();
	}
}

/* Under the lock. False if it has been stopped meanwhile. */
static bool
begin_attempt(uint64 statement_id)
{
	MemoryContextSwitchTo(TopMemoryContext);
	if (!flake_statement_read_whole(statement_id, &own))
		elog(ERROR, "statement " UINT64_FORMAT " has no row", statement_id);
	if (own.order.role != GetAuthenticatedUserId())
		elog(ERROR, "statement " UINT64_FORMAT " is another role's", statement_id);
	if (flake_statement_is_final(&own))
		return false;
	own.state = FLAKE_RUNNING;
	own.attempt++;
	own.instance_id = flake_instance_id();
	own.pid = MyProcPid;
	own.started_at = flake_service_now();
	flake_statement_write(&own);
	return true;
}

/* After a failure */

/* The last is what a parallel worker reports when it is terminated. */
static bool
is_transient(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE ||
		   error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED ||
		   error->sqlerrcode == ERRCODE_ADMIN_SHUTDOWN;
}

/* Then no other commit would pass either. */
static bool
is_blocked_by_guard(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE &&
		   flake_anchor_guard == FLAKE_SWITCH_ENFORCE && flake_instance_has_missed_heartbeats();
}

/* A statement's row does not tell where its error came from. Needs a transaction. */
static const char *
message_to_keep(const ErrorData *error)
{
	return flake_mask_error(error->sqlerrcode, flake_is_users_error(error), error->message);
}

static void
fail_for_good(const ErrorData *error)
{
	FlakeStatement statement;

	begin_bookkeeping();
	statement = lock_own_row();
	if (!flake_statement_is_final(&statement))
		flake_statement_finish(&statement,
							   error->sqlerrcode == ERRCODE_QUERY_CANCELED ? FLAKE_CANCELLED
																		   : FLAKE_FAILED,
							   error->sqlerrcode, message_to_keep(error));
	CommitTransactionCommand();
}

static FlakeHistoryRecord pending_record;

static void
flush_pending_record(void)
{
	begin_bookkeeping();
	set_locally("lock_timeout", DRAIN_TIMEOUT);
	flake_fault_step(FLAKE_STEP_DRAINING);
	flake_history_write(&pending_record);
	CommitTransactionCommand();
}

/* The guard is all that keeps this from overwriting what the next owner records. */
static void
flush_late(void)
{
	const ErrorData *error = attempt(flush_pending_record, false);

	if (error != NULL)
		ereport(LOG, (errmsg("late flush of statement " UINT64_FORMAT
							 " by its former owner was rejected: %s",
							 own.id, error->message),
					  errhidestmt(true)));
}

/* Returns false, having kept the anchor, if the statement has ended instead. */
static bool
transfer(const ErrorData *error)
{
	FlakeStatement statement;
	bool is_drained;
	bool is_retried;

	own.error_code = error->sqlerrcode;
	own.error = error->message;
	pending_record = flake_statement_record(&own);
	pending_record.is_users_error = flake_is_users_error(error);
	is_drained = attempt(flush_pending_record, true) == NULL;

	begin_bookkeeping();
	statement = lock_own_row();
	is_retried = flake_statement_requeue(&statement, error->sqlerrcode, message_to_keep(error));
	if (is_retried)
	{
		flake_held_transfer(
			TimestampTzPlusMilliseconds(flake_service_now(), flake_statement_backoff(&statement)));
		flake_fault_step(FLAKE_STEP_MOVING);
	}
	CommitTransactionCommand();
	if (!is_retried)
		return false;
	flake_anchor_count(FLAKE_TRANSFERS, 1);
	flake_fault_step(FLAKE_STEP_MOVED);
	if (!is_drained)
		flush_late();
	return true;
}

static void
back_off(int milliseconds)
{
	uint64 end = flake_now() + milliseconds * FLAKE_MILLISECOND;

	while (flake_now() < end && !QueryCancelPending)
		flake_nap(BACKOFF_POLL_MS);
}

/* What a rollback leaves, and a new process would not have. */
static void
discard_session_state(void)
{
	DropAllPreparedStatements();
	LockReleaseAll(USER_LOCKMETHOD, true);
	ResetSequenceCaches();
}

/* Without transfers. Returns whether the next attempt has begun. */
static bool
retry_here(const ErrorData *error)
{
	FlakeStatement statement;
	bool is_retried;

	begin_bookkeeping();
	statement = lock_own_row();
	is_retried = flake_statement_requeue(&statement, error->sqlerrcode, message_to_keep(error));
	CommitTransactionCommand();
	if (!is_retried)
		return false;
	if (flake_anchor_transfer == FLAKE_SWITCH_DRY_RUN)
	{
		flake_anchor_count(FLAKE_TRANSFERS, 1);
		ereport(LOG, (errmsg("statement " UINT64_FORMAT " is retried by the same instance", own.id),
					  errhint("It would move to another, but flake.anchor_transfer is dry_run."),
					  errhidestmt(true)));
	}
	discard_session_state();
	back_off(flake_statement_backoff(&own));

	begin_bookkeeping();
	flake_held_lock(own.id);
	is_retried = begin_attempt(own.id);
	CommitTransactionCommand();
	return is_retried;
}

/* Returns whether this instance still holds the anchor. The statement has then ended. */
static bool
run_attempts(void)
{
	for (;;)
	{
		const ErrorData *error = attempt(run_command, true);

		flake_watch_close();
		is_in_command = false;
		debug_query_string = NULL;
		if (error == NULL)
			return true;
		if (is_blocked_by_guard(error))
			proc_exit(1);
		if (!is_transient(error))
		{
			fail_for_good(error);
			return true;
		}
		if (flake_anchor_transfer == FLAKE_SWITCH_ENFORCE)
			return !transfer(error);
		if (!retry_here(error))
			return true;
	}
}

static void
flush_and_release(void)
{
	flake_fault_step(FLAKE_STEP_FINALIZED);
	begin_bookkeeping();
	flake_statement_flush(own.id);

	/* The supervisor that started this runner may be gone, and with it the notice of its exit. */
	flake_supervision_wake_at_commit();
	flake_fault_step(FLAKE_STEP_FLUSHING);
	CommitTransactionCommand();
}

void
flake_runner_main(Datum argument)
{
	Assignment assignment;
	bool has_begun;

	memcpy(&assignment, MyBgworkerEntry->bgw_extra, sizeof(assignment));
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	HOLD_CANCEL_INTERRUPTS();
	flake_log_in(assignment.database_id, assignment.role, assignment.is_superuser);
	MessageContext =
		AllocSetContextCreate(TopMemoryContext, "flake command", ALLOCSET_DEFAULT_SIZES);
	flake_fault_step(FLAKE_STEP_STARTED);

	begin_bookkeeping();
	if (!flake_held_confirm(assignment.statement_id, assignment.instance_id))
		return;
	has_begun = begin_attempt(assignment.statement_id);
	flake_take_over_seat(assignment.statement_id, assignment.instance_id, own_warehouse());
	flake_fault_step(FLAKE_STEP_CONFIRMING);
	CommitTransactionCommand();
	flake_fault_step(FLAKE_STEP_CONFIRMED);

	if (!has_begun || run_attempts())
		flush_and_release();
}
