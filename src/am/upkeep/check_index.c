/*
 * Checks an index's row numbers against its table. As when an index is built concurrently, they are
 * listed by a bulk deletion that deletes nothing, which every kind of index supports.
 */
#include "postgres.h"

#include "access/amapi.h"
#include "access/genam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_index.h"
#include "utils/rel.h"

#include "src/am/table.h"
#include "src/am/upkeep/check.h"
#include "src/am/upkeep/owner.h"

typedef struct Census
{
	const FlakeManifest *manifest;
	uint64 **found; /* for each partition, a bit for each row that has an entry */
	uint64 found_rows;
	uint64 end; /* past the greatest row number */
} Census;

static bool
count_entry(ItemPointer tid, void *argument)
{
	Census *census = argument;
	uint64 number = flake_tid_is_valid(tid) ? flake_tid_row(tid) : PG_UINT64_MAX - 1;
	uint32 position;
	const FlakePartition *partition = flake_manifest_find(census->manifest, number, &position);
	uint64 *word;

	census->end = Max(census->end, number + 1);
	if (partition == NULL)
		return false;
	word = &census->found[partition - census->manifest->partitions][position / 64];
	census->found_rows += (*word & flake_row_bit(position)) == 0;
	*word |= flake_row_bit(position);
	return false;
}

static Census
take_census(FlakeCheck *check, Relation index)
{
	const FlakeManifest *manifest = check->manifest;
	Census census = {manifest, palloc(manifest->count * sizeof(uint64 *))};
	IndexVacuumInfo info = {.index = index,
							.estimated_count = true,
							.message_level = DEBUG2,
							.num_heap_tuples = (double) manifest->rows};
	FlakeCaller caller = flake_become_owner(check->relation);

	for (int i = 0; i < manifest->count; i++)
		census.found[i] = palloc0(flake_hidden_bytes(manifest->partitions[i].ref.rows));
	flake_set_vacuumed_table(info, check->relation);
	index_bulk_delete(&info, NULL, count_entry, &census);
	flake_become_caller(caller);
	return census;
}

/* A partial index leaves out rows, and so does a hash index, which cannot hold NULL. */
static bool
should_have_all_rows(Relation index)
{
	return RelationGetIndexPredicate(index) == NIL &&
		   (index->rd_indam->amsearchnulls || index->rd_rel->relam == GIN_AM_OID);
}

static void
check_index(FlakeCheck *check, const void *argument)
{
	Relation index = index_open(*(const Oid *) argument, RowExclusiveLock);
	const char *name = RelationGetRelationName(index);

	if (index->rd_index->indisvalid && !flake_index_is_in_use(index))
	{
		Census census = take_census(check, index);

		if (census.end > flake_store_reserved_rows(check->relation))
			flake_report_problem(
				check, FLAKE_NO_PARTITION,
				psprintf("index \"%s\" has entries for rows that never existed", name));
		if (should_have_all_rows(index) && census.found_rows < check->manifest->rows)
			flake_report_problem(
				check, FLAKE_NO_PARTITION,
				psprintf("index \"%s\" lacks " UINT64_FORMAT " of " UINT64_FORMAT " rows", name,
						 check->manifest->rows - census.found_rows, check->manifest->rows));
	}
	index_close(index, RowExclusiveLock);
}

void
flake_check_indexes(FlakeCheck *check)
{
	List *index_ids = RelationGetIndexList(check->relation);
	ListCell *cell;

	foreach(cell, index_ids)
		flake_check_guarded(check, FLAKE_NO_PARTITION, check_index, &lfirst_oid(cell));
	list_free(index_ids);
}
