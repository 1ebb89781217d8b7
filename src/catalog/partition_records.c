/*
 * The rows of partition_catalog. The column numbers follow sql/10_catalog.sql.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/stratnum.h"
#include "port/pg_bitutils.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/catalog/record_parts.h"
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
	flake_insert_record("partition_catalog", values, nulls);
	flake_forget_if_backdated(store_id, partition->xid);
}

void
flake_partition_scan_begin(FlakeOwnScan *scan, uint64 store_id, FlakeRange xids, LOCKMODE lock)
{
	ScanKeyData keys[4];

	flake_set_id_key(&keys[0], PARTITION_STORE_ID, store_id);
	ScanKeyInit(&keys[1], PARTITION_RETIRED_AT, BTEqualStrategyNumber, F_TIMESTAMPTZ_EQ,
				TimestampTzGetDatum(DT_NOEND));
	flake_set_xid_keys(&keys[2], PARTITION_XID, xids);
	flake_own_scan_begin(scan, "partition_catalog", "partition_catalog_index", lock, keys,
						 lengthof(keys));
}

void
flake_retired_scan_begin(FlakeOwnScan *scan, uint64 store_id, TimestampTz until, LOCKMODE lock)
{
	ScanKeyData keys[2];

	flake_set_id_key(&keys[0], PARTITION_STORE_ID, store_id);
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

	flake_set_id_key(&keys[0], PARTITION_STORE_ID, store_id);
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

	flake_set_id_key(&keys[0], PARTITION_STORE_ID, store_id);
	flake_set_xid_keys(&keys[1], PARTITION_XID, xids);
	flake_own_scan_begin_quietly(scan, snapshot, ForwardScanDirection, "partition_catalog",
								 "partition_catalog_index", keys, lengthof(keys));
}

void
flake_home_scan_begin(FlakeOwnScan *scan, Snapshot snapshot, uint64 home_id)
{
	ScanKeyData key;

	flake_set_id_key(&key, PARTITION_HOME_STORE_ID, home_id);
	flake_own_scan_begin_quietly(scan, snapshot, ForwardScanDirection, "partition_catalog",
								 "partition_catalog_home_index", &key, 1);
}

void
flake_sealed_partition_scan_begin(FlakeOwnScan *scan, uint64 key_id)
{
	ScanKeyData key;

	flake_set_id_key(&key, PARTITION_KEY_ID, key_id);
	flake_own_scan_begin_quietly(scan, NULL, ForwardScanDirection, "partition_catalog",
								 "partition_catalog_key_index", &key, 1);
}

/* A dirty scan finds uncommitted rows, but can miss both versions of one that is being updated. */
bool
flake_home_is_used(uint64 home_id)
{
	FlakeOwnScan scan;
	Snapshot snapshot;
	ScanKeyData key;
	bool is_used;

	flake_set_id_key(&key, PARTITION_HOME_STORE_ID, home_id);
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

FlakePartitionKey
flake_partition_scan_key(FlakeOwnScan *scan)
{
	return (FlakePartitionKey){flake_own_scan_number(scan, PARTITION_XID),
							   flake_own_scan_number(scan, PARTITION_ID)};
}

/* A wrapped key of another length fails to open later. */
static FlakeSeal
read_seal(FlakeOwnScan *scan)
{
	FlakeSeal seal = {flake_column_number_or(scan, PARTITION_KEY_ID, 0)};
	FlakeString wrapped;

	if (seal.key_id == 0)
		return seal;
	wrapped = flake_column_bytes(scan, PARTITION_WRAPPED_KEY, false);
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
	FlakeString bytes = flake_column_bytes(scan, PARTITION_ROW_NUMBERS, true);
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
	FlakeString bitmap = flake_column_bytes(scan, PARTITION_DEAD_ROWS, true);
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
	FlakeString stored = flake_column_bytes(scan, PARTITION_HEADER, false);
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
