/*
 * Reading and writing the rows of the catalog. The column numbers follow sql/10_catalog.sql.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "port/pg_bitutils.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "src/anchor/anchor.h"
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
	PARTITION_ABORTED_ROWS,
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
	COMMIT_STATEMENT_IDS,
	COMMIT_COLUMNS = COMMIT_STATEMENT_IDS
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

void
flake_record_partition(uint64 store_id, const FlakePartition *partition, const char *header)
{
	const FlakePartitionRef *ref = &partition->ref;
	bool nulls[PARTITION_COLUMNS] = {[PARTITION_ABORTED_ROWS - 1] = partition->hidden == NULL};
	Datum values[PARTITION_COLUMNS] = {
		[PARTITION_STORE_ID - 1] = UInt64GetDatum(store_id),
		[PARTITION_XID - 1] = UInt64GetDatum(partition->xid),
		[PARTITION_HOME_STORE_ID - 1] = UInt64GetDatum(ref->store_id),
		[PARTITION_ID - 1] = UInt64GetDatum(ref->id),
		[PARTITION_FIRST_PAGE - 1] = UInt64GetDatum(ref->location.first_page),
		[PARTITION_BYTES - 1] = UInt64GetDatum(ref->location.bytes),
		[PARTITION_HEADER - 1] = make_bytea(header, ref->header_bytes),
	};

	if (partition->hidden != NULL)
		values[PARTITION_ABORTED_ROWS - 1] =
			make_bytea(partition->hidden, flake_hidden_bytes(ref->rows));
	insert_row("partition_catalog", values, nulls);

	/* The cache takes it for granted that a finished transaction gains no partition. */
	if (partition->xid != U64FromFullTransactionId(GetTopFullTransactionId()))
		flake_cache_forget(store_id);
}

void
flake_record_commit(const FlakeCommit *commit)
{
	ArrayType *statements =
		construct_array((Datum *) commit->statement_ids, commit->statement_count, INT8OID,
						sizeof(int64), true, TYPALIGN_DOUBLE);
	bool nulls[COMMIT_COLUMNS] = {0};
	Datum values[COMMIT_COLUMNS] = {
		[COMMIT_STORE_ID - 1] = UInt64GetDatum(commit->store_id),
		[COMMIT_XID - 1] = UInt64GetDatum(U64FromFullTransactionId(GetTopFullTransactionId())),
		[COMMIT_STAMP - 1] = Int64GetDatum(commit->stamp),
		[COMMIT_INSTANCE_ID - 1] = UInt64GetDatum(flake_instance_id()),
		[COMMIT_INSERTED - 1] = UInt64GetDatum(commit->inserted),
		[COMMIT_DELETED - 1] = UInt64GetDatum(0),
		[COMMIT_STATEMENT_IDS - 1] = PointerGetDatum(statements),
	};

	insert_row("commit_catalog", values, nulls);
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
	flake_cache_forget(store_id);
}

void
flake_record_store(Oid relation_id, uint64 store_id, bool temporary)
{
	bool nulls[STORE_COLUMNS] = {0};
	Datum values[STORE_COLUMNS] = {
		[STORE_STORE_ID - 1] = UInt64GetDatum(store_id),
		[STORE_RELATION - 1] = ObjectIdGetDatum(relation_id),
		[STORE_TEMPORARY - 1] = BoolGetDatum(temporary),
	};
	bool recorded = false;
	FlakeOwnScan scan;
	ScanKeyData key;

	ScanKeyInit(&key, STORE_RELATION, BTEqualStrategyNumber, F_OIDEQ, values[STORE_RELATION - 1]);
	flake_own_scan_begin(&scan, "store_catalog", "store_catalog_index", RowExclusiveLock, &key, 1);
	while (flake_own_scan_next(&scan))
	{
		/* A row that is not committed yet may still vanish, so it does not count. */
		if (TransactionIdIsValid(scan.dirty.xmin))
			continue;
		if (DatumGetUInt64(flake_own_scan_value(&scan, STORE_STORE_ID, NULL)) == store_id)
			recorded = true;
		else
			remove_store(&scan);
	}
	if (!recorded && store_id != 0)
		flake_own_table_insert(scan.table, values, nulls);
	flake_own_scan_end(&scan);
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

void
flake_partition_scan_begin(FlakeOwnScan *scan, uint64 store_id, uint64 first_xid, uint64 end_xid)
{
	ScanKeyData keys[3];

	ScanKeyInit(&keys[0], PARTITION_STORE_ID, BTEqualStrategyNumber, F_INT8EQ,
				UInt64GetDatum(store_id));
	ScanKeyInit(&keys[1], PARTITION_XID, BTGreaterEqualStrategyNumber, F_XID8GE,
				UInt64GetDatum(first_xid));
	ScanKeyInit(&keys[2], PARTITION_XID, BTLessStrategyNumber, F_XID8LT, UInt64GetDatum(end_xid));
	flake_own_scan_begin(scan, "partition_catalog", "partition_catalog_index", AccessShareLock,
						 keys, lengthof(keys));
}

static uint64
read_number(FlakeOwnScan *scan, AttrNumber column)
{
	return DatumGetUInt64(flake_own_scan_value(scan, column, NULL));
}

uint64
flake_partition_scan_xid(FlakeOwnScan *scan)
{
	return read_number(scan, PARTITION_XID);
}

/* An aligned and padded copy of a bytea's contents. */
static FlakeString
copy_bytea(Datum datum, MemoryContext context)
{
	bytea *value = DatumGetByteaPP(datum);
	uint32 length = VARSIZE_ANY_EXHDR(value);
	char *copy = MemoryContextAllocZero(context, length + FLAKE_PADDING);

	memcpy(copy, VARDATA_ANY(value), length);
	if (PointerGetDatum(value) != datum)
		pfree(value);
	return (FlakeString){copy, length};
}

static void
hide_aborted_rows(FlakePartition *partition, FlakeString bitmap, const char *table_name)
{
	uint64 aborted = pg_popcount(bitmap.data, (int) bitmap.length);

	if (bitmap.length != flake_hidden_bytes(partition->ref.rows) || aborted >= partition->ref.rows)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("catalog row of partition " UINT64_FORMAT " of table \"%s\" is damaged",
						partition->ref.id, table_name)));
	partition->hidden = (const uint64 *) bitmap.data;
	partition->visible_rows -= aborted;
}

FlakePartition
flake_partition_scan_read(FlakeOwnScan *scan, const char *table_name, MemoryContext context)
{
	FlakeString header = copy_bytea(flake_own_scan_value(scan, PARTITION_HEADER, NULL), context);
	bool none_aborted;
	Datum aborted = flake_own_scan_value(scan, PARTITION_ABORTED_ROWS, &none_aborted);
	FlakePartition partition = {
		.ref.store_id = read_number(scan, PARTITION_HOME_STORE_ID),
		.ref.id = read_number(scan, PARTITION_ID),
		.ref.location.first_page = (BlockNumber) read_number(scan, PARTITION_FIRST_PAGE),
		.ref.location.bytes = read_number(scan, PARTITION_BYTES),
		.ref.header_bytes = header.length,
		.xid = read_number(scan, PARTITION_XID),
	};
	FlakeIdentity identity = {partition.ref.store_id, partition.ref.id, table_name};
	MemoryContext caller = MemoryContextSwitchTo(context);

	partition.summary = flake_summary_open(&identity, header.data, header.length);
	MemoryContextSwitchTo(caller);
	partition.ref.rows = flake_summary_rows(partition.summary);
	partition.visible_rows = partition.ref.rows;
	if (!none_aborted)
		hide_aborted_rows(&partition, copy_bytea(aborted, context), table_name);
	return partition;
}
