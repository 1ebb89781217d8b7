/*
 * A top-level statement is an outermost call of the executor or of a utility command. It gets a
 * record if it has used a flake table or a warehouse, or has failed while it was about to.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xlog.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "tcop/pquery.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/am/handler.h"
#include "src/anchor/anchor.h"
#include "src/anchor/held.h"
#include "src/anchor/reservation.h"
#include "src/base/compat.h"
#include "src/base/hooks.h"
#include "src/base/settings.h"
#include "src/scan/warehouse/warehouse.h"
#include "src/service/history_buffer.h"
#include "src/service/history_capture.h"
#include "src/service/history_outcome.h"
#include "src/service/history_subject.h"
#include "src/service/monitor/active.h"
#include "src/service/monitor/profile.h"
#include "src/service/monitor/waits.h"
#include "src/service/monitor/watch.h"

#define RUN_TOP_LEVEL(calls)                                                                       \
	do                                                                                             \
	{                                                                                              \
		current.is_running = true;                                                                 \
		current.paused = NULL;                                                                     \
		PG_TRY();                                                                                  \
		{                                                                                          \
			calls;                                                                                 \
		}                                                                                          \
		PG_CATCH();                                                                                \
		{                                                                                          \
			catch_error();                                                                         \
			PG_RE_THROW();                                                                         \
		}                                                                                          \
		PG_END_TRY();                                                                              \
		current.is_running = false;                                                                \
	} while (0)

/* Beside flake_watch. */
static struct
{
	bool is_running;
	bool aims_at_flake; /* so it gets a record if it fails */
	bool hides_reads;
	const QueryDesc *paused; /* between two calls of the executor */
	uint64 earlier_anchors;
} current;

static FlakeHooks next;
static emit_log_hook_type next_emit_log;
static TimestampTz last_ended_at;

/* Statements */

/* A worker that holds an anchor has one record for all that it does. */
static bool
is_top_level(void)
{
	return !current.is_running && flake_is_preloaded && !IsParallelWorker() &&
		   flake_held_statement() == 0;
}

/* As when a portal was bound and not executed. */
static void
abandon_paused_statement(void)
{
	if (current.paused != NULL)
		flake_watch_close();
	current.paused = NULL;
}

/*
 * Its time includes parsing and planning, and so the wait for most locks. In a deferred trigger
 * that is SECURITY DEFINER, its text is the definer's, and not for the connection's role to read.
 */
static void
begin_statement(const char *source, int location, int length)
{
	bool is_placed = source != NULL && location >= 0;

	abandon_paused_statement();
	current.aims_at_flake = current.hides_reads = false;
	current.earlier_anchors = flake_anchor_newest_number();
	flake_watch =
		(FlakeWatch){.is_open = true,
					 .role = GetUserId(),
					 .started_at = Max(GetCurrentStatementStartTimestamp(), last_ended_at),
					 .source = source != NULL ? source : "",
					 .location = is_placed ? location : 0,
					 .length = is_placed ? length : 0};
	flake_outcome_forget_error();
}

static bool
has_place(const PlannedStmt *statement)
{
	return statement->stmt_location > 0 || statement->stmt_len > 0;
}

/*
 * What a rule has added does not know its place in the text, but the statement itself does. What
 * runs outside a portal is no client's query: a deferred foreign key has one for each row.
 */
static void
begin_planned_statement(const PlannedStmt *statement, const char *source)
{
	bool is_in_portal = ActivePortal != NULL && ActivePortal->sourceText == source;
	const PlannedStmt *placed = statement;

	for (int i = 0; is_in_portal && !has_place(placed) && i < list_length(ActivePortal->stmts); i++)
		placed = list_nth(ActivePortal->stmts, i);
	begin_statement(source, placed->stmt_location, placed->stmt_len);
	current.hides_reads = !is_in_portal && statement->commandType == CMD_SELECT;
}

/* A standby has no history of its own. */
static bool
deserves_record(bool has_failed)
{
	return (flake_watch.is_engaged || flake_anchor_newest_number() > current.earlier_anchors ||
			flake_warehouse_was_used() || (has_failed && current.aims_at_flake)) &&
		   !RecoveryInProgress();
}

static void
end_statement(TimestampTz now, uint64 rows, bool has_failed)
{
	bool is_recorded = deserves_record(has_failed);

	current.is_running = false;
	last_ended_at = now;
	flake_watch_close();
	if (is_recorded)
		flake_outcome_record(
			&(FlakeStatementEnd){now, (int64) rows, current.earlier_anchors, has_failed});
}

/* Whatever can raise an error must be done before that which the record is to tell of. */
static void
prepare_for_failure(void)
{
	flake_history_buffer_attach();
	if (!RecoveryInProgress() && !IsBinaryUpgrade)
		flake_keep_id_ready();
}

/* With the error that was noted last. */
static void
fail_statement(void)
{
	if (current.aims_at_flake && flake_watch.id == 0)
	{
		flake_watch.id = flake_take_ready_id();
		flake_watch.id_counter = flake_watch.id != 0 ? flake_last_id_counter() : InvalidOid;
	}
	end_statement(GetCurrentTimestamp(), 0, true);
}

void
flake_capture_note_function(Oid function_id)
{
	if (!current.is_running || flake_watch.is_engaged || current.aims_at_flake ||
		!flake_function_works_on_tables(function_id))
		return;
	prepare_for_failure();
	current.aims_at_flake = true;
}

void
flake_capture_note_other_statement(void)
{
	last_ended_at = GetCurrentTimestamp();
}

/*
 * In PG_CATCH, for VACUUM perhaps between two transactions. The log's hook would miss an error that
 * log_min_messages hides.
 */
static void
catch_error(void)
{
	current.is_running = false;
	if (deserves_record(true) || flake_outcome_is_awaited())
	{
		MemoryContext caller = MemoryContextSwitchTo(
			CurTransactionContext != NULL ? CurTransactionContext : TopMemoryContext);
		ErrorData *error = CopyErrorData();

		MemoryContextSwitchTo(caller);
		flake_outcome_note_error(error);
		FreeErrorData(error);
	}
	fail_statement();
}

/* Errors of parsing and committing, and those that end the process. */
static void
emit_log(ErrorData *error)
{
	bool ends_statement = error->elevel == FATAL && current.is_running;

	if (ends_statement ||
		(error->elevel >= ERROR && !flake_outcome_has_error() && flake_outcome_is_awaited()))
		flake_outcome_note_error(error);
	if (ends_statement)
		fail_statement();
	if (next_emit_log != NULL)
		next_emit_log(error);
}

void
flake_capture_abort_subtransaction(SubTransactionId subtransaction)
{
	flake_waits_give_up();
	abandon_paused_statement();
	flake_outcome_decide(subtransaction, FLAKE_ENDING_ROLLED_BACK);
}

void
flake_capture_end_transaction(XactEvent event)
{
	flake_waits_give_up();
	abandon_paused_statement();
	flake_active_end_transaction();
	flake_outcome_decide(TopSubTransactionId, event == XACT_EVENT_COMMIT ? FLAKE_ENDING_SUCCEEDED
											  : event == XACT_EVENT_PREPARE
												  ? FLAKE_ENDING_PREPARED
												  : FLAKE_ENDING_ROLLED_BACK);
	if (!current.is_running && flake_warehouse_was_used())
		flake_warehouse_take_use();
}

/* Queries */

static bool
may_engage(const QueryDesc *query)
{
	return flake_watch.is_open && !flake_watch.is_engaged &&
		   !(current.hides_reads && query->operation == CMD_SELECT);
}

/* The checks of a foreign key come one for each row. */
static bool
is_profiled(const QueryDesc *query, bool is_nested)
{
	return flake_watch.is_engaged && current.paused == NULL && !InNoForceRLSOperation() &&
		   (!is_nested || query->operation != CMD_SELECT ||
			query->sourceText == flake_watch.source || flake_plan_has_table(query->plannedstmt));
}

/* For one that has just run. Returns the time, so that its statement reads the clock only once. */
static TimestampTz
profile_top_query(QueryDesc *query, bool is_complete)
{
	TimestampTz now = GetCurrentTimestamp();

	if (is_complete && is_profiled(query, false))
		flake_profile_add_query(query, false, now);
	return now;
}

/* Hooks */

/* A statement that fails here has not begun yet, and the error may leave another role current. */
static PlannedStmt *
plan_statement(Query *query, const char *text, int cursor_options, ParamListInfo parameters)
{
	Oid role = GetUserId();
	bool is_top = is_top_level();
	PlannedStmt *statement;

	if (!(is_top || (current.is_running && !flake_watch.is_engaged)) ||
		!flake_query_names_table(query))
		return next.plan(query, text, cursor_options, parameters);
	prepare_for_failure();
	current.aims_at_flake |= !is_top;
	PG_TRY();
	{
		statement = next.plan(query, text, cursor_options, parameters);
	}
	PG_CATCH();
	{
		if (is_top)
		{
			begin_statement(text, query->stmt_location, query->stmt_len);
			flake_watch.role = role;
			current.aims_at_flake = true;
			catch_error();
		}
		PG_RE_THROW();
	}
	PG_END_TRY();
	return statement;
}

static void
start_query(QueryDesc *query, int flags, bool has_table, bool is_nested)
{
	if (!(flags & EXEC_FLAG_EXPLAIN_ONLY))
	{
		if (has_table && may_engage(query))
			flake_watch_engage();
		if (is_profiled(query, is_nested))
			flake_profile_prepare_query(query, is_nested);
	}
	next.start(query, flags);
}

/* A statement that changes rows queues and takes its locks here. Any names its functions. */
void
flake_capture_start_executor(QueryDesc *query, int flags, bool has_table)
{
	if (!flake_has_opened_table && !flake_names_warehouse() &&
		query->plannedstmt->invalItems == NIL)
		next.start(query, flags);
	else if (!is_top_level())
		start_query(query, flags, has_table, true);
	else
	{
		begin_planned_statement(query->plannedstmt, query->sourceText);
		RUN_TOP_LEVEL(start_query(query, flags, has_table, false));
		current.paused = query;
	}
}

static void
start_executor(QueryDesc *query, int flags)
{
	flake_capture_start_executor(query, flags, flake_plan_has_table(query->plannedstmt));
}

/* A plain query has no triggers, and may stay open for long. */
static bool
ends_with_run(const QueryDesc *query)
{
	return query->operation == CMD_SELECT && !query->plannedstmt->hasModifyingCTE;
}

static void
run_query(QueryDesc *query, ScanDirection direction, uint64 count FLAKE_RUN_ONCE_PARAMETER)
{
	if (may_engage(query) && flake_plan_has_table(query->plannedstmt))
		flake_watch_engage();
	next.run(query, direction, count FLAKE_RUN_ONCE_ARGUMENT);
}

static void
run_executor(QueryDesc *query, ScanDirection direction, uint64 count FLAKE_RUN_ONCE_PARAMETER)
{
	TimestampTz now = 0;

	if (!is_top_level())
	{
		run_query(query, direction, count FLAKE_RUN_ONCE_ARGUMENT);
		return;
	}
	if (current.paused != query)
		begin_planned_statement(query->plannedstmt, query->sourceText);
	RUN_TOP_LEVEL({
		run_query(query, direction, count FLAKE_RUN_ONCE_ARGUMENT);
		if (ends_with_run(query))
			now = profile_top_query(query, count == 0 || query->estate->es_processed < count);
	});
	if (ends_with_run(query))
		end_statement(now, query->estate->es_processed, false);
	else
		current.paused = query;
}

/* A portal that was never run is finished too. */
static void
finish_executor(QueryDesc *query)
{
	uint64 rows = query->estate->es_processed;
	TimestampTz now;

	if (current.paused == query && ends_with_run(query))
		abandon_paused_statement();
	if (current.paused != query)
	{
		next.finish(query);
		if (is_profiled(query, true))
			flake_profile_add_query(query, true, GetCurrentTimestamp());
		return;
	}
	RUN_TOP_LEVEL({
		next.finish(query);
		now = profile_top_query(query, true);
	});
	end_statement(now, rows, false);
}

static void
run_utility(PlannedStmt *statement, const char *text, bool is_read_only,
			ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
			DestReceiver *receiver, QueryCompletion *completion)
{
	Node *command = statement->utilityStmt;
	Oid doomed_database = InvalidOid;

	if (IsA(command, CopyStmt) && flake_watch.is_open &&
		flake_copy_names_table((CopyStmt *) command))
		flake_watch_engage();
	if (IsA(command, DropdbStmt) && flake_is_preloaded)
		doomed_database = get_database_oid(((DropdbStmt *) command)->dbname, true);
	next.utility(statement, text, is_read_only, context, parameters, environment, receiver,
				 completion);
	if (OidIsValid(doomed_database))
		flake_history_buffer_forget_database(doomed_database);
}

static void
process_utility(PlannedStmt *statement, const char *text, bool is_read_only,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *completion)
{
	if (!is_top_level())
	{
		run_utility(statement, text, is_read_only, context, parameters, environment, receiver,
					completion);
		return;
	}
	begin_planned_statement(statement, text);
	RUN_TOP_LEVEL(run_utility(statement, text, is_read_only, context, parameters, environment,
							  receiver, completion));
	end_statement(GetCurrentTimestamp(), completion != NULL ? completion->nprocessed : 0, false);
}

/* Without preloading only runners need the hooks. */
void
flake_capture_init(void)
{
	if (!flake_is_preloaded && MyBgworkerEntry == NULL)
		return;
	flake_outcome_init();
	flake_watch_init();
	next = flake_install_hooks((FlakeHooks){plan_statement, start_executor, run_executor,
											finish_executor, process_utility});
	next_emit_log = emit_log_hook;
	emit_log_hook = emit_log;
}
