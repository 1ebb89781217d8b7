/*
 * The column numbers follow sql/13_stream_catalog.sql.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/catalog/offsets.h"

#define OFFSETS "stream_catalog"
#define OFFSETS_INDEX "stream_catalog_index"
#define TABLES "stream_table_catalog"
#define TABLES_INDEX "stream_table_catalog_index"
#define TABLES_RELATION_INDEX "stream_table_catalog_relation_index"

enum
{
	OFFSET_STREAM = 1,
	OFFSET_SOURCE,
	OFFSET_APPEND_ONLY,
	OFFSET_IS_INITIAL,
	OFFSET_MOVED_BY,
	OFFSET_STAMP,
	OFFSET_SEEN_END,
	OFFSET_SEEN_RUNNING,
	OFFSET_COLUMNS = OFFSET_SEEN_RUNNING
};

enum
{
	TABLE_STREAM = 1,
	TABLE_RELATION,
	TABLE_JOINED_BY,
	TABLE_JOINED_AT,
	TABLE_COLUMNS = TABLE_JOINED_AT
};

static ScanKeyData
id_key(AttrNumber column, Oid id)
{
	ScanKeyData key;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(id));
	return key;
}

static const FlakeFinished *
read_seen(FlakeOwnScan *scan)
{
	bool is_null;
	Datum end = flake_own_scan_value(scan, OFFSET_SEEN_END, &is_null);
	FlakeFinished *seen;
	ArrayType *running;

	if (is_null)
		return NULL;
	running = DatumGetArrayTypePCopy(flake_own_scan_value(scan, OFFSET_SEEN_RUNNING, NULL));
	seen = palloc(sizeof(FlakeFinished));
	*seen =
		(FlakeFinished){DatumGetUInt64(end), ArrayGetNItems(ARR_NDIM(running), ARR_DIMS(running)),
						(uint64 *) ARR_DATA_PTR(running)};
	return seen;
}

bool
flake_read_offset(Snapshot snapshot, Oid stream_id, FlakeOffset *offset)
{
	ScanKeyData key = id_key(OFFSET_STREAM, stream_id);
	FlakeOwnScan scan;
	bool found;

	flake_own_scan_begin_quietly(&scan, snapshot, BackwardScanDirection, OFFSETS, OFFSETS_INDEX,
								 &key, 1);
	found = flake_own_scan_next(&scan);
	if (found)
		*offset =
			(FlakeOffset){stream_id,
						  DatumGetObjectId(flake_own_scan_value(&scan, OFFSET_SOURCE, NULL)),
						  DatumGetBool(flake_own_scan_value(&scan, OFFSET_APPEND_ONLY, NULL)),
						  DatumGetBool(flake_own_scan_value(&scan, OFFSET_IS_INITIAL, NULL)),
						  flake_own_scan_number(&scan, OFFSET_MOVED_BY),
						  {DatumGetTimestampTz(flake_own_scan_value(&scan, OFFSET_STAMP, NULL)),
						   read_seen(&scan)}};
	flake_own_scan_end(&scan);
	return found;
}

static List *
read_memberships(Snapshot snapshot, const char *index, ScanKeyData key)
{
	List *memberships = NIL;
	FlakeOwnScan scan;

	flake_own_scan_begin_quietly(&scan, snapshot, ForwardScanDirection, TABLES, index, &key, 1);
	while (flake_own_scan_next(&scan))
	{
		FlakeMembership *membership = palloc(sizeof(FlakeMembership));

		*membership = (FlakeMembership){
			DatumGetObjectId(flake_own_scan_value(&scan, TABLE_STREAM, NULL)),
			DatumGetObjectId(flake_own_scan_value(&scan, TABLE_RELATION, NULL)),
			flake_own_scan_number(&scan, TABLE_JOINED_BY),
			DatumGetTimestampTz(flake_own_scan_value(&scan, TABLE_JOINED_AT, NULL))};
		memberships = lappend(memberships, membership);
	}
	flake_own_scan_end(&scan);
	return memberships;
}

List *
flake_tables_of_stream(Snapshot snapshot, Oid stream_id)
{
	return read_memberships(snapshot, TABLES_INDEX, id_key(TABLE_STREAM, stream_id));
}

List *
flake_streams_of_table(Snapshot snapshot, Oid table_id)
{
	return read_memberships(snapshot, TABLES_RELATION_INDEX, id_key(TABLE_RELATION, table_id));
}

const FlakeMembership *
flake_find_membership(List *memberships, Oid table_id)
{
	ListCell *cell;

	foreach(cell, memberships)
		if (((const FlakeMembership *) lfirst(cell))->table_id == table_id)
			return lfirst(cell);
	return NULL;
}

void
flake_add_membership(FlakeMembership membership)
{
	bool nulls[TABLE_COLUMNS] = {0};
	Datum values[TABLE_COLUMNS] = {
		[TABLE_STREAM - 1] = ObjectIdGetDatum(membership.stream_id),
		[TABLE_RELATION - 1] = ObjectIdGetDatum(membership.table_id),
		[TABLE_JOINED_BY - 1] = UInt64GetDatum(membership.joined_by),
		[TABLE_JOINED_AT - 1] = TimestampTzGetDatum(membership.joined_at),
	};

	flake_own_insert(TABLES, values, nulls);
}

static void
delete_memberships(Oid stream_id, const char *index, ScanKeyData key)
{
	FlakeOwnScan scan;

	flake_own_scan_begin_at(&scan, SnapshotSelf, TABLES, index, RowExclusiveLock, &key, 1);
	while (flake_own_scan_next(&scan))
		if (DatumGetObjectId(flake_own_scan_value(&scan, TABLE_STREAM, NULL)) == stream_id)
			flake_own_scan_delete(&scan);
	flake_own_scan_end(&scan);
}

void
flake_remove_membership(Oid stream_id, Oid table_id)
{
	delete_memberships(stream_id, TABLES_RELATION_INDEX, id_key(TABLE_RELATION, table_id));
}

static void
delete_offset(Oid stream_id)
{
	ScanKeyData key = id_key(OFFSET_STREAM, stream_id);
	FlakeOwnScan scan;

	flake_own_scan_begin_at(&scan, SnapshotSelf, OFFSETS, OFFSETS_INDEX, RowExclusiveLock, &key, 1);
	while (flake_own_scan_next(&scan))
		if (!flake_own_scan_delete(&scan))
			ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE),
							errmsg("offset of a stream is being changed by another statement"),
							errhint("Run the transaction again.")));
	flake_own_scan_end(&scan);
}

void
flake_write_offset(const FlakeOffset *offset)
{
	const FlakeFinished *seen = offset->instant.seen;
	bool nulls[OFFSET_COLUMNS] = {[OFFSET_SEEN_END - 1] = seen == NULL,
								  [OFFSET_SEEN_RUNNING - 1] = seen == NULL};
	Datum values[OFFSET_COLUMNS] = {
		[OFFSET_STREAM - 1] = ObjectIdGetDatum(offset->stream_id),
		[OFFSET_SOURCE - 1] = ObjectIdGetDatum(offset->source_id),
		[OFFSET_APPEND_ONLY - 1] = BoolGetDatum(offset->is_append_only),
		[OFFSET_IS_INITIAL - 1] = BoolGetDatum(offset->is_initial),
		[OFFSET_MOVED_BY - 1] = UInt64GetDatum(offset->moved_by),
		[OFFSET_STAMP - 1] = TimestampTzGetDatum(offset->instant.stamp),
	};

	if (seen != NULL)
	{
		values[OFFSET_SEEN_END - 1] = UInt64GetDatum(seen->end);
		values[OFFSET_SEEN_RUNNING - 1] =
			PointerGetDatum(construct_array((Datum *) seen->running, seen->running_count, XID8OID,
											sizeof(uint64), true, TYPALIGN_DOUBLE));
	}
	delete_offset(offset->stream_id);
	flake_own_insert(OFFSETS, values, nulls);
}

void
flake_remove_offset(Oid stream_id)
{
	delete_offset(stream_id);
	delete_memberships(stream_id, TABLES_INDEX, id_key(TABLE_STREAM, stream_id));
}
