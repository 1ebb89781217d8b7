/*
 * TRUNCATE may be a connection's first statement, when no hook is in place, and it fires no event
 * trigger. A flake table hears of it through its access method. Any other table gets an internal
 * trigger, which is neither shown nor dumped.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/table.h"
#include "src/base/tables.h"
#include "src/load/ingest/forget.h"
#include "src/load/ingest/history.h"

static object_access_hook_type next_object_access_hook;
static TableAmRoutine wrapped;

static Oid
trigger_function(void)
{
	return flake_own_function_id("forget_loads", NULL, 0);
}

static const Trigger *
find_trigger(Relation relation)
{
	const TriggerDesc *triggers = relation->trigdesc;

	for (int index = 0; triggers != NULL && index < triggers->numtriggers; index++)
		if (triggers->triggers[index].tgisinternal &&
			triggers->triggers[index].tgfoid == trigger_function())
			return &triggers->triggers[index];
	return NULL;
}

static bool
has_disabled_trigger(Relation relation)
{
	const Trigger *trigger = find_trigger(relation);

	return trigger != NULL && trigger->tgenabled == TRIGGER_DISABLED;
}

static bool
needs_trigger(Relation relation)
{
	char kind = relation->rd_rel->relkind;

	if (flake_is_table(relation) || kind == RELKIND_VIEW ||
		(kind == RELKIND_FOREIGN_TABLE && PG_VERSION_NUM < 160000))
		return false;
	return find_trigger(relation) == NULL;
}

/* It must not stand in the way of DROP EXTENSION. */
static void
create_trigger(Oid relation_id)
{
	CreateTrigStmt statement = {T_CreateTrigStmt, .trigname = "flake_forget_loads",
								.timing = TRIGGER_TYPE_AFTER, .events = TRIGGER_TYPE_TRUNCATE};
	ObjectAddress function = {ProcedureRelationId, trigger_function()};
	ObjectAddress trigger = CreateTriggerFiringOn(
		&statement, NULL, relation_id, InvalidOid, InvalidOid, InvalidOid, function.objectId,
		InvalidOid, NULL, true, false, TRIGGER_FIRES_ALWAYS);

	CommandCounterIncrement();
	deleteDependencyRecordsForClass(TriggerRelationId, trigger.objectId, ProcedureRelationId,
									DEPENDENCY_NORMAL);
	recordDependencyOn(&trigger, &function, DEPENDENCY_AUTO);
	CommandCounterIncrement();
}

/* The snapshot comes first, so the rows of any load that it sees were written before the look. */
static void
forget_if_empty(Relation relation)
{
	Snapshot snapshot = flake_own_snapshot();

	if (relation->rd_rel->relkind == RELKIND_RELATION && RelationGetNumberOfBlocks(relation) == 0)
		flake_load_history_clear(RelationGetRelid(relation), snapshot);
	UnregisterSnapshot(snapshot);
}

/*
 * A table can be emptied unnoticed: an unlogged one by a crash, a temporary one by a commit, and
 * by TRUNCATE one whose trigger is disabled, or which pg_upgrade has left without it.
 */
void
flake_load_history_watch(Oid relation_id)
{
	Relation relation = relation_open(relation_id, AccessShareLock);
	bool is_unwatched = needs_trigger(relation);

	/* A concurrent load may be making the trigger. Once it has, this one need not hold others up.
	 */
	if (is_unwatched)
	{
		LockRelationOid(relation_id, ShareRowExclusiveLock);
		is_unwatched = needs_trigger(relation);
		if (is_unwatched)
			create_trigger(relation_id);
		UnlockRelationOid(relation_id, ShareRowExclusiveLock);
	}
	if (is_unwatched || !RelationIsPermanent(relation) || has_disabled_trigger(relation))
		forget_if_empty(relation);
	relation_close(relation, NoLock);
}

FLAKE_SQL_FUNCTION(flake_forget_loads);

Datum
flake_forget_loads(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (const TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("function \"forget_loads\" can only be called as a TRUNCATE trigger")));
	flake_load_history_clear(RelationGetRelid(trigger->tg_relation), NULL);
	return PointerGetDatum(NULL);
}

static void
set_new_file(Relation relation, const RelFileLocator *locator, char persistence,
			 TransactionId *frozen_xid, MultiXactId *min_multi)
{
	if (!RelFileLocatorEquals(relation->rd_locator, *locator))
		flake_load_history_clear(RelationGetRelid(relation), NULL);
	wrapped.relation_set_new_filelocator(relation, locator, persistence, frozen_xid, min_multi);
}

static void
truncate_in_place(Relation relation)
{
	flake_load_history_clear(RelationGetRelid(relation), NULL);
	wrapped.relation_nontransactional_truncate(relation);
}

static void
access_object(ObjectAccessType access, Oid class_id, Oid object_id, int column, void *argument)
{
	if (next_object_access_hook != NULL)
		next_object_access_hook(access, class_id, object_id, column, argument);
	if (access == OAT_DROP && class_id == RelationRelationId && column == 0 &&
		flake_can_take_files(get_rel_relkind(object_id)))
		flake_load_history_clear(object_id, NULL);
}

TableAmRoutine *
flake_load_history_init(TableAmRoutine *routine)
{
	wrapped = *routine;
	routine->relation_set_new_filelocator = set_new_file;
	routine->relation_nontransactional_truncate = truncate_in_place;
	next_object_access_hook = object_access_hook;
	object_access_hook = access_object;
	return routine;
}
