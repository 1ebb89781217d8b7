/*
 * A supervisor lives only while something is due or has just happened, so an idle database has no
 * process of ours. It gives way to whoever wants to drop, copy or rename the database.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "port/atomics.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "src/anchor/supervision.h"
#include "src/base/clock.h"
#include "src/base/settings.h"
#include "src/base/shared.h"
#include "src/base/tables.h"
#include "src/service/dispatch.h"
#include "src/service/expiry.h"
#include "src/service/history.h"
#include "src/service/retention.h"
#include "src/service/supervisor.h"
#include "src/service/task/scheduler.h"

/* It stays for what is due within this time, and for as long after it was last woken. */
#define LINGER_MS 2500

/* How often it looks whether it is in the way. */
#define COURTESY_MS 200

/* How long it keeps its own worker while it finds none for a runner: up to three times this. */
#define STARVED_MS (2 * COURTESY_MS)

#define AFTER_ERROR_MS 1000

/* Below any usual deadlock_timeout, so that it is never a user's command that is cancelled. */
#define LOCK_TIMEOUT "200ms"

typedef TimestampTz (*Duty)(void);

extern PGDLLEXPORT void flake_supervisor_main(Datum argument);

/*
 * Without preloading, it stays for as long as one of these wants another round. Tasks come first,
 * so that what they submit starts in the same round, and what they stop does not.
 */
static const Duty duties[] = {flake_schedule_tasks, flake_dispatch, flake_history_flush,
							  flake_expire_pasts};

static MemoryContext round_context;
static bool is_open;

/* Shared: when the supervisor of any database last found no worker, by flake_now(). */
static pg_atomic_uint64 *starved_at;

static void
begin_transaction(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	MemoryContextSwitchTo(round_context);
}

void
flake_supervisor_commit(void)
{
	CommitTransactionCommand();
	begin_transaction();
}

bool
flake_supervisor_database_is_open(void)
{
	return is_open;
}

static void
recover_from_error(void)
{
	HOLD_INTERRUPTS();
	if (geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE)
		EmitErrorReport();
	FlushErrorState();
	AbortOutOfAnyTransaction();
	RESUME_INTERRUPTS();
}

bool
flake_supervisor_try(void (*step)(const void *argument), const void *argument)
{
	volatile bool has_succeeded = true;

	PG_TRY();
	{
		step(argument);
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		recover_from_error();
		has_succeeded = false;
	}
	PG_END_TRY();
	begin_transaction();
	return has_succeeded;
}

static TimestampTz
perform(Duty duty)
{
	volatile TimestampTz next = DT_NOEND;

	PG_TRY();
	{
		begin_transaction();
		if (OidIsValid(flake_extension_schema()))
			next = duty();
		else
			flake_dispatch_terminate_runners();
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		recover_from_error();
		next = TimestampTzPlusMilliseconds(flake_service_now(), AFTER_ERROR_MS);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(TopMemoryContext);
	MemoryContextReset(round_context);
	return next;
}

static TimestampTz
look_at_database(void)
{
	HeapTuple row = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for database %u", MyDatabaseId);
	is_open = ((Form_pg_database) GETSTRUCT(row))->datallowconn;

	/* DROP DATABASE ... WITH (FORCE) ends only processes whose role its user has. */
	MyProc->roleId = ((Form_pg_database) GETSTRUCT(row))->datdba;
	ReleaseSysCache(row);
	return DT_NOEND;
}

/* The transaction that connects still has the lock that keeps DROP DATABASE from seeing us. */
static void
look_while_connecting(XactEvent event, void *argument)
{
	if (event == XACT_EVENT_PRE_COMMIT)
		look_at_database();
}

static TimestampTz
make_round(void)
{
	TimestampTz next = DT_NOEND;

	flake_supervision_begin_round();
	perform(look_at_database);
	for (size_t index = 0; index < lengthof(duties); index++)
	{
		TimestampTz wanted = perform(duties[index]);

		next = Min(next, wanted);
	}
	return next;
}

static int
random_between(int least, int most)
{
	return (int) pg_prng_uint64_range(&pg_global_prng_state, least, most);
}

/* A session's lock, since that needs no transaction. */
static bool
database_is_locked_against(LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (LockAcquire(&tag, mode, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, mode, true);
	return false;
}

/* A copy can wait for running statements, as it does for any connection. */
static bool
is_in_the_way(void)
{
	if (!database_is_locked_against(RowExclusiveLock))
		return false;
	if (!database_is_locked_against(AccessShareLock))
		return !flake_dispatch_has_runners();
	flake_dispatch_terminate_runners();
	return true;
}

/*
 * It may itself have the last worker that a runner could get, as may those of other databases. They
 * give up at different times, so that one that stays gets the worker.
 */
static bool
should_make_room(uint64 *gives_up_at)
{
	if (flake_dispatch_is_starved())
		pg_atomic_write_u64(starved_at, flake_now());
	if (!flake_dispatch_is_starved() || flake_dispatch_has_runners())
		*gives_up_at = 0;
	else if (*gives_up_at == 0)
		*gives_up_at = flake_now() + FLAKE_MILLISECOND * random_between(STARVED_MS, 3 * STARVED_MS);
	return flake_is_preloaded && *gives_up_at != 0 && flake_now() > *gives_up_at;
}

/* Then waiting for its next round would keep a worker from another database's statement. */
static bool
is_idle_while_workers_are_short(void)
{
	return !flake_dispatch_has_runners() && !flake_dispatch_is_starved() &&
		   flake_now() < pg_atomic_read_u64(starved_at) + STARVED_MS * FLAKE_MILLISECOND;
}

/* Without a launcher, the next one is asked for at once, and waits for the database's lock. */
static void
step_aside(void)
{
	int milliseconds = random_between(500, 1500);

	flake_supervision_leave_post(TimestampTzPlusMilliseconds(flake_service_now(), milliseconds),
								 true);
	if (!flake_is_preloaded)
		flake_supervision_wake();
}

/* True if it was woken. A wait for a lock may have reset the latch, so the post is asked too. */
static bool
sleep_until(TimestampTz time)
{
	int events = WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						   flake_milliseconds_until(time, COURTESY_MS), PG_WAIT_EXTENSION);

	ResetLatch(MyLatch);

	/* There is nothing to cancel. */
	QueryCancelPending = false;
	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	return (events & WL_LATCH_SET) != 0 || flake_supervision_is_woken();
}

static void
serve(void)
{
	TimestampTz next_round = DT_NOBEGIN;
	TimestampTz next_purge = DT_NOBEGIN;
	uint64 woken_at = 0;
	uint64 gives_up_at = 0;

	for (bool is_woken = false;; is_woken = sleep_until(next_round))
	{
		TimestampTz now = flake_service_now();
		int linger_ms;
		bool has_work;

		if (is_in_the_way() || should_make_room(&gives_up_at))
		{
			step_aside();
			return;
		}
		if (is_woken || now >= next_round)
			next_round = make_round();
		if (now >= next_purge)
		{
			next_purge = perform(flake_retention_purge);
			next_purge = Min(next_purge, now + USECS_PER_HOUR);
		}
		pgstat_report_stat(false);

		linger_ms = is_idle_while_workers_are_short() ? 0 : LINGER_MS;
		has_work = flake_is_preloaded
					   ? Min(next_round, next_purge) < TimestampTzPlusMilliseconds(now, linger_ms)
					   : next_round != DT_NOEND;
		if (is_woken)
			woken_at = flake_now();
		if (has_work || flake_now() < woken_at + linger_ms * FLAKE_MILLISECOND)
			continue;

		/* The last purge knew nothing of what has been written since. */
		next_purge = perform(flake_retention_purge);
		if (flake_supervision_leave_post(Min(next_round, next_purge), false))
			return;
		next_round = DT_NOBEGIN;
	}
}

static void
initialize_starved_at(void *place)
{
	pg_atomic_init_u64(place, 0);
}

void
flake_supervisor_main(Datum argument)
{
	static const char *const settings[][2] = {{"search_path", ""},
											  {"synchronous_commit", "local"},
											  {"default_transaction_isolation", "read committed"},
											  {"default_transaction_read_only", "off"},
											  {"lock_timeout", LOCK_TIMEOUT},
											  {"transaction_timeout", "0"}};

	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	if (!flake_supervision_take_post(DatumGetObjectId(argument)))
		return;
	RegisterXactCallback(look_while_connecting, NULL);
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(argument), InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);
	UnregisterXactCallback(look_while_connecting, NULL);
	for (size_t index = 0; index < lengthof(settings); index++)
		flake_override_setting(settings[index][0], settings[index][1]);
	round_context = AllocSetContextCreate(TopMemoryContext, "flake round", ALLOCSET_DEFAULT_SIZES);
	starved_at =
		flake_shared_struct("flake starvation", sizeof(*starved_at), initialize_starved_at);
	serve();
}
