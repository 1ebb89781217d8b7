/*
 * The worker never waits in a lock's queue, and loses its round as soon as anyone waits for it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/cluster/background.h"
#include "src/am/cluster/recluster.h"
#include "src/am/cluster/reliance.h"
#include "src/am/options.h"
#include "src/am/upkeep/courtesy.h"
#include "src/am/upkeep/trigger.h"
#include "src/anchor/fault.h"
#include "src/base/array.h"
#include "src/base/clock.h"
#include "src/base/settings.h"

/* A round rewrites at most so many partitions' worth, and a worker makes room after so many. */
#define ROUND_PARTITIONS 32
#define MOST_ROUNDS 64

/* How long it looks for a moment at which no transaction is in the way. */
#define PATIENCE_MILLISECONDS 2000
#define POLL_MILLISECONDS 2

typedef struct Request
{
	Oid relation_id;
	uint64 store_id;
} Request;

typedef struct Job
{
	Oid relation_id;
	uint64 store_id;
	FlakeRangeCache cache;
	uint64
		survey_nanoseconds; /* of the first look at the table, which finds nothing in the cache */
} Job;

/* A rollback to a savepoint leaves them, and the worker then finds nothing to do. */
static Request *requests;
static int64 request_count;
static int64 request_capacity;

static bool is_worker;

bool
flake_clusters_itself(Oid relation_id)
{
	FlakeOptions options = flake_table_options(relation_id);

	return options.cluster_by != NIL && options.auto_cluster;
}

static void
request_worker(Relation relation)
{
	requests = flake_array_grow(TopTransactionContext, requests, request_count, &request_capacity,
								sizeof(Request));
	requests[request_count++] = (Request){RelationGetRelid(relation), flake_store_id(relation)};
}

void
flake_cluster_note_options(Oid relation_id)
{
	Relation relation = flake_open_for_upkeep(relation_id);

	if (relation == NULL)
		return;
	if (flake_upkeep_is_automatic(relation))
		request_worker(relation);
	relation_close(relation, NoLock);
}

/* What flake.recluster() has replaced is left for compaction. */
void
flake_cluster_note_partitions(Relation relation, bool are_reclustered)
{
	if (!is_worker && flake_upkeep_is_automatic(relation) &&
		(are_reclustered || flake_clusters_itself(RelationGetRelid(relation))))
		request_worker(relation);
}

void
flake_cluster_end_transaction(bool committed)
{
	for (int64 i = 0; committed && i < request_count; i++)
		flake_upkeep_want_clustering(requests[i].relation_id, requests[i].store_id);
	if (committed && request_count > 0)
		flake_upkeep_start_clusterer();
	requests = NULL;
	request_count = request_capacity = 0;
}

static bool
nobody_relies_on(Oid relation_id)
{
	return !flake_is_relied_on(relation_id);
}

static bool
lock_if_unused(Oid relation_id)
{
	return nobody_relies_on(relation_id) && flake_courteous_write_lock(relation_id);
}

static void
await(bool (*attempt)(Oid), Oid relation_id)
{
	for (int waited = 0; !attempt(relation_id); waited += POLL_MILLISECONDS)
	{
		if (waited >= PATIENCE_MILLISECONDS)
			flake_give_way("transactions are using the table's rows");
		flake_nap(POLL_MILLISECONDS);
	}
}

static bool
move_rows(Job *job, Relation relation)
{
	FlakeEffort effort = {false, PG_UINT64_MAX, (uint64) ROUND_PARTITIONS * flake_partition_rows};
	uint64 start = flake_now();
	bool pays;

	job->store_id = flake_store_id(relation);
	flake_upkeep_note_survey(job->store_id);
	pays = flake_upkeep_is_automatic(relation) && flake_clusters_itself(job->relation_id) &&
		   flake_recluster_pays(relation, effort, &job->cache);
	if (job->survey_nanoseconds == 0)
		job->survey_nanoseconds = flake_now() - start;
	if (!pays)
		return false;
	await(lock_if_unused, job->relation_id);
	if (flake_recluster_round(relation, &effort, &job->cache) == 0)
		return false;
	flake_fault_step(FLAKE_STEP_RECLUSTERED);
	await(nobody_relies_on, job->relation_id);
	return true;
}

static bool
run_round(Job *job)
{
	bool has_moved = false;
	Relation relation;

	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	relation = flake_open_for_upkeep(job->relation_id);
	if (relation != NULL)
	{
		has_moved = move_rows(job, relation);
		relation_close(relation, NoLock);
	}
	PopActiveSnapshot();
	CommitTransactionCommand();
	flake_courteous_write_unlock();
	return has_moved;
}

bool
flake_cluster_in_background(Oid relation_id, FlakePolicy policy, FlakeTally *tally)
{
	Job job = {relation_id, .cache = {AllocSetContextCreate(TopMemoryContext, "flake key ranges",
															ALLOCSET_DEFAULT_SIZES)}};
	int rounds = 0;

	is_worker = true;
	for (; rounds < MOST_ROUNDS && run_round(&job); rounds++)
		flake_run_rounds(relation_id, policy, tally);
	if (rounds == MOST_ROUNDS)
		flake_upkeep_want_clustering(relation_id, job.store_id);
	else if (job.store_id != 0)
		flake_upkeep_note_clustered(job.store_id,
									(int64) (job.survey_nanoseconds / FLAKE_MICROSECOND));
	MemoryContextDelete(job.cache.context);
	return rounds > 0;
}
