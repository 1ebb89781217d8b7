/*
 * A row number is never reused, so an entry for a dead one does no harm, and can be removed at any
 * time without regard to scans or to the table's pages.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/multixact.h"
#include "catalog/pg_index.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/pgstat_internal.h"
#include "utils/rel.h"

#include "src/am/table.h"
#include "src/am/upkeep/courtesy.h"
#include "src/am/upkeep/owner.h"
#include "src/am/upkeep/sweep.h"
#include "src/am/versions.h"
#include "src/catalog/cache.h"
#include "src/catalog/unseen.h"
#include "src/store/space.h"

/* "Many" dead rows are this number plus that share of the live ones. */
#define MANY_ROWS 1000
#define MANY_SHARE 10

static bool
is_dead(ItemPointer tid, void *versions)
{
	return flake_versions_row_is_dead(versions, flake_tid_row(tid));
}

/* The row numbers that finished transactions have used or wasted. */
static uint64
count_closed_numbers(Relation relation)
{
	FlakeFinished seen = flake_finished_copy(flake_finished_now(), CurrentMemoryContext);
	FlakeRange *unseen;
	int64 count = flake_unseen_rows(relation, flake_store_id(relation), &seen, &unseen);

	/* The last range holds all that are not reserved yet. */
	return unseen[count - 1].first - flake_ranges_total(unseen, count - 1);
}

/* Only tidies up if "versions" is NULL. */
static void
vacuum_index(Relation relation, Relation index, FlakeVersions *versions, uint64 rows,
			 FlakeSweep sweep)
{
	IndexVacuumInfo info = {.index = index,
							.message_level = DEBUG2,
							.num_heap_tuples = (double) rows,
							.estimated_count = true,
							.strategy = sweep.strategy};
	IndexBulkDeleteResult *result = NULL;

	flake_set_vacuumed_table(info, relation);
	if (versions != NULL)
		result = index_bulk_delete(&info, NULL, is_dead, versions);
	info.estimated_count = false;
	result = index_vacuum_cleanup(&info, result);
	if (result == NULL)
		return;
	if (!result->estimated_count)
		flake_update_class(index, result->num_pages, result->num_index_tuples, InvalidTransactionId,
						   InvalidMultiXactId);
	ereport(sweep.message_level,
			(errmsg("index \"%s\": %.0f entries removed, %.0f remain in %u pages",
					RelationGetRelationName(index), result->tuples_removed,
					result->num_index_tuples, result->num_pages)));
}

/* Returns whether it got to all of them. */
static bool
vacuum_indexes(Relation relation, List *index_ids, FlakeVersions *versions, uint64 rows,
			   FlakeSweep sweep)
{
	FlakeCaller caller = flake_become_owner(relation);
	bool is_complete = true;
	ListCell *cell;

	foreach(cell, index_ids)
	{
		Relation index = flake_courteous_index_open(lfirst_oid(cell));

		if (flake_index_is_in_use(index))
			is_complete = false;
		else if (index->rd_index->indisready)
			vacuum_index(relation, index, versions, rows, sweep);
		flake_courteous_index_close(index);
	}
	flake_become_caller(caller);
	return is_complete;
}

static void
sweep_indexes(Relation relation, List *index_ids, const FlakeSurvey *survey, FlakeSweep sweep)
{
	/* In this order, the dead numbers are never overcounted. */
	uint64 closed = count_closed_numbers(relation);
	FlakeVersions *versions = flake_versions_open(relation, survey->horizon);
	uint64 rows = flake_versions_manifest(versions)->rows;
	uint64 dead = closed - Min(closed, rows);
	uint64 tolerated = flake_store_swept_rows(relation) +
					   (sweep.when == FLAKE_SWEEP_IF_MANY ? MANY_ROWS + rows / MANY_SHARE : 0);

	if (sweep.when != FLAKE_SWEEP_ALWAYS && dead <= tolerated)
	{
		if (sweep.when == FLAKE_SWEEP_IF_ANY)
			vacuum_indexes(relation, index_ids, NULL, rows, sweep);
		return;
	}

	/* An index's own records take it for granted that the table has logged this. */
	if (survey->last_deleter != 0)
		flake_store_log_conflict(relation, survey->last_deleter);
	if (vacuum_indexes(relation, index_ids, versions, rows, sweep))
		flake_store_set_swept_rows(relation, dead);
}

void
flake_sweep_indexes(Relation relation, const FlakeSurvey *survey, FlakeSweep sweep)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "flake sweep", ALLOCSET_DEFAULT_SIZES));
	List *index_ids = RelationGetIndexList(relation);

	if (index_ids != NIL && flake_store_id(relation) != 0)
		sweep_indexes(relation, index_ids, survey, sweep);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

uint64
flake_count_live_rows(Relation relation)
{
	uint64 store_id = flake_store_id(relation);
	FlakeFinished seen;
	uint64 rows;

	if (store_id == 0)
		return 0;
	seen = flake_finished_copy(flake_finished_now(), CurrentMemoryContext);
	rows = flake_state_manifest(flake_cached_state(relation, store_id, &seen), &seen)->rows;
	flake_finished_free(&seen);
	return rows;
}

static PgStat_EntryRef *
lock_statistics(Relation relation)
{
	return pgstat_get_entry_ref_locked(PGSTAT_KIND_RELATION, MyDatabaseId,
									   RelationGetRelid(relation), false);
}

static PgStat_StatTabEntry *
statistics_of(PgStat_EntryRef *entry)
{
	return &((PgStatShared_Relation *) entry->shared_stats)->stats;
}

/* What this process's past transactions have not reported yet is part of the count already. */
void
flake_report_live_rows(Relation relation, uint64 count)
{
	PgStat_EntryRef *entry;

	if (!pgstat_should_count_relation(relation))
		return;
	flake_pgstat_pending(relation, delta_live_tuples) = 0;
	flake_pgstat_pending(relation, truncdropped) = false;
	entry = lock_statistics(relation);
	flake_pgstat_shared(statistics_of(entry), live_tuples) = (PgStat_Counter) count;
	pgstat_unlock_entry(entry);
}

void
flake_report_dead_rows(Relation relation, uint64 count)
{
	PgStat_EntryRef *entry;

	if (!pgstat_should_count_relation(relation))
		return;
	flake_pgstat_pending(relation, delta_dead_tuples) = 0;
	entry = lock_statistics(relation);
	flake_pgstat_shared(statistics_of(entry), dead_tuples) = (PgStat_Counter) count;
	pgstat_unlock_entry(entry);
}
