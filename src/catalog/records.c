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
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "src/anchor/instance.h"
#include "src/base/compat.h"
#include "src/catalog/cache.h"
#include "src/catalog/records.h"

enum
{
	STORE_STORE_ID = 1,
	STORE_RELATION,
	STORE_TEMPORARY,
	STORE_COLUMNS = STORE_TEMPORARY
};

enum
{
	PARTITION_STORE_ID = 1,
	PARTITION_XID,
	PARTITION_HOME_STORE_ID,
	PARTITION_ID,
	PARTITION_FIRST_PAGE,
	PARTITION_BYTES,
	PARTITION_FIRST_ROW,
	PARTITION_COMPACTED,
	PARTITION_ROW_NUMBERS,
	PARTITION_DEAD_ROWS,
	PARTITION_HEADER,
	PARTITION_COLUMNS = PARTITION_HEADER
};

enum
{
	COMMIT_STORE_ID = 1,
	COMMIT_XID,
	COMMIT_STAMP,
	COMMIT_INSTANCE_ID,
	COMMIT_INSERTED,
	COMMIT_DELETED,
	COMMIT_FLAGS,
	COMMIT_STATEMENT_IDS,
	COMMIT_CHANGES,
	COMMIT_COLUMNS = COMMIT_CHANGES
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

/* The cache takes it for granted that a finished transaction gains no row. */
static void
forget_if_backdated(uint64 store_id, uint64 xid)
{
	if (xid != flake_own_xid())
		flake_cache_forget(store_id);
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
		[PARTITION_FIRST_PAGE - 1] = UInt64GetDatum(ref->location.first_page),
		[PARTITION_BYTES - 1] = UInt64GetDatum(ref->location.bytes),
		[PARTITION_FIRST_ROW - 1] = UInt64GetDatum(partition->range.first),
		[PARTITION_COMPACTED - 1] = BoolGetDatum(compacted),
		[PARTITION_HEADER - 1] = make_bytea(header.data, header.length),
	};

	if (partition->numbers != NULL)
		values[PARTITION_ROW_NUMBERS - 1] = make_row_numbers(partition->numbers);
	if (partition->hidden != NULL)
		values[PARTITION_DEAD_ROWS - 1] =
			make_bytea(partition->hidden, flake_hidden_bytes(ref->rows));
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
	bool nulls[COMMIT_COLUMNS] = {[COMMIT_CHANGES - 1] = changes == NULL};
	Datum values[COMMIT_COLUMNS] = {
		[COMMIT_STORE_ID - 1] = UInt64GetDatum(commit->store_id),
		[COMMIT_XID - 1] = UInt64GetDatum(commit->xid),
		[COMMIT_STAMP - 1] = Int64GetDatum(commit->stamp),
		[COMMIT_INSTANCE_ID - 1] = UInt64GetDatum(flake_instance_id()),
		[COMMIT_INSERTED - 1] = UInt64GetDatum(commit->inserted),
		[COMMIT_DELETED - 1] = UInt64GetDatum(flake_rowset_rows(&commit->changes.deleted)),
		[COMMIT_FLAGS - 1] = Int16GetDatum((int16) commit->flags),
		[COMMIT_STATEMENT_IDS - 1] = PointerGetDatum(statements),
		[COMMIT_CHANGES - 1] = PointerGetDatum(changes),
	};

	insert_row("commit_catalog", values, nulls);

	/* Its columns are the first two of these. */
	if (commit->flags & FLAKE_COMMIT_CHECKPOINT)
		insert_row("checkpoint_catalog", values, nulls);
	forget_if_backdated(commit->store_id, commit->xid);
}

static void
delete_rows_of_store(const char *table, const char *index, AttrNumber column, uint64 store_id)
{
	FlakeOwnScan scan;
	ScanKeyData key;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, F_INT8EQ, UInt64GetDatum(store_id));
	flake_own_scan_begin(&scan, table, index, RowExclusiveLock, &key, 1);
	while (flake_own_scan_next(&scan))
		flake_own_scan_delete(&scan);
	flake_own_scan_end(&scan);
}

/* Removes the store at which a scan of store_catalog stands, unless another process is at it. */
static void
remove_store(FlakeOwnScan *scan)
{
	uint64 store_id = DatumGetUInt64(flake_own_scan_value(scan, STORE_STORE_ID, NULL));

	/* ON COMMIT removes what this transaction has just published. */
	CommandCounterIncrement();
	if (!flake_own_scan_delete(scan))
		return;
	delete_rows_of_store("partition_catalog", "partition_catalog_index", PARTITION_STORE_ID,
						 store_id);
	delete_rows_of_store("commit_catalog", "commit_catalog_index", COMMIT_STORE_ID, store_id);
	delete_rows_of_store("checkpoint_catalog", "checkpoint_catalog_index", COMMIT_STORE_ID,
						 store_id);
	flake_cache_forget(store_id);
}

bool
flake_record_store(Oid relation_id, uint64 store_id, bool temporary)
{
	bool nulls[STORE_COLUMNS] = {0};
	Datum values[STORE_COLUMNS] = {
		[STORE_STORE_ID - 1] = UInt64GetDatum(store_id),
		[STORE_RELATION - 1] = ObjectIdGetDatum(relation_id),
		[STORE_TEMPORARY - 1] = BoolGetDatum(temporary),
	};
	bool recorded = false;
	bool committed = false;
	FlakeOwnScan scan;
	ScanKeyData key;

	ScanKeyInit(&key, STORE_RELATION, BTEqualStrategyNumber, F_OIDEQ, values[STORE_RELATION - 1]);
	flake_own_scan_begin(&scan, "store_catalog", "store_catalog_index", RowExclusiveLock, &key, 1);
	while (flake_own_scan_next(&scan))
	{
		/* A row that is not committed yet may still vanish, so it does not count. */
		if (TransactionIdIsValid(scan.dirty.xmin))
			continue;
		if (DatumGetUInt64(flake_own_scan_value(&scan, STORE_STORE_ID, NULL)) != store_id)
		{
			remove_store(&scan);
			continue;
		}
		recorded = true;
		committed |= !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(scan.row->t_data));
	}
	if (!recorded && store_id != 0)
		flake_own_table_insert(scan.table, values, nulls);
	flake_own_scan_end(&scan);
	return committed;
}

/* Getting the lock means that whoever created or dropped the relation has finished. */
static bool
relation_is_gone(Oid relation_id)
{
	bool gone;

	if (!ConditionalLockRelationOid(relation_id, AccessShareLock))
		return false;
	gone = !SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relation_id));
	UnlockRelationOid(relation_id, AccessShareLock);
	return gone;
}

void
flake_remove_orphaned_stores(void)
{
	FlakeOwnScan scan;
	ScanKeyData key;

	ScanKeyInit(&key, STORE_TEMPORARY, BTEqualStrategyNumber, F_BOOLEQ, BoolGetDatum(true));
	flake_own_scan_begin(&scan, "store_catalog", NULL, RowExclusiveLock, &key, 1);
	while (flake_own_scan_next(&scan))
		if (!TransactionIdIsValid(scan.dirty.xmin) &&
			relation_is_gone(DatumGetObjectId(flake_own_scan_value(&scan, STORE_RELATION, NULL))))
			remove_store(&scan);
	flake_own_scan_end(&scan);
}

/* These catalogs all begin with the store and the transaction. */
static void
begin_scan(FlakeOwnScan *scan, const char *table, const char *index, uint64 store_id,
		   FlakeRange xids, LOCKMODE lock)
{
	ScanKeyData keys[3];

	ScanKeyInit(&keys[0], COMMIT_STORE_ID, BTEqualStrategyNumber, F_INT8EQ,
				UInt64GetDatum(store_id));
	ScanKeyInit(&keys[1], COMMIT_XID, BTGreaterEqualStrategyNumber, F_XID8GE,
				UInt64GetDatum(xids.first));
	ScanKeyInit(&keys[2], COMMIT_XID, BTLessStrategyNumber, F_XID8LT, UInt64GetDatum(xids.end));
	flake_own_scan_begin(scan, table, index, lock, keys, lengthof(keys));
}

void
flake_partition_scan_begin(FlakeOwnScan *scan, uint64 store_id, FlakeRange xids, LOCKMODE lock)
{
	begin_scan(scan, "partition_catalog", "partition_catalog_index", store_id, xids, lock);
}

void
flake_commit_scan_begin(FlakeOwnScan *scan, uint64 store_id, FlakeRange xids, LOCKMODE lock)
{
	begin_scan(scan, "commit_catalog", "commit_catalog_index", store_id, xids, lock);
}

void
flake_checkpoint_scan_begin(FlakeOwnScan *scan, uint64 store_id, FlakeRange xids, LOCKMODE lock)
{
	begin_scan(scan, "checkpoint_catalog", "checkpoint_catalog_index", store_id, xids, lock);
}

static uint64
read_number(FlakeOwnScan *scan, AttrNumber column)
{
	return DatumGetUInt64(flake_own_scan_value(scan, column, NULL));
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
	return (FlakePartitionKey){read_number(scan, PARTITION_XID), read_number(scan, PARTITION_ID)};
}

FlakeLocation
flake_partition_scan_location(FlakeOwnScan *scan)
{
	return (FlakeLocation){(BlockNumber) read_number(scan, PARTITION_FIRST_PAGE),
						   read_number(scan, PARTITION_BYTES)};
}

bool
flake_partition_scan_is_compacted(FlakeOwnScan *scan)
{
	return DatumGetBool(flake_own_scan_value(scan, PARTITION_COMPACTED, NULL));
}

static void
read_row_numbers(FlakeOwnScan *scan, const FlakeIdentity *identity, FlakePartition *partition)
{
	FlakeString bytes = read_bytes(scan, PARTITION_ROW_NUMBERS, true);
	FlakeCursor cursor;
	FlakeRowSet numbers;

	partition->range.first = read_number(scan, PARTITION_FIRST_ROW);
	partition->range.end = partition->range.first + partition->ref.rows;
	if (bytes.data == NULL)
		return;
	cursor = flake_cursor(identity, bytes);
	numbers = flake_take_rowset(&cursor);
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

FlakePartition
flake_partition_scan_read(FlakeOwnScan *scan, const char *table_name, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	FlakeString header = read_bytes(scan, PARTITION_HEADER, false);
	FlakePartition partition = {
		.ref.store_id = read_number(scan, PARTITION_HOME_STORE_ID),
		.ref.id = read_number(scan, PARTITION_ID),
		.ref.location = flake_partition_scan_location(scan),
		.ref.header_bytes = header.length,
		.xid = read_number(scan, PARTITION_XID),
	};
	FlakeIdentity identity = {partition.ref.store_id, partition.ref.id, table_name};

	partition.summary = flake_summary_open(&identity, header.data, header.length);
	partition.ref.rows = flake_summary_rows(partition.summary);
	read_row_numbers(scan, &identity, &partition);
	read_dead_rows(scan, &identity, &partition);
	MemoryContextSwitchTo(caller);
	return partition;
}

uint64
flake_checkpoint_scan_xid(FlakeOwnScan *scan)
{
	return read_number(scan, COMMIT_XID);
}

FlakeCommit
flake_commit_scan_read(FlakeOwnScan *scan)
{
	return (FlakeCommit){.store_id = read_number(scan, COMMIT_STORE_ID),
						 .xid = read_number(scan, COMMIT_XID),
						 .stamp = (TimestampTz) read_number(scan, COMMIT_STAMP),
						 .flags = DatumGetInt16(flake_own_scan_value(scan, COMMIT_FLAGS, NULL)),
						 .inserted = read_number(scan, COMMIT_INSERTED)};
}

uint64
flake_commit_scan_deleted(FlakeOwnScan *scan)
{
	return read_number(scan, COMMIT_DELETED);
}

FlakeChanges
flake_commit_scan_changes(FlakeOwnScan *scan, const char *table_name)
{
	FlakeString bytes = read_bytes(scan, COMMIT_CHANGES, true);

	if (bytes.data == NULL)
		return (FlakeChanges){0};
	return flake_changes_decode(bytes, read_number(scan, COMMIT_STORE_ID),
								read_number(scan, COMMIT_XID), table_name);
}
