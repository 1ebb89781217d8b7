/*
 * The posts, in shared memory: one for each database that has a supervisor or is going to need one.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "src/anchor/supervision.h"
#include "src/base/clock.h"
#include "src/base/compat.h"
#include "src/base/settings.h"
#include "src/base/shared.h"

#define POSTS 256

/* A supervisor that has not taken its post by then is asked for again. */
#define START_MS 1000

/* After a supervisor that has failed. */
#define RESTART_MS 200

typedef struct Post
{
	Oid database_id; /* InvalidOid if it is free */
	bool is_woken;
	bool is_starved; /* its supervisor has work, and no worker for any of it */
	Latch *supervisor;
	uint64 asked_at; /* by flake_now(); 0 if none is starting */
	TimestampTz due_at;
} Post;

typedef struct Posts
{
	slock_t lock;
	Latch *launcher;
	TimestampTz untracked_due_at; /* the earliest of the databases that have no post */
	volatile int64 clock_offset;
	Post posts[POSTS];
} Posts;

static Posts *shared;
static Post *own_post;
static bool has_made_round;
static bool wakes_at_commit;

static void
initialize(void *place)
{
	Posts *posts = place;

	SpinLockInit(&posts->lock);
	posts->untracked_due_at = DT_NOEND;
}

void
flake_supervision_attach(void)
{
	if (shared == NULL)
		shared = flake_shared_struct("flake supervision", sizeof(Posts), initialize);
}

TimestampTz
flake_service_time(TimestampTz real_time)
{
	flake_supervision_attach();
	return real_time + shared->clock_offset;
}

TimestampTz
flake_service_now(void)
{
	return flake_service_time(GetCurrentTimestamp());
}

long
flake_milliseconds_until(TimestampTz time, int most)
{
	TimestampTz now = flake_service_now();

	return TimestampDifferenceMilliseconds(
		now, Min(Max(time, now), TimestampTzPlusMilliseconds(now, most)));
}

BackgroundWorker
flake_describe_worker(const char *type, const char *function)
{
	BackgroundWorker worker = {.bgw_flags =
								   BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_library_name = "flake"};

	strlcpy(worker.bgw_name, type, sizeof(worker.bgw_name));
	strlcpy(worker.bgw_type, type, sizeof(worker.bgw_type));
	strlcpy(worker.bgw_function_name, function, sizeof(worker.bgw_function_name));
	return worker;
}

/*
 * Under the lock. A post can wait for days, even for a database that has been dropped, so the one
 * that is due last makes room. NULL if all have a supervisor or need one now.
 */
static Post *
vacate_post(void)
{
	TimestampTz due_at = DT_NOBEGIN;
	Post *last = NULL;

	for (Post *post = shared->posts; post < shared->posts + POSTS; post++)
	{
		if (post->supervisor == NULL && post->due_at > due_at)
		{
			last = post;
			due_at = post->due_at;
		}
	}
	shared->untracked_due_at = Min(shared->untracked_due_at, due_at);
	return last;
}

/* Under the lock. NULL if there is no room. */
static Post *
post_for(Oid database_id)
{
	Post *unused = NULL;

	for (Post *post = shared->posts; post < shared->posts + POSTS; post++)
	{
		if (post->database_id == database_id)
			return post;
		if (unused == NULL && !OidIsValid(post->database_id))
			unused = post;
	}
	if (unused == NULL)
		unused = vacate_post();
	if (unused != NULL)
		*unused = (Post){.database_id = database_id};
	return unused;
}

static void
wake_launcher(void)
{
	Latch *launcher = shared->launcher;

	if (launcher != NULL && launcher != MyLatch)
		SetLatch(launcher);
}

static bool
is_starting(const Post *post, uint64 now)
{
	return post->asked_at != 0 && now < post->asked_at + START_MS * FLAKE_MILLISECOND;
}

bool
flake_supervision_start(Oid database_id)
{
	uint64 now = flake_now();
	Latch *supervisor = NULL;
	bool must_start = false;
	bool has_room;
	Post *post;

	flake_supervision_attach();
	SpinLockAcquire(&shared->lock);
	post = post_for(database_id);
	has_room = post != NULL;
	if (post != NULL)
	{
		post->is_woken = true;
		post->due_at = DT_NOBEGIN;
		supervisor = post->supervisor;
		must_start = supervisor == NULL && !is_starting(post, now);
		if (must_start)
			post->asked_at = now;
	}
	SpinLockRelease(&shared->lock);

	if (supervisor != NULL)
	{
		SetLatch(supervisor);
		return true;
	}
	if (must_start)
	{
		BackgroundWorker worker =
			flake_describe_worker("flake supervisor", "flake_supervisor_main");

		worker.bgw_main_arg = ObjectIdGetDatum(database_id);
		has_room = RegisterDynamicBackgroundWorker(&worker, NULL);
	}
	if (must_start && !has_room)
	{
		SpinLockAcquire(&shared->lock);
		if (post->asked_at == now)
			post->asked_at = 0;
		SpinLockRelease(&shared->lock);
	}
	wake_launcher();
	return has_room;
}

void
flake_supervision_wake(void)
{
	if (!IsBinaryUpgrade && !RecoveryInProgress())
		flake_supervision_start(MyDatabaseId);
}

void
flake_supervision_wake_at_commit(void)
{
	flake_supervision_attach();
	wakes_at_commit = true;
}

void
flake_supervision_end_transaction(bool aborted)
{
	if (wakes_at_commit && !aborted)
		flake_supervision_wake();
	wakes_at_commit = false;
}

/* A supervisor's side */

bool
flake_supervision_leave_post(TimestampTz due_at, bool must)
{
	bool stays;

	SpinLockAcquire(&shared->lock);
	stays = own_post->is_woken && !must;
	if (!stays)
	{
		own_post->supervisor = NULL;
		own_post->due_at = due_at;
		if (due_at == DT_NOEND || !flake_is_preloaded)
			own_post->database_id = InvalidOid;
		own_post = NULL;
	}
	SpinLockRelease(&shared->lock);
	wake_launcher();
	return !stays;
}

/* One that could not even connect must not start the next, or that would never end. */
static void
desert_post(int code, Datum argument)
{
	if (own_post == NULL)
		return;
	flake_supervision_leave_post(TimestampTzPlusMilliseconds(flake_service_now(), RESTART_MS),
								 true);
	if (!flake_is_preloaded && has_made_round)
		flake_supervision_wake();
}

bool
flake_supervision_take_post(Oid database_id)
{
	Post *post;

	flake_supervision_attach();
	before_shmem_exit(desert_post, 0);
	SpinLockAcquire(&shared->lock);
	post = post_for(database_id);
	if (post != NULL && post->supervisor == NULL)
	{
		*post = (Post){.database_id = database_id, .supervisor = MyLatch};
		own_post = post;
	}
	SpinLockRelease(&shared->lock);
	return own_post != NULL;
}

bool
flake_supervision_is_woken(void)
{
	bool is_woken;

	SpinLockAcquire(&shared->lock);
	is_woken = own_post->is_woken;
	SpinLockRelease(&shared->lock);
	return is_woken;
}

void
flake_supervision_begin_round(void)
{
	SpinLockAcquire(&shared->lock);
	own_post->is_woken = false;
	SpinLockRelease(&shared->lock);
	has_made_round = true;
}

/* Under the lock. */
static bool
is_any_starved(void)
{
	for (const Post *post = shared->posts; post < shared->posts + POSTS; post++)
	{
		if (post->supervisor != NULL && post->is_starved)
			return true;
	}
	return false;
}

bool
flake_supervision_give_way(bool is_starved)
{
	SpinLockAcquire(&shared->lock);
	own_post->is_starved = false;
	if (is_starved && is_any_starved())
	{
		own_post->supervisor = NULL;
		own_post->due_at = DT_NOBEGIN;
		own_post = NULL;
	}
	else
		own_post->is_starved = is_starved;
	SpinLockRelease(&shared->lock);
	return own_post == NULL;
}

bool
flake_supervision_start_others(void)
{
	TimestampTz next;
	ListCell *cell;
	bool must_wait;

	/* That one needs the next free worker, and will then do this. */
	SpinLockAcquire(&shared->lock);
	must_wait = is_any_starved();
	SpinLockRelease(&shared->lock);
	if (must_wait)
		return false;
	foreach(cell, flake_supervision_due(&next))
		flake_supervision_start(lfirst_oid(cell));
	return next != DT_NOEND;
}

/* The launcher's side */

static void
resign(int code, Datum argument)
{
	shared->launcher = NULL;
}

void
flake_supervision_become_launcher(void)
{
	flake_supervision_attach();
	before_shmem_exit(resign, 0);
	shared->launcher = MyLatch;
}

List *
flake_supervision_due(TimestampTz *next)
{
	TimestampTz now = flake_service_now();
	List *due = NIL;

	*next = DT_NOEND;
	for (int number = 0; number < POSTS; number++)
	{
		Post post;

		SpinLockAcquire(&shared->lock);
		post = shared->posts[number];
		SpinLockRelease(&shared->lock);
		if (!OidIsValid(post.database_id) || post.supervisor != NULL)
			continue;
		if (post.due_at <= now && !is_starting(&post, flake_now()))
			due = lappend_oid(due, post.database_id);
		*next = Min(*next,
					post.due_at > now ? post.due_at : TimestampTzPlusMilliseconds(now, RESTART_MS));
	}
	return due;
}

void
flake_supervision_forget(Oid database_id)
{
	SpinLockAcquire(&shared->lock);
	for (Post *post = shared->posts; post < shared->posts + POSTS; post++)
	{
		if (post->database_id == database_id && post->supervisor == NULL)
			post->database_id = InvalidOid;
	}
	SpinLockRelease(&shared->lock);
}

bool
flake_supervision_untracked_is_due(TimestampTz *next)
{
	TimestampTz now = flake_service_now();
	bool is_due;

	SpinLockAcquire(&shared->lock);
	is_due = shared->untracked_due_at <= now;
	if (is_due)
		shared->untracked_due_at = DT_NOEND;
	*next = Min(*next, shared->untracked_due_at);
	SpinLockRelease(&shared->lock);
	return is_due;
}

FLAKE_SQL_FUNCTION(flake_debug_set_clock);

Datum
flake_debug_set_clock(PG_FUNCTION_ARGS)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz wanted = PG_ARGISNULL(0) ? now : PG_GETARG_TIMESTAMPTZ(0);

	if (!superuser())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be superuser to set flake's clock")));
	if (TIMESTAMP_NOT_FINITE(wanted) || wanted < 0 || wanted > 1000 * 365 * USECS_PER_DAY)
		ereport(ERROR, (errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
						errmsg("flake's clock can only be set to the years from 2000 to 2998")));
	flake_supervision_attach();
	shared->clock_offset = wanted - now;
	flake_supervision_wake();
	wake_launcher();
	PG_RETURN_VOID();
}
