/*
 * The rows of commit_catalog. The column numbers follow sql/10_catalog.sql.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"
#include "utils/fmgroids.h"

#include "src/anchor/instance.h"
#include "src/catalog/checkpoints.h"
#include "src/catalog/record_parts.h"
#include "src/catalog/records.h"
#include "src/store/crypt/partition.h"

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

/* The row of a single INSERT is the commonest, and is kept small: NULL stands for what it has. */
void
flake_record_commit(const FlakeCommit *commit)
{
	ArrayType *statements =
		commit->statement_count == 1
			? NULL
			: construct_array((Datum *) commit->statement_ids, commit->statement_count, INT8OID,
							  sizeof(int64), true, TYPALIGN_DOUBLE);
	uint64 deleted =
		flake_rowset_rows(&commit->changes.deleted) - flake_moved_rows(&commit->changes);
	bytea *changes = flake_changes_encode(&commit->changes, commit->store_id, commit->xid);
	bool nulls[COMMIT_COLUMNS] = {[COMMIT_INSERTED - 1] = commit->inserted == 1,
								  [COMMIT_DELETED - 1] = deleted == 0,
								  [COMMIT_STATEMENT_IDS - 1] = statements == NULL,
								  [COMMIT_CHANGES - 1] = changes == NULL,
								  [COMMIT_KEY_ID - 1] = commit->key_id == 0};
	Datum values[COMMIT_COLUMNS] = {
		[COMMIT_STORE_ID - 1] = UInt64GetDatum(commit->store_id),
		[COMMIT_XID - 1] = UInt64GetDatum(commit->xid),
		[COMMIT_STAMP - 1] = Int64GetDatum(commit->stamp),
		[COMMIT_INSTANCE_ID - 1] = UInt64GetDatum(flake_instance_id()),
		[COMMIT_INSERTED - 1] = UInt64GetDatum(commit->inserted),
		[COMMIT_DELETED - 1] = UInt64GetDatum(deleted),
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
	flake_insert_record("commit_catalog", values, nulls);
	if (commit->flags & FLAKE_COMMIT_CHECKPOINT)
		flake_list_checkpoint(commit->store_id, commit->xid, commit->stamp,
							  (commit->flags & FLAKE_COMMIT_FLOOR) != 0);
	flake_forget_if_backdated(commit->store_id, commit->xid);
}

void
flake_every_commit_scan_begin(FlakeOwnScan *scan)
{
	flake_own_scan_begin_quietly(scan, NULL, ForwardScanDirection, "commit_catalog",
								 "commit_catalog_index", NULL, 0);
}

void
flake_commit_scan_begin(FlakeOwnScan *scan, uint64 store_id, FlakeRange xids, LOCKMODE lock)
{
	ScanKeyData keys[3];

	flake_set_id_key(&keys[0], COMMIT_STORE_ID, store_id);
	flake_set_xid_keys(&keys[1], COMMIT_XID, xids);
	flake_own_scan_begin(scan, "commit_catalog", "commit_catalog_index", lock, keys,
						 lengthof(keys));
}

void
flake_past_commit_scan_begin(FlakeOwnScan *scan, Snapshot snapshot, uint64 store_id,
							 FlakeRange xids)
{
	ScanKeyData keys[3];

	flake_set_id_key(&keys[0], COMMIT_STORE_ID, store_id);
	flake_set_xid_keys(&keys[1], COMMIT_XID, xids);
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

FlakeCommit
flake_commit_scan_read(FlakeOwnScan *scan)
{
	return (FlakeCommit){.store_id = flake_own_scan_number(scan, COMMIT_STORE_ID),
						 .xid = flake_own_scan_number(scan, COMMIT_XID),
						 .stamp = (TimestampTz) flake_own_scan_number(scan, COMMIT_STAMP),
						 .flags = DatumGetInt16(flake_own_scan_value(scan, COMMIT_FLAGS, NULL)),
						 .inserted = flake_column_number_or(scan, COMMIT_INSERTED, 1)};
}

uint64
flake_commit_scan_deleted(FlakeOwnScan *scan)
{
	return flake_column_number_or(scan, COMMIT_DELETED, 0);
}

const uint64 *
flake_commit_scan_statements(FlakeOwnScan *scan, int *count)
{
	bool is_single;
	Datum array = flake_own_scan_value(scan, COMMIT_STATEMENT_IDS, &is_single);
	Datum last = flake_own_scan_value(scan, COMMIT_LAST_STATEMENT_ID, NULL);
	ArrayType *ids = is_single
						 ? construct_array(&last, 1, INT8OID, sizeof(int64), true, TYPALIGN_DOUBLE)
						 : DatumGetArrayTypePCopy(array);

	*count = ArrayGetNItems(ARR_NDIM(ids), ARR_DIMS(ids));
	return (const uint64 *) ARR_DATA_PTR(ids);
}

uint64
flake_commit_scan_key_id(FlakeOwnScan *scan)
{
	return flake_column_number_or(scan, COMMIT_KEY_ID, 0);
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
	FlakeString bytes = flake_column_bytes(scan, COMMIT_CHANGES, true);

	if (bytes.data == NULL)
		return (FlakeChanges){0};
	if (flake_commit_scan_key_id(scan) != 0)
		bytes = open_changes(scan, bytes);
	return flake_changes_decode(bytes, flake_own_scan_number(scan, COMMIT_STORE_ID),
								flake_own_scan_number(scan, COMMIT_XID), table_name);
}
