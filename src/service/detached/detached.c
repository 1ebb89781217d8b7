/*
 * The SQL functions of detached statements.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_authid_d.h"
#include "fmgr.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/anchor/counter.h"
#include "src/anchor/supervision.h"
#include "src/base/arguments.h"
#include "src/base/clock.h"
#include "src/base/compat.h"
#include "src/scan/warehouse/detached.h"
#include "src/scan/warehouse/registry.h"
#include "src/service/detached/command.h"
#include "src/service/detached/queueing.h"
#include "src/service/detached/result.h"

#define MOST_COMMAND_BYTES (64 * 1024 * 1024)

#define LONGEST_POLL_MS 50
#define WAKE_EVERY_MS 1000

/* Once a statement has ended, wait() gives its owner this long to flush the record. */
#define RELEASE_MS 1000

/* "may_only_look" admits those who can see all statements. */
static FlakeStatement
find_statement(FunctionCallInfo fcinfo, bool may_only_look)
{
	FlakeStatement statement;

	flake_refuse_null(fcinfo, 0, "statement_id");
	if (!flake_statement_peek(PG_GETARG_INT64(0), &statement))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("detached statement " INT64_FORMAT " does not exist", PG_GETARG_INT64(0)),
				 errhint("The view flake.statements lists those of the last %d days.",
						 FLAKE_STATEMENT_DAYS)));
	if (!has_privs_of_role(GetUserId(), statement.order.role) &&
		!(may_only_look && has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS)))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied for statement " UINT64_FORMAT, statement.id),
						errhint("It takes the privileges of the role that submitted it.")));
	return statement;
}

FLAKE_SQL_FUNCTION(flake_submit);

Datum
flake_submit(PG_FUNCTION_ARGS)
{
	FlakeOrder order = {.work = FLAKE_WORK_DETACHED, .role = GetUserId()};
	uint64 id;

	flake_refuse_null(fcinfo, 0, "command");
	flake_refuse_null(fcinfo, 1, "retries");
	flake_check_scheduler(order.role);
	PreventCommandIfReadOnly("flake.submit()");
	order.retries = PG_GETARG_INT32(1);
	if (order.retries < 0 || order.retries > FLAKE_MOST_RETRIES)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("retries must be between 0 and %d", FLAKE_MOST_RETRIES)));
	if (toast_raw_datum_size(PG_GETARG_DATUM(0)) > MOST_COMMAND_BYTES + VARHDRSZ)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("the command is longer than %d MB", MOST_COMMAND_BYTES >> 20),
						errhint("Load its data into a table first.")));
	order.command = text_to_cstring(PG_GETARG_TEXT_PP(0));
	order.warehouse = flake_warehouse_argument(fcinfo, 2);
	order.settings = flake_command_settings();
	id = flake_statement_submit(&order, flake_service_now());
	flake_flush_ids();
	PG_RETURN_INT64(id);
}

/* By flake_now(). */
static uint64
deadline_of(const Interval *timeout)
{
	double seconds = (double) timeout->time / USECS_PER_SEC +
					 ((double) timeout->month * DAYS_PER_MONTH + timeout->day) * SECS_PER_DAY;

	return flake_now() + (uint64) (Min(Max(seconds, 0), 100.0 * SECS_PER_YEAR) * 1e9);
}

/* Nobody else could get on with it before this transaction ends. */
static void
refuse_endless_wait(const FlakeStatement *statement)
{
	if (statement->id == flake_held_statement())
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("a statement cannot wait for itself")));
	if (!IsUnderPostmaster)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("detached statements do not run in single-user mode")));
	if (statement->is_written_by_us)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("statement " UINT64_FORMAT " cannot start before this transaction commits",
						statement->id),
				 errhint("Commit after flake.submit(), and then wait.")));
}

static FlakeStatementState
await_end(FunctionCallInfo fcinfo)
{
	uint64 deadline = PG_ARGISNULL(1) ? PG_UINT64_MAX : deadline_of(PG_GETARG_INTERVAL_P(1));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	uint64 next_wake = 0;
	FlakeStatement statement;

	for (int poll_ms = 1;; poll_ms = Min(poll_ms + poll_ms / 4 + 1, LONGEST_POLL_MS))
	{
		uint64 now = flake_now();

		MemoryContextReset(scratch);
		statement = find_statement(fcinfo, true);
		if (flake_statement_is_final(&statement))
		{
			if (statement.is_written_by_us || !flake_held_exists(statement.id))
				break;
			deadline = Min(deadline, now + RELEASE_MS * FLAKE_MILLISECOND);
		}
		else if (PG_ARGISNULL(1))
			refuse_endless_wait(&statement);

		/* After a restart there may be no launcher, and none knows of a database's new copy. */
		if (now >= next_wake)
		{
			flake_supervision_wake();
			next_wake = now + WAKE_EVERY_MS * FLAKE_MILLISECOND;
		}
		if (now >= deadline)
			break;
		flake_nap((int) Min((uint64) poll_ms, (deadline - now) / FLAKE_MILLISECOND + 1));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return statement.state;
}

FLAKE_SQL_FUNCTION(flake_wait);

/* The statement may be queued behind this one, or behind one that waits for this one's locks. */
Datum
flake_wait(PG_FUNCTION_ARGS)
{
	FlakeStatement statement = find_statement(fcinfo, true);
	const uint64 ticket = flake_await_statement(statement.id);

	PG_TRY();
	{
		statement.state = await_end(fcinfo);
	}
	PG_FINALLY();
	{
		flake_leave_seat(ticket);
	}
	PG_END_TRY();
	PG_RETURN_TEXT_P(cstring_to_text(flake_statement_state_name(statement.state)));
}

FLAKE_SQL_FUNCTION(flake_cancel);

Datum
flake_cancel(PG_FUNCTION_ARGS)
{
	FlakeStatement statement = find_statement(fcinfo, false);

	PreventCommandIfReadOnly("flake.cancel()");
	if (flake_statement_is_final(&statement))
		PG_RETURN_BOOL(false);
	flake_held_lock(statement.id);
	PG_RETURN_BOOL(flake_statement_stop(
		statement.id, FLAKE_CANCELLED, ERRCODE_QUERY_CANCELED,
		psprintf("cancelled by role \"%s\"", GetUserNameFromId(GetUserId(), false))));
}

static void
refuse_missing_result(const FlakeStatement *statement)
{
	if (!flake_statement_is_final(statement))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("statement " UINT64_FORMAT " has not ended", statement->id),
						errhint("Call flake.wait() first.")));
	if (statement->state != FLAKE_SUCCEEDED)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("statement " UINT64_FORMAT " has no result: %s", statement->id,
							   statement->error),
						errhint("Submit it again.")));
	if (flake_service_now() - statement->finished_at > FLAKE_RESULT_HOURS * USECS_PER_HOUR)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("the result of statement " UINT64_FORMAT " has expired", statement->id),
				 errhint("Results are kept for %d hours.", FLAKE_RESULT_HOURS)));
}

FLAKE_SQL_FUNCTION(flake_result);

Datum
flake_result(PG_FUNCTION_ARGS)
{
	FlakeStatement statement;

	if (!SRF_IS_FIRSTCALL())
		return flake_result_next(fcinfo);
	statement = find_statement(fcinfo, false);
	refuse_missing_result(&statement);
	return flake_result_first(fcinfo, statement.id);
}
