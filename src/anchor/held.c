/*
 * The anchor table, and what this instance holds of it.
 *
 * An anchor leaves a living instance only by that instance's own commit. So the owned set in its
 * memory is never out of date, and the guard needs to read nothing else.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "src/anchor/counter.h"
#include "src/anchor/guard.h"
#include "src/anchor/held.h"
#include "src/anchor/instance.h"
#include "src/anchor/stats.h"
#include "src/anchor/supervision.h"
#include "src/base/tables.h"

#define TABLE "anchor_catalog"

/* The commit of a prepared transaction wakes nobody. */
#define UNCOMMITTED_POLL_MS 500

enum
{
	STATEMENT_ID = 1,
	WORK,
	RELATION,
	WAREHOUSE,
	INSTANCE_ID,
	PID,
	MOVES,
	SINCE,
	DUE_AT,
	COLUMNS = DUE_AT
};

typedef struct Holding
{
	uint64 statement_id;
	bool is_owned;
} Holding;

/* What the guard goes by, and what that becomes when the transaction ends. */
static Holding holding;
static Holding after_commit;
static Holding after_abort;

/* Where a worker's anchor is. An extension that is created anew gives out the same ids again. */
static Oid own_table_id;

static bool
lock_statement(uint64 statement_id, bool only_if_free)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (statement_id >> 32), (uint32) statement_id,
						 FLAKE_STATEMENT_LOCK);
	return LockAcquire(&tag, ExclusiveLock, false, only_if_free) != LOCKACQUIRE_NOT_AVAIL;
}

void
flake_held_lock(uint64 statement_id)
{
	lock_statement(statement_id, false);
}

bool
flake_held_try_lock(uint64 statement_id)
{
	return lock_statement(statement_id, true);
}

/* Rows */

static FlakeHeld
current_row(FlakeOwnScan *scan)
{
	return (FlakeHeld){
		.statement_id = flake_own_scan_number(scan, STATEMENT_ID),
		.work = DatumGetInt16(flake_own_scan_value(scan, WORK, NULL)),
		.relation_id = DatumGetObjectId(flake_own_scan_value(scan, RELATION, NULL)),
		.warehouse = *DatumGetName(flake_own_scan_value(scan, WAREHOUSE, NULL)),
		.instance_id = flake_own_scan_number(scan, INSTANCE_ID),
		.pid = DatumGetInt32(flake_own_scan_value(scan, PID, NULL)),
		.moves = DatumGetInt32(flake_own_scan_value(scan, MOVES, NULL)),
		.since = DatumGetTimestampTz(flake_own_scan_value(scan, SINCE, NULL)),
		.due_at = DatumGetTimestampTz(flake_own_scan_value(scan, DUE_AT, NULL)),
	};
}

static bool
find_row(FlakeOwnScan *scan, Snapshot snapshot, LOCKMODE lock, uint64 statement_id)
{
	flake_own_scan_begin_by_id(scan, snapshot, TABLE, TABLE "_index", lock, statement_id);
	return flake_own_scan_next(scan);
}

/* Inserts it, if the statement has none. */
static void
write_row(const FlakeHeld *anchor)
{
	bool nulls[COLUMNS] = {0};
	Datum values[COLUMNS] = {
		[STATEMENT_ID - 1] = UInt64GetDatum(anchor->statement_id),
		[WORK - 1] = Int16GetDatum((int16) anchor->work),
		[RELATION - 1] = ObjectIdGetDatum(anchor->relation_id),
		[WAREHOUSE - 1] = NameGetDatum(&anchor->warehouse),
		[INSTANCE_ID - 1] = UInt64GetDatum(anchor->instance_id),
		[PID - 1] = Int32GetDatum(anchor->pid),
		[MOVES - 1] = Int32GetDatum(anchor->moves),
		[SINCE - 1] = TimestampTzGetDatum(anchor->since),
		[DUE_AT - 1] = TimestampTzGetDatum(anchor->due_at),
	};
	FlakeOwnScan scan;

	if (find_row(&scan, SnapshotSelf, RowExclusiveLock, anchor->statement_id))
		flake_own_scan_update(&scan, INSTANCE_ID, values, nulls);
	else
		flake_own_table_insert(scan.table, values, nulls);
	flake_own_scan_end(&scan);
}

static bool
read_row(uint64 statement_id, Snapshot snapshot, FlakeHeld *anchor)
{
	FlakeOwnScan scan;
	bool is_found = find_row(&scan, snapshot, AccessShareLock, statement_id);

	if (is_found)
		*anchor = current_row(&scan);
	flake_own_scan_end(&scan);
	return is_found;
}

bool
flake_held_read(uint64 statement_id, FlakeHeld *anchor)
{
	return read_row(statement_id, SnapshotSelf, anchor);
}

bool
flake_held_peek(uint64 statement_id, FlakeHeld *anchor)
{
	return read_row(statement_id, GetLatestSnapshot(), anchor);
}

bool
flake_held_exists(uint64 statement_id)
{
	return flake_held_peek(statement_id, &(FlakeHeld){0});
}

static bool
has_any_row(void)
{
	FlakeOwnScan scan;
	bool is_found;

	flake_own_scan_begin(&scan, TABLE, TABLE "_index", AccessShareLock, NULL, 0);
	is_found = flake_own_scan_next(&scan);
	flake_own_scan_end(&scan);
	return is_found;
}

static void
begin_by_warehouse(FlakeOwnScan *scan, StrategyNumber strategy, Oid comparison, Name warehouse)
{
	ScanKeyData key;

	ScanKeyInit(&key, WAREHOUSE, strategy, comparison, NameGetDatum(warehouse));
	flake_own_scan_begin_at(scan, GetLatestSnapshot(), TABLE, TABLE "_due_index", AccessShareLock,
							&key, 1);
}

List *
flake_held_list_in(const char *warehouse, TimestampTz now, int most, TimestampTz *next)
{
	List *anchors = NIL;
	FlakeOwnScan scan;
	NameData name;

	namestrcpy(&name, warehouse);
	begin_by_warehouse(&scan, BTEqualStrategyNumber, F_NAMEEQ, &name);
	while (flake_own_scan_next(&scan))
	{
		FlakeHeld anchor = current_row(&scan);

		if (anchor.due_at > now)
			*next = Min(*next, anchor.due_at);
		if (anchor.due_at > now || (anchor.due_at != FLAKE_WATCHED && most-- == 0))
			break;
		anchors = lappend(anchors, memcpy(palloc(sizeof(FlakeHeld)), &anchor, sizeof(FlakeHeld)));
	}
	flake_own_scan_end(&scan);
	return anchors;
}

List *
flake_held_list(TimestampTz now, int most, TimestampTz *next)
{
	*next = has_any_row() ? TimestampTzPlusMilliseconds(now, UNCOMMITTED_POLL_MS) : DT_NOEND;
	return flake_held_list_in("", now, most, next);
}

/* Moves on to the next name that an anchor has. False if there is none. */
static bool
next_warehouse(Name warehouse)
{
	NameData last = *warehouse;
	FlakeOwnScan scan;
	bool is_found;

	begin_by_warehouse(&scan, BTGreaterStrategyNumber, F_NAMEGT, &last);
	is_found = flake_own_scan_next(&scan);
	if (is_found)
		*warehouse = current_row(&scan).warehouse;
	flake_own_scan_end(&scan);
	return is_found;
}

List *
flake_held_list_in_warehouses(TimestampTz now, int most, TimestampTz *next)
{
	NameData warehouse = {0};
	List *anchors = NIL;

	while (next_warehouse(&warehouse))
		anchors = list_concat(anchors, flake_held_list_in(NameStr(warehouse), now, most, next));
	return anchors;
}

/* Gaining an anchor */

static FlakeHeld
new_anchor(FlakeWork work)
{
	flake_anchor_count(FLAKE_ACQUISITIONS, 1);
	return (FlakeHeld){.statement_id = flake_next_id(), .work = work};
}

static void
hand_to_new_instance(FlakeHeld *anchor, TimestampTz due_at)
{
	anchor->instance_id = flake_next_id();
	anchor->pid = 0;
	anchor->since = flake_service_now();
	anchor->due_at = due_at;
	write_row(anchor);
	flake_supervision_wake_at_commit();
}

uint64
flake_held_offer(FlakeWork work, const char *warehouse, TimestampTz due_at)
{
	FlakeHeld anchor = new_anchor(work);

	namestrcpy(&anchor.warehouse, warehouse != NULL ? warehouse : "");
	hand_to_new_instance(&anchor, due_at);
	return anchor.statement_id;
}

static void
become_owner(FlakeHeld *anchor, uint64 instance_id)
{
	flake_instance_join(instance_id);
	own_table_id = flake_own_relation_id(TABLE);
	anchor->instance_id = instance_id;
	anchor->pid = MyProcPid;
	anchor->since = flake_service_now();
	anchor->due_at = FLAKE_WATCHED;
	write_row(anchor);
	holding = after_commit = (Holding){anchor->statement_id, true};
}

uint64
flake_held_acquire(FlakeWork work, Oid relation_id, int moves)
{
	FlakeHeld anchor = new_anchor(work);

	anchor.relation_id = relation_id;
	anchor.moves = moves;
	become_owner(&anchor, flake_instance_id());
	return anchor.statement_id;
}

bool
flake_held_confirm(uint64 statement_id, uint64 instance_id)
{
	FlakeHeld anchor;

	flake_held_lock(statement_id);
	if (!flake_held_read(statement_id, &anchor) || anchor.instance_id != instance_id ||
		anchor.pid != 0)
		return false;

	/* A backoff is no latency. */
	if (anchor.moves > 0)
		flake_anchor_count(FLAKE_TRANSFER_MICROSECONDS,
						   Max(flake_service_now() - Max(anchor.since, anchor.due_at), 0));
	become_owner(&anchor, instance_id);
	return true;
}

void
flake_held_take(const FlakeHeld *anchor)
{
	holding = (Holding){anchor->statement_id, true};
}

void
flake_held_flag(uint64 statement_id)
{
	FlakeHeld anchor;

	if (flake_held_read(statement_id, &anchor) && anchor.due_at != FLAKE_WATCHED)
	{
		anchor.due_at = FLAKE_WATCHED;
		write_row(&anchor);
	}
	flake_supervision_wake_at_commit();
}

/* Losing it */

void
flake_held_transfer(TimestampTz due_at)
{
	FlakeHeld anchor;

	flake_held_lock(holding.statement_id);
	if (!flake_held_read(holding.statement_id, &anchor))
		elog(ERROR, "statement " UINT64_FORMAT " has no anchor", holding.statement_id);
	anchor.moves++;
	hand_to_new_instance(&anchor, due_at);
	after_commit.is_owned = false;
}

void
flake_held_release(void)
{
	FlakeOwnScan scan;

	flake_held_lock(holding.statement_id);
	CommandCounterIncrement();
	if (find_row(&scan, SnapshotSelf, RowExclusiveLock, holding.statement_id))
		flake_own_scan_delete(&scan);
	flake_own_scan_end(&scan);
	after_commit = (Holding){0};
}

/* The guard */

uint64
flake_held_statement(void)
{
	return holding.statement_id;
}

bool
flake_held_is_owned(void)
{
	return holding.is_owned;
}

bool
flake_held_table_exists(void)
{
	return SearchSysCacheExists1(RELOID, ObjectIdGetDatum(own_table_id));
}

void
flake_held_check(void)
{
	/* All that an exiting process commits is the removal of its temporary tables. */
	if (holding.statement_id == 0 || proc_exit_inprogress)
		return;
	if (OidIsValid(own_table_id) && !flake_held_table_exists())
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("extension \"flake\" was dropped while statement " UINT64_FORMAT " ran",
						holding.statement_id)));
	if (!holding.is_owned)
		flake_guard_reject_stranger(holding.statement_id);
	else if (flake_instance_has_missed_heartbeats())
		flake_guard_reject("this instance has missed its heartbeats",
						   psprintf("Instance " UINT64_FORMAT " stood still for longer than "
									"flake.heartbeat_timeout while it held statement " UINT64_FORMAT
									".",
									flake_instance_id(), holding.statement_id),
						   "Another instance takes over once this process has exited.");
}

void
flake_held_end_transaction(bool aborted)
{
	holding = aborted ? after_abort : after_commit;
	after_abort = after_commit = holding;
}
