/*
 * A statement consumes its streams if it writes, or runs inside one that does. The new offset is an
 * ordinary catalog row, so savepoints and two-phase commit need nothing more.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "tcop/pquery.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "src/am/lock.h"
#include "src/base/compat.h"
#include "src/base/hooks.h"
#include "src/history/stream/cursor.h"
#include "src/history/stream/inlining.h"
#include "src/history/stream/streams.h"

static FlakeHooks next;

static int running_writers;

/* How many of those surround a CREATE TABLE AS EXECUTE, whose query starts like any SELECT. */
static int writers_around_filling = -1;

/* The statement in the middle of which the library was loaded. The hooks missed its beginning. */
static struct
{
	TimestampTz start; /* or 0 */
	bool writes;
	MemoryContextCallback end;
} unseen;

static bool
plan_writes(const PlannedStmt *plan)
{
	return (plan->commandType != CMD_SELECT && plan->commandType != CMD_UTILITY) ||
		   plan->hasModifyingCTE;
}

static bool
writes(const QueryDesc *query)
{
	return plan_writes(query->plannedstmt) || running_writers == writers_around_filling ||
		   (query->dest != NULL &&
			(query->dest->mydest == DestIntoRel || query->dest->mydest == DestTransientRel));
}

/* A statement that is writing has its target locked and open. */
static bool
may_be_writing(void)
{
	const LockData *all = GetLockStatusData();
	bool found = false;

	for (const LockInstanceData *lock = all->locks; !found && lock < all->locks + all->nelements;
		 lock++)
	{
		Relation relation;

		if (lock->pid != MyProcPid || lock->locktag.locktag_type != LOCKTAG_RELATION ||
			!(lock->holdMask & LOCKBIT_ON(RowExclusiveLock)))
			continue;
		relation = RelationIdGetRelation(lock->locktag.locktag_field2);
		found = relation != NULL && relation->rd_refcnt > 1 && !IsCatalogRelation(relation);
		if (relation != NULL)
			RelationClose(relation);
	}
	return found;
}

static bool
is_inside_writer(Oid stream_id)
{
	if (running_writers > 0 || unseen.start != GetCurrentStatementStartTimestamp())
		return running_writers > 0;
	if (!unseen.writes && may_be_writing())
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("cannot tell whether this statement consumes stream \"%s\"",
					get_rel_name(stream_id)),
			 errdetail("The connection has loaded flake only in the middle of the statement."),
			 errhint("Run it again in this connection, or add flake to shared_preload_libraries "
					 "or session_preload_libraries.")));
	return unseen.writes;
}

/* Whoever has waited for another consumer must also see what that one wrote. */
static void
lock_streams(QueryDesc *query, List *streams)
{
	ListCell *cell;

	flake_check_plan_privileges(query->plannedstmt);
	foreach(cell, streams)
		flake_lock_offset(lfirst_oid(cell));
	foreach(cell, streams)
		flake_stream_window(lfirst_oid(cell));
	if (writes(query) && !IsolationUsesXactSnapshot())
		flake_renew_snapshot(query);
}

/* A worker's plan has the leader's whole range table. */
static List *
used_streams(const QueryDesc *query, int flags)
{
	return (flags & (EXEC_FLAG_EXPLAIN_ONLY | EXEC_FLAG_WITH_NO_DATA)) || IsParallelWorker()
			   ? NIL
			   : flake_planned_streams(query->plannedstmt);
}

static void
start_executor(QueryDesc *query, int flags)
{
	List *streams = used_streams(query, flags);
	bool consumes = streams != NIL && (writes(query) || is_inside_writer(linitial_oid(streams)));
	ListCell *cell;

	if (consumes)
		lock_streams(query, streams);
	next.start(query, flags);

	/* A stale stream is an error even for a plan that scans none of it. */
	foreach(cell, streams)
		if (consumes)
			flake_consume_stream(lfirst_oid(cell));
		else
			flake_stream_window(lfirst_oid(cell));
}

static void
run_executor(QueryDesc *query, ScanDirection direction, uint64 count FLAKE_RUN_ONCE_PARAMETER)
{
	int outer_writers = running_writers;

	running_writers += writes(query);
	PG_TRY();
	{
		next.run(query, direction, count FLAKE_RUN_ONCE_ARGUMENT);
	}
	PG_FINALLY();
	{
		running_writers = outer_writers;
	}
	PG_END_TRY();
}

/* AFTER triggers run here. */
static void
finish_executor(QueryDesc *query)
{
	int outer_writers = running_writers;

	running_writers += plan_writes(query->plannedstmt);
	PG_TRY();
	{
		next.finish(query);
	}
	PG_FINALLY();
	{
		running_writers = outer_writers;
	}
	PG_END_TRY();
}

static bool
fills_from_prepared(const Node *command)
{
	return IsA(command, CreateTableAsStmt) &&
		   castNode(Query, ((const CreateTableAsStmt *) command)->query)->commandType ==
			   CMD_UTILITY;
}

static void
process_utility(PlannedStmt *statement, const char *text, bool is_read_only,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *completion)
{
	int outer = writers_around_filling;

	if (fills_from_prepared(statement->utilityStmt))
		writers_around_filling = running_writers;
	PG_TRY();
	{
		next.utility(statement, text, is_read_only, context, parameters, environment, receiver,
					 completion);
	}
	PG_FINALLY();
	{
		writers_around_filling = outer;
	}
	PG_END_TRY();
}

static void
forget_unseen_statement(void *unused)
{
	unseen.start = 0;
}

/* The statements of one simple query share their start, and each has the unnamed portal in turn. */
static void
note_unseen_statement(void)
{
	Portal unnamed = GetPortalByName("");
	Portal top = unnamed != NULL && unnamed->status == PORTAL_ACTIVE ? unnamed : ActivePortal;
	ListCell *cell;

	unseen.start = GetCurrentStatementStartTimestamp();
	foreach(cell, top->stmts)
		unseen.writes |= plan_writes(lfirst(cell));
	unseen.end.func = forget_unseen_statement;
	if (top == unnamed)
		MemoryContextRegisterResetCallback(top->portalContext, &unseen.end);
}

void
flake_streams_init(void)
{
	flake_stream_planning_init();
	flake_stream_inlining_init();
	flake_stream_members_init();
	next = flake_install_hooks(
		(FlakeHooks){NULL, start_executor, run_executor, finish_executor, process_utility});
	if (ActivePortal != NULL)
		note_unseen_statement();
}
