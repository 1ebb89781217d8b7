/*
 * PostgreSQL's own triggers check foreign keys and deferrable unique constraints, so they are
 * queued as for any statement, and SET CONSTRAINTS applies.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "src/am/lineage.h"
#include "src/am/table.h"
#include "src/am/write.h"
#include "src/history/travel/checked_write.h"

static bool
only_checks(const Trigger *trigger)
{
	return trigger->tgfoid == F_RI_FKEY_CHECK_INS || trigger->tgfoid == F_RI_FKEY_NOACTION_DEL ||
		   trigger->tgfoid == F_UNIQUE_KEY_RECHECK;
}

/* It has a copy of the triggers. */
static ResultRelInfo *
open_target(Relation relation)
{
	ResultRelInfo *target = makeNode(ResultRelInfo);

	InitResultRelInfo(target, relation, 0, NULL, 0);
	ExecOpenIndices(target, false);
	for (int i = 0; target->ri_TrigDesc != NULL && i < target->ri_TrigDesc->numtriggers; i++)
		if (!only_checks(&target->ri_TrigDesc->triggers[i]))
			target->ri_TrigDesc->triggers[i].tgenabled = TRIGGER_DISABLED;
	return target;
}

static void
delete_rows(EState *executor, ResultRelInfo *target, const FlakeManifest *rows)
{
	FlakeWalk *walk = flake_walk_begin(target->ri_RelationDesc, rows, NULL);
	uint64 number;

	while (flake_walk_next(walk, &number))
	{
		ItemPointerData tid;

		ResetPerTupleExprContext(executor);
		flake_row_tid(number, &tid);
		simple_table_tuple_delete(target->ri_RelationDesc, &tid, executor->es_snapshot);
		ExecARDeleteTriggers(executor, target, &tid, NULL, NULL, false);
	}
	flake_walk_end(walk);
}

/* A domain may have gained a constraint too. "caches" has an element for each column. */
static void
check_domains(EState *executor, const TupleTableSlot *slot, const Bitmapset *columns, void **caches)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(executor));

	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		domain_check(slot->tts_values[i], slot->tts_isnull[i],
					 TupleDescAttr(slot->tts_tupleDescriptor, i)->atttypid, &caches[i], caller);
	MemoryContextSwitchTo(caller);
}

static Bitmapset *
domain_columns(TupleDesc descriptor)
{
	Bitmapset *columns = NULL;

	for (int i = 0; i < descriptor->natts; i++)
		if (!TupleDescAttr(descriptor, i)->attisdropped &&
			DomainHasConstraints(TupleDescAttr(descriptor, i)->atttypid))
			columns = bms_add_member(columns, i);
	return columns;
}

static void
insert_row(EState *executor, ResultRelInfo *target, TupleTableSlot *slot, uint64 lineage)
{
	Relation relation = target->ri_RelationDesc;
	List *rechecks = NIL;

	slot->tts_tableOid = RelationGetRelid(relation);
	if (RelationGetDescr(relation)->constr != NULL)
		ExecConstraints(target, slot, executor);
	if (relation->rd_rel->relispartition)
		ExecPartitionCheck(target, slot, executor, true);
	flake_write_row_with_lineage(relation, slot, executor->es_output_cid, false, lineage);
	pgstat_count_heap_insert(relation, 1);
	if (target->ri_NumIndices > 0)
		rechecks = flake_insert_index_entries(target, slot, executor);
	ExecARInsertTriggers(executor, target, slot, rechecks, NULL);
	list_free(rechecks);
}

static void
insert_rows(EState *executor, ResultRelInfo *target, const FlakeManifest *rows)
{
	Relation relation = target->ri_RelationDesc;
	FlakeWalk *walk = flake_walk_begin(relation, rows, flake_live_attributes(relation));
	Bitmapset *domains = domain_columns(RelationGetDescr(relation));
	void **caches = palloc0(RelationGetDescr(relation)->natts * sizeof(void *));
	uint64 number;

	while (flake_walk_next(walk, &number))
	{
		uint64 lineage = flake_walk_lineage(walk);
		TupleTableSlot *slot = flake_walk_values(walk);

		ResetPerTupleExprContext(executor);
		check_domains(executor, slot, domains, caches);
		insert_row(executor, target, slot, lineage);
	}
	flake_walk_end(walk);
}

void
flake_undo_difference(EState *executor, Relation relation, const FlakeDifference *difference)
{
	ResultRelInfo *target = open_target(relation);

	delete_rows(executor, target, &difference->gained);
	insert_rows(executor, target, &difference->lost);
	ExecCloseIndices(target);

	/* As after an UPDATE, a deleted row may live on under another number. */
	if (difference->gained.rows > 0 && difference->lost.rows > 0)
		flake_pending_find(flake_store_id(relation))->moves_rows = true;
}

static bool
is_enabled_action(const Trigger *trigger)
{
	char skipped = SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA
					   ? TRIGGER_FIRES_ON_ORIGIN
					   : TRIGGER_FIRES_ON_REPLICA;

	return TRIGGER_FOR_DELETE(trigger->tgtype) && !only_checks(trigger) &&
		   RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK &&
		   trigger->tgenabled != TRIGGER_DISABLED && trigger->tgenabled != skipped;
}

/* The check for NO ACTION passes if another row has the key by now. */
static void
check_instead_of_action(Relation relation, Trigger *trigger, const FlakeManifest *deleted)
{
	FlakeWalk *walk = flake_walk_begin(relation, deleted, flake_live_attributes(relation));
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "flake key check", ALLOCSET_DEFAULT_SIZES);
	TriggerData event = {.type = T_TriggerData,
						 .tg_event = TRIGGER_EVENT_DELETE | TRIGGER_EVENT_ROW,
						 .tg_relation = relation,
						 .tg_trigger = trigger};
	FunctionCallInfoBaseData call = {.context = (Node *) &event};
	uint64 number;

	while (flake_walk_next(walk, &number))
	{
		MemoryContext caller;

		event.tg_trigslot = flake_walk_values(walk);
		caller = MemoryContextSwitchTo(row_context);
		RI_FKey_noaction_del(&call);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	MemoryContextDelete(row_context);
	flake_walk_end(walk);
}

void
flake_check_deleted_keys(Relation relation, const FlakeManifest *deleted)
{
	TriggerDesc *triggers = CopyTriggerDesc(relation->trigdesc);

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
		if (is_enabled_action(&triggers->triggers[i]))
			check_instead_of_action(relation, &triggers->triggers[i], deleted);
}
