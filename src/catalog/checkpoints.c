/*
 * The rows of checkpoint_catalog. The column numbers follow sql/10_catalog.sql.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/transam.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "src/catalog/checkpoints.h"

#define TABLE "checkpoint_catalog"
#define INDEX "checkpoint_catalog_index"

enum
{
	CHECKPOINT_STORE_ID = 1,
	CHECKPOINT_XID,
	CHECKPOINT_STAMP,
	CHECKPOINT_NEXT_XID,
	CHECKPOINT_IS_CURRENT,
	CHECKPOINT_IS_FLOOR,
	CHECKPOINT_IS_PURGED,
	CHECKPOINT_COLUMNS = CHECKPOINT_IS_PURGED
};

void
flake_list_checkpoint(uint64 store_id, uint64 xid, TimestampTz stamp, bool is_floor)
{
	bool nulls[CHECKPOINT_COLUMNS] = {0};
	Datum values[CHECKPOINT_COLUMNS] = {
		[CHECKPOINT_STORE_ID - 1] = UInt64GetDatum(store_id),
		[CHECKPOINT_XID - 1] = UInt64GetDatum(xid),
		[CHECKPOINT_STAMP - 1] = TimestampTzGetDatum(stamp),
		[CHECKPOINT_NEXT_XID - 1] =
			UInt64GetDatum(U64FromFullTransactionId(ReadNextFullTransactionId())),
		[CHECKPOINT_IS_CURRENT - 1] = BoolGetDatum(true),
		[CHECKPOINT_IS_FLOOR - 1] = BoolGetDatum(is_floor),
	};

	flake_own_insert(TABLE, values, nulls);
}

static ScanKeyData
store_key(uint64 store_id)
{
	ScanKeyData key;

	ScanKeyInit(&key, CHECKPOINT_STORE_ID, BTEqualStrategyNumber, F_INT8EQ,
				UInt64GetDatum(store_id));
	return key;
}

void
flake_checkpoint_scan_begin(FlakeOwnScan *scan, uint64 store_id, LOCKMODE lock)
{
	flake_own_scan_begin_by_id(scan, NULL, TABLE, INDEX, lock, store_id);
}

void
flake_current_checkpoint_scan_begin(FlakeOwnScan *scan, Snapshot snapshot, uint64 store_id)
{
	ScanKeyData keys[2] = {store_key(store_id)};

	ScanKeyInit(&keys[1], CHECKPOINT_IS_CURRENT, BTEqualStrategyNumber, F_BOOLEQ,
				BoolGetDatum(true));
	flake_own_scan_begin_quietly(scan, snapshot, ForwardScanDirection, TABLE, INDEX, keys,
								 lengthof(keys));
}

void
flake_past_checkpoint_scan_begin(FlakeOwnScan *scan, Snapshot snapshot, uint64 store_id)
{
	ScanKeyData key = store_key(store_id);

	flake_own_scan_begin_quietly(scan, snapshot, BackwardScanDirection, TABLE, INDEX, &key, 1);
}

FlakeListed
flake_checkpoint_scan_read(FlakeOwnScan *scan)
{
	return (FlakeListed){flake_own_scan_number(scan, CHECKPOINT_XID),
						 DatumGetTimestampTz(flake_own_scan_value(scan, CHECKPOINT_STAMP, NULL)),
						 flake_own_scan_number(scan, CHECKPOINT_NEXT_XID),
						 DatumGetBool(flake_own_scan_value(scan, CHECKPOINT_IS_CURRENT, NULL)),
						 DatumGetBool(flake_own_scan_value(scan, CHECKPOINT_IS_FLOOR, NULL)),
						 DatumGetBool(flake_own_scan_value(scan, CHECKPOINT_IS_PURGED, NULL))};
}

void
flake_checkpoint_scan_mark(FlakeOwnScan *scan, const FlakeListed *listed)
{
	bool nulls[CHECKPOINT_COLUMNS] = {0};
	Datum values[CHECKPOINT_COLUMNS] = {
		[CHECKPOINT_IS_CURRENT - 1] = BoolGetDatum(listed->is_current),
		[CHECKPOINT_IS_FLOOR - 1] = BoolGetDatum(listed->is_floor),
		[CHECKPOINT_IS_PURGED - 1] = BoolGetDatum(listed->is_purged),
	};

	flake_own_scan_update(scan, CHECKPOINT_IS_CURRENT, values, nulls);
}
