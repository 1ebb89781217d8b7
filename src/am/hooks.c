/*
 * The hooks that the access method needs. They are in place in time without preloading: opening a
 * flake table loads the library, and so does an event trigger before any DDL.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/storage.h"
#include "commands/defrem.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "src/am/callbacks.h"
#include "src/am/cluster/reliance.h"
#include "src/am/lock.h"
#include "src/am/past/as_of.h"
#include "src/am/past/succession.h"
#include "src/am/table.h"
#include "src/am/write.h"
#include "src/base/tables.h"

static object_access_hook_type next_object_access_hook;
static ExecutorStart_hook_type next_executor_start;

static void
relation_dropped(Oid relation_id)
{
	char kind = get_rel_relkind(relation_id);
	Relation relation;

	if (kind != RELKIND_RELATION && kind != RELKIND_MATVIEW)
		return;
	relation = relation_open(relation_id, NoLock);
	if (flake_is_table(relation))
		flake_write_flush(relation);
	if (OidIsValid(relation->rd_rel->relrewrite))
		flake_note_rewrite(relation);
	else if (flake_is_table(relation))
		flake_note_drop(relation);
	relation_close(relation, NoLock);
}

static bool
is_being_moved(Relation relation)
{
	RelFileLocator *files;
	int count = smgrGetPendingDeletes(true, &files);
	bool found = false;

	for (int i = 0; !found && i < count; i++)
		found = RelFileLocatorEquals(files[i], relation->rd_locator);
	if (count > 0)
		pfree(files);
	return found;
}

/*
 * SET TABLESPACE gives a heap a new file, but not its indexes. After a rollback, their entries for
 * rows added meanwhile would lead to whichever rows come next, so the catalog's get new files too.
 */
static void
relation_altered(Oid relation_id)
{
	Relation relation;

	if (get_rel_relkind(relation_id) != RELKIND_MATVIEW ||
		get_rel_namespace(relation_id) != flake_extension_schema())
		return;
	relation = relation_open(relation_id, AccessShareLock);
	if (relation->rd_rel->relhasindex && !flake_is_table(relation) && is_being_moved(relation))
	{
		ReindexStmt *statement = makeNode(ReindexStmt);

		/* PostgreSQL says so only after this hook, and reading the rows may change their pages. */
#if PG_VERSION_NUM >= 160000
		RelationAssumeNewRelfilelocator(relation);
#else
		RelationAssumeNewRelfilenode(relation);
#endif
		statement->kind = REINDEX_OBJECT_TABLE;
		statement->relation = makeRangeVar(get_namespace_name(RelationGetNamespace(relation)),
										   pstrdup(RelationGetRelationName(relation)), -1);
		CommandCounterIncrement();
		ExecReindex(make_parsestate(NULL), statement, false);
	}
	relation_close(relation, NoLock);
}

static void
access_object(ObjectAccessType access, Oid class_id, Oid object_id, int column, void *argument)
{
	if (next_object_access_hook != NULL)
		next_object_access_hook(access, class_id, object_id, column, argument);

	if (access == OAT_DROP && class_id == RelationRelationId && column == 0)
		relation_dropped(object_id);
	else if (access == OAT_POST_ALTER && class_id == RelationRelationId && column == 0)
		relation_altered(object_id);
}

static void
start_executor(QueryDesc *query, int flags)
{
	flake_note_reliance(query->plannedstmt);
	flake_lock_for_plan(query, flags);

	/* Gather's workers cannot see unpublished changes, not even from inside a function. */
	if (query->plannedstmt->parallelModeNeeded && flake_has_unpublished_rows())
	{
		query->plannedstmt =
			memcpy(MemoryContextAlloc(GetMemoryChunkContext(query), sizeof(PlannedStmt)),
				   query->plannedstmt, sizeof(PlannedStmt));
		query->plannedstmt->parallelModeNeeded = false;
	}
	(next_executor_start != NULL ? next_executor_start : standard_ExecutorStart)(query, flags);
}

void
flake_hooks_init(void)
{
	next_object_access_hook = object_access_hook;
	object_access_hook = access_object;
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}

FLAKE_SQL_FUNCTION(flake_before_ddl);

/* Besides loading the library, keeps a script that refreshes every view from emptying the catalog.
 */
Datum
flake_before_ddl(PG_FUNCTION_ARGS)
{
	Node *statement;
	Oid view_id;
	Oid extension_id;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, (errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
						errmsg("function \"before_ddl\" can only be called as an event trigger")));
	statement = ((EventTriggerData *) fcinfo->context)->parsetree;
	flake_refuse_command_in_past(statement);
	if (!IsA(statement, RefreshMatViewStmt))
		PG_RETURN_VOID();

	view_id = RangeVarGetRelid(((RefreshMatViewStmt *) statement)->relation, NoLock, true);
	extension_id = get_extension_oid("flake", false);
	if (OidIsValid(view_id) && getExtensionOfObject(RelationRelationId, view_id) == extension_id)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot refresh \"%s\", which is part of flake's catalog",
							   get_rel_name(view_id)),
						errhint("Leave out the materialized views of schema \"flake\".")));
	PG_RETURN_VOID();
}
