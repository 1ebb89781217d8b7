/*
 * Starting an upkeep worker, and waiting for it.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/autovacuum.h"
#include "postmaster/bgworker.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/rel.h"

#include "src/am/past/alarm.h"
#include "src/am/upkeep/worker.h"
#include "src/am/upkeep/worker_task.h"
#include "src/anchor/supervision.h"
#include "src/base/clock.h"
#include "src/base/settings.h"

/* How long a cancelled VACUUM gives its worker to release the anchor. */
#define CALL_OFF_MILLISECONDS 5000
#define NAP_MILLISECONDS 10

typedef struct Awaited
{
	BackgroundWorkerHandle *handle;
	Outcome *outcome; /* or NULL */
} Awaited;

static bool
register_worker(const Task *task, BackgroundWorkerHandle **handle)
{
	BackgroundWorker worker = flake_describe_worker("flake upkeep", "flake_upkeep_main");

	worker.bgw_notify_pid = task->leader_pid;
	memcpy(worker.bgw_extra, task, sizeof(Task));
	return !IsBinaryUpgrade && RegisterDynamicBackgroundWorker(&worker, handle);
}

void
flake_worker_start(Oid relation_id, FlakePolicy policy)
{
	register_worker(&(Task){MyDatabaseId, relation_id, policy, .is_courteous = true}, NULL);
}

void
flake_worker_start_after_commit(Oid relation_id)
{
	FlakePolicy policy = {.thorough = true, .bounded = true, .only_to_shrink = true};
	Task task = {MyDatabaseId, relation_id, policy, .is_courteous = true,
				 .awaited_xid = GetTopTransactionIdIfAny()};

	if (!register_worker(&task, NULL))
		flake_alarm_ask_for_pass();
}

void
flake_worker_start_clusterer(Oid database_id, Oid relation_id, int pause_milliseconds)
{
	register_worker(&(Task){database_id,
							relation_id,
							{.bounded = true},
							.is_courteous = true,
							.is_clusterer = true,
							.pause_milliseconds = pause_milliseconds},
					NULL);
}

void
flake_worker_retry(Oid relation_id)
{
	FlakePolicy policy = {.thorough = true, .bounded = true};

	register_worker(
		&(Task){MyDatabaseId, relation_id, policy, .is_courteous = true, .is_retry = true}, NULL);
}

/* One that was terminated would leave its anchor behind, and recovery would start it again. */
static void
call_off(const Awaited *worker)
{
	uint64 end = flake_now() + CALL_OFF_MILLISECONDS * FLAKE_MILLISECOND;
	pid_t pid;

	worker->outcome->is_called_off = true;
	if (GetBackgroundWorkerPid(worker->handle, &pid) != BGWH_STARTED || kill(pid, SIGINT) != 0)
		return;
	while (GetBackgroundWorkerPid(worker->handle, &pid) == BGWH_STARTED && flake_now() < end)
		flake_nap(NAP_MILLISECONDS);
}

/* Its locks do not conflict with ours, so it must be gone before we do anything else. */
static void
stop_worker(int code, Datum argument)
{
	const Awaited *worker = (const Awaited *) DatumGetPointer(argument);

	HOLD_INTERRUPTS();
	if (worker->outcome != NULL)
		call_off(worker);
	TerminateBackgroundWorker(worker->handle);
	WaitForBackgroundWorkerShutdown(worker->handle);
	RESUME_INTERRUPTS();
}

static void
await_worker(const Awaited *worker)
{
	PG_ENSURE_ERROR_CLEANUP(stop_worker, PointerGetDatum(worker));
	{
		if (WaitForBackgroundWorkerShutdown(worker->handle) == BGWH_POSTMASTER_DIED)
			ereport(FATAL, (errcode(ERRCODE_ADMIN_SHUTDOWN),
							errmsg("postmaster exited during the upkeep of a flake table")));
	}
	PG_END_ENSURE_ERROR_CLEANUP(stop_worker, PointerGetDatum(worker));
}

void
flake_worker_await(BackgroundWorkerHandle *handle)
{
	await_worker(&(Awaited){handle});
}

bool
flake_worker_run(Relation relation, FlakePolicy policy, FlakeTally *tally)
{
	dsm_segment *segment = dsm_create(sizeof(Outcome), DSM_CREATE_NULL_IF_MAXSEGMENTS);
	Task task = {MyDatabaseId,
				 RelationGetRelid(relation),
				 policy,
				 flake_is_autovacuum(),
				 .leader = MyProc,
				 MyProcPid,
				 flake_partition_rows,
				 flake_retention};
	BackgroundWorkerHandle *handle;
	Outcome outcome = {0};
	bool is_started;

	if (segment == NULL)
		return false;
	task.outcome = dsm_segment_handle(segment);
	*(Outcome *) dsm_segment_address(segment) = outcome;
	BecomeLockGroupLeader();
	is_started = register_worker(&task, &handle);
	if (is_started)
		await_worker(&(Awaited){handle, dsm_segment_address(segment)});
	outcome = *(Outcome *) dsm_segment_address(segment);
	dsm_detach(segment);

	*tally = outcome.tally;
	if (outcome.error_code != 0)
		ereport(WARNING, (errcode(outcome.error_code),
						  errmsg("could not compact table \"%s\": %s",
								 RelationGetRelationName(relation), outcome.message),
						  errhint("Its rows are unchanged. The server log has the details.")));
	else if (is_started && !outcome.has_ended)
		ereport(WARNING, (errmsg("worker ended before it had compacted table \"%s\"",
								 RelationGetRelationName(relation))));
	return is_started;
}
