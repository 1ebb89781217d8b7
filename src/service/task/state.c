/*
 * The rows of flake.task_catalog.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/service/task/state.h"

#define TABLE "task_catalog"

enum
{
	KEY = 1,
	IS_RESUMED = KEY + FLAKE_TASK_KEY_COLUMNS,
	NEXT_RUN_AT,
	FAILURES,
	COLUMNS = FAILURES
};

static FlakeTaskState *
current_row(FlakeOwnScan *scan)
{
	FlakeTaskState *state = palloc(sizeof(FlakeTaskState));

	*state = (FlakeTaskState){
		.key = flake_task_key_load(scan, KEY),
		.is_resumed = DatumGetBool(flake_own_scan_value(scan, IS_RESUMED, NULL)),
		.next_run_at = DatumGetTimestampTz(flake_own_scan_value(scan, NEXT_RUN_AT, NULL)),
		.failures = DatumGetInt32(flake_own_scan_value(scan, FAILURES, NULL))};
	return state;
}

FlakeTaskState
flake_task_state_read(const FlakeTask *task)
{
	FlakeTaskState state = {.key = flake_task_key(task), .next_run_at = DT_NOEND};
	FlakeOwnScan scan;

	flake_own_scan_begin_by_id(&scan, GetLatestSnapshot(), TABLE, TABLE "_index", AccessShareLock,
							   task->token);
	while (flake_own_scan_next(&scan))
	{
		const FlakeTaskState *row = current_row(&scan);

		if (flake_task_key_names(&row->key, task))
			state = *row;
	}
	flake_own_scan_end(&scan);
	return state;
}

static bool
find_row(FlakeOwnScan *scan, const FlakeTaskKey *key)
{
	flake_own_scan_begin_by_id(scan, SnapshotSelf, TABLE, TABLE "_index", RowExclusiveLock,
							   key->token);
	while (flake_own_scan_next(scan))
	{
		if (flake_task_keys_equal(&current_row(scan)->key, key))
			return true;
	}
	return false;
}

void
flake_task_state_write(const FlakeTask *task, const FlakeTaskState *state)
{
	FlakeTaskKey key = flake_task_key(task);
	bool nulls[COLUMNS] = {0};
	Datum values[COLUMNS] = {
		[IS_RESUMED - 1] = BoolGetDatum(state->is_resumed),
		[NEXT_RUN_AT - 1] = TimestampTzGetDatum(state->next_run_at),
		[FAILURES - 1] = Int32GetDatum(state->failures),
	};
	FlakeOwnScan scan;

	flake_task_key_store(&key, &values[KEY - 1]);
	if (find_row(&scan, &state->key))
		flake_own_scan_update(&scan, KEY, values, nulls);
	else
		flake_own_table_insert(scan.table, values, nulls);
	flake_own_scan_end(&scan);
	CommandCounterIncrement();
}

void
flake_task_state_delete(const FlakeTaskState *state)
{
	FlakeOwnScan scan;

	if (find_row(&scan, &state->key))
		flake_own_scan_delete(&scan);
	flake_own_scan_end(&scan);
	CommandCounterIncrement();
}

List *
flake_task_states_due(TimestampTz now)
{
	List *states = NIL;
	FlakeOwnScan scan;
	ScanKeyData key;

	ScanKeyInit(&key, NEXT_RUN_AT, BTLessEqualStrategyNumber, F_TIMESTAMPTZ_LE,
				TimestampTzGetDatum(now));
	flake_own_scan_begin_at(&scan, GetLatestSnapshot(), TABLE, TABLE "_due_index", AccessShareLock,
							&key, 1);
	while (flake_own_scan_next(&scan))
		states = lappend(states, current_row(&scan));
	flake_own_scan_end(&scan);
	return states;
}

TimestampTz
flake_task_earliest_due(void)
{
	TimestampTz earliest = DT_NOEND;
	FlakeOwnScan scan;

	flake_own_scan_begin(&scan, TABLE, TABLE "_due_index", AccessShareLock, NULL, 0);
	if (flake_own_scan_next(&scan))
		earliest = current_row(&scan)->next_run_at;
	flake_own_scan_end(&scan);
	return earliest;
}
