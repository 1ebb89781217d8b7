/*
 * PostgreSQL removes a table's indexes, constraints and policies before it reports the table's own
 * end. But when it reports a statement's first removal, it has checked and locked all that will go,
 * and all is still there. Event triggers say which statement that is.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_default_acl.h"
#include "catalog/pg_inherits.h"
#include "commands/event_trigger.h"
#include "commands/user.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "src/base/attempt.h"
#include "src/base/compat.h"
#include "src/base/tables.h"
#include "src/history/clone/arguments.h"
#include "src/history/undrop/capture.h"
#include "src/history/undrop/keep.h"

typedef struct Running
{
	Node *statement;
	SubTransactionId subtransaction;
	bool is_saved;
} Running;

/* The innermost is last. In TopTransactionContext. */
static List *running;
static MemoryContextCallback at_transaction_end;

static object_access_hook_type next_object_access_hook;

static void
forget_statements(void *argument)
{
	running = NIL;
	at_transaction_end.func = NULL;
}

/* One that has failed is left over from a subtransaction that has ended. */
static Running *
innermost_statement(void)
{
	while (running != NIL && !SubTransactionIsActive(((Running *) llast(running))->subtransaction))
		running = list_delete_last(running);
	return running != NIL ? llast(running) : NULL;
}

static void
begin_statement(const Node *statement)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Running *begun = palloc(sizeof(Running));

	*begun = (Running){copyObjectImpl(statement), GetCurrentSubTransactionId()};
	running = lappend(running, begun);
	if (at_transaction_end.func == NULL)
	{
		at_transaction_end.func = forget_statements;
		MemoryContextRegisterResetCallback(TopTransactionContext, &at_transaction_end);
	}
	MemoryContextSwitchTo(caller);
}

FLAKE_SQL_FUNCTION(flake_around_drop);

Datum
flake_around_drop(PG_FUNCTION_ARGS)
{
	const EventTriggerData *event = (EventTriggerData *) fcinfo->context;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, (errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
						errmsg("function \"around_drop\" can only be called as an event trigger")));
	if (strcmp(event->event, "ddl_command_start") == 0)
		begin_statement(event->parsetree);
	else if (innermost_statement() != NULL)
		running = list_delete_last(running);
	PG_RETURN_VOID();
}

static List *
named_schemas(const Node *statement)
{
	List *ids = NIL;
	ListCell *cell;

	if (IsA(statement, DropStmt) && ((const DropStmt *) statement)->removeType == OBJECT_SCHEMA)
		foreach(cell, ((const DropStmt *) statement)->objects)
			ids = list_append_unique_oid(ids, get_namespace_oid(strVal(lfirst(cell)), true));
	return list_delete_oid(ids, InvalidOid);
}

static List *
named_tables(const DropStmt *statement)
{
	List *ids = NIL;
	ListCell *cell;

	foreach(cell, statement->objects)
		ids = lappend_oid(ids,
						  RangeVarGetRelid(makeRangeVarFromNameList(lfirst(cell)), NoLock, true));
	return ids;
}

/* Sorted and each once. */
static List *
with_descendants(List *ids)
{
	List *tables = NIL;

	for (int i = 0; i < list_length(ids); i++)
	{
		Oid id = list_nth_oid(ids, i);
		char kind = get_rel_relkind(id);

		CHECK_FOR_INTERRUPTS();
		if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE &&
			kind != RELKIND_FOREIGN_TABLE)
			continue;
		tables = lappend_oid(tables, id);
		ids = list_concat(ids, find_inheritance_children_extended(id, false, NoLock, NULL, NULL));
	}
	list_sort(tables, list_oid_cmp);
	list_deduplicate_oid(tables);
	return tables;
}

static bool
are_locked(List *tables)
{
	ListCell *cell;

	foreach(cell, tables)
	{
		LOCKTAG tag;

		SET_LOCKTAG_RELATION(tag, MyDatabaseId, lfirst_oid(cell));
		if (!flake_lock_is_held(&tag, AccessExclusiveLock))
			return false;
	}
	return true;
}

typedef struct Doomed
{
	List *tables;
	List *schemas;
} Doomed;

static void
keep(void *argument)
{
	const Doomed *doomed = argument;

	flake_keep_tables(doomed->tables, doomed->schemas);
}

/* A table that cannot be described must still be droppable. */
static void
try_to_keep(List *tables, List *schemas)
{
	ErrorData *error = flake_attempt(keep, &(Doomed){tables, schemas});

	if (error == NULL)
		return;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
		error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK)
		ReThrowError(error);
	ereport(WARNING, (errcode(error->sqlerrcode),
					  errmsg("the dropped tables cannot be undropped: %s", error->message)));
}

/* False if the removal is not the statement's, but that of an event trigger which runs before. */
static bool
save_tables(const Node *statement)
{
	List *owners = IsA(statement, DropOwnedStmt)
					   ? roleSpecsToIds(((const DropOwnedStmt *) statement)->roles)
					   : NIL;
	List *schemas = owners != NIL ? flake_list_schemas(owners) : named_schemas(statement);
	List *tables = NIL;

	if (owners != NIL || schemas != NIL)
		tables = flake_list_relations(schemas, owners);
	else if (IsA(statement, DropStmt) && ((const DropStmt *) statement)->removeType == OBJECT_TABLE)
		tables = named_tables((const DropStmt *) statement);
	tables = with_descendants(tables);
	if (!are_locked(tables))
		return false;
	if (flake_any_is_flake_table(tables))
		try_to_keep(tables, schemas);
	return true;
}

static void
access_object(ObjectAccessType access, Oid class_id, Oid object_id, int column, void *argument)
{
	/* DROP OWNED removes default privileges while it is still collecting the rest. */
	Running *current =
		access == OAT_DROP && class_id != DefaultAclRelationId ? innermost_statement() : NULL;

	if (current != NULL && !current->is_saved && flake_own_relation_exists("dropped_catalog"))
	{
		MemoryContext caller = MemoryContextSwitchTo(
			AllocSetContextCreate(CurrentMemoryContext, "flake drop", ALLOCSET_DEFAULT_SIZES));

		current->is_saved = save_tables(current->statement);
		MemoryContextDelete(MemoryContextSwitchTo(caller));
	}
	if (next_object_access_hook != NULL)
		next_object_access_hook(access, class_id, object_id, column, argument);
}

void
flake_undrop_init(void)
{
	next_object_access_hook = object_access_hook;
	object_access_hook = access_object;
}
