/*
 * Each of a dozen hooks is cheap, but together they add several percent to a lookup by key. So a
 * client's statement goes past them all if it plainly cannot reach a flake table: it has none, and
 * runs no code of a user's. Some of that shows only while the executor starts, and the statement
 * then meets the hooks from its run on.
 *
 * A short statement finds this code out of the processor's nearest caches, so each function and
 * variable elsewhere costs more than its instructions do. The short way stays within this file.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "parser/parsetree.h"
#include "tcop/pquery.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "src/am/handler.h"
#include "src/am/table.h"
#include "src/base/compat.h"
#include "src/base/hooks.h"
#include "src/base/settings.h"
#include "src/scan/plan/planning.h"
#include "src/scan/warehouse/warehouse.h"
#include "src/service/bypass.h"
#include "src/service/history_capture.h"

typedef struct Way
{
	object_access_hook_type access;
	post_parse_analyze_hook_type analyzed;
	FlakeHooks hooks;
} Way;

static struct
{
	const QueryDesc *passing;
	bool is_outside;  /* if false, it may be so all the same */
	bool has_entered; /* something has gone the long way in this transaction */
	Way short_way;	  /* to the hooks that come after flake's */
	Way long_way;
	XactCallback on_event;
	TimestampTz entered_in; /* the client's message in which something last did */
} gate;

static Way
current_way(void)
{
	return (Way){object_access_hook, post_parse_analyze_hook, flake_current_hooks()};
}

static pg_noinline const Way *
enter(void)
{
	gate.is_outside = false;
	gate.has_entered = true;
	gate.entered_in = GetCurrentStatementStartTimestamp();
	return &gate.long_way;
}

static pg_noinline bool
has_come_out(void)
{
	gate.is_outside =
		MyBackendType == B_BACKEND && gate.entered_in != GetCurrentStatementStartTimestamp();
	return gate.is_outside;
}

/* A procedure is inside the hooks even after it has committed. */
static bool
is_outside(void)
{
	return likely(gate.is_outside) || has_come_out();
}

/* Parsing and planning */

/* Only what this leaves out can hide a table, or be one of flake's functions in FROM. */
static bool
is_flat(const Query *query)
{
	ListCell *cell;

	if (query->commandType == CMD_UTILITY)
		return IsA(query->utilityStmt, TransactionStmt);
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_SUBQUERY || entry->rtekind == RTE_FUNCTION)
			return false;
	}
	return !query->hasSubLinks && query->cteList == NIL;
}

static void
after_analysis(ParseState *parse, Query *query, JumbleState *jumble)
{
	const Way *way = !gate.has_entered && is_flat(query) ? &gate.short_way : &gate.long_way;

	if (way->analyzed != NULL)
		way->analyzed(parse, query, jumble);
}

static bool
is_plain_table(const RangeTblEntry *entry)
{
	Relation table;
	bool is_plain;

	if (entry->relkind != RELKIND_RELATION || entry->tablesample != NULL ||
		(table = RelationIdGetRelation(entry->relid)) == NULL)
		return false;
	is_plain = !table->rd_rel->relhassubclass && !(flake_has_opened_table && flake_is_table(table));
	RelationClose(table);
	return is_plain;
}

static bool
has_only_plain_tables(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION && !is_plain_table(entry))
			return false;
	}
	return true;
}

/* Planning by itself changes nothing, so the statement may still pass the executor's hooks. */
static PlannedStmt *
plan_statement(Query *query, const char *text, int cursor_options, ParamListInfo parameters)
{
	bool passes = is_outside() && !flake_planning.will_finish && is_flat(query) &&
				  has_only_plain_tables(query);

	return (passes ? &gate.short_way : &gate.long_way)
		->hooks.plan(query, text, cursor_options, parameters);
}

/* Executing */

static bool
changes_plain_table(const PlannedStmt *statement)
{
	Relation table;
	bool is_plain;

	if (list_length(statement->resultRelations) != 1)
		return false;
	table = RelationIdGetRelation(
		rt_fetch(linitial_int(statement->resultRelations), statement->rtable)->relid);
	is_plain = table->rd_rel->relkind == RELKIND_RELATION && !table->rd_rel->relispartition &&
			   table->trigdesc == NULL && table->rd_rel->relchecks == 0;
	RelationClose(table);
	return is_plain;
}

/*
 * For a plan without flake tables. Its "invalItems" have the functions that are not built in, and
 * its streams. A transaction that keeps its snapshot must say so with its first query.
 */
static bool
may_pass(const PlannedStmt *statement)
{
	return statement->invalItems == NIL && !statement->hasModifyingCTE &&
		   !statement->parallelModeNeeded && is_outside() && !IsolationUsesXactSnapshot() &&
		   !flake_names_warehouse() &&
		   (statement->commandType == CMD_SELECT || changes_plain_table(statement));
}

/* A statement that writes consumes the streams that its functions read, so its run must be seen. */
static void
start_executor(QueryDesc *query, int flags)
{
	bool has_table = flake_has_opened_table && flake_plan_has_table(query->plannedstmt);

	if (likely(!has_table && may_pass(query->plannedstmt)))
	{
		gate.passing = query;
		gate.short_way.hooks.start(query, flags);
		if (!gate.is_outside)
			gate.passing = NULL;
		return;
	}
	gate.passing = NULL;
	enter();
	flake_capture_start_executor(query, flags, has_table);
}

/* By another statement of the client's message, or by the action of a rule. */
static bool
may_be_followed(const QueryDesc *query)
{
	const PlannedStmt *statement = query->plannedstmt;

	if (query->operation != CMD_SELECT && ActivePortal != NULL &&
		list_length(ActivePortal->stmts) > 1)
		return true;
	return query->sourceText == debug_query_string && statement->stmt_len > 0 &&
		   query->sourceText[statement->stmt_location + statement->stmt_len + 1] != '\0';
}

static void
run_executor(QueryDesc *query, ScanDirection direction, uint64 count FLAKE_RUN_ONCE_PARAMETER)
{
	if (unlikely(query != gate.passing))
		enter()->hooks.run(query, direction, count FLAKE_RUN_ONCE_ARGUMENT);
	else if (likely(!may_be_followed(query)))
		gate.short_way.hooks.run(query, direction, count FLAKE_RUN_ONCE_ARGUMENT);
	else
	{
		gate.short_way.hooks.run(query, direction, count FLAKE_RUN_ONCE_ARGUMENT);
		flake_capture_note_other_statement();
	}
}

static void
finish_executor(QueryDesc *query)
{
	(likely(query == gate.passing) ? &gate.short_way : enter())->hooks.finish(query);
}

static void
process_utility(PlannedStmt *statement, const char *text, bool is_read_only,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *completion)
{
	bool passes = IsA(statement->utilityStmt, TransactionStmt) && is_outside();

	(passes ? &gate.short_way : enter())
		->hooks.utility(statement, text, is_read_only, context, parameters, environment, receiver,
						completion);
}

/* The range has query_to_xml() and its kin. */
static bool
may_run_queries(Oid function_id)
{
	return function_id >= FirstNormalObjectId ||
		   (function_id >= F_TABLE_TO_XML && function_id <= F_DATABASE_TO_XML_AND_XMLSCHEMA) ||
		   function_id == F_TS_STAT_TEXT || function_id == F_TS_STAT_TEXT_TEXT ||
		   function_id == F_TS_REWRITE_TSQUERY_TEXT;
}

static pg_noinline void
access_inside(ObjectAccessType access, Oid class_id, Oid object_id, int column, void *argument)
{
	enter()->access(access, class_id, object_id, column, argument);
	if (access == OAT_FUNCTION_EXECUTE)
		flake_capture_note_function(object_id);
}

/* Every query has these two kinds. A client can also call one of flake's functions without any. */
static void
access_object(ObjectAccessType access, Oid class_id, Oid object_id, int column, void *argument)
{
	if (unlikely(access == OAT_FUNCTION_EXECUTE ? may_run_queries(object_id)
												: access != OAT_NAMESPACE_SEARCH))
		access_inside(access, class_id, object_id, column, argument);
	else if (gate.short_way.access != NULL)
		gate.short_way.access(access, class_id, object_id, column, argument);
}

static pg_noinline void
look_at_event(XactEvent event)
{
	bool passes = !flake_has_opened_table && !gate.has_entered && is_outside();

	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE || event == XACT_EVENT_ABORT)
		gate.has_entered = false;
	if (!passes)
		gate.on_event(event, NULL);
}

/* Such a connection could as well not have loaded flake. */
static void
on_transaction_event(XactEvent event, void *argument)
{
	if (unlikely(flake_has_opened_table || gate.has_entered || !gate.is_outside))
		look_at_event(event);
}

void
flake_bypass_note_hooks(void)
{
	gate.short_way = current_way();
}

void
flake_bypass_init(XactCallback on_event)
{
	RegisterXactCallback(flake_is_preloaded ? on_transaction_event : on_event, NULL);
	if (!flake_is_preloaded)
		return;
	gate.on_event = on_event;
	gate.long_way = current_way();
	flake_install_hooks((FlakeHooks){plan_statement, start_executor, run_executor, finish_executor,
									 process_utility});
	object_access_hook = access_object;
	post_parse_analyze_hook = after_analysis;
}
