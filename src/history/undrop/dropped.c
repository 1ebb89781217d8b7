/*
 * The rows of dropped_catalog. The column numbers follow sql/12_dropped_catalog.sql.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/am/past/succession.h"
#include "src/base/tables.h"
#include "src/catalog/finished.h"
#include "src/catalog/history.h"
#include "src/history/undrop/dropped.h"

#define TABLE "dropped_catalog"

/* Each takes a lock, and so does each of its files. */
#define MOST_EXPIRED_AT_ONCE 32

/* Sets these locks apart from the pins of src/store/home.c. */
#define LOCK_KIND 2

enum
{
	ID = 1,
	MEMBER_ID,
	DROPPED_SCHEMA_ID,
	RELATION,
	SCHEMA_NAME,
	TABLE_NAME,
	OWNER,
	DROPPED_AT,
	EXPIRES_AT,
	XID,
	WAS_CHANGED,
	SAVED_COLUMNS,
	DEFINITION,
	COLUMNS = DEFINITION
};

static Datum
name_datum(const char *name)
{
	return DirectFunctionCall1(namein, CStringGetDatum(name));
}

void
flake_record_dropped(const FlakeDropped *dropped)
{
	bool nulls[COLUMNS] = {
		[SAVED_COLUMNS - 1] = dropped->columns == NULL,
		[DEFINITION - 1] = dropped->definition == NULL,
	};
	Datum values[COLUMNS] = {
		[ID - 1] = Int64GetDatum(dropped->id),
		[MEMBER_ID - 1] = Int64GetDatum(dropped->member_id),
		[DROPPED_SCHEMA_ID - 1] = Int64GetDatum(dropped->dropped_schema_id),
		[RELATION - 1] = ObjectIdGetDatum(dropped->relation_id),
		[SCHEMA_NAME - 1] = name_datum(dropped->schema_name),
		[TABLE_NAME - 1] = name_datum(dropped->table_name),
		[OWNER - 1] = ObjectIdGetDatum(dropped->owner),
		[DROPPED_AT - 1] = TimestampTzGetDatum(dropped->dropped_at),
		[EXPIRES_AT - 1] = TimestampTzGetDatum(dropped->expires_at),
		[XID - 1] = UInt64GetDatum(dropped->xid),
		[WAS_CHANGED - 1] = BoolGetDatum(dropped->was_changed),
		[SAVED_COLUMNS - 1] = PointerGetDatum(dropped->columns),
		[DEFINITION - 1] = PointerGetDatum(dropped->definition),
	};

	flake_own_insert(TABLE, values, nulls);
}

static void *
read_large_value(FlakeOwnScan *scan, AttrNumber column)
{
	bool is_null;
	Datum value = flake_own_scan_value(scan, column, &is_null);

	return is_null ? NULL : PG_DETOAST_DATUM_COPY(value);
}

static FlakeDropped *
read_row(FlakeOwnScan *scan)
{
	FlakeDropped *dropped = palloc(sizeof(FlakeDropped));

	*dropped = (FlakeDropped){
		DatumGetInt64(flake_own_scan_value(scan, ID, NULL)),
		DatumGetInt64(flake_own_scan_value(scan, MEMBER_ID, NULL)),
		DatumGetInt64(flake_own_scan_value(scan, DROPPED_SCHEMA_ID, NULL)),
		DatumGetObjectId(flake_own_scan_value(scan, RELATION, NULL)),
		pstrdup(NameStr(*DatumGetName(flake_own_scan_value(scan, SCHEMA_NAME, NULL)))),
		pstrdup(NameStr(*DatumGetName(flake_own_scan_value(scan, TABLE_NAME, NULL)))),
		DatumGetObjectId(flake_own_scan_value(scan, OWNER, NULL)),
		DatumGetTimestampTz(flake_own_scan_value(scan, DROPPED_AT, NULL)),
		DatumGetTimestampTz(flake_own_scan_value(scan, EXPIRES_AT, NULL)),
		flake_own_scan_number(scan, XID),
		DatumGetBool(flake_own_scan_value(scan, WAS_CHANGED, NULL))};
	return dropped;
}

/* Sees what is committed by now and all of this transaction's work, at every isolation level. */
static void
begin_scan(FlakeOwnScan *scan, const char *index, ScanKey key)
{
	Snapshot snapshot;

	CommandCounterIncrement();
	snapshot = flake_own_snapshot();
	flake_own_scan_begin_quietly(scan, snapshot, ForwardScanDirection, TABLE, index, key,
								 key != NULL);
	UnregisterSnapshot(snapshot);
}

static List *
find_unexpired(const char *index, AttrNumber column, RegProcedure equals, Datum value)
{
	List *found = NIL;
	FlakeOwnScan scan;
	ScanKeyData key;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, equals, value);
	begin_scan(&scan, index, &key);
	while (flake_own_scan_next(&scan))
	{
		FlakeDropped *dropped = read_row(&scan);

		if (dropped->id == dropped->member_id &&
			dropped->expires_at > GetCurrentStatementStartTimestamp())
			found = lappend(found, dropped);
	}
	flake_own_scan_end(&scan);
	return found;
}

List *
flake_dropped_by_name(const char *table_name)
{
	return find_unexpired("dropped_catalog_name_index", TABLE_NAME, F_NAMEEQ,
						  name_datum(table_name));
}

List *
flake_dropped_with_schema(int64 dropped_schema_id)
{
	return find_unexpired("dropped_catalog_schema_index", DROPPED_SCHEMA_ID, F_INT8EQ,
						  Int64GetDatum(dropped_schema_id));
}

static bool
take_lock(int64 dropped_id, bool waits)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, AccessMethodRelationId, (uint32) dropped_id, LOCK_KIND);
	return LockAcquire(&tag, ExclusiveLock, false, !waits) != LOCKACQUIRE_NOT_AVAIL;
}

void
flake_lock_dropped(int64 dropped_id)
{
	(void) take_lock(dropped_id, true);
}

List *
flake_dropped_members(int64 dropped_id)
{
	List *members = NIL;
	FlakeOwnScan scan;
	ScanKeyData key;

	ScanKeyInit(&key, ID, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(dropped_id));
	begin_scan(&scan, "dropped_catalog_index", &key);
	while (flake_own_scan_next(&scan))
	{
		FlakeDropped *member = read_row(&scan);

		member->columns = read_large_value(&scan, SAVED_COLUMNS);
		member->definition = read_large_value(&scan, DEFINITION);
		members =
			member->member_id == dropped_id ? lcons(member, members) : lappend(members, member);
	}
	flake_own_scan_end(&scan);
	return members;
}

void
flake_remove_dropped(int64 dropped_id)
{
	flake_own_delete_by_id(SnapshotSelf, TABLE, "dropped_catalog_index", dropped_id);
	CommandCounterIncrement();
}

void
flake_check_owns_dropped(int64 dropped_id)
{
	List *members = flake_dropped_members(dropped_id);
	const FlakeDropped *table = members != NIL ? linitial(members) : NULL;

	if (table == NULL || table->table_name[0] == '\0')
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("there is no dropped table with id " INT64_FORMAT, dropped_id),
						errhint("flake.dropped_tables lists those that can return.")));
	if (!has_privs_of_role(GetUserId(), table->owner))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be owner of dropped table \"%s\"", table->table_name)));
}

void
flake_forget_dropped(int64 dropped_id)
{
	ListCell *cell;

	flake_lock_dropped(dropped_id);
	foreach(cell, flake_dropped_members(dropped_id))
	{
		const FlakeDropped *member = lfirst(cell);

		if (member->columns == NULL)
			continue;

		/* The history takes the dropped table's id only when the DROP commits. */
		if (member->xid == flake_own_xid())
			flake_cut_history(member->relation_id);
		else
			flake_forget_history(flake_dropped_history(member->member_id));
	}
	flake_remove_dropped(dropped_id);
}

TimestampTz
flake_expire_dropped_tables(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = DT_NOEND;
	List *expired = NIL;
	FlakeOwnScan scan;
	ListCell *cell;

	begin_scan(&scan, "dropped_catalog_expiry_index", NULL);
	while (flake_own_scan_next(&scan))
	{
		FlakeDropped *dropped = read_row(&scan);

		if (dropped->expires_at > now || list_length(expired) == MOST_EXPIRED_AT_ONCE)
		{
			next = Min(next, dropped->expires_at);
			break;
		}
		if (dropped->id != dropped->member_id)
			continue;

		/* Whoever has the lock may still roll back. */
		if (take_lock(dropped->id, false))
			expired = lappend(expired, dropped);
		else
			next = now + USECS_PER_MINUTE;
	}
	flake_own_scan_end(&scan);
	foreach(cell, expired)
		flake_forget_dropped(((const FlakeDropped *) lfirst(cell))->id);
	return next;
}
