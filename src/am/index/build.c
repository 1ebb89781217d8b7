/*
 * The table scans that fill an index, and that complete one which is built concurrently.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/parallel.h"
#include "access/relscan.h"
#include "access/sysattr.h"
#include "catalog/index.h"
#include "commands/progress.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "src/am/callbacks.h"
#include "src/am/index/index.h"
#include "src/am/table.h"
#include "src/am/versions.h"
#include "src/am/walk.h"
#include "src/base/compat.h"

/* A walk over a table that computes an index's entries. */
typedef struct Entries
{
	IndexInfo *info;
	EState *executor;
	ExprState *predicate;
	FlakeWalk *walk;

	/* The current row's. */
	ItemPointerData tid;
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];
} Entries;

Bitmapset *
flake_index_attributes(Relation table, const IndexInfo *info)
{
	Bitmapset *variables = NULL;
	Bitmapset *attributes = NULL;
	int member = -1;

	pull_varattnos((Node *) info->ii_Expressions, 1, &variables);
	pull_varattnos((Node *) info->ii_Predicate, 1, &variables);
	if (bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, variables))
		return flake_live_attributes(table);
	while ((member = bms_next_member(variables, member)) >= 0)
		attributes = bms_add_member(attributes, member + FirstLowInvalidHeapAttributeNumber);
	for (int i = 0; i < info->ii_NumIndexAttrs; i++)
		if (info->ii_IndexAttrNumbers[i] != InvalidAttrNumber)
			attributes = bms_add_member(attributes, info->ii_IndexAttrNumbers[i]);
	return attributes;
}

/* Needs a walk before it is used. The executor's memory holds the manifest and the walk. */
static void
begin_entries(Entries *entries, IndexInfo *info)
{
	entries->info = info;
	entries->executor = CreateExecutorState();
	entries->predicate = ExecPrepareQual(info->ii_Predicate, entries->executor);
}

/* False if the index's predicate leaves the walk's current row out. */
static bool
compute_entry(Entries *entries, uint64 row_number)
{
	ExprContext *context = GetPerTupleExprContext(entries->executor);

	ResetExprContext(context);
	context->ecxt_scantuple = flake_walk_values(entries->walk);
	if (!ExecQual(entries->predicate, context))
		return false;
	FormIndexDatum(entries->info, context->ecxt_scantuple, entries->executor, entries->values,
				   entries->nulls);
	flake_row_tid(row_number, &entries->tid);
	return true;
}

static void
end_entries(Entries *entries)
{
	flake_walk_end(entries->walk);
	FreeExecutorState(entries->executor);
	entries->info->ii_ExpressionsState = NIL;
	entries->info->ii_PredicateState = NULL;
}

/*
 * Starts a walk over what an MVCC snapshot sees. For SnapshotAny it is over all that any snapshot
 * may see, and the result says which of those rows are deleted.
 */
static FlakeVersions *
begin_walk(Entries *entries, Relation table, Snapshot snapshot, FlakeSharedScan *shared)
{
	MemoryContext caller = MemoryContextSwitchTo(entries->executor->es_query_cxt);
	FlakeVersions *versions = NULL;

	if (!IsMVCCSnapshot(snapshot))
		versions =
			flake_versions_open(table, shared != NULL ? shared->oldest_xmin
													  : GetOldestNonRemovableTransactionId(table));
	entries->walk =
		flake_walk_begin(table,
						 versions != NULL ? flake_versions_manifest(versions)
										  : flake_table_manifest_quietly(table, snapshot),
						 flake_index_attributes(table, entries->info));
	if (shared != NULL)
		flake_walk_share(entries->walk, &shared->next_row);
	MemoryContextSwitchTo(caller);
	return versions;
}

/* Deleted rows get entries for old snapshots, but are neither counted nor checked for duplicates.
 */
static double
feed_index(Relation table, Relation index, IndexInfo *info, Snapshot snapshot,
		   FlakeSharedScan *shared, bool progress, IndexBuildCallback callback, void *state)
{
	Entries entries;
	FlakeVersions *versions;
	double live_rows = 0;
	uint64 number;

	begin_entries(&entries, info);
	versions = begin_walk(&entries, table, snapshot, shared);
	if (progress)
		flake_walk_report(entries.walk, PROGRESS_SCAN_BLOCKS_TOTAL, PROGRESS_SCAN_BLOCKS_DONE);
	while (flake_walk_next(entries.walk, &number))
	{
		bool is_live = versions == NULL || flake_versions_life(versions, number).deleter == 0;

		live_rows += is_live;
		if (compute_entry(&entries, number))
			callback(index, &entries.tid, entries.values, entries.nulls, is_live, state);
	}
	end_entries(&entries);
	return live_rows;
}

/* A parallel build and amcheck bring a scan, of which only the snapshot and shared state matter. */
static double
build_index(Relation table, Relation index, IndexInfo *info, bool allow_sync, bool any_visible,
			bool progress, BlockNumber first_block, BlockNumber block_count,
			IndexBuildCallback callback, void *state, TableScanDesc scan)
{
	FlakeSharedScan *shared = scan != NULL ? (FlakeSharedScan *) scan->rs_parallel : NULL;
	double rows = 0;

	flake_check_index_method(table, index->rd_rel->relam);
	if (any_visible || first_block != 0 || block_count != InvalidBlockNumber)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot index a range of blocks of flake table \"%s\"",
							   RelationGetRelationName(table))));
	if (scan != NULL)
	{
		if (shared == NULL || !shared->leader_only || !IsParallelWorker())
			rows = feed_index(table, index, info, scan->rs_snapshot, shared, progress, callback,
							  state);
		table_endscan(scan);
	}
	else if (info->ii_Concurrent)
	{
		Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());

		rows = feed_index(table, index, info, snapshot, NULL, progress, callback, state);
		UnregisterSnapshot(snapshot);
	}
	else
		rows = feed_index(table, index, info, SnapshotAny, NULL, progress, callback, state);
	return rows;
}

/* The next row that the index has an entry for, or PG_UINT64_MAX. */
static uint64
next_indexed_row(ValidateIndexState *state)
{
	ItemPointerData tid;
	Datum encoded;
	bool is_null;

	if (!flake_tuplesort_getdatum(state->tuplesort, &encoded, &is_null))
		return PG_UINT64_MAX;
	itemptr_decode(&tid, DatumGetInt64(encoded));
	return flake_tid_row(&tid);
}

/* Merges the snapshot's rows with the index's sorted TIDs, and adds the entries that are missing.
 */
static void
complete_index(Relation table, Relation index, IndexInfo *info, Snapshot snapshot,
			   ValidateIndexState *state)
{
	uint64 indexed = next_indexed_row(state);
	Entries entries;
	uint64 number;

	begin_entries(&entries, info);
	begin_walk(&entries, table, snapshot, NULL);
	flake_walk_report(entries.walk, PROGRESS_SCAN_BLOCKS_TOTAL, PROGRESS_SCAN_BLOCKS_DONE);
	while (flake_walk_next(entries.walk, &number))
	{
		state->htups += 1;
		while (indexed < number)
		{
			CHECK_FOR_INTERRUPTS();
			indexed = next_indexed_row(state);
		}
		if (indexed == number || !compute_entry(&entries, number))
			continue;
		index_insert(index, entries.values, entries.nulls, &entries.tid, table,
					 info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, info);
		state->tups_inserted += 1;
	}
	end_entries(&entries);
}

void
flake_add_build_callbacks(TableAmRoutine *routine)
{
	routine->index_build_range_scan = build_index;
	routine->index_validate_scan = complete_index;
}
