/*
 * Starting the cleaner, by schedule or for flake.clean_objects(), and its life. A pass commits
 * before it deletes, so the function too needs a process of its own.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/autovacuum.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/am/object/clean.h"
#include "src/am/object/cleaner.h"
#include "src/am/upkeep/courtesy.h"
#include "src/am/upkeep/worker.h"
#include "src/anchor/recovery.h"
#include "src/anchor/supervision.h"
#include "src/base/clock.h"
#include "src/base/compat.h"
#include "src/base/define_setting.h"
#include "src/base/settings.h"
#include "src/base/tables.h"

#define DEFAULT_GRACE_DAYS 7
#define MOST_GRACE_DAYS 3650

/* Passes are this part of the grace period apart, but at most an hour. */
#define GRACE_SHARE 4

/* The caller of the function may hold the lock, and no deadlock would be detected. */
#define LOCK_TIMEOUT "5s"

#define TEXT_BYTES 512

typedef struct Order
{
	Oid database_id;
	int grace_seconds;	/* only with an outcome */
	dsm_handle outcome; /* or DSM_HANDLE_INVALID, if nobody waits */
} Order;

typedef struct Outcome
{
	bool has_ended; /* by itself, and not by a signal */
	FlakeCleaned cleaned;

	/* The first error. */
	int error_code; /* or 0 */
	char message[TEXT_BYTES];
	char detail[TEXT_BYTES];
	char hint[TEXT_BYTES];
} Outcome;

extern PGDLLEXPORT void flake_cleaner_main(Datum argument);

static int object_grace_seconds;

void
flake_cleaner_init(void)
{
	DefineCustomIntVariable(
		"flake.object_grace", "How long an object that no table needs is kept in its stage.",
		"Standbys, backups and copies of the database can read it for that long.",
		&object_grace_seconds, DEFAULT_GRACE_DAYS * SECS_PER_DAY, 0, MOST_GRACE_DAYS * SECS_PER_DAY,
		PGC_SUSET, GUC_UNIT_S, NULL, NULL, NULL);
}

static bool
start_cleaner(Order order, BackgroundWorkerHandle **handle)
{
	BackgroundWorker worker = flake_describe_worker("flake cleaner", "flake_cleaner_main");

	worker.bgw_notify_pid = handle != NULL ? MyProcPid : 0;
	memcpy(worker.bgw_extra, &order, sizeof(order));
	return !IsBinaryUpgrade && RegisterDynamicBackgroundWorker(&worker, handle);
}

/* In microseconds. */
static int64
pass_interval(void)
{
	return Max(autovacuum_naptime, Min(object_grace_seconds / GRACE_SHARE, SECS_PER_HOUR)) *
		   USECS_PER_SEC;
}

static TimestampTz
next_pass(const FlakeFolder *folder, TimestampTz now)
{
	if (folder->server_start != PgStartTime)
		return Min(PgStartTime, now) + autovacuum_naptime * USECS_PER_SEC;
	return now + pass_interval() - (int64) ((flake_now() - folder->clock) / FLAKE_MICROSECOND);
}

TimestampTz
flake_cleaner_start_if_due(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = DT_NOEND;
	ListCell *cell;

	foreach(cell, flake_read_folders())
		next = Min(next, next_pass(lfirst(cell), now));
	if (next > now)
		return next;
	return start_cleaner((Order){MyDatabaseId}, NULL) ? now + pass_interval() : now;
}

static void
copy_text(char *copy, const char *text)
{
	if (text != NULL)
		strlcpy(copy, text, pg_mbcliplen(text, (int) strlen(text), TEXT_BYTES - 1) + 1);
}

/* Then the next pass makes up for this one. */
static bool
is_in_the_way(const ErrorData *error)
{
	return flake_gave_way() || error->sqlerrcode == ERRCODE_OBJECT_IN_USE ||
		   error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
}

static void
recover_from_error(const Order *order, Outcome *outcome)
{
	ErrorData *error;

	HOLD_INTERRUPTS();
	MemoryContextSwitchTo(TopMemoryContext);
	error = CopyErrorData();
	if (order->outcome == DSM_HANDLE_INVALID && !is_in_the_way(error))
		EmitErrorReport();
	if (outcome->error_code == 0)
	{
		outcome->error_code = error->sqlerrcode;
		copy_text(outcome->message, error->message);
		copy_text(outcome->detail, error->detail);
		copy_text(outcome->hint, error->hint);
	}
	FlushErrorState();
	flake_worker_release_locks(0, 0);
	QueryCancelPending = false;
	RESUME_INTERRUPTS();
}

/* For the session, until an error. False if another is cleaning, or wants the database. */
static bool
take_locks(const Order *order)
{
	LOCKTAG tag = flake_object_lock_tag(FLAKE_LOCK_CLEANING);
	bool is_awaited = order->outcome != DSM_HANDLE_INVALID;

	flake_courtesy_begin();
	if (!is_awaited && !flake_courteous_lock(FLAKE_WATCHED_DATABASE, MyDatabaseId))
		return false;
	flake_override_setting("lock_timeout", "0");
	if (LockAcquire(&tag, ExclusiveLock, true, !is_awaited) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	flake_override_setting("lock_timeout", LOCK_TIMEOUT);
	return true;
}

/* One folder's failure does not keep the others from being cleaned. */
static void
try_folder(const Order *order, uint64 folder_id, Outcome *outcome)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "flake clean-up", ALLOCSET_DEFAULT_SIZES);

	PG_TRY();
	{
		MemoryContextSwitchTo(context);
		if (take_locks(order))
			flake_clean_folder(folder_id, order->grace_seconds, &outcome->cleaned);
		flake_worker_release_locks(0, 0);
	}
	PG_CATCH();
	{
		recover_from_error(order, outcome);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(TopMemoryContext);
	MemoryContextDelete(context);
}

/* Returns the folders, and takes an anchor if there are any. */
static List *
begin_work(void)
{
	List *folders = NIL;

	StartTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
	if (OidIsValid(flake_extension_schema()))
		folders = flake_read_folders();
	if (folders != NIL)
	{
		flake_recovery_look_for_orphans();
		flake_held_acquire(FLAKE_WORK_CLEANING, InvalidOid, 0);
	}
	CommitTransactionCommand();
	pgstat_report_activity(STATE_RUNNING, "flake cleaner");
	return folders;
}

void
flake_cleaner_main(Datum argument)
{
	dsm_segment *segment = NULL;
	Outcome *outcome;
	List *folders;
	Order order;

	memcpy(&order, MyBgworkerEntry->bgw_extra, sizeof(order));
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	if (order.outcome != DSM_HANDLE_INVALID && (segment = dsm_attach(order.outcome)) == NULL)
		return;
	outcome = segment != NULL ? dsm_segment_address(segment) : palloc0(sizeof(Outcome));
	BackgroundWorkerInitializeConnectionByOid(order.database_id, InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);
	before_shmem_exit(flake_worker_release_locks, 0);
	flake_worker_override_settings();
	if (segment == NULL)
		order.grace_seconds = object_grace_seconds;

	folders = begin_work();
	for (int i = 0; i < list_length(folders) && !flake_gave_way(); i++)
		try_folder(&order, ((const FlakeFolder *) list_nth(folders, i))->id, outcome);
	outcome->has_ended = true;
	flake_worker_release_anchor();
}

static Outcome
run_cleaner(void)
{
	dsm_segment *segment = dsm_create(sizeof(Outcome), 0);
	Outcome *shared = dsm_segment_address(segment);
	BackgroundWorkerHandle *handle;
	Outcome outcome = {0};

	*shared = outcome;
	if (!start_cleaner((Order){MyDatabaseId, object_grace_seconds, dsm_segment_handle(segment)},
					   &handle))
		ereport(ERROR, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
						errmsg("no background worker is free to clean up objects"),
						errhint("Try again, or raise max_worker_processes.")));
	flake_worker_await(handle);
	outcome = *shared;
	dsm_detach(segment);
	return outcome;
}

FLAKE_SQL_FUNCTION(flake_clean_objects);

Datum
flake_clean_objects(PG_FUNCTION_ARGS)
{
	LOCKTAG tag = flake_object_lock_tag(FLAKE_LOCK_CLEANING);
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Outcome outcome;

	PreventCommandDuringRecovery("flake.clean_objects()");
	PreventCommandIfReadOnly("flake.clean_objects()");
	if (flake_lock_is_held(&tag, ExclusiveLock))
		ereport(ERROR,
				(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				 errmsg("cannot clean up objects in the transaction that has taken them over"),
				 errhint("Commit first.")));
	InitMaterializedSRF(fcinfo, 0);
	outcome = run_cleaner();
	if (outcome.error_code != 0)
		ereport(ERROR, (errcode(outcome.error_code), errmsg_internal("%s", outcome.message),
						outcome.detail[0] != '\0' ? errdetail_internal("%s", outcome.detail) : 0,
						outcome.hint[0] != '\0' ? errhint("%s", outcome.hint) : 0));
	if (!outcome.has_ended)
		ereport(ERROR, (errcode(ERRCODE_ADMIN_SHUTDOWN),
						errmsg("worker ended before it had cleaned up objects"),
						errhint("The server log has the cause.")));
	tuplestore_putvalues(result->setResult, result->setDesc,
						 (Datum[]){Int64GetDatum(outcome.cleaned.deleted_objects),
								   Int64GetDatum(outcome.cleaned.deleted_bytes),
								   Int64GetDatum(outcome.cleaned.waiting_objects)},
						 (bool[3]){0});
	return (Datum) 0;
}
