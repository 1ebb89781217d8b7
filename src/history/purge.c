/*
 * flake.purge(): erases a history ahead of its time.
 */
#include "postgres.h"

#include "access/relation.h"
#include "fmgr.h"
#include "utils/rel.h"

#include "src/am/past/footprint.h"
#include "src/am/past/holder.h"
#include "src/am/past/succession.h"
#include "src/am/upkeep/checkpoint.h"
#include "src/am/upkeep/owner.h"
#include "src/am/upkeep/rounds.h"
#include "src/catalog/cache.h"
#include "src/catalog/history.h"
#include "src/history/stream/streams.h"
#include "src/history/undrop/dropped.h"

static const FlakeManifest *
committed_manifest(Relation relation)
{
	FlakeFinished seen = flake_finished_copy(flake_finished_now(), CurrentMemoryContext);
	uint64 store_id = flake_store_id(relation);

	if (store_id == 0)
		return flake_manifest_empty();
	return flake_manifest_lend(
		flake_state_manifest(flake_cached_state(relation, store_id, &seen), &seen));
}

/* Rewrites the partitions that have deleted rows, and returns by how much that shrinks them. */
static int64
erase_deleted_rows(Relation relation)
{
	FlakePolicy policy = {.thorough = true, .erases = true};
	FlakeSurvey survey = flake_settle(relation);
	FlakeMerged merged = {0};

	if (survey.purged.rows > 0)
		flake_defer_purge(relation);
	if (!flake_has_deferred_checkpoint(relation))
		merged = flake_merge(relation, &survey, policy);
	flake_defer_erasure(relation);
	return Max(merged.saved_bytes, 0);
}

static int64
purge_table(Oid relation_id)
{
	Relation relation = relation_open(relation_id, NoLock);
	int64 bytes = 0;

	if (RelationIsPermanent(relation) && !flake_is_holder(relation))
	{
		bytes = (int64) flake_past_bytes(relation_id, committed_manifest(relation));
		if (flake_store_id(relation) != 0)
			bytes += erase_deleted_rows(relation);
		flake_streams_before_purge(relation_id);
		flake_cut_history(relation_id);
	}
	relation_close(relation, NoLock);
	return bytes;
}

static int64
purge_dropped(int64 dropped_id)
{
	int64 bytes;

	flake_check_owns_dropped(dropped_id);
	bytes = (int64) flake_past_bytes(flake_dropped_history(dropped_id), NULL);
	flake_forget_dropped(dropped_id);
	return bytes;
}

FLAKE_SQL_FUNCTION(flake_purge_history);

Datum
flake_purge_history(PG_FUNCTION_ARGS)
{
	int64 bytes = 0;
	List *tables;
	ListCell *cell;

	if (PG_ARGISNULL(0) == PG_ARGISNULL(1))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("flake.purge() needs either a table or a dropped table's id"),
						errhint("flake.dropped_tables has the ids.")));
	flake_check_may_compact("flake.purge()");
	if (PG_ARGISNULL(0))
		PG_RETURN_INT64(purge_dropped(PG_GETARG_INT64(1)));
	tables = flake_lock_owned_tables(PG_GETARG_OID(0), ShareUpdateExclusiveLock, "purge");
	foreach(cell, tables)
		bytes += purge_table(lfirst_oid(cell));
	PG_RETURN_INT64(bytes);
}
