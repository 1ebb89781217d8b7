/*
 * Upkeep changes the catalog only at pre-commit, like everyone else.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/am/lock.h"
#include "src/am/past/alarm.h"
#include "src/am/past/retention.h"
#include "src/am/table.h"
#include "src/am/upkeep/checkpoint.h"
#include "src/am/upkeep/settle.h"
#include "src/am/upkeep/sweep.h"
#include "src/am/upkeep/trigger.h"
#include "src/am/upkeep/upkeep.h"
#include "src/am/upkeep/worker.h"
#include "src/anchor/counter.h"
#include "src/base/array.h"
#include "src/catalog/records.h"

typedef enum Step
{
	STEP_PURGE,
	STEP_CHECKPOINT,
	STEP_COUNT,
	STEP_WORKER,
	STEP_ERASURE
} Step;

typedef struct Deferred
{
	Step step;
	Oid relation_id;
	uint64 store_id;
	SubTransactionId subtransaction;
	FlakeCheckpoint *checkpoint; /* for STEP_CHECKPOINT */
	uint64 dead_rows;			 /* for STEP_COUNT */
} Deferred;

static Deferred *deferred;
static int64 deferred_count;
static int64 deferred_capacity;

FlakeCheckpoint *
flake_checkpoint_create(const FlakeFinished *covered)
{
	FlakeCheckpoint *checkpoint = palloc0(sizeof(FlakeCheckpoint));

	checkpoint->context = CurrentMemoryContext;
	checkpoint->changes.covered = flake_finished_copy(covered, CurrentMemoryContext);
	return checkpoint;
}

void
flake_checkpoint_add(FlakeCheckpoint *checkpoint, FlakePartition partition)
{
	partition.xid = U64FromFullTransactionId(GetTopFullTransactionId());
	checkpoint->partitions =
		flake_array_grow(checkpoint->context, checkpoint->partitions, checkpoint->partition_count,
						 &checkpoint->partition_capacity, sizeof(FlakePartition));
	checkpoint->partitions[checkpoint->partition_count++] = partition;
}

void
flake_checkpoint_retire(FlakeCheckpoint *checkpoint, const FlakePartition *partition)
{
	FlakeChanges *changes = &checkpoint->changes;

	changes->retired =
		flake_array_grow(checkpoint->context, changes->retired, changes->retired_count,
						 &checkpoint->retired_capacity, sizeof(FlakePartitionKey));
	changes->retired[changes->retired_count++] =
		(FlakePartitionKey){partition->xid, partition->ref.id};
}

static bool
is_deferred(Relation relation, Step step)
{
	uint64 store_id = flake_store_id(relation);

	for (int64 i = 0; i < deferred_count; i++)
		if (deferred[i].store_id == store_id && deferred[i].step == step)
			return true;
	return false;
}

static Deferred *
defer(Relation relation, Step step)
{
	Deferred item = {step, RelationGetRelid(relation), flake_store_id(relation),
					 GetCurrentSubTransactionId()};

	flake_keep_table_lock(relation, ShareUpdateExclusiveLock);
	deferred = flake_array_grow(TopTransactionContext, deferred, deferred_count, &deferred_capacity,
								sizeof(Deferred));
	deferred[deferred_count] = item;
	return &deferred[deferred_count++];
}

void
flake_defer_checkpoint(Relation relation, FlakeCheckpoint *checkpoint)
{
	Assert(!flake_has_deferred_checkpoint(relation));
	MemoryContextSetParent(checkpoint->context, CurTransactionContext);
	defer(relation, STEP_CHECKPOINT)->checkpoint = checkpoint;
}

void
flake_defer_purge(Relation relation)
{
	if (!is_deferred(relation, STEP_PURGE))
		defer(relation, STEP_PURGE);
}

void
flake_defer_follow_up(Relation relation, uint64 dead_rows)
{
	defer(relation, STEP_COUNT)->dead_rows = dead_rows;
	if (flake_upkeep_is_automatic(relation))
		defer(relation, STEP_WORKER);
}

void
flake_defer_erasure(Relation relation)
{
	if (!is_deferred(relation, STEP_ERASURE))
		defer(relation, STEP_ERASURE);
	flake_alarm_set_at_commit(GetCurrentTimestamp());
}

bool
flake_has_deferred_checkpoint(Relation relation)
{
	return is_deferred(relation, STEP_CHECKPOINT);
}

static void
record_checkpoint(Relation relation, const FlakeCheckpoint *checkpoint)
{
	uint64 store_id = flake_store_id(relation);
	FlakeCommit commit = {.store_id = store_id,
						  .xid = U64FromFullTransactionId(GetTopFullTransactionId()),
						  .stamp = flake_next_stamp(),
						  .flags = FLAKE_COMMIT_CHECKPOINT,
						  .changes = checkpoint->changes};

	if (is_deferred(relation, STEP_ERASURE) || !flake_keeps_any(flake_table_keep(relation)))
		commit.flags |= FLAKE_COMMIT_FLOOR;
	else
		flake_alarm_set_at_commit(commit.stamp + flake_table_retention(relation));
	for (int64 i = 0; i < checkpoint->partition_count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		flake_record_partition(store_id, &checkpoint->partitions[i], true);
		MemoryContextReset(CurrentMemoryContext);
		commit.flags |= FLAKE_COMMIT_PARTITIONS;
	}
	flake_record_commit(&commit);
}

/* The transaction may since have dropped, truncated or rewritten the table. */
static void
publish(const Deferred *item)
{
	Relation relation = try_relation_open(item->relation_id, NoLock);

	if (relation == NULL)
		return;
	if (flake_is_table(relation) && flake_store_id(relation) == item->store_id)
	{
		if (item->step == STEP_CHECKPOINT)
			record_checkpoint(relation, item->checkpoint);
		else if (item->step == STEP_PURGE)
			flake_purge(relation);
		else if (item->step == STEP_COUNT)
			flake_report_dead_rows(relation, item->dead_rows);
	}
	relation_close(relation, NoLock);
}

void
flake_upkeep_publish(void)
{
	MemoryContext caller;

	if (deferred_count == 0)
		return;
	CommandCounterIncrement();
	caller = MemoryContextSwitchTo(AllocSetContextCreate(
		TopTransactionContext, "flake checkpoint rows", ALLOCSET_DEFAULT_SIZES));
	PushActiveSnapshot(GetCatalogSnapshot(RelationRelationId));
	for (int64 i = 0; i < deferred_count; i++)
		publish(&deferred[i]);
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
}

void
flake_upkeep_abort_subtransaction(SubTransactionId subtransaction)
{
	while (deferred_count > 0 && deferred[deferred_count - 1].subtransaction >= subtransaction)
		deferred_count--;
}

void
flake_upkeep_end_transaction(bool committed)
{
	for (int64 i = 0; committed && i < deferred_count; i++)
	{
		if (deferred[i].step == STEP_WORKER)
			flake_upkeep_follow_up(deferred[i].relation_id, deferred[i].store_id);
		else if (deferred[i].step == STEP_ERASURE)
			flake_worker_start_after_commit(deferred[i].relation_id);
	}
	deferred = NULL;
	deferred_count = 0;
	deferred_capacity = 0;
}
