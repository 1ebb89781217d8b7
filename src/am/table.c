/*
 * A table at a snapshot: the catalog's partitions and this transaction's own.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/table.h"
#include "src/am/write.h"
#include "src/catalog/cache.h"

/* SnapshotAny, SnapshotSelf and their like see all that is committed, and all of our own rows. */
static CommandId
seen_commands(Snapshot snapshot)
{
	return IsMVCCSnapshot(snapshot) ? snapshot->curcid : InvalidCommandId;
}

static FlakeManifest *
committed_manifest(Relation relation, uint64 store_id, Snapshot snapshot)
{
	if (!IsMVCCSnapshot(snapshot))
		snapshot = IsInParallelMode() ? GetActiveSnapshot() : GetLatestSnapshot();
	return flake_committed_manifest(relation, store_id, snapshot);
}

FlakeManifest *
flake_table_manifest_quietly(Relation relation, Snapshot snapshot)
{
	uint64 store_id = flake_store_id(relation);
	FlakePending *pending = flake_pending_find(store_id);
	FlakeManifest *committed =
		flake_manifest_lend(committed_manifest(relation, store_id, snapshot));

	if (pending == NULL)
		return committed;
	if (flake_pending_sees_buffer(pending, seen_commands(snapshot)))
		flake_write_buffer(pending, relation);
	return flake_manifest_lend(flake_pending_manifest(pending, committed, seen_commands(snapshot)));
}

FlakeManifest *
flake_table_manifest(Relation relation, Snapshot snapshot)
{
	flake_note_serializable_read(relation, snapshot);
	return flake_table_manifest_quietly(relation, snapshot);
}

FlakeManifest *
flake_table_planning_manifest(Relation relation, uint64 *buffered_rows)
{
	uint64 store_id = flake_store_id(relation);
	FlakePending *pending = flake_pending_find(store_id);
	bool has_snapshot = ActiveSnapshotSet() && IsMVCCSnapshot(GetActiveSnapshot());
	FlakeManifest *manifest = flake_committed_manifest(
		relation, store_id,
		has_snapshot ? GetActiveSnapshot() : GetNonHistoricCatalogSnapshot(RelationRelationId));

	*buffered_rows = 0;
	if (pending != NULL)
	{
		manifest = flake_pending_manifest(pending, manifest, InvalidCommandId);
		if (pending->buffer != NULL)
			*buffered_rows = flake_builder_rows(pending->buffer->builder);
	}
	return flake_manifest_lend(manifest);
}

const FlakePartition *
flake_table_find_row(Relation relation, uint64 row_number, Snapshot snapshot)
{
	uint64 store_id = flake_store_id(relation);
	FlakePending *pending = flake_pending_find(store_id);
	const FlakePartition *partition;

	if (pending != NULL)
	{
		if (pending->buffer != NULL && row_number >= pending->buffer->first_row &&
			row_number < pending->next_row)
			flake_write_buffer(pending, relation);
		partition = flake_pending_find_row(pending, row_number);
		if (partition != NULL)
			return flake_pending_sees_row(pending, row_number, seen_commands(snapshot)) ? partition
																						: NULL;
	}
	partition = flake_manifest_find(committed_manifest(relation, store_id, snapshot), row_number);
	if (partition == NULL ||
		flake_row_is_hidden(partition->hidden, (uint32) (row_number - partition->ref.id)))
		return NULL;
	return partition;
}

bool
flake_has_unpublished_rows(void)
{
	return flake_pending_any_rows();
}
