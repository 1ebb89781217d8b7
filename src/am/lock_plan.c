/*
 * A statement takes its locks before it reads anything. In READ COMMITTED it then takes a new
 * snapshot, which sees all that earlier holders did, so it never meets a row that has changed.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "partitioning/partdesc.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "src/am/lock.h"
#include "src/am/table.h"
#include "src/base/array.h"
#include "src/base/compat.h"

typedef struct Needs
{
	FlakeLockRequest *requests;
	int64 count;
	int64 capacity;
	List *constraints; /* OIDs of the foreign keys that have been followed */
} Needs;

static void
need(Needs *needs, FlakeLockRequest request)
{
	needs->requests = flake_array_grow(CurrentMemoryContext, needs->requests, needs->count,
									   &needs->capacity, sizeof(FlakeLockRequest));
	needs->requests[needs->count++] = request;
}

static bool
is_shared_flake_table(Oid relation_id)
{
	Relation relation = RelationIdGetRelation(relation_id);
	bool result;

	if (relation == NULL)
		return false;
	result = flake_is_table(relation) && !RelationUsesLocalBuffers(relation);
	RelationClose(relation);
	return result;
}

/* Looks at the catalog only, so that partitions which get no row are neither opened nor locked. */
static bool
uses_method(Oid relation_id, Oid method_id)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relation_id));
	Form_pg_class class;
	bool result;

	if (!HeapTupleIsValid(row))
		return false;
	class = (Form_pg_class) GETSTRUCT(row);
	result = class->relkind == RELKIND_RELATION && class->relam == method_id &&
			 class->relpersistence != RELPERSISTENCE_TEMP;
	ReleaseSysCache(row);
	return result;
}

static bool
any_descendant_uses_method(Oid relation_id, Oid method_id)
{
	List *tables = find_all_inheritors(relation_id, NoLock, NULL);
	bool found = false;

	for (int i = 0; i < list_length(tables) && !found; i++)
		found = uses_method(list_nth_oid(tables, i), method_id);
	list_free(tables);
	return found;
}

static bool
has_flake_partition(const RangeTblEntry *entry)
{
	Oid method_id = get_table_am_oid("flake", true);
	Relation relation;
	PartitionDesc partitions;
	bool found = false;

	if (entry->relkind != RELKIND_PARTITIONED_TABLE || !OidIsValid(method_id))
		return false;
	relation = RelationIdGetRelation(entry->relid);
	partitions = RelationGetPartitionDesc(relation, true);
	for (int i = 0; i < partitions->nparts && !found; i++)
		found = partitions->is_leaf[i] ? uses_method(partitions->oids[i], method_id)
									   : any_descendant_uses_method(partitions->oids[i], method_id);
	RelationClose(relation);
	return found;
}

static bool
is_delete_action(const Trigger *trigger)
{
	bool in_replica = SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA;

	return TRIGGER_FOR_DELETE(trigger->tgtype) &&
		   RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK &&
		   OidIsValid(trigger->tgconstrrelid) &&
		   (trigger->tgenabled == TRIGGER_FIRES_ALWAYS ||
			trigger->tgenabled ==
				(in_replica ? TRIGGER_FIRES_ON_REPLICA : TRIGGER_FIRES_ON_ORIGIN));
}

static void need_for_deletion(Needs *needs, Oid relation_id);

/* The locks of the query that a foreign key's trigger will run on the referencing table. */
static void
need_for_action(Needs *needs, Oid referencing_id, Oid function_id)
{
	bool only_checks =
		function_id == F_RI_FKEY_NOACTION_DEL || function_id == F_RI_FKEY_RESTRICT_DEL;
	LOCKMODE mode = only_checks ? RowShareLock : RowExclusiveLock;
	ListCell *cell;
	List *tables;

	LockRelationOid(referencing_id, mode);
	tables = get_rel_relkind(referencing_id) == RELKIND_PARTITIONED_TABLE
				 ? find_all_inheritors(referencing_id, mode, NULL)
				 : list_make1_oid(referencing_id);
	foreach(cell, tables)
	{
		Oid table_id = lfirst_oid(cell);

		if (!is_shared_flake_table(table_id))
			continue;
		if (only_checks)
			need(needs, (FlakeLockRequest){table_id, FLAKE_KEY_LOCK, ShareLock});
		else if (function_id == F_RI_FKEY_CASCADE_DEL)
			need_for_deletion(needs, table_id);
		else
			need(needs, (FlakeLockRequest){table_id, FLAKE_WRITE_LOCK, ExclusiveLock});
	}
	list_free(tables);
}

/* Each partition of a referenced table has a constraint of its own, below the one declared. */
static Oid
declared_constraint(Oid constraint_id)
{
	HeapTuple row = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint_id));
	Oid parent_id;

	if (!HeapTupleIsValid(row))
		return constraint_id;
	parent_id = ((Form_pg_constraint) GETSTRUCT(row))->conparentid;
	ReleaseSysCache(row);
	return OidIsValid(parent_id) ? declared_constraint(parent_id) : constraint_id;
}

/*
 * A writer of a referencing table waits for our key lock with that table's locks in hand, so we
 * must not be left to wait for those when the foreign key's trigger fires.
 */
static void
need_for_deletion(Needs *needs, Oid relation_id)
{
	Relation relation = table_open(relation_id, NoLock);

	/* Locking other tables may rebuild the cache entry. */
	TriggerDesc *triggers = CopyTriggerDesc(relation->trigdesc);

	table_close(relation, NoLock);
	check_stack_depth();
	need(needs, (FlakeLockRequest){relation_id, FLAKE_WRITE_LOCK, ExclusiveLock});
	need(needs, (FlakeLockRequest){relation_id, FLAKE_KEY_LOCK, ExclusiveLock});
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];
		Oid constraint_id;

		if (!is_delete_action(trigger))
			continue;
		constraint_id = declared_constraint(trigger->tgconstraint);
		if (list_member_oid(needs->constraints, constraint_id))
			continue;
		needs->constraints = lappend_oid(needs->constraints, constraint_id);
		need_for_action(needs, trigger->tgconstrrelid, trigger->tgfoid);
	}
	FreeTriggerDesc(triggers);
}

static bool
deletes_from(const ModifyTable *modify, int target)
{
	ListCell *cell;

	if (modify->operation == CMD_MERGE)
		foreach(cell, list_nth(modify->mergeActionLists, target))
			if (lfirst_node(MergeAction, cell)->commandType == CMD_DELETE)
				return true;
	return modify->operation == CMD_DELETE;
}

/*
 * Which partitions an upsert reaches is not known yet. It locks those as it meets conflicts, and
 * now the partitioned table, since two upserts could otherwise lock them in different orders.
 */
static void
need_for_changes(Needs *needs, const Plan *plan, List *range_table)
{
	const ModifyTable *modify = (const ModifyTable *) plan;
	ListCell *cell;

	if (plan == NULL || !IsA(plan, ModifyTable) ||
		(modify->operation == CMD_INSERT && modify->onConflictAction != ONCONFLICT_UPDATE))
		return;
	foreach(cell, modify->resultRelations)
	{
		const RangeTblEntry *entry = rt_fetch(lfirst_int(cell), range_table);

		if (!is_shared_flake_table(entry->relid) &&
			!(modify->operation == CMD_INSERT && has_flake_partition(entry)))
			continue;
		if (deletes_from(modify, foreach_current_index(cell)))
			need_for_deletion(needs, entry->relid);
		else
			need(needs, (FlakeLockRequest){entry->relid, FLAKE_WRITE_LOCK, ExclusiveLock});
	}
}

static void
need_for_row_mark(Needs *needs, const PlanRowMark *mark, List *range_table)
{
	const RangeTblEntry *entry = rt_fetch(mark->rti, range_table);
	LockTupleMode mode = mark->markType == ROW_MARK_KEYSHARE ? LockTupleKeyShare
						 : mark->markType == ROW_MARK_SHARE	 ? LockTupleShare
															 : LockTupleExclusive;

	if (!mark->isParent && RowMarkRequiresRowShareLock(mark->markType) &&
		is_shared_flake_table(entry->relid))
		need(needs, flake_row_lock_request(entry->relid, mode, mark->waitPolicy));
}

/* The stronger mode of a lock comes first, so that it is never upgraded. */
static int
compare_requests(const void *left, const void *right)
{
	const FlakeLockRequest *a = left;
	const FlakeLockRequest *b = right;

	if (a->relation_id != b->relation_id)
		return a->relation_id < b->relation_id ? -1 : 1;
	return a->lock != b->lock ? (int) a->lock - (int) b->lock : b->mode - a->mode;
}

/* Who may not run the statement must not get in the way of others by waiting. */
static void
check_privileges(void *statement)
{
	flake_check_plan_privileges((PlannedStmt *) statement);
}

/* Whoever starts an executor has pushed its snapshot, and pops whichever is there afterwards. */
void
flake_renew_snapshot(QueryDesc *query)
{
	Snapshot old = query->snapshot;

	if (ActiveSnapshotSet() && GetActiveSnapshot() == old)
	{
		PopActiveSnapshot();
		PushCopiedSnapshot(GetTransactionSnapshot());
		query->snapshot = RegisterSnapshot(GetActiveSnapshot());
	}
	else
		query->snapshot = RegisterSnapshot(GetTransactionSnapshot());
	query->snapshot->curcid = old->curcid;
	UnregisterSnapshot(old);
}

void
flake_lock_for_plan(QueryDesc *query, int executor_flags)
{
	PlannedStmt *statement = query->plannedstmt;
	Needs needs = {0};
	ListCell *cell;

	/* In the last two cases the executor is about to refuse what would need a lock. */
	if ((executor_flags & EXEC_FLAG_EXPLAIN_ONLY) || XactReadOnly || IsInParallelMode())
		return;
	need_for_changes(&needs, statement->planTree, statement->rtable);
	foreach(cell, statement->subplans)
		need_for_changes(&needs, lfirst(cell), statement->rtable);
	foreach(cell, statement->rowMarks)
		need_for_row_mark(&needs, lfirst_node(PlanRowMark, cell), statement->rtable);
	if (needs.count == 0)
		return;

	qsort(needs.requests, needs.count, sizeof(FlakeLockRequest), compare_requests);
	flake_take_locks(needs.requests, (int) needs.count, check_privileges, statement);
	pfree(needs.requests);
	list_free(needs.constraints);
	if (!IsolationUsesXactSnapshot() && query->snapshot != InvalidSnapshot &&
		query->snapshot->snapshot_type == SNAPSHOT_MVCC)
		flake_renew_snapshot(query);
}
