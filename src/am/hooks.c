/*
 * The hooks that the access method needs. They are in place in time without preloading: opening a
 * flake table loads the library, and so does an event trigger before any DDL.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_index.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "executor/executor.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "src/am/callbacks.h"
#include "src/am/publish.h"
#include "src/am/refuse.h"
#include "src/am/table.h"
#include "src/am/write.h"

static object_access_hook_type next_object_access_hook;
static planner_hook_type next_planner;
static ExecutorStart_hook_type next_executor_start;

/* A copy of a system catalog's row that the current command has just inserted, or NULL. */
static HeapTuple
new_catalog_row(Oid catalog_id, Oid index_id, AttrNumber key_column, Oid key_value)
{
	Relation catalog = table_open(catalog_id, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, key_column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key_value));
	scan = systable_beginscan(catalog, index_id, true, SnapshotSelf, 1, &key);
	row = heap_copytuple(systable_getnext(scan));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return row;
}

/* CREATE INDEX CONCURRENTLY would commit an invalid index before it reached a callback. */
static void
relation_created(Oid relation_id)
{
	HeapTuple index =
		new_catalog_row(IndexRelationId, IndexRelidIndexId, Anum_pg_index_indexrelid, relation_id);

	if (index != NULL)
		flake_refuse_if_flake(((Form_pg_index) GETSTRUCT(index))->indrelid, FLAKE_INDEXES);
}

static void
constraint_created(Oid constraint_id)
{
	HeapTuple row = new_catalog_row(ConstraintRelationId, ConstraintOidIndexId,
									Anum_pg_constraint_oid, constraint_id);

	if (row != NULL && ((Form_pg_constraint) GETSTRUCT(row))->contype == CONSTRAINT_FOREIGN)
		flake_refuse_if_flake(((Form_pg_constraint) GETSTRUCT(row))->conrelid, FLAKE_FOREIGN_KEYS);
}

static void
relation_dropped(Oid relation_id)
{
	char kind = get_rel_relkind(relation_id);
	Relation relation;

	if (kind != RELKIND_RELATION && kind != RELKIND_MATVIEW)
		return;
	relation = relation_open(relation_id, NoLock);
	if (flake_is_table(relation))
	{
		Oid rewritten = relation->rd_rel->relrewrite;

		/* A rewrite ends by dropping its transient relation, which by then has the old store. */
		flake_write_flush(relation);
		flake_retire_store(OidIsValid(rewritten) ? rewritten : relation_id);
	}
	relation_close(relation, NoLock);
}

static void
access_object(ObjectAccessType access, Oid class_id, Oid object_id, int column, void *argument)
{
	if (next_object_access_hook != NULL)
		next_object_access_hook(access, class_id, object_id, column, argument);

	if (access == OAT_POST_CREATE && class_id == ConstraintRelationId)
		constraint_created(object_id);
	if (class_id != RelationRelationId || column != 0)
		return;
	if (access == OAT_POST_CREATE)
		relation_created(object_id);
	else if (access == OAT_DROP)
		relation_dropped(object_id);
}

/* The planner would complain of a missing unique index, which the user could not create. */
static void
refuse_on_conflict(const Query *query)
{
	ListCell *cell;

	if (query->onConflict != NULL)
		flake_refuse_if_flake(rt_fetch(query->resultRelation, query->rtable)->relid,
							  FLAKE_ON_CONFLICT);
	foreach(cell, query->cteList)
		refuse_on_conflict(castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery));
}

static PlannedStmt *
plan(Query *query, const char *text, int options, ParamListInfo parameters)
{
	refuse_on_conflict(query);
	return (next_planner != NULL ? next_planner : standard_planner)(query, text, options,
																	parameters);
}

static void
start_executor(QueryDesc *query, int flags)
{
	/* Gather's workers cannot see unpublished rows, not even from inside a function. */
	if (query->plannedstmt->parallelModeNeeded && flake_has_unpublished_rows())
	{
		query->plannedstmt =
			memcpy(MemoryContextAlloc(GetMemoryChunkContext(query), sizeof(PlannedStmt)),
				   query->plannedstmt, sizeof(PlannedStmt));
		query->plannedstmt->parallelModeNeeded = false;
	}
	(next_executor_start != NULL ? next_executor_start : standard_ExecutorStart)(query, flags);
	flake_refuse_plan(query->plannedstmt);
}

void
flake_hooks_init(void)
{
	next_object_access_hook = object_access_hook;
	object_access_hook = access_object;
	next_planner = planner_hook;
	planner_hook = plan;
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
