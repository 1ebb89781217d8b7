/*
 * Passes are at least autovacuum_naptime apart, however much expires.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/autovacuum.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "src/am/past/alarm.h"
#include "src/anchor/supervision.h"
#include "src/base/settings.h"
#include "src/base/shared.h"

#define ALARM_COUNT 128

/* While the supervisor is on its way, others do not ask for it again. */
#define SNOOZE_MS 1000

typedef struct Alarm
{
	Oid database_id;
	TimestampTz time;
	TimestampTz time_since_pass; /* the earliest that was set since the last pass began */
	TimestampTz quiet_until;
	TimestampTz woken_at;
} Alarm;

typedef struct Alarms
{
	slock_t mutex;
	Alarm items[ALARM_COUNT];
} Alarms;

static Alarms *alarms;
static int own_index;
static TimestampTz at_commit = DT_NOEND;

static void
initialize_alarms(void *place)
{
	SpinLockInit(&((Alarms *) place)->mutex);
}

void
flake_alarm_attach(void)
{
	if (alarms != NULL)
		return;
	flake_supervision_attach();
	alarms = flake_shared_struct("flake expiry", sizeof(Alarms), initialize_alarms);
}

static TimestampTz
after_naptime(TimestampTz now)
{
	return now + autovacuum_naptime * USECS_PER_SEC;
}

/* Locks all. A database that has none gets a free one, or else the latest, set to "unknown". */
static Alarm *
lock_alarm(TimestampTz unknown)
{
	Alarm *latest = alarms->items;

	SpinLockAcquire(&alarms->mutex);
	if (alarms->items[own_index].database_id == MyDatabaseId)
		return &alarms->items[own_index];
	for (own_index = 0; own_index < ALARM_COUNT; own_index++)
	{
		Alarm *alarm = &alarms->items[own_index];

		if (alarm->database_id == MyDatabaseId)
			return alarm;
		if (OidIsValid(latest->database_id) &&
			(!OidIsValid(alarm->database_id) || alarm->time > latest->time))
			latest = alarm;
	}
	own_index = (int) (latest - alarms->items);
	*latest = (Alarm){MyDatabaseId, unknown, DT_NOEND};
	return latest;
}

static void
unlock_alarms(void)
{
	SpinLockRelease(&alarms->mutex);
}

void
flake_alarm_set_at_commit(TimestampTz time)
{
	flake_alarm_attach();
	at_commit = Min(at_commit, time);
}

static void
set_alarm(TimestampTz time)
{
	Alarm *alarm = lock_alarm(after_naptime(GetCurrentTimestamp()));
	bool is_earlier = time < alarm->time;

	alarm->time = Min(alarm->time, time);
	alarm->time_since_pass = Min(alarm->time_since_pass, time);
	unlock_alarms();

	/* It tells the launcher when to start it again. */
	if (is_earlier && flake_is_preloaded)
		flake_supervision_wake();
}

void
flake_alarm_end_transaction(bool aborted)
{
	if (!aborted && at_commit != DT_NOEND)
		set_alarm(at_commit);
	at_commit = DT_NOEND;
}

void
flake_alarm_ask_for_pass(void)
{
	TimestampTz now = GetCurrentTimestamp();

	flake_alarm_attach();
	set_alarm(now);
	flake_alarm_check(now);
}

void
flake_alarm_check(TimestampTz now)
{
	bool wakes;
	Alarm *alarm;

	flake_alarm_attach();
	alarm = lock_alarm(after_naptime(now));
	wakes = now >= Max(alarm->time, alarm->quiet_until) &&
			now >= TimestampTzPlusMilliseconds(alarm->woken_at, SNOOZE_MS);
	if (wakes)
		alarm->woken_at = now;
	unlock_alarms();
	if (wakes)
		flake_supervision_wake();
}

void
flake_alarm_ring(void)
{
	TimestampTz now = GetCurrentTimestamp();
	Alarm *alarm;

	flake_alarm_attach();
	alarm = lock_alarm(now);
	alarm->time = alarm->time_since_pass = now;
	alarm->quiet_until = 0;
	unlock_alarms();
	flake_alarm_check(now);
}

TimestampTz
flake_alarm_time(void)
{
	TimestampTz time;
	Alarm *alarm;

	flake_alarm_attach();
	alarm = lock_alarm(0);
	time = Max(alarm->time, alarm->quiet_until);
	unlock_alarms();
	return time;
}

void
flake_alarm_begin_pass(void)
{
	lock_alarm(0)->time_since_pass = DT_NOEND;
	unlock_alarms();
}

void
flake_alarm_end_pass(TimestampTz next)
{
	TimestampTz quiet_until = after_naptime(GetCurrentTimestamp());
	Alarm *alarm = lock_alarm(0);

	alarm->time = Min(next, alarm->time_since_pass);
	alarm->quiet_until = quiet_until;
	unlock_alarms();
}
