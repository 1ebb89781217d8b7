/*
 * Indexes on flake tables. An entry holds a row's number as its TID; docs/indexes.md has the rules.
 */
#ifndef FLAKE_INDEX_H
#define FLAKE_INDEX_H

#include "access/tableam.h"

extern void flake_add_build_callbacks(TableAmRoutine *routine);
extern void flake_add_bitmap_callbacks(TableAmRoutine *routine);

/*
 * A dirty snapshot has found a row that another transaction is inserting. Fills the slot so that
 * the caller can wait for it and returns true, or waits itself and restarts the caller's scan.
 */
extern bool flake_fetch_in_flight(IndexFetchTableData *fetch, ItemPointer tid, Snapshot dirty,
								  TupleTableSlot *slot, const bool *call_again);

/* Refuses a kind of index that takes the blocks of TIDs for pages. The table is a flake table. */
extern void flake_check_index_method(Relation table, Oid method_id);
extern void flake_index_methods_init(void);

/* Before PostgreSQL 18, keeps a bitmap scan from prefetching the blocks of TIDs. */
extern void flake_prefetch_init(void);
extern void flake_stop_recheck_prefetching(void);

#endif
