/*
 * flake.restore_table() undoes the difference between a table's present and a point, as an ordinary
 * change under the write lock. So it is a new version, and can be undone in turn.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/lock.h"
#include "src/am/past/as_of.h"
#include "src/am/past/scan.h"
#include "src/am/table.h"
#include "src/catalog/past.h"
#include "src/history/travel/checked_write.h"
#include "src/history/travel/members.h"
#include "src/store/home.h"

static void
check_table(Oid relation_id)
{
	char kind = flake_named_relation_kind(relation_id);

	if (!flake_owns_relation(relation_id, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(kind), get_rel_name(relation_id));
	if (kind == RELKIND_MATVIEW)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("cannot restore materialized view \"%s\"", get_rel_name(relation_id)),
				 errhint("Restore its tables, and refresh it.")));
}

static void
lock_members(List *members)
{
	FlakeLockRequest *requests = palloc(sizeof(FlakeLockRequest) * 2 * list_length(members));
	int count = 0;
	ListCell *cell;

	foreach(cell, members)
	{
		Relation member = lfirst(cell);

		flake_refuse_write_in_past(member);
		requests[count++] = (FlakeLockRequest){member->rd_id, FLAKE_WRITE_LOCK, ExclusiveLock};
		requests[count++] = (FlakeLockRequest){member->rd_id, FLAKE_KEY_LOCK, ExclusiveLock};
	}
	flake_take_locks(requests, count, NULL, NULL);
}

/* The locks have ruled out other changes. Rows that the snapshot misses would stay, or be doubled.
 */
static void
check_no_unseen_inserts(Relation member, const FlakeManifest *present)
{
	if (IsolationUsesXactSnapshot() &&
		flake_table_manifest_quietly(member, SnapshotSelf)->rows != present->rows)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("could not serialize access due to concurrent insert"),
						errdetail("Another transaction has added rows to flake table \"%s\" since "
								  "this transaction took its snapshot.",
								  RelationGetRelationName(member)),
						errhint("The transaction might succeed if retried.")));
}

static bool
had_same_store(Relation member, TimestampTz time)
{
	Snapshot snapshot = flake_own_snapshot();
	FlakeHistory history = flake_read_history(snapshot, member->rd_id);
	uint64 store_id = flake_store_of_era(snapshot, member->rd_id, &history,
										 flake_era_at(&history, (FlakeInstant){time}));

	UnregisterSnapshot(snapshot);
	return store_id == flake_store_id(member);
}

/* All pasts come before the snapshot, which must see each transaction that they waited for. */
static List *
find_pasts(List *members, TimestampTz time, Oid top_id)
{
	List *pasts = NIL;
	ListCell *cell;

	foreach(cell, members)
		pasts = lappend(pasts, flake_member_at(lfirst(cell), time, top_id));
	return pasts;
}

static FlakeDifference *
find_differences(List *members, List *pasts, TimestampTz time)
{
	FlakeDifference *differences = palloc(sizeof(FlakeDifference) * list_length(members));

	for (int i = 0; i < list_length(members); i++)
	{
		Relation member = list_nth(members, i);
		const FlakeManifest *present = flake_table_manifest(member, GetActiveSnapshot());

		check_no_unseen_inserts(member, present);
		differences[i] =
			flake_difference(member, list_nth(pasts, i), present, had_same_store(member, time));
	}
	return differences;
}

static void
undo_differences(List *members, const FlakeDifference *differences)
{
	EState *executor = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(executor->es_query_cxt);

	executor->es_snapshot = GetActiveSnapshot();
	executor->es_output_cid = GetCurrentCommandId(true);
	AfterTriggerBeginQuery();
	for (int i = 0; i < list_length(members); i++)
		flake_undo_difference(executor, list_nth(members, i), &differences[i]);
	for (int i = 0; i < list_length(members); i++)
		flake_check_deleted_keys(list_nth(members, i), &differences[i].gained);
	AfterTriggerEndQuery(executor);
	ExecResetTupleTable(executor->es_tupleTable, false);
	ExecCloseResultRelations(executor);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(executor);
}

FLAKE_SQL_FUNCTION(flake_restore_table);

Datum
flake_restore_table(PG_FUNCTION_ARGS)
{
	Oid relation_id = PG_GETARG_OID(0);
	TimestampTz time;
	List *members;
	List *pasts;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("%s to restore must not be null", PG_ARGISNULL(0) ? "table" : "point")));
	PreventCommandIfReadOnly("restore_table()");
	check_table(relation_id);
	time = flake_point_time(FLAKE_GETARG_POINT(1));
	members = flake_open_members(relation_id, RowExclusiveLock);
	lock_members(members);
	pasts = find_pasts(members, time, relation_id);

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	undo_differences(members, find_differences(members, pasts, time));
	PopActiveSnapshot();
	CommandCounterIncrement();
	flake_close_members(members);
	PG_RETURN_VOID();
}
