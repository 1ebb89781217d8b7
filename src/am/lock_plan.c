/*
 * A statement takes its locks before it reads anything. In READ COMMITTED it then takes a new
 * snapshot, which sees all that earlier holders did, so it never meets a row that has changed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "parser/parsetree.h"
#include "partitioning/partdesc.h"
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
} Needs;

static void
need(Needs *needs, FlakeLockRequest request)
{
	needs->requests = flake_array_grow(CurrentMemoryContext, needs->requests, needs->count,
									   &needs->capacity, sizeof(FlakeLockRequest));
	needs->requests[needs->count++] = request;
}

static bool
is_shared_flake_table(const RangeTblEntry *entry)
{
	Relation relation = RelationIdGetRelation(entry->relid);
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
	ListCell *cell;

	foreach(cell, find_all_inheritors(relation_id, NoLock, NULL))
		if (uses_method(lfirst_oid(cell), method_id))
			return true;
	return false;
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

		if (!is_shared_flake_table(entry) &&
			!(modify->operation == CMD_INSERT && has_flake_partition(entry)))
			continue;
		need(needs, (FlakeLockRequest){entry->relid, FLAKE_WRITE_LOCK, ExclusiveLock});
		if (deletes_from(modify, foreach_current_index(cell)))
			need(needs, (FlakeLockRequest){entry->relid, FLAKE_KEY_LOCK, ExclusiveLock});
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
		is_shared_flake_table(entry))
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
static void
renew_snapshot(QueryDesc *query)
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
	if (!IsolationUsesXactSnapshot() && query->snapshot != InvalidSnapshot &&
		query->snapshot->snapshot_type == SNAPSHOT_MVCC)
		renew_snapshot(query);
}
