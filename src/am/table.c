/*
 * A table at a snapshot: the catalog's rows and this transaction's own changes.
 */
#include "postgres.h"

#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/overlay.h"
#include "src/am/table.h"
#include "src/catalog/cache.h"
#include "src/catalog/unseen.h"

/* SnapshotAny, SnapshotSelf and their like see all that is committed, and all of our own changes.
 */
FlakeManifest *
flake_table_manifest_quietly(Relation relation, Snapshot snapshot)
{
	uint64 store_id = flake_store_id(relation);
	FlakePending *pending = flake_pending_find(store_id);
	const FlakeFinished *seen;
	FlakeManifest *committed;

	if (store_id == 0)
		return flake_manifest_empty();
	seen = IsMVCCSnapshot(snapshot) ? flake_finished_for(snapshot) : flake_finished_now();
	committed = flake_manifest_lend(
		flake_state_manifest(flake_cached_state(relation, store_id, seen), seen));
	if (pending == NULL)
		return committed;
	return flake_manifest_lend(
		flake_overlay(pending, relation, committed,
					  IsMVCCSnapshot(snapshot) ? snapshot->curcid : InvalidCommandId, seen));
}

FlakeManifest *
flake_table_manifest(Relation relation, Snapshot snapshot)
{
	flake_note_serializable_read(relation, snapshot);
	return flake_table_manifest_quietly(relation, snapshot);
}

FlakeManifest *
flake_table_planning_manifest(Relation relation, uint64 *other_rows)
{
	uint64 store_id = flake_store_id(relation);
	FlakePending *pending = flake_pending_find(store_id);
	const FlakeFinished *seen;
	FlakeManifest *manifest;

	*other_rows = 0;
	if (store_id == 0)
		return flake_manifest_empty();
	seen = ActiveSnapshotSet() && IsMVCCSnapshot(GetActiveSnapshot())
			   ? flake_finished_for(GetActiveSnapshot())
			   : flake_finished_now();
	manifest =
		flake_state_planning_manifest(flake_cached_state(relation, store_id, seen), other_rows);
	if (pending != NULL)
	{
		manifest = flake_overlay_for_planning(pending, manifest);
		*other_rows += pending->inlined_count;
		if (pending->buffer != NULL)
			*other_rows += flake_builder_rows(pending->buffer->builder);
	}
	return flake_manifest_lend(manifest);
}

bool
flake_has_unpublished_rows(void)
{
	return flake_pending_any_rows();
}

bool
flake_table_has_unpublished_rows(Relation relation)
{
	const FlakePending *pending = flake_pending_find(flake_store_id(relation));

	return pending != NULL && pending->span_count > 0;
}
