/*
 * PostgreSQL cancels only autovacuum for a waiter, and only after deadlock_timeout. Here a timer
 * looks at the locks instead, so that the work ends at its next check for interrupts, wherever that
 * is: also inside an index, or while it waits for another lock.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "src/am/lock.h"
#include "src/am/upkeep/courtesy.h"
#include "src/base/compat.h"

#define WATCH_MILLISECONDS 5

typedef struct Watch
{
	LOCKTAG tag;
	LOCKMODE mode;
	LOCKMASK conflicts;
	const volatile LOCK *volatile lock; /* or NULL */
} Watch;

static Watch watches[FLAKE_WATCHED_COUNT];
static bool is_courteous;
static TimeoutId timer = MAX_TIMEOUTS;
static volatile sig_atomic_t gave_way;

/* A signal handler, so it reads without the lock manager's lock. The next tick corrects a miss. */
static void
look_for_waiters(void)
{
	for (int i = 0; i < FLAKE_WATCHED_COUNT && !gave_way; i++)
	{
		const volatile LOCK *lock = watches[i].lock;

		if (lock != NULL && (lock->waitMask & watches[i].conflicts) != 0)
		{
			gave_way = true;
			QueryCancelPending = true;
			InterruptPending = true;
			SetLatch(MyLatch);
		}
	}
}

void
flake_courtesy_begin(void)
{
	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, look_for_waiters);
	gave_way = false;
	is_courteous = true;
	enable_timeout_every(timer, GetCurrentTimestamp(), WATCH_MILLISECONDS);
}

void
flake_courtesy_end(void)
{
	if (is_courteous)
		disable_timeout(timer, false);
	is_courteous = false;
	for (int i = 0; i < FLAKE_WATCHED_COUNT; i++)
		watches[i].lock = NULL;
}

/* None of these takes the fast path, which would leave no shared lock to look at. */
static void
describe_lock(Watch *watch, FlakeWatched what, Oid object_id)
{
	watch->mode = ExclusiveLock;
	if (what == FLAKE_WATCHED_DATABASE)
	{
		/* Only DROP DATABASE and CREATE DATABASE ... TEMPLATE conflict with this. */
		SET_LOCKTAG_OBJECT(watch->tag, InvalidOid, DatabaseRelationId, object_id, 0);
		watch->mode = RowExclusiveLock;
	}
	else if (what == FLAKE_WATCHED_TRANSACTION)
		SET_LOCKTAG_TRANSACTION(watch->tag, object_id);
	else if (what == FLAKE_WATCHED_MOVER || what == FLAKE_WATCHED_WRITE_LOCK)
		SET_LOCKTAG_OBJECT(watch->tag, MyDatabaseId, RelationRelationId, object_id,
						   what == FLAKE_WATCHED_MOVER ? FLAKE_MOVER_LOCK : FLAKE_WRITE_LOCK);
	else
	{
		SET_LOCKTAG_RELATION(watch->tag, MyDatabaseId, object_id);
		watch->mode = ShareUpdateExclusiveLock;
	}
}

bool
flake_courteous_lock(FlakeWatched what, Oid object_id)
{
	Watch *watch = &watches[what];
	LOCALLOCK *held;

	describe_lock(watch, what, object_id);
	watch->conflicts = GetLockTagsMethodTable(&watch->tag)->conflictTab[watch->mode];
	if (flake_try_session_lock(&watch->tag, watch->mode, &held) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	watch->lock = held->lock;
	return true;
}

void
flake_courteous_unlock(FlakeWatched what)
{
	watches[what].lock = NULL;
	LockRelease(&watches[what].tag, watches[what].mode, true);
}

bool
flake_courteous_write_lock(Oid relation_id)
{
	if (!flake_courteous_lock(FLAKE_WATCHED_MOVER, relation_id))
		return false;
	if (flake_courteous_lock(FLAKE_WATCHED_WRITE_LOCK, relation_id))
		return flake_courteous_lock(FLAKE_WATCHED_TRANSACTION, GetTopTransactionId());
	flake_courteous_unlock(FLAKE_WATCHED_MOVER);
	return false;
}

void
flake_courteous_write_unlock(void)
{
	for (FlakeWatched what = FLAKE_WATCHED_TRANSACTION; what >= FLAKE_WATCHED_MOVER; what--)
		if (watches[what].lock != NULL)
			flake_courteous_unlock(what);
}

void
flake_give_way(const char *reason)
{
	gave_way = true;
	ereport(ERROR,
			(errcode(ERRCODE_QUERY_CANCELED), errmsg("canceling upkeep because %s", reason)));
}

bool
flake_gave_way(void)
{
	return gave_way;
}

Relation
flake_courteous_index_open(Oid index_id)
{
	if (is_courteous && !flake_courteous_lock(FLAKE_WATCHED_INDEX, index_id))
		flake_give_way("an index is locked");
	return index_open(index_id, RowExclusiveLock);
}

void
flake_courteous_index_close(Relation index)
{
	index_close(index, RowExclusiveLock);
	if (is_courteous)
		flake_courteous_unlock(FLAKE_WATCHED_INDEX);
}
