/*
 * The table behind flake.query_history.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/base/tables.h"
#include "src/service/history.h"

#define TABLE "history_catalog"

enum
{
	STATEMENT_ID = 1,
	ROLE,
	STARTED_AT,
	ELAPSED,
	QUEUED,
	ROWS,
	QUERY,
	SQLSTATE,
	ERROR_TEXT,
	COLUMNS = ERROR_TEXT
};

void
flake_history_write(const FlakeHistoryRecord *record)
{
	bool has_failed = record->error_code != 0;
	bool nulls[COLUMNS] = {[SQLSTATE - 1] = !has_failed, [ERROR_TEXT - 1] = !has_failed};
	Datum values[COLUMNS] = {
		[STATEMENT_ID - 1] = UInt64GetDatum(record->statement_id),
		[ROLE - 1] = ObjectIdGetDatum(record->role),
		[STARTED_AT - 1] = TimestampTzGetDatum(record->started_at),
		[ELAPSED - 1] = Int64GetDatum(record->elapsed),
		[QUEUED - 1] = Int64GetDatum(record->queued),
		[ROWS - 1] = Int64GetDatum(record->rows),
		[QUERY - 1] = CStringGetTextDatum(record->query),
	};
	FlakeOwnScan scan;

	if (has_failed)
	{
		values[SQLSTATE - 1] = CStringGetTextDatum(unpack_sql_state(record->error_code));
		values[ERROR_TEXT - 1] = CStringGetTextDatum(record->error);
	}
	flake_own_scan_begin_by_id(&scan, SnapshotSelf, TABLE, TABLE "_index", RowExclusiveLock,
							   record->statement_id);
	if (flake_own_scan_next(&scan))
		flake_own_scan_update(&scan, ROLE, values, nulls);
	else
		flake_own_table_insert(scan.table, values, nulls);
	flake_own_scan_end(&scan);
}

TimestampTz
flake_history_flush(void)
{
	return DT_NOEND;
}

TimestampTz
flake_history_purge(TimestampTz limit, int most)
{
	return flake_own_purge(TABLE, TABLE "_time_index", STARTED_AT, limit, most);
}
