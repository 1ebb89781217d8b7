/*
 * Reading and writing the rows of the catalog. The column numbers follow sql/10_catalog.sql.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/anchor/instance.h"
#include "src/base/compat.h"
#include "src/catalog/cache.h"
#include "src/catalog/checkpoints.h"
#include "src/catalog/records.h"
#include "src/store/crypt/partition.h"
#include "src/store/home.h"
#include "src/store/object/upload.h"

enum
{
	PARTITION_STORE_ID = 1,
	PARTITION_XID,
	PARTITION_HOME_STORE_ID,
	PARTITION_ID,
	PARTITION_FIRST_PAGE,
	PARTITION_STAGE,
	PARTITION_FOLDER,
	PARTITION_OBJECT_XID,
	PARTITION_NONCE,
	PARTITION_BYTES,
	PARTITION_FIRST_ROW,
	PARTITION_COMPACTED,
	PARTITION_ROW_NUMBERS,
	PARTITION_DEAD_ROWS,
	PARTITION_HEADER,
	PARTITION_KEY_ID,
	PARTITION_WRAPPED_KEY,
	PARTITION_RETIRED_AT,
	PARTITION_COLUMNS = PARTITION_RETIRED_AT
};

enum
{
	COMMIT_STORE_ID = 1,
	COMMIT_XID,
	COMMIT_STAMP,
	COMMIT_INSTANCE_ID,
	COMMIT_INSERTED,
	COMMIT_DELETED,
	COMMIT_LAST_STATEMENT_ID,
	COMMIT_FLAGS,
	COMMIT_STATEMENT_IDS,
	COMMIT_CHANGES,
	COMMIT_KEY_ID,
	COMMIT_COLUMNS = COMMIT_KEY_ID
};

static void
insert_row(const char *table_name, Datum *values, bool *nulls)
{
	Relation table = flake_own_table_open(table_name);

	flake_own_table_insert(table, values, nulls);
	table_close(table, NoLock);
}

static Datum
make_bytea(const void *data, Size length)
{
	bytea *result = palloc(length + VARHDRSZ);

	SET_VARSIZE(result, length + VARHDRSZ);
	memcpy(VARDATA(result), data, length);
	return PointerGetDatum(result);
}

static Datum
make_row_numbers(const FlakeRowSet *numbers)
{
	FlakeOutput output;

	flake_output_init(&output);
	flake_put_rowset(&output, numbers);
	return make_bytea(output.data, output.length);
}

static void
set_place(Datum *values, const FlakeLocation *location)
{
	values[PARTITION_FIRST_PAGE - 1] = UInt64GetDatum(location->first_page);
	values[PARTITION_STAGE - 1] = UInt64GetDatum(location->stage);
	values[PARTITION_FOLDER - 1] = UInt64GetDatum(location->object.folder);
	values[PARTITION_OBJECT_XID - 1] = UInt64GetDatum(location->object.xid);
	values[PARTITION_NONCE - 1] = UInt64GetDatum(location->object.nonce);
}

/* The cache takes it for granted that a finished transaction gains no row. */
static void
forget_if_backdated(uint64 store_id, uint64 xid)
{
	if (xid != flake_own_xid())
		flake_cache_forget(store_id);
}

static FlakeBinding
header_binding(const FlakePartitionRef *ref)
{
	return (FlakeBinding){FLAKE_FOR_HEADER, {ref->store_id, ref->id}};
}

static void
seal_partition_row(const FlakePartitionRef *ref, FlakeString header, Datum *values, bool *nulls)
{
	const FlakeSeal *seal = &ref->location.seal;

	nulls[PARTITION_KEY_ID - 1] = nulls[PARTITION_WRAPPED_KEY - 1] = seal->key_id == 0;
	if (seal->key_id == 0)
		return;
	values[PARTITION_HEADER - 1] =
		PointerGetDatum(flake_seal_value(seal->key_id, header_binding(ref), header));
	values[PARTITION_KEY_ID - 1] = UInt64GetDatum(seal->key_id);
	values[PARTITION_WRAPPED_KEY - 1] = make_bytea(seal->wrapped, sizeof(seal->wrapped));
}

void
flake_record_partition(uint64 store_id, const FlakePartition *partition, bool compacted)
{
	const FlakePartitionRef *ref = &partition->ref;
	FlakeString header = flake_summary_header(partition->summary);
	bool nulls[PARTITION_COLUMNS] = {
		[PARTITION_ROW_NUMBERS - 1] = partition->numbers == NULL,
		[PARTITION_DEAD_ROWS - 1] = partition->hidden == NULL,
	};
	Datum values[PARTITION_COLUMNS] = {
		[PARTITION_STORE_ID - 1] = UInt64GetDatum(store_id),
		[PARTITION_XID - 1] = UInt64GetDatum(partition->xid),
		[PARTITION_HOME_STORE_ID - 1] = UInt64GetDatum(ref->store_id),
		[PARTITION_ID - 1] = UInt64GetDatum(ref->id),
		[PARTITION_BYTES - 1] = UInt64GetDatum(ref->location.bytes),
		[PARTITION_FIRST_ROW - 1] = UInt64GetDatum(partition->range.first),
		[PARTITION_COMPACTED - 1] = BoolGetDatum(compacted),
		[PARTITION_HEADER - 1] = make_bytea(header.data, header.length),
		[PARTITION_RETIRED_AT - 1] = TimestampTzGetDatum(DT_NOEND),
	};

	/* No row ever names an object that is not durable. */
	flake_upload_await(&ref->location);
	set_place(values, &ref->location);
	if (ref->store_id != store_id)
		flake_pin_home(ref->store_id);
	if (partition->numbers != NULL)
		values[PARTITION_ROW_NUMBERS - 1] = make_row_numbers(partition->numbers);
	if (partition->hidden != NULL)
		values[PARTITION_DEAD_ROWS - 1] =
			make_bytea(partition->hidden, flake_hidden_bytes(ref->rows));
	seal_partition_row(ref, header, values, nulls);
	insert_row("partition_catalog", values, nulls);
	forget_if_backdated(store_id, partition->xid);
}

void
flake_record_commit(const FlakeCommit *commit)
{
	ArrayType *statements =
		construct_array((Datum *) commit->statement_ids, commit->statement_count, INT8OID,
						sizeof(int64), true, TYPALIGN_DOUBLE);
	bytea *changes = flake_changes_encode(&commit->changes, commit->store_id, commit->xid);
	bool nulls[COMMIT_COLUMNS] = {[COMMIT_CHANGES - 1] = changes == NULL,
								  [COMMIT_KEY_ID - 1] = commit->key_id == 0};
	Datum values[COMMIT_COLUMNS] = {
		[COMMIT_STORE_ID - 1] = UInt64GetDatum(commit->store_id),
		[COMMIT_XID - 1] = UInt64GetDatum(commit->xid),
		[COMMIT_STAMP - 1] = Int64GetDatum(commit->stamp),
		[COMMIT_INSTANCE_ID - 1] = UInt64GetDatum(flake_instance_id()),
		[COMMIT_INSERTED - 1] = UInt64GetDatum(commit->inserted),
		[COMMIT_DELETED - 1] = UInt64GetDatum(flake_rowset_rows(&commit->changes.deleted) -
											  flake_moved_rows(&commit->changes)),
		[COMMIT_LAST_STATEMENT_ID - 1] = UInt64GetDatum(
			commit->statement_count > 0 ? commit->statement_ids[commit->statement_count - 1] : 0),
		[COMMIT_FLAGS - 1] = Int16GetDatum((int16) commit->flags),
		[COMMIT_STATEMENT_IDS - 1] = PointerGetDatum(statements),
		[COMMIT_CHANGES - 1] = PointerGetDatum(changes),
		[COMMIT_KEY_ID - 1] = UInt64GetDatum(commit->key_id),
	};

	Assert(commit->key_id == 0 || changes != NULL);
	if (commit->key_id != 0)
		values[COMMIT_CHANGES - 1] = PointerGetDatum(flake_seal_value(
			commit->key_id, (FlakeBinding){FLAKE_FOR_CHANGES, {commit->store_id, commit->xid}},
			(FlakeString){VARDATA(changes), VARSIZE(changes) - VARHDRSZ}));
	insert_row("commit_catalog", values, nulls);
	if (commit->flags & FLAKE_COMMIT_CHECKPOINT)
		flake_list_checkpoint(commit->store_id, commit->xid, commit->stamp,
							  (commit->flags & FLAKE_COMMIT_FLOOR) != 0);
	forget_if_backdated(commit->store_id, commit->xid);
}

static void
set_id_key(ScanKey key, AttrNumber column, uint64 id)
{
	ScanKeyInit(key, column, BTEqualStrategyNumber, F_INT8EQ, UInt64GetDatum(id));
}

/* Partitions and commits have their transaction in the same column. Sets two keys. */
static void
set_xid_keys(ScanKey keys, FlakeRange xids)
{
	ScanKeyInit(&keys[0], COMMIT_XID, BTGreaterEqualStrategyNumber, F_XID8GE,
				UInt64GetDatum(xids.first));
	ScanKeyInit(&keys[1], COMMIT_XID, BTLessStrategyNumber, F_XID8LT, UInt64GetDatum(xids.end));
}

void
flake_partition_scan_begin(FlakeOwnScan *scan, uint64 store_id, FlakeRange xids, LOCKMODE lock)
{
	ScanKeyData keys[4];

	set_id_key(&keys[0], PARTITION_STORE_ID, store_id);
	ScanKeyInit(&keys[1], PARTITION_RETIRED_AT, BTEqualStrategyNumber, F_TIMESTAMPTZ_EQ,
				TimestampTzGetDatum(DT_NOEND));
	set_xid_keys(&keys[2], xids);
	flake_own_scan_begin(scan, "partition_catalog", "partition_catalog_index", lock, keys,
						 lengthof(keys));
}

void
flake_retired_scan_begin(FlakeOwnScan *scan, uint64 store_id, TimestampTz until, LOCKMODE lock)
{
	ScanKeyData keys[2];

	set_id_key(&keys[0], PARTITION_STORE_ID, store_id);
	ScanKeyInit(&keys[1], PARTITION_RETIRED_AT, BTLessEqualStrategyNumber, F_TIMESTAMPTZ_LE,
				TimestampTzGetDatum(until));
	flake_own_scan_begin(scan, "partition_catalog", "partition_catalog_index", lock, keys,
						 lengthof(keys));
}

void
flake_past_partition_scan_begin(FlakeOwnScan *scan, Snapshot snapshot, uint64 store_id,
								TimestampTz after)
{
	ScanKeyData keys[2];

	set_id_key(&keys[0], PARTITION_STORE_ID, store_id);
	ScanKeyInit(&keys[1], PARTITION_RETIRED_AT, BTGreaterStrategyNumber, F_TIMESTAMPTZ_GT,
				TimestampTzGetDatum(after));
	flake_own_scan_begin_quietly(scan, snapshot, ForwardScanDirection, "partition_catalog",
								 "partition_catalog_index", keys, lengthof(keys));
}

void
flake_added_partition_scan_begin(FlakeOwnScan *scan, Snapshot snapshot, uint64 store_id,
								 FlakeRange xids)
{
	ScanKeyData keys[3];

	set_id_key(&keys[0], PARTITION_STORE_ID, store_id);
	set_xid_keys(&keys[1], xids);
	flake_own_scan_begin_quietly(scan, snapshot, ForwardScanDirection, "partition_catalog",
								 "partition_catalog_index", keys, lengthof(keys));
}

void
flake_home_scan_begin(FlakeOwnScan *scan, Snapshot snapshot, uint64 home_id)
{
	ScanKeyData key;

	set_id_key(&key, PARTITION_HOME_STORE_ID, home_id);
	flake_own_scan_begin_quietly(scan, snapshot, ForwardScanDirection, "partition_catalog",
								 "partition_catalog_home_index", &key, 1);
}

void
flake_sealed_partition_scan_begin(FlakeOwnScan *scan, uint64 key_id)
{
	ScanKeyData key;

	set_id_key(&key, PARTITION_KEY_ID, key_id);
	flake_own_scan_begin_quietly(scan, NULL, ForwardScanDirection, "partition_catalog",
								 "partition_catalog_key_index", &key, 1);
}

void
flake_every_commit_scan_begin(FlakeOwnScan *scan)
{
	flake_own_scan_begin_quietly(scan, NULL, ForwardScanDirection, "commit_catalog",
								 "commit_catalog_index", NULL, 0);
}

/* A dirty scan finds uncommitted rows, but can miss both versions of one that is being updated. */
bool
flake_home_is_used(uint64 home_id)
{
	FlakeOwnScan scan;
	Snapshot snapshot;
	ScanKeyData key;
	bool is_used;

	set_id_key(&key, PARTITION_HOME_STORE_ID, home_id);
	flake_own_scan_begin(&scan, "partition_catalog", "partition_catalog_home_index",
						 AccessShareLock, &key, 1);
	is_used = flake_own_scan_next(&scan);
	flake_own_scan_end(&scan);
	if (is_used)
		return true;
	snapshot = flake_own_snapshot();
	flake_home_scan_begin(&scan, snapshot, home_id);
	is_used = flake_own_scan_next(&scan);
	flake_own_scan_end(&scan);
	UnregisterSnapshot(snapshot);
	return is_used;
}

void
flake_commit_scan_begin(FlakeOwnScan *scan, uint64 store_id, FlakeRange xids, LOCKMODE lock)
{
	ScanKeyData keys[3];

	set_id_key(&keys[0], COMMIT_STORE_ID, store_id);
	set_xid_keys(&keys[1], xids);
	flake_own_scan_begin(scan, "commit_catalog", "commit_catalog_index", lock, keys,
						 lengthof(keys));
}

void
flake_past_commit_scan_begin(FlakeOwnScan *scan, Snapshot snapshot, uint64 store_id,
							 FlakeRange xids)
{
	ScanKeyData keys[3];

	set_id_key(&keys[0], COMMIT_STORE_ID, store_id);
	set_xid_keys(&keys[1], xids);
	flake_own_scan_begin_quietly(scan, snapshot, ForwardScanDirection, "commit_catalog",
								 "commit_catalog_index", keys, lengthof(keys));
}

void
flake_statement_scan_begin(FlakeOwnScan *scan, Snapshot snapshot, uint64 statement_id)
{
	ScanKeyData key;

	ScanKeyInit(&key, COMMIT_LAST_STATEMENT_ID, BTGreaterEqualStrategyNumber, F_INT8GE,
				UInt64GetDatum(statement_id));
	flake_own_scan_begin_quietly(scan, snapshot, ForwardScanDirection, "commit_catalog",
								 "commit_catalog_statement_index", &key, 1);
}

/* An aligned and padded copy of a bytea's contents, in the current context. NULL has no data. */
static FlakeString
read_bytes(FlakeOwnScan *scan, AttrNumber column, bool nullable)
{
	bool is_null = false;
	Datum datum = flake_own_scan_value(scan, column, nullable ? &is_null : NULL);
	bytea *value;
	uint32 length;
	char *copy;

	if (is_null)
		return (FlakeString){0};
	value = DatumGetByteaPP(datum);
	length = VARSIZE_ANY_EXHDR(value);
	copy = memcpy(palloc0(length + FLAKE_PADDING), VARDATA_ANY(value), length);
	if (PointerGetDatum(value) != datum)
		pfree(value);
	return (FlakeString){copy, length};
}

FlakePartitionKey
flake_partition_scan_key(FlakeOwnScan *scan)
{
	return (FlakePartitionKey){flake_own_scan_number(scan, PARTITION_XID),
							   flake_own_scan_number(scan, PARTITION_ID)};
}

/* 0 for a row that is plain. */
static uint64
read_key_id(FlakeOwnScan *scan, AttrNumber column)
{
	bool is_null;
	Datum id = flake_own_scan_value(scan, column, &is_null);

	return is_null ? 0 : DatumGetUInt64(id);
}

/* A wrapped key of another length fails to open later. */
static FlakeSeal
read_seal(FlakeOwnScan *scan)
{
	FlakeSeal seal = {read_key_id(scan, PARTITION_KEY_ID)};
	FlakeString wrapped;

	if (seal.key_id == 0)
		return seal;
	wrapped = read_bytes(scan, PARTITION_WRAPPED_KEY, false);
	if (wrapped.length == sizeof(seal.wrapped))
		memcpy(seal.wrapped, wrapped.data, wrapped.length);
	pfree((char *) wrapped.data);
	return seal;
}

FlakeLocation
flake_partition_scan_location(FlakeOwnScan *scan)
{
	return (FlakeLocation){.first_page =
							   (BlockNumber) flake_own_scan_number(scan, PARTITION_FIRST_PAGE),
						   .stage = (uint32) flake_own_scan_number(scan, PARTITION_STAGE),
						   .bytes = flake_own_scan_number(scan, PARTITION_BYTES),
						   .object = {flake_own_scan_number(scan, PARTITION_FOLDER),
									  flake_own_scan_number(scan, PARTITION_OBJECT_XID),
									  flake_own_scan_number(scan, PARTITION_NONCE)},
						   .seal = read_seal(scan)};
}

uint64
flake_partition_scan_first_row(FlakeOwnScan *scan)
{
	return flake_own_scan_number(scan, PARTITION_FIRST_ROW);
}

bool
flake_partition_scan_is_compacted(FlakeOwnScan *scan)
{
	return DatumGetBool(flake_own_scan_value(scan, PARTITION_COMPACTED, NULL));
}

uint64
flake_partition_scan_store(FlakeOwnScan *scan)
{
	return flake_own_scan_number(scan, PARTITION_STORE_ID);
}

uint64
flake_partition_scan_home(FlakeOwnScan *scan)
{
	return flake_own_scan_number(scan, PARTITION_HOME_STORE_ID);
}

TimestampTz
flake_partition_scan_retired_at(FlakeOwnScan *scan)
{
	return (TimestampTz) flake_own_scan_number(scan, PARTITION_RETIRED_AT);
}

void
flake_partition_scan_retire(FlakeOwnScan *scan, TimestampTz stamp)
{
	Datum values[PARTITION_COLUMNS] = {[PARTITION_RETIRED_AT - 1] = TimestampTzGetDatum(stamp)};
	bool nulls[PARTITION_COLUMNS] = {0};

	if (flake_partition_scan_home(scan) != flake_partition_scan_store(scan))
		flake_pin_home(flake_partition_scan_home(scan));
	flake_own_scan_update(scan, PARTITION_RETIRED_AT, values, nulls);
}

void
flake_partition_scan_relocate(FlakeOwnScan *scan, const FlakeLocation *location)
{
	Datum values[PARTITION_COLUMNS];
	bool nulls[PARTITION_COLUMNS];

	heap_deform_tuple(scan->row, RelationGetDescr(scan->table), values, nulls);
	set_place(values, location);
	flake_own_scan_update(scan, PARTITION_FIRST_PAGE, values, nulls);
}

bool
flake_partition_scan_delete(FlakeOwnScan *scan)
{
	flake_note_left_home(flake_partition_scan_home(scan),
						 flake_partition_scan_home(scan) != flake_partition_scan_store(scan));
	return flake_own_scan_delete(scan);
}

static void
read_row_numbers(FlakeOwnScan *scan, const FlakeIdentity *identity, FlakePartition *partition)
{
	FlakeString bytes = read_bytes(scan, PARTITION_ROW_NUMBERS, true);
	FlakeCursor cursor;
	FlakeRowSet numbers;

	partition->range.first = flake_own_scan_number(scan, PARTITION_FIRST_ROW);
	partition->range.end = partition->range.first + partition->ref.rows;
	if (bytes.data == NULL)
		return;
	cursor = flake_cursor(identity, bytes);
	numbers = flake_take_bounded_rowset(&cursor, partition->ref.rows);
	flake_require(&cursor, flake_rowset_rows(&numbers) == partition->ref.rows,
				  "too few or too many row numbers in its catalog row");
	flake_partition_set_numbers(partition, &numbers);
	flake_rowset_free(&numbers);
	pfree((char *) bytes.data);
}

static void
read_dead_rows(FlakeOwnScan *scan, const FlakeIdentity *identity, FlakePartition *partition)
{
	FlakeString bitmap = read_bytes(scan, PARTITION_DEAD_ROWS, true);
	uint32 rows = partition->ref.rows;

	partition->visible_rows = rows;
	if (bitmap.data == NULL)
		return;
	partition->hidden = (const uint64 *) bitmap.data;
	if (bitmap.length != flake_hidden_bytes(rows) ||
		(rows % 64 != 0 && partition->hidden[rows / 64] >> rows % 64 != 0))
		flake_damaged(identity, "a malformed bitmap of dead rows in its catalog row");
	partition->visible_rows -= pg_popcount(bitmap.data, (int) bitmap.length);
}

static FlakeString
read_header(FlakeOwnScan *scan, const FlakeIdentity *identity, const FlakePartitionRef *ref)
{
	FlakeString stored = read_bytes(scan, PARTITION_HEADER, false);
	FlakeString plain;

	if (ref->location.seal.key_id == 0)
		return stored;
	plain = flake_open_value(ref->location.seal.key_id, header_binding(ref), stored);
	if (plain.data == NULL)
		flake_damaged(identity, "a header in its catalog row that fails authentication");
	pfree((char *) stored.data);
	return plain;
}

FlakePartition
flake_partition_scan_read(FlakeOwnScan *scan, const char *table_name, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	FlakePartition partition = {
		.ref.store_id = flake_own_scan_number(scan, PARTITION_HOME_STORE_ID),
		.ref.id = flake_own_scan_number(scan, PARTITION_ID),
		.ref.location = flake_partition_scan_location(scan),
		.xid = flake_own_scan_number(scan, PARTITION_XID),
	};
	FlakeIdentity identity = {partition.ref.store_id, partition.ref.id, table_name};
	FlakeString header = read_header(scan, &identity, &partition.ref);

	partition.ref.header_bytes = header.length;
	partition.summary = flake_summary_open(&identity, header.data, header.length);
	partition.ref.rows = flake_summary_rows(partition.summary);
	read_row_numbers(scan, &identity, &partition);
	read_dead_rows(scan, &identity, &partition);
	MemoryContextSwitchTo(caller);
	return partition;
}

FlakeCommit
flake_commit_scan_read(FlakeOwnScan *scan)
{
	return (FlakeCommit){.store_id = flake_own_scan_number(scan, COMMIT_STORE_ID),
						 .xid = flake_own_scan_number(scan, COMMIT_XID),
						 .stamp = (TimestampTz) flake_own_scan_number(scan, COMMIT_STAMP),
						 .flags = DatumGetInt16(flake_own_scan_value(scan, COMMIT_FLAGS, NULL)),
						 .inserted = flake_own_scan_number(scan, COMMIT_INSERTED)};
}

uint64
flake_commit_scan_deleted(FlakeOwnScan *scan)
{
	return flake_own_scan_number(scan, COMMIT_DELETED);
}

const uint64 *
flake_commit_scan_statements(FlakeOwnScan *scan, int *count)
{
	ArrayType *ids = DatumGetArrayTypePCopy(flake_own_scan_value(scan, COMMIT_STATEMENT_IDS, NULL));

	*count = ArrayGetNItems(ARR_NDIM(ids), ARR_DIMS(ids));
	return (const uint64 *) ARR_DATA_PTR(ids);
}

uint64
flake_commit_scan_key_id(FlakeOwnScan *scan)
{
	return read_key_id(scan, COMMIT_KEY_ID);
}

/* What fails authentication comes out empty, and so fails its checksum. */
static FlakeString
open_changes(FlakeOwnScan *scan, FlakeString sealed)
{
	FlakeBinding binding = {
		FLAKE_FOR_CHANGES,
		{flake_own_scan_number(scan, COMMIT_STORE_ID), flake_own_scan_number(scan, COMMIT_XID)}};
	FlakeString plain = flake_open_value(flake_commit_scan_key_id(scan), binding, sealed);

	pfree((char *) sealed.data);
	return plain.data != NULL ? plain : (FlakeString){"", 0};
}

FlakeChanges
flake_commit_scan_changes(FlakeOwnScan *scan, const char *table_name)
{
	FlakeString bytes = read_bytes(scan, COMMIT_CHANGES, true);

	if (bytes.data == NULL)
		return (FlakeChanges){0};
	if (flake_commit_scan_key_id(scan) != 0)
		bytes = open_changes(scan, bytes);
	return flake_changes_decode(bytes, flake_own_scan_number(scan, COMMIT_STORE_ID),
								flake_own_scan_number(scan, COMMIT_XID), table_name);
}
