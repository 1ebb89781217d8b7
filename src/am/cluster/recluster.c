/*
 * A round of reclustering, and flake.recluster(), which runs one in the caller's transaction.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/cluster/move.h"
#include "src/am/cluster/recluster.h"
#include "src/am/lock.h"
#include "src/am/options.h"
#include "src/am/pending.h"
#include "src/am/table.h"
#include "src/am/upkeep/owner.h"
#include "src/am/upkeep/rounds.h"
#include "src/base/arguments.h"

typedef struct Round
{
	MemoryContext caller_context;
	FlakeCaller caller;
	FlakeKeys keys;
	List *batches;
} Round;

/* To a stream, this transaction's rows are still to be inserted, under the numbers that they have.
 */
static bool
has_own_rows(const FlakePending *pending, const FlakePartition *partition)
{
	uint32 count = partition->inlined != NULL ? partition->ref.rows : 1;
	FlakeLife life;
	FlakeRow row;

	if (pending == NULL)
		return false;
	for (uint32 i = 0; i < count; i++)
		if (flake_pending_find_row(pending, flake_partition_row_number(partition, i), &row, &life))
			return true;
	return pending->is_new;
}

static List *
choose_batches(Relation relation, const FlakeKeys *keys, FlakeEffort *effort,
			   FlakeRangeCache *cache)
{
	const FlakeManifest *manifest = flake_table_manifest_quietly(relation, GetActiveSnapshot());
	const FlakePending *pending = flake_pending_find(flake_store_id(relation));
	FlakeLayout layout = flake_lay_out(relation, manifest, keys, cache);
	bool *is_movable = palloc(manifest->count);

	for (int i = 0; i < manifest->count; i++)
		is_movable[i] = !has_own_rows(pending, &manifest->partitions[i]);
	return flake_choose_batches(manifest, &layout, is_movable, effort);
}

/* In READ COMMITTED the snapshot is a new one, which sees all that holders of the write lock did.
 */
static Round
begin_round(Relation relation, FlakeEffort *effort, FlakeRangeCache *cache)
{
	Round round = {MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "flake reclustering", ALLOCSET_DEFAULT_SIZES))};
	int64 change_count = flake_change_count(relation);

	CommandCounterIncrement();
	PushCopiedSnapshot(GetTransactionSnapshot());
	UpdateActiveSnapshotCommandId();
	round.caller = flake_become_owner(relation);
	round.keys = flake_resolve_stored_keys(
		relation, flake_table_options(RelationGetRelid(relation)).cluster_by);
	if (round.keys.count > 0)
		round.batches = choose_batches(relation, &round.keys, effort, cache);
	flake_check_unchanged(relation, change_count);
	return round;
}

static void
end_round(const Round *round)
{
	flake_become_caller(round->caller);
	PopActiveSnapshot();
	MemoryContextDelete(MemoryContextSwitchTo(round->caller_context));
}

bool
flake_recluster_pays(Relation relation, FlakeEffort effort, FlakeRangeCache *cache)
{
	Round round = begin_round(relation, &effort, cache);
	bool pays = round.batches != NIL;

	end_round(&round);
	return pays;
}

int64
flake_recluster_round(Relation relation, FlakeEffort *effort, FlakeRangeCache *cache)
{
	Round round = begin_round(relation, effort, cache);
	int64 replaced = 0;
	ListCell *cell;

	foreach(cell, round.batches)
	{
		const FlakeManifest *batch = lfirst(cell);

		flake_move_batch(relation, &round.keys, batch);
		replaced += batch->count;
	}
	end_round(&round);
	return replaced;
}

static int64
recluster_table(Relation relation, FlakeEffort *effort)
{
	FlakeRangeCache cache = {
		AllocSetContextCreate(CurrentMemoryContext, "flake key ranges", ALLOCSET_DEFAULT_SIZES)};
	int64 replaced = 0;

	/* A running statement or a cursor of our own would lose its rows. */
	CheckTableNotInUse(relation, "recluster");
	if (flake_recluster_pays(relation, *effort, &cache))
	{
		flake_keep_table_lock(relation, RowExclusiveLock);
		flake_lock_for_row(relation, LockTupleNoKeyExclusive, LockWaitBlock);
		replaced = flake_recluster_round(relation, effort, &cache);
	}
	MemoryContextDelete(cache.context);
	return replaced;
}

static void
check_call(FunctionCallInfo fcinfo)
{
	PreventCommandDuringRecovery("flake.recluster()");
	PreventCommandIfReadOnly("flake.recluster()");
	PreventCommandIfParallelMode("flake.recluster()");

	/* Index builds, rewrites and VACUUM count on their lock to keep it out. */
	if (InSecurityRestrictedOperation())
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("cannot execute flake.recluster() within security-restricted operation")));
	flake_refuse_null(fcinfo, 0, "table");
	if (!PG_ARGISNULL(1) && PG_GETARG_INT64(1) < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("max_bytes must not be negative"),
				 errhint("Leave it out for no limit.")));
}

FLAKE_SQL_FUNCTION(flake_recluster);

Datum
flake_recluster(PG_FUNCTION_ARGS)
{
	Oid named_id = PG_GETARG_OID(0);
	FlakeEffort effort = {true, PG_ARGISNULL(1) ? PG_UINT64_MAX : (uint64) PG_GETARG_INT64(1),
						  PG_UINT64_MAX};
	int64 replaced = 0;
	List *tables;
	ListCell *cell;

	check_call(fcinfo);
	tables = flake_lock_owned_tables(named_id, ShareUpdateExclusiveLock, "recluster");
	flake_require_keys(named_id, tables);
	foreach(cell, tables)
	{
		Relation relation = flake_open_for_upkeep(lfirst_oid(cell));

		if (relation == NULL)
			continue;
		replaced += recluster_table(relation, &effort);
		relation_close(relation, NoLock);
	}
	PG_RETURN_INT64(replaced);
}
