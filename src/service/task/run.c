/*
 * The rows of flake.task_run_catalog and flake.task_attempt_catalog.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/anchor/supervision.h"
#include "src/service/detached/statement.h"
#include "src/service/task/run.h"
#include "src/service/task/syntax.h"

#define RUNS "task_run_catalog"
#define ATTEMPTS "task_attempt_catalog"

/* A lost worker or a deadlock is not the task's failure, so these come on top of its own. */
#define TRANSIENT_RETRIES 5

enum
{
	RUN_ROOT = 1,
	RUN_ID = RUN_ROOT + FLAKE_TASK_KEY_COLUMNS,
	RUN_SCHEDULED_AT,
	RUN_IS_WAITING,
	RUN_COLUMNS = RUN_IS_WAITING
};

enum
{
	OF_RUN = 1,
	POSITION,
	TASK,
	NUMBER = TASK + FLAKE_TASK_KEY_COLUMNS,
	STATEMENT_ID,
	SCHEDULED_AT,
	OUTCOME,
	STARTED_AT,
	FINISHED_AT,
	SQLSTATE,
	REASON,
	RUN_ENDED_AT,
	COLUMNS = RUN_ENDED_AT
};

static Datum
get(FlakeOwnScan *scan, AttrNumber column)
{
	bool is_null;
	Datum value = flake_own_scan_value(scan, column, &is_null);

	return is_null ? 0 : value;
}

/* Runs */

static int
compare_age(const ListCell *one, const ListCell *other)
{
	const FlakeRun *first = lfirst(one);
	const FlakeRun *second = lfirst(other);

	if (first->scheduled_at != second->scheduled_at)
		return first->scheduled_at < second->scheduled_at ? -1 : 1;
	return (first->id > second->id) - (first->id < second->id);
}

/* Ends the scan. */
static List *
collect_runs(FlakeOwnScan *scan, const FlakeTask *root)
{
	List *runs = NIL;

	while (flake_own_scan_next(scan))
	{
		FlakeRun *run = palloc(sizeof(FlakeRun));

		*run = (FlakeRun){.root = flake_task_key_load(scan, RUN_ROOT),
						  .id = DatumGetUInt64(get(scan, RUN_ID)),
						  .scheduled_at = DatumGetTimestampTz(get(scan, RUN_SCHEDULED_AT)),
						  .is_waiting = DatumGetBool(get(scan, RUN_IS_WAITING))};
		if (root == NULL || flake_task_key_names(&run->root, root))
			runs = lappend(runs, run);
	}
	flake_own_scan_end(scan);
	list_sort(runs, compare_age);
	return runs;
}

List *
flake_runs(void)
{
	FlakeOwnScan scan;

	flake_own_scan_begin_at(&scan, GetLatestSnapshot(), RUNS, RUNS "_index", AccessShareLock, NULL,
							0);
	return collect_runs(&scan, NULL);
}

List *
flake_runs_of(const FlakeTask *root)
{
	FlakeOwnScan scan;

	flake_own_scan_begin_by_id(&scan, GetLatestSnapshot(), RUNS, RUNS "_index", AccessShareLock,
							   root->token);
	return collect_runs(&scan, root);
}

static bool
find_run(FlakeOwnScan *scan, const FlakeRun *run)
{
	flake_own_scan_begin_by_id(scan, SnapshotSelf, RUNS, RUNS "_index", RowExclusiveLock,
							   run->root.token);
	while (flake_own_scan_next(scan))
	{
		if (DatumGetUInt64(get(scan, RUN_ID)) == run->id)
			return true;
	}
	return false;
}

void
flake_run_write(const FlakeRun *run)
{
	bool nulls[RUN_COLUMNS] = {0};
	Datum values[RUN_COLUMNS] = {
		[RUN_ID - 1] = UInt64GetDatum(run->id),
		[RUN_SCHEDULED_AT - 1] = TimestampTzGetDatum(run->scheduled_at),
		[RUN_IS_WAITING - 1] = BoolGetDatum(run->is_waiting),
	};
	FlakeOwnScan scan;

	flake_task_key_store(&run->root, &values[RUN_ROOT - 1]);
	if (find_run(&scan, run))
		flake_own_scan_update(&scan, RUN_IS_WAITING, values, nulls);
	else
		flake_own_table_insert(scan.table, values, nulls);
	flake_own_scan_end(&scan);
	CommandCounterIncrement();
}

void
flake_run_delete(const FlakeRun *run)
{
	FlakeOwnScan scan;

	if (find_run(&scan, run))
		flake_own_scan_delete(&scan);
	flake_own_scan_end(&scan);
	CommandCounterIncrement();
}

uint64
flake_run_start(const FlakeTask *root, TimestampTz scheduled_at, bool is_waiting)
{
	FlakeRun run = {.root = flake_task_key(root),
					.id = flake_attempt_submit(root, is_waiting ? DT_NOEND : flake_service_now()),
					.scheduled_at = scheduled_at,
					.is_waiting = is_waiting};

	flake_run_write(&run);
	flake_attempt_insert(&(FlakeAttempt){.run_id = run.id,
										 .task = run.root,
										 .number = 1,
										 .statement_id = run.id,
										 .scheduled_at = scheduled_at});
	return run.id;
}

/* Attempts */

uint64
flake_attempt_submit(const FlakeTask *task, TimestampTz due_at)
{
	FlakeOrder order = {.work = FLAKE_WORK_TASK,
						.role = task->owner,
						.command = task->command,
						.settings = task->settings,
						.warehouse = task->warehouse,
						.retries = TRANSIENT_RETRIES};

	if (task->condition != NULL)
		order.condition = flake_condition_query(task->condition);
	if (task->timeout != NULL)
		order.timeout = (int64) (flake_interval_seconds(task->timeout) * USECS_PER_SEC);
	return flake_statement_submit(&order, due_at);
}

List *
flake_attempts(uint64 run_id)
{
	List *attempts = NIL;
	FlakeOwnScan scan;

	flake_own_scan_begin_by_id(&scan, GetLatestSnapshot(), ATTEMPTS, ATTEMPTS "_index",
							   AccessShareLock, run_id);
	while (flake_own_scan_next(&scan))
	{
		FlakeAttempt *attempt = palloc(sizeof(FlakeAttempt));

		*attempt = (FlakeAttempt){.run_id = run_id,
								  .position = DatumGetInt32(get(&scan, POSITION)),
								  .task = flake_task_key_load(&scan, TASK),
								  .number = DatumGetInt32(get(&scan, NUMBER)),
								  .statement_id = DatumGetUInt64(get(&scan, STATEMENT_ID)),
								  .outcome = DatumGetInt16(get(&scan, OUTCOME))};
		attempts = lappend(attempts, attempt);
	}
	flake_own_scan_end(&scan);
	return attempts;
}

static void
form_attempt(const FlakeAttempt *attempt, Datum *values, bool *nulls)
{
	static const AttrNumber nullable[] = {STATEMENT_ID, STARTED_AT, FINISHED_AT,
										  SQLSTATE,		REASON,		RUN_ENDED_AT};

	values[OF_RUN - 1] = UInt64GetDatum(attempt->run_id);
	values[POSITION - 1] = Int32GetDatum(attempt->position);
	flake_task_key_store(&attempt->task, &values[TASK - 1]);
	values[NUMBER - 1] = Int32GetDatum(attempt->number);
	values[STATEMENT_ID - 1] = UInt64GetDatum(attempt->statement_id);
	values[SCHEDULED_AT - 1] = TimestampTzGetDatum(attempt->scheduled_at);
	values[OUTCOME - 1] = Int16GetDatum((int16) attempt->outcome);
	values[STARTED_AT - 1] = TimestampTzGetDatum(attempt->started_at);
	values[FINISHED_AT - 1] = TimestampTzGetDatum(attempt->finished_at);
	values[SQLSTATE - 1] =
		attempt->error_code != 0 ? CStringGetTextDatum(unpack_sql_state(attempt->error_code)) : 0;
	values[REASON - 1] = attempt->reason != NULL ? CStringGetTextDatum(attempt->reason) : 0;
	values[RUN_ENDED_AT - 1] = TimestampTzGetDatum(attempt->run_ended_at);
	for (size_t index = 0; index < lengthof(nullable); index++)
		nulls[nullable[index] - 1] = values[nullable[index] - 1] == 0;
}

void
flake_attempt_insert(const FlakeAttempt *attempt)
{
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {0};

	form_attempt(attempt, values, nulls);
	flake_own_insert(ATTEMPTS, values, nulls);
	CommandCounterIncrement();
}

static void
update_attempt(const FlakeAttempt *attempt, AttrNumber first)
{
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {0};
	FlakeOwnScan scan;
	ScanKeyData keys[2];

	form_attempt(attempt, values, nulls);
	ScanKeyInit(&keys[0], OF_RUN, BTEqualStrategyNumber, F_INT8EQ, values[OF_RUN - 1]);
	ScanKeyInit(&keys[1], POSITION, BTEqualStrategyNumber, F_INT4EQ, values[POSITION - 1]);
	flake_own_scan_begin_at(&scan, SnapshotSelf, ATTEMPTS, ATTEMPTS "_index", RowExclusiveLock,
							keys, lengthof(keys));
	if (flake_own_scan_next(&scan))
		flake_own_scan_update(&scan, first, values, nulls);
	flake_own_scan_end(&scan);
}

void
flake_attempt_write_outcome(const FlakeAttempt *attempt)
{
	update_attempt(attempt, OUTCOME);
}

void
flake_attempt_write_run_end(const FlakeAttempt *attempt)
{
	update_attempt(attempt, RUN_ENDED_AT);
}

TimestampTz
flake_attempt_purge(TimestampTz limit, int most)
{
	return flake_own_purge(ATTEMPTS, ATTEMPTS "_time_index", RUN_ENDED_AT, limit, most);
}
