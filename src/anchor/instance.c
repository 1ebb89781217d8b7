/*
 * Heartbeats come from a timer's signal, so they go on through any statement, and stop only if the
 * process does.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/spin.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "src/anchor/counter.h"
#include "src/anchor/held.h"
#include "src/anchor/instance.h"
#include "src/anchor/supervision.h"
#include "src/base/clock.h"
#include "src/base/compat.h"
#include "src/base/settings.h"
#include "src/base/shared.h"
#include "src/base/tables.h"

#define SEATS 256
#define BEATS_PER_TIMEOUT 10

/* In the place of the last heartbeat. */
#define MISSED 0

typedef struct Seat
{
	uint64 instance_id;
	Oid database_id;
	int pid; /* 0 if the seat is free */
	int timeout_ms;
	pg_atomic_uint64 last_beat;
} Seat;

typedef struct Board
{
	slock_t lock;
	Seat seats[SEATS];
} Board;

static uint64 instance_id;
static Oid instance_counter;
static Seat *own_seat;

uint64
flake_instance_id(void)
{
	Oid counter = flake_own_relation_id("id_counter");

	/* An extension that is created anew counts from the start. */
	if (instance_counter != counter)
	{
		instance_id = flake_next_id();
		instance_counter = counter;
	}
	return instance_id;
}

static void
initialize(void *place)
{
	Board *board = place;

	SpinLockInit(&board->lock);
	for (Seat *seat = board->seats; seat < board->seats + SEATS; seat++)
		pg_atomic_init_u64(&seat->last_beat, MISSED);
}

static Board *
the_board(void)
{
	static Board *board;

	if (board == NULL)
		board = flake_shared_struct("flake instances", sizeof(Board), initialize);
	return board;
}

static bool
is_silent(Seat *seat, uint64 now)
{
	uint64 last_beat = pg_atomic_read_u64(&seat->last_beat);

	return last_beat == MISSED || now > last_beat + seat->timeout_ms * FLAKE_MILLISECOND;
}

/* In a signal handler. A miss is for good, so the statement need not run on to its commit. */
static void
beat(void)
{
	/* Read once, or a stop in between would pass unnoticed. */
	uint64 now = flake_now();

	if (own_seat == NULL || pg_atomic_read_u64(&own_seat->last_beat) == MISSED)
		return;
	if (!is_silent(own_seat, now))
	{
		pg_atomic_write_u64(&own_seat->last_beat, now);
		return;
	}
	pg_atomic_write_u64(&own_seat->last_beat, MISSED);
	if (flake_anchor_guard == FLAKE_SWITCH_ENFORCE && !proc_exit_inprogress)
	{
		QueryCancelPending = true;
		InterruptPending = true;
		SetLatch(MyLatch);
	}
}

/* It can commit no more once its transaction has ended, which the server would see to later. */
static void
leave_board(int code, Datum argument)
{
	Seat *seat = own_seat;

	AbortOutOfAnyTransaction();
	own_seat = NULL;
	SpinLockAcquire(&the_board()->lock);
	seat->pid = 0;
	SpinLockRelease(&the_board()->lock);
	if (flake_held_is_owned())
		flake_supervision_wake();
}

static Seat *
take_seat(uint64 id)
{
	Board *board = the_board();
	uint64 now = flake_now();
	Seat *seat = board->seats;

	SpinLockAcquire(&board->lock);
	while (seat < board->seats + SEATS && seat->pid != 0)
		seat++;
	if (seat < board->seats + SEATS)
	{
		seat->instance_id = id;
		seat->database_id = MyDatabaseId;
		seat->pid = MyProcPid;
		seat->timeout_ms = flake_heartbeat_timeout_ms;
		pg_atomic_write_u64(&seat->last_beat, now);
	}
	SpinLockRelease(&board->lock);
	if (seat == board->seats + SEATS)
		ereport(ERROR, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
						errmsg("more than %d of flake's background workers hold anchors", SEATS),
						errhint("Lower flake.detached_workers.")));
	return seat;
}

void
flake_instance_join(uint64 id)
{
	int period_ms = flake_heartbeat_timeout_ms / BEATS_PER_TIMEOUT;

	if (own_seat != NULL)
		return;
	flake_supervision_attach();
	instance_counter = flake_own_relation_id("id_counter");
	instance_id = id;
	own_seat = take_seat(id);
	before_shmem_exit(leave_board, 0);
	enable_timeout_every(RegisterTimeout(USER_TIMEOUT, beat),
						 TimestampTzPlusMilliseconds(GetCurrentTimestamp(), period_ms), period_ms);
}

bool
flake_instance_has_missed_heartbeats(void)
{
	return own_seat != NULL && is_silent(own_seat, flake_now());
}

/* False if it is free, or another database's. */
static bool
copy_seat(int number, Seat *copy)
{
	Board *board = the_board();

	SpinLockAcquire(&board->lock);
	*copy = board->seats[number];
	SpinLockRelease(&board->lock);
	return copy->pid != 0 && copy->database_id == MyDatabaseId;
}

bool
flake_instance_is_on_board(uint64 id, int pid)
{
	Seat seat;

	for (int number = 0; number < SEATS; number++)
	{
		if (copy_seat(number, &seat) && seat.instance_id == id && seat.pid == pid)
			return true;
	}
	return false;
}

FLAKE_SQL_FUNCTION(flake_living_instances);

Datum
flake_living_instances(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Seat seat;

	InitMaterializedSRF(fcinfo, 0);
	for (int number = 0; number < SEATS; number++)
	{
		if (copy_seat(number, &seat))
		{
			uint64 last_beat = pg_atomic_read_u64(&seat.last_beat);
			int64 age = (int64) ((flake_now() - last_beat) / FLAKE_MICROSECOND);
			Datum values[] = {UInt64GetDatum(seat.instance_id), Int32GetDatum(seat.pid),
							  BoolGetDatum(is_silent(&seat, flake_now())),
							  TimestampTzGetDatum(GetCurrentTimestamp() - age)};
			bool nulls[] = {false, false, false, last_beat == MISSED};

			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		}
	}
	PG_RETURN_VOID();
}
