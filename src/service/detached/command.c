/*
 * Statements go through portals at top level, so that a procedure can commit, and VACUUM can run.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type_d.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "pgstat.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "src/base/compat.h"
#include "src/service/detached/command.h"
#include "src/service/detached/result.h"
#include "src/service/redact.h"

List *
flake_command_settings(void)
{
	static const char *const names[] = {"search_path",
										"TimeZone",
										"DateStyle",
										"IntervalStyle",
										"standard_conforming_strings",
										"default_table_access_method"};
	List *settings = NIL;

	for (size_t index = 0; index < lengthof(names); index++)
		settings = lappend(
			settings, psprintf("%s=%s", names[index], GetConfigOption(names[index], false, false)));
	return settings;
}

void
flake_command_apply_settings(const List *settings)
{
	ListCell *cell;

	StartTransactionCommand();
	foreach(cell, settings)
	{
		const char *setting = lfirst(cell);
		const char *equals = strchr(setting, '=');

		SetConfigOption(pnstrdup(setting, equals - setting), equals + 1, PGC_USERSET,
						PGC_S_SESSION);
	}
	CommitTransactionCommand();
}

static bool
is_transaction_command(const Node *node, TransactionStmtKind kind)
{
	return IsA(node, TransactionStmt) && ((const TransactionStmt *) node)->kind == kind;
}

List *
flake_command_parse(const char *command)
{
	List *statements = pg_parse_query(command);
	ListCell *cell;

	foreach(cell, statements)
	{
		const Node *node = lfirst_node(RawStmt, cell)->stmt;

		if (IsA(node, CopyStmt) && ((const CopyStmt *) node)->filename == NULL)
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("cannot COPY to or from the client in the background"),
							errhint("Name a file or a program on the server.")));
		if (is_transaction_command(node, TRANS_STMT_PREPARE))
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("cannot prepare a transaction in the background")));
	}
	return statements;
}

static bool
condition_holds(const char *query)
{
	bool is_null = true;
	bool holds = false;

	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	if (SPI_execute(query, false, 2) != SPI_OK_SELECT || SPI_processed > 1 ||
		SPI_tuptable->tupdesc->natts != 1 || SPI_gettypeid(SPI_tuptable->tupdesc, 1) != BOOLOID)
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH), errmsg("the condition must be one boolean")));
	if (SPI_processed == 1)
		holds =
			DatumGetBool(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &is_null));
	SPI_finish();
	PopActiveSnapshot();
	CommandCounterIncrement();
	return holds && !is_null;
}

static List *
plan_statement(RawStmt *raw, const char *text)
{
	bool needs_snapshot = analyze_requires_snapshot(raw);
	List *plans;

	if (needs_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
	plans = pg_plan_queries(pg_analyze_and_rewrite_fixedparams(raw, text, NULL, 0, NULL), text,
							CURSOR_OPT_PARALLEL_OK, NULL);
	if (needs_snapshot)
		PopActiveSnapshot();
	return plans;
}

/* Returns the count of its command tag. Its rows are stored under the id, unless that is 0. */
static int64
run_statement(RawStmt *raw, const char *text, uint64 result_id)
{
	MemoryContext context =
		AllocSetContextCreate(MessageContext, "flake statement", ALLOCSET_DEFAULT_SIZES);
	DestReceiver *receiver;
	QueryCompletion completion;
	Portal portal;
	List *plans;

	CHECK_FOR_INTERRUPTS();
	MemoryContextSwitchTo(context);
	SetCurrentStatementStartTimestamp();
	plans = plan_statement(raw, text);
	receiver = result_id != 0 ? flake_result_receiver() : None_Receiver;
	portal = CreatePortal("", true, true);
	portal->visible = false;
	PortalDefineQuery(portal, NULL, text, CreateCommandTag(raw->stmt), plans, NULL);
	PortalStart(portal, NULL, 0, InvalidSnapshot);
	MemoryContextSwitchTo(CurTransactionContext);
	flake_portal_run(portal, receiver, &completion);
	PortalDrop(portal, false);
	if (result_id != 0)
		flake_result_store(receiver, result_id);
	MemoryContextSwitchTo(CurTransactionContext);
	MemoryContextDelete(context);
	return (int64) completion.nprocessed;
}

/* The last one, apart from a COMMIT or the like. */
static const RawStmt *
main_statement(const List *statements)
{
	const RawStmt *last = NULL;
	ListCell *cell;

	foreach(cell, statements)
	{
		if (!IsA(lfirst_node(RawStmt, cell)->stmt, TransactionStmt))
			last = lfirst(cell);
	}
	return last;
}

/* The last transaction is left to the caller. */
static void
run_statements(const FlakeStatement *statement, const List *statements,
			   FlakeCommandProgress *progress)
{
	const RawStmt *main = main_statement(statements);
	bool is_block = list_length(statements) > 1;
	ListCell *cell;

	foreach(cell, statements)
	{
		RawStmt *raw = lfirst_node(RawStmt, cell);
		bool keeps_rows = raw == main && statement->order.work == FLAKE_WORK_DETACHED;
		bool is_control = IsA(raw->stmt, TransactionStmt);
		int64 rows;

		if (is_block)
			BeginImplicitTransactionBlock();
		rows = run_statement(raw, statement->order.command, keeps_rows ? statement->id : 0);
		if (raw == main)
			progress->rows = rows;
		if (lnext(statements, cell) == NULL)
			break;
		if (is_control)
		{
			CommitTransactionCommand();
			StartTransactionCommand();
		}
		else
			CommandCounterIncrement();
	}
	if (is_block)
		EndImplicitTransactionBlock();
}

void
flake_command_run(const FlakeStatement *statement, FlakeCommandProgress *progress)
{
	const FlakeOrder *order = &statement->order;
	List *statements;

	debug_query_string = flake_redact(order->command);
	SetCurrentStatementStartTimestamp();
	pgstat_report_activity(STATE_RUNNING, debug_query_string);
	StartTransactionCommand();
	MemoryContextSwitchTo(MessageContext);
	statements = flake_command_parse(order->command);
	progress->is_skipped = order->condition != NULL && !condition_holds(order->condition);
	if (!progress->is_skipped)
		run_statements(statement, statements, progress);

	progress->is_ending = true;
	CommitTransactionCommand();
	if (IsTransactionOrTransactionBlock())
		ereport(ERROR, (errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
						errmsg("the command leaves a transaction open"),
						errhint("End it with COMMIT, or leave out BEGIN.")));
}
