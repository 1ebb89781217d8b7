/*
 * An upkeep worker's life. It connects as the bootstrap superuser, runs users' functions only as a
 * table's owner, and holds an anchor while it works on the table.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "commands/vacuum.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "postmaster/autovacuum.h"
#include "postmaster/bgworker.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/cluster/background.h"
#include "src/am/past/alarm.h"
#include "src/am/upkeep/courtesy.h"
#include "src/am/upkeep/sweep.h"
#include "src/am/upkeep/trigger.h"
#include "src/am/upkeep/worker.h"
#include "src/am/upkeep/worker_task.h"
#include "src/anchor/fault.h"
#include "src/anchor/recovery.h"
#include "src/base/clock.h"
#include "src/base/settings.h"
#include "src/base/tables.h"

/* The catalog is vacuumed after a purge of this many rows, and of that share of it. */
#define LEAST_PURGED_ROWS 1000
#define LEAST_PURGED_SHARE 20

/*
 * A worker may be up before the transaction that started it has let go of the table, or before all
 * snapshots see that transaction.
 */
#define PATIENCE (5000 * FLAKE_MILLISECOND)
#define LOCK_ATTEMPT_MILLISECONDS 10

extern PGDLLEXPORT void flake_upkeep_main(Datum argument);

/* Losing a commit of ours in a crash loses nothing: what depends on it follows it in the WAL. */
void
flake_worker_override_settings(void)
{
	flake_override_setting("search_path", "");
	flake_override_setting("synchronous_commit", "off");
	flake_override_setting("default_transaction_isolation", "read committed");
	flake_override_setting("default_transaction_read_only", "off");
	flake_override_setting("lock_timeout", "0");
	flake_override_setting("transaction_timeout", "0");
	flake_override_setting("zero_damaged_pages", "off");
	flake_override_setting("flake.as_of", "");
}

static void
override_settings(const Task *task)
{
	flake_worker_override_settings();
	if (task->leader == NULL)
		return;
	flake_override_setting("flake.partition_rows", psprintf("%d", task->partition_rows));
	flake_override_setting("flake.retention",
						   psprintf(INT64_FORMAT " microseconds", task->retention));
}

static bool
follows_commit(const Task *task)
{
	return TransactionIdIsValid(task->awaited_xid);
}

/* For the session. False if somebody is in the way. */
static bool
take_locks(const Task *task, uint64 deadline)
{
	LockRelId table = {task->relation_id, MyDatabaseId};

	if (!task->is_courteous)
	{
		/* The leader has it, so this overtakes all who wait. */
		LockRelationIdForSession(&table, ShareUpdateExclusiveLock);
		return true;
	}
	flake_courtesy_begin();
	if (!flake_courteous_lock(FLAKE_WATCHED_DATABASE, MyDatabaseId))
		return false;
	while (!flake_courteous_lock(FLAKE_WATCHED_TABLE, task->relation_id))
	{
		if (flake_now() >= deadline)
			return false;
		flake_nap(LOCK_ATTEMPT_MILLISECONDS);
	}
	return true;
}

static bool
begin_task(Task *task, uint64 deadline)
{
	Relation relation = NULL;

	StartTransactionCommand();
	if (take_locks(task, deadline))
	{
		AcceptInvalidationMessages();
		relation = flake_open_for_upkeep(task->relation_id);
	}
	if (relation != NULL && (!task->is_retry || flake_upkeep_is_automatic(relation)))
	{
		flake_recovery_look_for_orphans();
		flake_held_acquire(FLAKE_WORK_COMPACTION, task->relation_id, task->is_retry);
		pgstat_report_activity(STATE_RUNNING,
							   psprintf("flake upkeep: %s.%s",
										get_namespace_name(RelationGetNamespace(relation)),
										RelationGetRelationName(relation)));
		if (task->leader == NULL)
			task->policy.may_move = flake_may_truncate(relation);
		task->policy.is_patient = task->is_courteous && task->policy.thorough;
		if (!task->policy.only_to_shrink)
			flake_upkeep_note_start(flake_store_id(relation));
		if (task->leader == NULL && !task->is_clusterer && flake_clusters_itself(task->relation_id))
			task->store_to_cluster = flake_store_id(relation);
	}
	if (relation != NULL)
		relation_close(relation, NoLock);
	CommitTransactionCommand();
	return flake_held_is_owned();
}

void
flake_worker_release_anchor(void)
{
	if (!flake_held_is_owned())
		return;
	StartTransactionCommand();
	if (!flake_held_table_exists())
	{
		AbortCurrentTransaction();
		return;
	}
	flake_held_release();
	CommitTransactionCommand();
}

/* As for a lazy VACUUM, so that a long sweep holds back no horizon. It ends with the transaction.
 */
static void
hide_from_snapshots(void)
{
	LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
	MyProc->statusFlags |= PROC_IN_VACUUM;
	ProcGlobal->statusFlags[MyProc->pgxactoff] = MyProc->statusFlags;
	LWLockRelease(ProcArrayLock);
}

static void
sweep_if_due(Oid relation_id)
{
	Relation relation;

	StartTransactionCommand();
	hide_from_snapshots();
	PushActiveSnapshot(GetTransactionSnapshot());
	relation = relation_open(relation_id, ShareUpdateExclusiveLock);
	if (relation->rd_rel->relhasindex && flake_may_clean_indexes(relation))
	{
		FlakeSurvey survey = flake_settle(relation);

		flake_sweep_indexes(
			relation, &survey,
			(FlakeSweep){FLAKE_SWEEP_IF_MANY, DEBUG2, GetAccessStrategy(BAS_VACUUM)});
	}
	relation_close(relation, NoLock);
	PopActiveSnapshot();
	CommitTransactionCommand();
}

/* Returns its id, or InvalidOid. A courteous worker now gives way for it instead of the table. */
static Oid
catalog_to_vacuum(const Task *task, int64 purged_rows)
{
	Relation catalog = relation_open(flake_own_relation_id("commit_catalog"), AccessShareLock);
	Oid catalog_id = RelationGetRelid(catalog);
	bool is_due = (double) purged_rows * LEAST_PURGED_SHARE >= catalog->rd_rel->reltuples;

	relation_close(catalog, AccessShareLock);
	if (is_due && task->is_courteous)
	{
		flake_courteous_unlock(FLAKE_WATCHED_TABLE);
		is_due = flake_courteous_lock(FLAKE_WATCHED_TABLE, catalog_id);
	}
	return is_due ? catalog_id : InvalidOid;
}

/* Until autovacuum came, each reader would step over the purged rows' index entries. */
static void
vacuum_catalog(const Task *task, int64 purged_rows)
{
	VacuumStmt statement = {T_VacuumStmt, .is_vacuumcmd = true};
	Oid catalog_id;

	flake_await_horizon(ReadNextTransactionId() - 1);
	StartTransactionCommand();
	catalog_id = catalog_to_vacuum(task, purged_rows);
	if (OidIsValid(catalog_id))
	{
		/* VACUUM commits as it goes, and keeps its state where a portal would. */
		PortalContext = TopMemoryContext;
		MemoryContextSwitchTo(PortalContext);
		statement.rels = list_make1(makeVacuumRelation(NULL, catalog_id, NIL));
		statement.options =
			list_make2(makeDefElem("skip_locked", NULL, -1),
					   makeDefElem("truncate", (Node *) makeInteger(!task->is_courteous), -1));
		ExecVacuum(make_parsestate(NULL), &statement, true);
	}
	CommitTransactionCommand();
}

static bool
await_old_snapshots(const Task *task, uint64 deadline)
{
	while (follows_commit(task) && !flake_await_horizon(task->awaited_xid))
		if (flake_now() >= deadline)
			return false;
	return true;
}

static void
run_task(Task *task, FlakeTally *tally)
{
	uint64 deadline = follows_commit(task) || task->is_clusterer ? flake_now() + PATIENCE : 0;
	bool is_seen_by_all;

	task->leaves_space = follows_commit(task);
	if (!begin_task(task, deadline))
		return;
	flake_fault_step(FLAKE_STEP_COMPACTING);
	is_seen_by_all = await_old_snapshots(task, deadline);
	task->leaves_space =
		!flake_run_rounds(task->relation_id, task->policy, tally) || !is_seen_by_all;
	if (task->leader == NULL)
		sweep_if_due(task->relation_id);

	/* Last, since it gives way to far more. */
	if (task->is_clusterer && flake_cluster_in_background(task->relation_id, task->policy, tally))
		sweep_if_due(task->relation_id);
	flake_worker_release_anchor();
	if (tally->purged_rows >= LEAST_PURGED_ROWS)
		vacuum_catalog(task, tally->purged_rows);
}

static void
note_error(Outcome *outcome)
{
	ErrorData *error;

	MemoryContextSwitchTo(TopMemoryContext);
	error = CopyErrorData();
	if ((flake_gave_way() || outcome->is_called_off) && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		return;
	outcome->error_code = error->sqlerrcode;
	strlcpy(
		outcome->message, error->message,
		pg_mbcliplen(error->message, (int) strlen(error->message), sizeof(outcome->message) - 1) +
			1);
	EmitErrorReport();
}

/* NULL if the leader has gone. */
static Outcome *
join_leader(const Task *task)
{
	dsm_segment *segment = dsm_attach(task->outcome);

	if (segment == NULL || !BecomeLockGroupMember(task->leader, task->leader_pid))
		return NULL;
	return dsm_segment_address(segment);
}

void
flake_worker_release_locks(int code, Datum argument)
{
	flake_courtesy_end();
	AbortOutOfAnyTransaction();
	LockReleaseAll(DEFAULT_LOCKMETHOD, true);
}

static void
announce(const Task *task)
{
	uint64 end = flake_now() + task->pause_milliseconds * FLAKE_MILLISECOND;

	if (task->is_clusterer)
		flake_upkeep_begin_clusterer();
	else
		flake_upkeep_count_worker();
	while (flake_now() < end)
		flake_nap(LOCK_ATTEMPT_MILLISECONDS);
}

static void
pass_on(const Task *task)
{
	if (task->leaves_space && task->is_courteous)
		flake_alarm_ask_for_pass();
	if (task->store_to_cluster != 0)
	{
		flake_upkeep_want_clustering(task->relation_id, task->store_to_cluster);
		flake_upkeep_start_clusterer();
	}
	if (task->is_clusterer)
		flake_upkeep_end_clusterer();
}

void
flake_upkeep_main(Datum argument)
{
	Outcome *outcome;
	Task task;

	memcpy(&task, MyBgworkerEntry->bgw_extra, sizeof(task));
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	outcome = task.leader != NULL ? join_leader(&task) : palloc0(sizeof(Outcome));
	if (outcome == NULL)
		return;
	if (task.leader == NULL)
		announce(&task);
	BackgroundWorkerInitializeConnectionByOid(task.database_id, InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);
	before_shmem_exit(flake_worker_release_locks, 0);
	override_settings(&task);

	PG_TRY();
	{
		run_task(&task, &outcome->tally);
		HOLD_INTERRUPTS();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		note_error(outcome);
		FlushErrorState();
	}
	PG_END_TRY();
	outcome->has_ended = true;

	/* Whoever it has given way to need not wait for this. */
	flake_worker_release_locks(0, 0);
	QueryCancelPending = false;
	RESUME_INTERRUPTS();
	flake_worker_release_anchor();
	pass_on(&task);
}
