/*
 * Deleted rows are read from the partitions that had them, with all other rows hidden.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/catalog/rowlog.h"
#include "src/history/stream/deletions.h"

typedef struct Words
{
	FlakeLogEntry *items;
	int64 count;
	int64 capacity;
} Words;

static void
add_words(Words *words, MemoryContext context, const FlakeRowSet *rows)
{
	for (int64 i = 0; i < rows->count; i++)
	{
		words->items = flake_array_grow(context, words->items, words->count, &words->capacity,
										sizeof(FlakeLogEntry));
		words->items[words->count++] = (FlakeLogEntry){rows->words[i].first, rows->words[i].bits};
	}
}

FlakeRowSet
flake_deleted_from_store(const FlakePeriod *period, Relation relation, uint64 store_id)
{
	const char *name = RelationGetRelationName(relation);
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "flake deletions", ALLOCSET_SMALL_SIZES);
	FlakeRowSet deleted = {0};
	Words words = {0};
	FlakeOwnScan scan;
	FlakeCommit commit;

	flake_period_scan_begin(&scan, period, store_id, name);
	while (flake_period_scan_next(&scan, period, &commit))
	{
		if (!flake_commit_deletes(&scan, &commit))
			continue;
		MemoryContextSwitchTo(scratch);
		commit.changes = flake_commit_scan_changes(&scan, name);
		add_words(&words, caller, &commit.changes.deleted);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	flake_own_scan_end(&scan);
	MemoryContextDelete(scratch);
	if (words.count == 0)
		return deleted;
	deleted = flake_log_entries_rows(words.items, words.count);
	pfree(words.items);
	return deleted;
}

/* "picked" has a place for each of the manifest's partitions, all zero until a row is picked there.
 */
static void
pick_row(const FlakeManifest *from, FlakePartition *picked, uint64 number)
{
	uint32 position;
	const FlakePartition *found = flake_manifest_find(from, number, &position);

	if (found == NULL)
		return;
	picked += found - from->partitions;
	if (picked->hidden == NULL)
	{
		Size bytes = flake_hidden_bytes(found->ref.rows);
		uint64 *hidden = memset(palloc(bytes), 0xFF, bytes);

		if (found->ref.rows % 64 != 0)
			hidden[found->ref.rows / 64] = flake_row_bit(found->ref.rows) - 1;
		*picked = *found;
		picked->hidden = hidden;
		picked->visible_rows = 0;
	}
	((uint64 *) picked->hidden)[position / 64] &= ~flake_row_bit(position);
	picked->visible_rows++;
}

static FlakeManifest *
manifest_around(Snapshot snapshot, const FlakePast *past, const FlakeRowSet *rows,
				const char *table_name)
{
	FlakeRange *ranges =
		MemoryContextAllocHuge(CurrentMemoryContext, rows->count * sizeof(FlakeRange));
	FlakeManifest *manifest;

	for (int64 i = 0; i < rows->count; i++)
		ranges[i] = (FlakeRange){rows->words[i].first, rows->words[i].first + 64};
	manifest = flake_past_manifest_around(snapshot, past, ranges,
										  flake_ranges_normalize(ranges, rows->count), table_name);
	pfree(ranges);
	return manifest;
}

FlakeManifest *
flake_pick_past_rows(Snapshot snapshot, const FlakePast *past, const FlakeRowSet *rows,
					 const char *table_name)
{
	const FlakeManifest *from = manifest_around(snapshot, past, rows, table_name);
	FlakePartition *picked = palloc0(from->count * sizeof(FlakePartition));
	FlakeManifest *manifest = palloc0(sizeof(FlakeManifest));

	for (int64 i = 0; i < rows->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		for (uint64 bits = rows->words[i].bits; bits != 0; bits &= bits - 1)
			pick_row(from, picked, rows->words[i].first + pg_rightmost_one_pos64(bits));
	}
	manifest->partitions = picked;
	for (int i = 0; i < from->count; i++)
		flake_manifest_add(manifest, &picked[i]);
	return manifest;
}
