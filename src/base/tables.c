/*
 * Access to the extension's own relations.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_am.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "src/base/compat.h"
#include "src/base/shapes.h"
#include "src/base/tables.h"

FLAKE_SQL_FUNCTION(flake_refuse_refresh);

/* The condition in each relation's defining query. A script that installs or updates may run it. */
Datum
flake_refuse_refresh(PG_FUNCTION_ARGS)
{
	if (!creating_extension || CurrentExtensionObject != get_extension_oid("flake", true))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot refresh a part of flake's catalog")));
	PG_RETURN_BOOL(false);
}

/* Found through the access method, which unlike a schema only a superuser can create. */
Oid
flake_extension_schema(void)
{
	HeapTuple method = SearchSysCache1(AMNAME, CStringGetDatum("flake"));
	Oid handler;

	if (!HeapTupleIsValid(method))
		return InvalidOid;
	handler = ((Form_pg_am) GETSTRUCT(method))->amhandler;
	ReleaseSysCache(method);
	return get_func_namespace(handler);
}

Oid
flake_own_relation_id(const char *name)
{
	Oid id = get_relname_relid(name, flake_extension_schema());

	if (!OidIsValid(id))
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_TABLE),
			 errmsg("relation \"%s\" of extension \"flake\" does not exist", name),
			 errhint(
				 "After an upgrade of flake, run ALTER EXTENSION flake UPDATE. If the relation was renamed or moved, undo that.")));
	return id;
}

Oid
flake_own_function_id(const char *name, const Oid *types, int count)
{
	oidvector *signature = buildoidvector(types, count);
	Oid id =
		GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						PointerGetDatum(signature), ObjectIdGetDatum(flake_extension_schema()));

	pfree(signature);
	return id;
}

bool
flake_own_relation_exists(const char *name)
{
	Oid schema = flake_extension_schema();

	return OidIsValid(schema) && OidIsValid(get_relname_relid(name, schema));
}

static Relation
open_checked(Oid table_id, LOCKMODE lock)
{
	Relation table = table_open(table_id, lock);

	flake_check_shape(table);
	return table;
}

Relation
flake_own_table_open(const char *name)
{
	return open_checked(flake_own_relation_id(name), RowExclusiveLock);
}

void
flake_own_table_insert(Relation table, Datum *values, bool *nulls)
{
	HeapTuple row = heap_form_tuple(RelationGetDescr(table), values, nulls);

	CatalogTupleInsert(table, row);
	heap_freetuple(row);
}

void
flake_own_insert(const char *table, Datum *values, bool *nulls)
{
	Relation relation = flake_own_table_open(table);
	Snapshot toast_guard = RegisterSnapshot(GetCatalogSnapshot(RelationGetRelid(relation)));

	flake_own_table_insert(relation, values, nulls);
	UnregisterSnapshot(toast_guard);
	table_close(relation, NoLock);
}

void
flake_own_scan_begin(FlakeOwnScan *scan, const char *table, const char *index, LOCKMODE lock,
					 ScanKey keys, int key_count)
{
	flake_own_scan_begin_at(scan, NULL, table, index, lock, keys, key_count);
}

void
flake_own_scan_begin_by_id(FlakeOwnScan *scan, Snapshot snapshot, const char *table,
						   const char *index, LOCKMODE lock, uint64 id)
{
	ScanKeyData key;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_INT8EQ, UInt64GetDatum(id));
	flake_own_scan_begin_at(scan, snapshot, table, index, lock, &key, 1);
}

static bool
is_mvcc(Snapshot snapshot)
{
	return snapshot != NULL && IsMVCCSnapshot(snapshot);
}

void
flake_own_scan_begin_at(FlakeOwnScan *scan, Snapshot snapshot, const char *table, const char *index,
						LOCKMODE lock, ScanKey keys, int key_count)
{
	Oid table_id;
	Oid index_id;

	scan->snapshot = is_mvcc(snapshot) ? RegisterSnapshot(snapshot) : snapshot;
	table_id = flake_own_relation_id(table);
	index_id = index != NULL ? flake_own_relation_id(index) : InvalidOid;
	scan->table = open_checked(table_id, lock);
	scan->lock = lock;
	scan->row = NULL;
	scan->index = NULL;

	/* PostgreSQL refuses to detoast while no snapshot is held. */
	scan->toast_guard = RegisterSnapshot(GetCatalogSnapshot(table_id));
	InitDirtySnapshot(scan->dirty);
	scan->scan =
		systable_beginscan(scan->table, index_id, index != NULL,
						   snapshot != NULL ? scan->snapshot : &scan->dirty, key_count, keys);
}

/* PostgreSQL takes a new one for each scan of a relation that has no system cache. */
Snapshot
flake_own_snapshot(void)
{
	return RegisterSnapshot(GetCatalogSnapshot(flake_own_relation_id("commit_catalog")));
}

void
flake_own_scan_begin_quietly(FlakeOwnScan *scan, Snapshot snapshot, ScanDirection direction,
							 const char *table, const char *index, ScanKey keys, int key_count)
{
	*scan = (FlakeOwnScan){.lock = AccessShareLock, .direction = direction, .filter = snapshot};
	scan->table = open_checked(flake_own_relation_id(table), AccessShareLock);
	scan->index = index_open(flake_own_relation_id(index), AccessShareLock);
	scan->toast_guard = snapshot != NULL ? RegisterSnapshot(snapshot) : flake_own_snapshot();
	scan->scan = systable_beginscan_ordered(scan->table, scan->index, SnapshotAny, key_count, keys);
}

static Buffer
lock_current_page(FlakeOwnScan *scan)
{
	Buffer buffer = ((BufferHeapTupleTableSlot *) scan->scan->slot)->buffer;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	return buffer;
}

bool
flake_own_scan_is_dead(FlakeOwnScan *scan, TransactionId horizon, TransactionId *deleter)
{
	Buffer buffer = lock_current_page(scan);
	bool is_dead = HeapTupleSatisfiesVacuum(scan->row, horizon, buffer) == HEAPTUPLE_DEAD;

	*deleter = is_dead && !HeapTupleHeaderXminInvalid(scan->row->t_data)
				   ? HeapTupleHeaderGetUpdateXid(scan->row->t_data)
				   : InvalidTransactionId;
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return is_dead;
}

static bool
passes_filter(FlakeOwnScan *scan)
{
	Buffer buffer = lock_current_page(scan);
	bool is_visible = HeapTupleSatisfiesVisibility(scan->row, scan->filter, buffer);

	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return is_visible;
}

static bool
next_quietly(FlakeOwnScan *scan)
{
	do
	{
		CHECK_FOR_INTERRUPTS();
		scan->row = systable_getnext_ordered(scan->scan, scan->direction);
	} while (scan->row != NULL && scan->filter != NULL && !passes_filter(scan));
	return scan->row != NULL;
}

bool
flake_own_scan_next(FlakeOwnScan *scan)
{
	if (scan->index != NULL)
		return next_quietly(scan);
	CHECK_FOR_INTERRUPTS();
	scan->row = systable_getnext(scan->scan);
	return HeapTupleIsValid(scan->row);
}

void
flake_own_scan_end(FlakeOwnScan *scan)
{
	if (scan->index != NULL)
	{
		systable_endscan_ordered(scan->scan);
		index_close(scan->index, AccessShareLock);
	}
	else
		systable_endscan(scan->scan);
	UnregisterSnapshot(scan->toast_guard);
	if (is_mvcc(scan->snapshot))
		UnregisterSnapshot(scan->snapshot);
	table_close(scan->table, scan->lock == AccessShareLock ? AccessShareLock : NoLock);
}

Datum
flake_own_scan_value(FlakeOwnScan *scan, AttrNumber column, bool *is_null)
{
	bool found_null;
	Datum value = heap_getattr(scan->row, column, RelationGetDescr(scan->table), &found_null);

	if (is_null != NULL)
		*is_null = found_null;
	else if (found_null)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("unexpected null in column %d of relation \"%s\"", column,
							   RelationGetRelationName(scan->table))));
	return value;
}

uint64
flake_own_scan_number(FlakeOwnScan *scan, AttrNumber column)
{
	return DatumGetUInt64(flake_own_scan_value(scan, column, NULL));
}

bool
flake_own_scan_delete(FlakeOwnScan *scan)
{
	TM_FailureData failure;

	return heap_delete(scan->table, &scan->row->t_self, GetCurrentCommandId(true), InvalidSnapshot,
					   false, &failure, false) == TM_Ok;
}

void
flake_own_delete_by_id(Snapshot snapshot, const char *table, const char *index, uint64 id)
{
	FlakeOwnScan scan;

	flake_own_scan_begin_by_id(&scan, snapshot, table, index, RowExclusiveLock, id);
	while (flake_own_scan_next(&scan))
		flake_own_scan_delete(&scan);
	flake_own_scan_end(&scan);
}

void
flake_own_scan_update(FlakeOwnScan *scan, AttrNumber first, Datum *values, bool *nulls)
{
	TupleDesc descriptor = RelationGetDescr(scan->table);
	bool *replaces = palloc(sizeof(bool) * descriptor->natts);
	HeapTuple row;

	for (int column = 0; column < descriptor->natts; column++)
		replaces[column] = column >= first - 1;
	row = heap_modify_tuple(scan->row, descriptor, values, nulls, replaces);

	/* This transaction may have written the row. */
	CommandCounterIncrement();
	CatalogTupleUpdate(scan->table, &scan->row->t_self, row);
	CommandCounterIncrement();
	heap_freetuple(row);
	pfree(replaces);
}

TimestampTz
flake_own_purge(const char *table, const char *index, AttrNumber column, TimestampTz limit,
				int most)
{
	TimestampTz earliest = DT_NOEND;
	FlakeOwnScan scan;
	ScanKeyData key;

	ScanKeyInit(&key, column, BTGreaterStrategyNumber, F_TIMESTAMPTZ_GT,
				TimestampTzGetDatum(DT_NOBEGIN));
	flake_own_scan_begin_at(&scan, SnapshotSelf, table, index, RowExclusiveLock, &key, 1);
	while (earliest == DT_NOEND && flake_own_scan_next(&scan))
	{
		TimestampTz time = DatumGetTimestampTz(flake_own_scan_value(&scan, column, NULL));

		if (time >= limit || most-- == 0)
			earliest = time;
		else
			flake_own_scan_delete(&scan);
	}
	flake_own_scan_end(&scan);
	return earliest;
}
