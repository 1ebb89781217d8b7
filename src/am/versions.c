/*
 * A state of its own, read from the last checkpoint that every snapshot sees.
 */
#include "postgres.h"

#include "src/am/overlay.h"
#include "src/am/versions.h"
#include "src/catalog/unseen.h"

struct FlakeVersions
{
	uint64 horizon;
	FlakeState *state; /* or NULL if the file is empty */
	const FlakePending *pending;
	FlakeManifest *manifest;
	FlakeRange *unseen;
	int64 unseen_count;
};

/* Hands the manifest's one reference to the current memory context. */
static FlakeManifest *
adopt(FlakeManifest *manifest)
{
	FlakeManifest *lent = flake_manifest_lend(manifest);

	flake_manifest_release(&manifest);
	return lent;
}

FlakeVersions *
flake_versions_open(Relation relation, TransactionId oldest_xmin)
{
	FlakeVersions *versions = palloc0(sizeof(FlakeVersions));
	uint64 store_id = flake_store_id(relation);
	FlakePending *pending = flake_pending_find(store_id);
	FlakeFinished seen = flake_finished_copy(flake_finished_now(), CurrentMemoryContext);

	versions->manifest = flake_manifest_empty();
	if (store_id == 0)
		return versions;
	versions->horizon = flake_widen_xid(oldest_xmin);
	versions->unseen_count = flake_unseen_rows(relation, store_id, &seen, &versions->unseen);
	versions->state = flake_state_load(relation, store_id, &seen, versions->horizon);
	versions->pending = pending;
	versions->manifest = adopt(flake_state_versions(versions->state, versions->horizon));
	if (pending != NULL)
		versions->manifest = adopt(flake_overlay_versions(pending, relation, versions->manifest));
	return versions;
}

FlakeManifest *
flake_versions_manifest(FlakeVersions *versions)
{
	return versions->manifest;
}

FlakeLife
flake_versions_life(FlakeVersions *versions, uint64 row_number)
{
	const FlakePending *pending = versions->pending;
	FlakeLife life;
	FlakeRow row;

	if ((pending == NULL || !flake_pending_find_row(pending, row_number, &row, &life)) &&
		!flake_state_find(versions->state, row_number, &row, &life))
		elog(ERROR, "row " UINT64_FORMAT " is not among a table's versions", row_number);
	if (life.inserter < versions->horizon && life.inserter != flake_own_xid())
		life.inserter = 0;
	if (pending != NULL && flake_pending_deleter(pending, row_number) != InvalidCommandId)
		life.deleter = flake_own_xid();
	return life;
}

bool
flake_versions_row_is_dead(FlakeVersions *versions, uint64 row_number)
{
	uint32 position;

	return versions->state != NULL &&
		   flake_manifest_find(versions->manifest, row_number, &position) == NULL &&
		   !flake_ranges_overlap(versions->unseen, versions->unseen_count,
								 (FlakeRange){row_number, row_number + 1});
}
