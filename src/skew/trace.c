/*
 * Tells which statement a team belongs to: the innermost query or COPY that is running. The queries
 * of a function are statements of their own, and all fetches from a cursor are one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "miscadmin.h"

#include "src/anchor/anchor.h"
#include "src/base/compat.h"
#include "src/base/hooks.h"
#include "src/skew/trace.h"
#include "src/skew/trace_store.h"

/* It goes with the query's memory. A cursor may be read by another role than opened it. */
typedef struct OpenQuery
{
	dlist_node link;
	const QueryDesc *query;
	FlakeTracedStatement statement;
	MemoryContextCallback on_close;
} OpenQuery;

/* One call of the executor, or a utility statement such as COPY. */
typedef struct Run
{
	struct Run *outer;
	const QueryDesc *query;
	CommandId first_command;
	FlakeTracedStatement statement; /* zero until a team has finished */
} Run;

void (*flake_team_hook)(const FlakeSkewLog *logs, int processes);

static FlakeHooks next;

static dlist_head open_queries = DLIST_STATIC_INIT(open_queries);
static Run *innermost;
static uint64 last_serial;

static FlakeTracedStatement
new_statement(void)
{
	return (FlakeTracedStatement){.serial = ++last_serial, .role = GetUserId()};
}

static FlakeTracedStatement
statement_of(const QueryDesc *query)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &open_queries)
	{
		const OpenQuery *open = dlist_container(OpenQuery, link, iterator.cur);

		if (open->query == query)
			return open->statement;
	}
	return new_statement();
}

void
flake_trace_add_team(const FlakeSkewLog *logs, int processes, List *edges)
{
	if (innermost != NULL && innermost->statement.serial == 0)
		innermost->statement = statement_of(innermost->query);
	flake_trace_keep(innermost != NULL ? innermost->statement : new_statement(), logs, processes,
					 edges);
	if (flake_team_hook != NULL)
		flake_team_hook(logs, processes);
}

static void
begin_run(Run *run, const QueryDesc *query)
{
	*run = (Run){.outer = innermost, .query = query, .first_command = GetCurrentCommandId(false)};
	innermost = run;
}

/* A statement gets its id when it first writes, which can be after its teams have finished. */
static void
end_run(const Run *run)
{
	FlakeTrace *trace = run->statement.serial != 0 ? flake_trace_of(run->statement.serial) : NULL;

	innermost = run->outer;
	if (trace != NULL)
		flake_anchor_statements_since(run->first_command, &trace->first_id, &trace->last_id);
}

static void
close_query(void *open)
{
	dlist_delete(&((OpenQuery *) open)->link);
}

static void
start_executor(QueryDesc *query, int flags)
{
	OpenQuery *open;

	next.start(query, flags);

	open = MemoryContextAlloc(query->estate->es_query_cxt, sizeof(OpenQuery));
	*open = (OpenQuery){.query = query,
						.statement = new_statement(),
						.on_close = {.func = close_query, .arg = open}};
	dlist_push_head(&open_queries, &open->link);
	MemoryContextRegisterResetCallback(query->estate->es_query_cxt, &open->on_close);
}

static void
run_executor(QueryDesc *query, ScanDirection direction, uint64 count FLAKE_RUN_ONCE_PARAMETER)
{
	Run run;

	begin_run(&run, query);
	PG_TRY();
	{
		next.run(query, direction, count FLAKE_RUN_ONCE_ARGUMENT);
	}
	PG_FINALLY();
	{
		end_run(&run);
	}
	PG_END_TRY();
}

/* This runs the changes in WITH that the query has not read. */
static void
finish_executor(QueryDesc *query)
{
	Run run;

	begin_run(&run, query);
	PG_TRY();
	{
		next.finish(query);
	}
	PG_FINALLY();
	{
		end_run(&run);
	}
	PG_END_TRY();
}

static void
process_utility(PlannedStmt *statement, const char *text, bool is_read_only,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *completion)
{
	Run run;

	begin_run(&run, NULL);
	PG_TRY();
	{
		next.utility(statement, text, is_read_only, context, parameters, environment, receiver,
					 completion);
	}
	PG_FINALLY();
	{
		end_run(&run);
	}
	PG_END_TRY();
}

void
flake_trace_init(void)
{
	next = flake_install_hooks(
		(FlakeHooks){NULL, start_executor, run_executor, finish_executor, process_utility});
}
