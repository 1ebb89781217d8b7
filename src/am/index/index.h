/*
 * Indexes on flake tables. An entry holds a row's number as its TID; docs/indexes.md has the rules.
 */
#ifndef FLAKE_INDEX_H
#define FLAKE_INDEX_H

#include "access/tableam.h"

#include "src/am/parallel_write.h"
#include "src/format/rowset.h"

/* Adjacent rows of a parallel write. */
typedef struct FlakeAdoptedRows
{
	FlakeRange numbers;
	FlakeRowOrigin origin; /* of the first */
} FlakeAdoptedRows;

extern void flake_add_build_callbacks(TableAmRoutine *routine);
extern void flake_add_bitmap_callbacks(TableAmRoutine *routine);

/* The numbers of the attributes from which an index's entries are computed. */
extern Bitmapset *flake_index_attributes(Relation table, const struct IndexInfo *info);

/* Makes all entries of these rows, which ascend. "current" is flake_parallel_write_finish()'s. */
extern void flake_index_adopted_rows(Relation table, const FlakeAdoptedRows *rows, int64 count,
									 FlakeRowOrigin *current);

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
