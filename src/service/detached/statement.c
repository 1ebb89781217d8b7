/*
 * The rows of detached statements.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "catalog/pg_type_d.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/anchor/supervision.h"
#include "src/base/compat.h"
#include "src/base/tables.h"
#include "src/service/detached/statement.h"
#include "src/service/mask.h"
#include "src/service/monitor/watch.h"

#define TABLE "statement_catalog"

#define FIRST_BACKOFF_MS 100
#define MOST_DOUBLINGS 9

enum
{
	STATEMENT_ID = 1,
	WORK,
	ROLE,
	RETRIES,
	TIMEOUT,
	SUBMITTED_AT,
	COMMAND,
	CONDITION,
	SETTINGS,
	WAREHOUSE,
	STATE,
	ATTEMPT,
	INSTANCE_ID,
	PID,
	HAS_COMMITTED,
	IS_SKIPPED,
	IS_STOPPED,
	ROWS,
	STARTED_AT,
	FINISHED_AT,
	SQLSTATE,
	ERROR_TEXT,
	COLUMNS = ERROR_TEXT
};

typedef struct Row
{
	Datum values[COLUMNS];
	bool nulls[COLUMNS];
} Row;

const char *
flake_statement_state_name(FlakeStatementState state)
{
	static const char *const names[] = {"queued", "running", "succeeded", "failed", "cancelled"};

	return names[state - FLAKE_QUEUED];
}

/* Writing */

static void
set(Row *row, AttrNumber column, Datum value)
{
	row->values[column - 1] = value;
}

static void
set_unless_zero(Row *row, AttrNumber column, Datum value)
{
	row->values[column - 1] = value;
	row->nulls[column - 1] = value == 0;
}

static void
set_text(Row *row, AttrNumber column, const char *string)
{
	set_unless_zero(row, column, string != NULL ? CStringGetTextDatum(string) : 0);
}

static void
set_progress(Row *row, const FlakeStatement *statement)
{
	set(row, STATE, Int16GetDatum((int16) statement->state));
	set(row, ATTEMPT, Int32GetDatum(statement->attempt));
	set_unless_zero(row, INSTANCE_ID, UInt64GetDatum(statement->instance_id));
	set_unless_zero(row, PID, Int32GetDatum(statement->pid));
	set(row, HAS_COMMITTED, BoolGetDatum(statement->has_committed));
	set(row, IS_SKIPPED, BoolGetDatum(statement->is_skipped));
	set(row, IS_STOPPED, BoolGetDatum(statement->is_stopped));
	set(row, ROWS, Int64GetDatum(statement->rows));
	set_unless_zero(row, STARTED_AT, TimestampTzGetDatum(statement->started_at));
	set_unless_zero(row, FINISHED_AT, TimestampTzGetDatum(statement->finished_at));
	set_text(row, SQLSTATE, statement->error_code ? unpack_sql_state(statement->error_code) : NULL);
	set_text(row, ERROR_TEXT, flake_mask_error(statement->error_code, false, statement->error));
}

static Datum
make_text_array(const List *strings)
{
	Datum *elements = palloc(sizeof(Datum) * list_length(strings));
	ListCell *cell;

	foreach(cell, strings)
		elements[foreach_current_index(cell)] = CStringGetTextDatum(lfirst(cell));
	return PointerGetDatum(
		construct_array(elements, list_length(strings), TEXTOID, -1, false, TYPALIGN_INT));
}

uint64
flake_statement_submit(const FlakeOrder *order, TimestampTz due_at)
{
	uint64 id = flake_held_offer(order->work, order->warehouse, due_at);
	Row row = {0};

	set(&row, STATEMENT_ID, UInt64GetDatum(id));
	set(&row, WORK, Int16GetDatum((int16) order->work));
	set(&row, ROLE, ObjectIdGetDatum(order->role));
	set(&row, RETRIES, Int32GetDatum(order->retries));
	set(&row, TIMEOUT, Int64GetDatum(order->timeout));
	set(&row, SUBMITTED_AT, TimestampTzGetDatum(flake_service_now()));
	set_text(&row, COMMAND, order->command);
	set_text(&row, CONDITION, order->condition);
	set(&row, SETTINGS, make_text_array(order->settings));
	set_text(&row, WAREHOUSE, order->warehouse);
	set_progress(&row, &(FlakeStatement){.state = FLAKE_QUEUED});
	flake_own_insert(TABLE, row.values, row.nulls);
	CommandCounterIncrement();
	return id;
}

void
flake_statement_write(const FlakeStatement *statement)
{
	FlakeOwnScan scan;
	Row row = {0};

	set_progress(&row, statement);
	flake_own_scan_begin_by_id(&scan, SnapshotSelf, TABLE, TABLE "_index", RowExclusiveLock,
							   statement->id);
	if (!flake_own_scan_next(&scan))
		elog(ERROR, "statement " UINT64_FORMAT " has no row", statement->id);
	flake_own_scan_update(&scan, STATE, row.values, row.nulls);
	flake_own_scan_end(&scan);
}

/* Reading */

static Datum
get(FlakeOwnScan *scan, AttrNumber column)
{
	bool is_null;
	Datum value = flake_own_scan_value(scan, column, &is_null);

	return is_null ? 0 : value;
}

static char *
get_text(FlakeOwnScan *scan, AttrNumber column)
{
	return get(scan, column) != 0 ? TextDatumGetCString(get(scan, column)) : NULL;
}

static FlakeStatement
current_row(FlakeOwnScan *scan)
{
	const char *code = get_text(scan, SQLSTATE);

	return (FlakeStatement){
		.id = DatumGetUInt64(get(scan, STATEMENT_ID)),
		.order = {.work = DatumGetInt16(get(scan, WORK)),
				  .role = DatumGetObjectId(get(scan, ROLE)),
				  .warehouse = get_text(scan, WAREHOUSE),
				  .retries = DatumGetInt32(get(scan, RETRIES)),
				  .timeout = DatumGetInt64(get(scan, TIMEOUT))},
		.submitted_at = DatumGetTimestampTz(get(scan, SUBMITTED_AT)),
		.is_written_by_us =
			TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(scan->row->t_data)),
		.state = DatumGetInt16(get(scan, STATE)),
		.attempt = DatumGetInt32(get(scan, ATTEMPT)),
		.instance_id = DatumGetUInt64(get(scan, INSTANCE_ID)),
		.pid = DatumGetInt32(get(scan, PID)),
		.has_committed = DatumGetBool(get(scan, HAS_COMMITTED)),
		.is_skipped = DatumGetBool(get(scan, IS_SKIPPED)),
		.is_stopped = DatumGetBool(get(scan, IS_STOPPED)),
		.rows = DatumGetInt64(get(scan, ROWS)),
		.started_at = DatumGetTimestampTz(get(scan, STARTED_AT)),
		.finished_at = DatumGetTimestampTz(get(scan, FINISHED_AT)),
		.error_code = code ? MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]) : 0,
		.error = get_text(scan, ERROR_TEXT),
	};
}

static void
add_texts(FlakeOwnScan *scan, FlakeOrder *order)
{
	Datum *settings;
	int count;

	order->command = TextDatumGetCString(flake_own_scan_value(scan, COMMAND, NULL));
	order->condition = get_text(scan, CONDITION);
	deconstruct_array(DatumGetArrayTypeP(flake_own_scan_value(scan, SETTINGS, NULL)), TEXTOID, -1,
					  false, TYPALIGN_INT, &settings, NULL, &count);
	for (int index = 0; index < count; index++)
		order->settings = lappend(order->settings, TextDatumGetCString(settings[index]));
}

static bool
read_row(uint64 id, Snapshot snapshot, bool with_texts, FlakeStatement *statement)
{
	FlakeOwnScan scan;
	bool is_found;

	flake_own_scan_begin_by_id(&scan, snapshot, TABLE, TABLE "_index", AccessShareLock, id);
	is_found = flake_own_scan_next(&scan);
	if (is_found)
		*statement = current_row(&scan);
	if (is_found && with_texts)
		add_texts(&scan, &statement->order);
	flake_own_scan_end(&scan);
	return is_found;
}

bool
flake_statement_peek(uint64 id, FlakeStatement *statement)
{
	return read_row(id, GetLatestSnapshot(), false, statement);
}

bool
flake_statement_read(uint64 id, FlakeStatement *statement)
{
	return read_row(id, SnapshotSelf, false, statement);
}

bool
flake_statement_read_whole(uint64 id, FlakeStatement *statement)
{
	return read_row(id, SnapshotSelf, true, statement);
}

/* Who may */

static bool
is_scheduler(Oid role)
{
	Oid scheduler = get_role_oid(FLAKE_SCHEDULER_ROLE, true);

	return superuser_arg(role) || (OidIsValid(scheduler) && is_member_of_role(role, scheduler));
}

void
flake_check_scheduler(Oid role)
{
	if (!is_scheduler(role))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to run statements in the background"),
						errdetail("Role \"%s\" is not a member of role \"%s\".",
								  GetUserNameFromId(role, false), FLAKE_SCHEDULER_ROLE),
						errhint("A superuser can grant that role.")));
}

const char *
flake_statement_obstacle(const FlakeStatement *statement, int *error_code)
{
	Oid role = statement->order.role;
	const char *name = GetUserNameFromId(role, true);

	*error_code = name == NULL ? ERRCODE_UNDEFINED_OBJECT : ERRCODE_INSUFFICIENT_PRIVILEGE;
	if (name == NULL)
		return "the statement's role has been dropped";
	if (!is_scheduler(role))
		return psprintf("role \"%s\" is not a member of role \"%s\"", name, FLAKE_SCHEDULER_ROLE);
	if (!flake_may_connect(MyDatabaseId, role))
		return psprintf("role \"%s\" may not connect to this database", name);
	return NULL;
}

/* Its course */

void
flake_statement_finish(FlakeStatement *statement, FlakeStatementState state, int error_code,
					   const char *error)
{
	statement->state = state;
	statement->finished_at = flake_service_now();
	statement->error_code = error_code;
	statement->error = error;
	flake_statement_write(statement);
}

bool
flake_statement_stop(uint64 id, FlakeStatementState state, int error_code, const char *error)
{
	FlakeStatement statement;

	if (!flake_statement_read(id, &statement) || flake_statement_is_final(&statement))
		return false;
	statement.is_stopped = true;
	flake_statement_finish(&statement, state, error_code, error);
	flake_held_flag(id);
	return true;
}

bool
flake_statement_requeue(FlakeStatement *statement, int error_code, const char *error)
{
	if (flake_statement_is_final(statement))
		return false;
	if (statement->has_committed)
		error = psprintf("%s; it is not retried, since it had committed some of its work", error);
	if (statement->has_committed || statement->attempt > statement->order.retries)
	{
		flake_statement_finish(statement, FLAKE_FAILED, error_code, error);
		return false;
	}
	statement->state = FLAKE_QUEUED;
	statement->pid = 0;
	statement->error_code = error_code;
	statement->error = error;
	flake_statement_write(statement);
	return true;
}

/* Two that have collided should not try again at the same moment. */
int
flake_statement_backoff(const FlakeStatement *statement)
{
	int most = FIRST_BACKOFF_MS << Min(Max(statement->attempt - 1, 0), MOST_DOUBLINGS);

	return (int) pg_prng_uint64_range(&pg_global_prng_state, most / 2, most);
}

FlakeHistoryRecord
flake_statement_record(const FlakeStatement *statement)
{
	TimestampTz end = statement->finished_at != 0 ? statement->finished_at : flake_service_now();
	TimestampTz start = statement->started_at != 0 ? statement->started_at : end;
	FlakeHistoryRecord record = {.statement_id = statement->id,
								 .role = statement->order.role,
								 .query = flake_record_text(statement->order.command),
								 .warehouse = flake_record_text(statement->order.warehouse),
								 .started_at = start,
								 .elapsed = end - start,
								 .queued = start - statement->submitted_at,
								 .rows = statement->rows,
								 .error_code = statement->error_code,
								 .error = flake_record_text(statement->error)};

	flake_watch_describe(statement->id, &record);
	return record;
}

void
flake_statement_flush(uint64 id)
{
	FlakeStatement statement;
	FlakeHistoryRecord record;

	flake_held_lock(id);
	if (flake_statement_read_whole(id, &statement))
	{
		record = flake_statement_record(&statement);
		flake_history_write(&record);
	}
	flake_held_release();
}

TimestampTz
flake_statement_purge(TimestampTz limit, int most)
{
	return flake_own_purge(TABLE, TABLE "_time_index", FINISHED_AT, limit, most);
}
