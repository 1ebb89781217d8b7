/*
 * The rows of era_catalog. The column numbers follow sql/10_catalog.sql.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/xact.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/base/array.h"
#include "src/base/tables.h"
#include "src/catalog/history.h"
#include "src/catalog/stores.h"

#define TABLE "era_catalog"
#define INDEX "era_catalog_index"

enum
{
	ERA_HISTORY_ID = 1,
	ERA_STAMP,
	ERA_XID,
	ERA_KIND,
	ERA_STORE_ID,
	ERA_COLUMNS = ERA_STORE_ID
};

static ScanKeyData
history_key(int64 history_id)
{
	ScanKeyData key;

	ScanKeyInit(&key, ERA_HISTORY_ID, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(history_id));
	return key;
}

FlakeHistory
flake_read_history(Snapshot snapshot, int64 history_id)
{
	ScanKeyData key = history_key(history_id);
	FlakeHistory history = {0};
	int64 capacity = 0;
	FlakeOwnScan scan;

	flake_own_scan_begin_quietly(&scan, snapshot, ForwardScanDirection, TABLE, INDEX, &key, 1);
	while (flake_own_scan_next(&scan))
	{
		history.eras = flake_array_grow(CurrentMemoryContext, history.eras, history.count,
										&capacity, sizeof(FlakeEra));
		history.eras[history.count++] =
			(FlakeEra){DatumGetTimestampTz(flake_own_scan_value(&scan, ERA_STAMP, NULL)),
					   flake_own_scan_number(&scan, ERA_XID),
					   DatumGetInt16(flake_own_scan_value(&scan, ERA_KIND, NULL)),
					   flake_own_scan_number(&scan, ERA_STORE_ID)};
	}
	flake_own_scan_end(&scan);
	return history;
}

FlakeHistory
flake_current_history(int64 history_id)
{
	FlakeHistory history;
	Snapshot snapshot;

	CommandCounterIncrement();
	snapshot = flake_own_snapshot();
	history = flake_read_history(snapshot, history_id);
	UnregisterSnapshot(snapshot);
	return history;
}

int64
flake_next_history(int64 after)
{
	Snapshot snapshot = flake_own_snapshot();
	int64 history_id = 0;
	FlakeOwnScan scan;
	ScanKeyData key;

	ScanKeyInit(&key, ERA_HISTORY_ID, BTGreaterStrategyNumber, F_INT8GT, Int64GetDatum(after));
	flake_own_scan_begin_quietly(&scan, snapshot, ForwardScanDirection, TABLE, INDEX, &key, 1);
	if (flake_own_scan_next(&scan))
		history_id = DatumGetInt64(flake_own_scan_value(&scan, ERA_HISTORY_ID, NULL));
	flake_own_scan_end(&scan);
	UnregisterSnapshot(snapshot);
	return history_id;
}

void
flake_record_era(int64 history_id, FlakeEra era)
{
	bool nulls[ERA_COLUMNS] = {0};
	Datum values[ERA_COLUMNS] = {
		[ERA_HISTORY_ID - 1] = Int64GetDatum(history_id),
		[ERA_STAMP - 1] = TimestampTzGetDatum(era.stamp),
		[ERA_XID - 1] = UInt64GetDatum(era.xid),
		[ERA_KIND - 1] = Int16GetDatum((int16) era.ending),
		[ERA_STORE_ID - 1] = UInt64GetDatum(era.store_id),
	};

	flake_own_insert(TABLE, values, nulls);
}

void
flake_remove_era(int64 history_id, TimestampTz stamp)
{
	ScanKeyData keys[2] = {history_key(history_id)};
	FlakeOwnScan scan;

	ScanKeyInit(&keys[1], ERA_STAMP, BTEqualStrategyNumber, F_TIMESTAMPTZ_EQ,
				TimestampTzGetDatum(stamp));
	flake_own_scan_begin_at(&scan, SnapshotSelf, TABLE, INDEX, RowExclusiveLock, keys,
							lengthof(keys));
	while (flake_own_scan_next(&scan))
		if (!flake_own_scan_delete(&scan))
			ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE),
							errmsg("another transaction is changing the history of a flake table"),
							errhint("Run the transaction again.")));
	flake_own_scan_end(&scan);
}

void
flake_move_history(int64 from_id, int64 to_id)
{
	FlakeHistory history = flake_current_history(from_id);

	for (int64 i = 0; i < history.count; i++)
	{
		flake_remove_era(from_id, history.eras[i].stamp);
		flake_record_era(to_id, history.eras[i]);
	}
}

static void
remove_first_eras(int64 history_id, const FlakeHistory *history, int64 count)
{
	for (int64 i = 0; i < count; i++)
	{
		flake_remove_era(history_id, history->eras[i].stamp);
		if (history->eras[i].store_id != 0)
			flake_remove_store(history->eras[i].store_id);
	}
}

void
flake_forget_history(int64 history_id)
{
	FlakeHistory history = flake_current_history(history_id);

	remove_first_eras(history_id, &history, history.count);
}

/* Its index, or 0. A dropped table's last era goes only with the whole history. */
static int64
last_expired(const FlakeHistory *history, FlakeKeep keep)
{
	int64 last = flake_history_is_readable(history) ? history->count - 1 : 0;

	while (last > 0 && (history->eras[last].ending == FLAKE_ENDING_DROP ||
						flake_is_kept(keep, history->eras[last].xid, history->eras[last].stamp)))
		last--;
	return last;
}

int64
flake_count_expired_eras(int64 history_id, FlakeKeep keep)
{
	FlakeHistory history = flake_current_history(history_id);

	return last_expired(&history, keep);
}

void
flake_expire_eras(int64 history_id, FlakeKeep keep)
{
	FlakeHistory history = flake_current_history(history_id);
	int64 last = last_expired(&history, keep);

	if (last == 0)
		return;
	remove_first_eras(history_id, &history, last + 1);
	flake_record_era(
		history_id, (FlakeEra){history.eras[last].stamp, history.eras[last].xid, FLAKE_ENDING_CUT});

	/* Until the new beginning is visible, the history reads as cut. */
	CommandCounterIncrement();
}
