/*
 * What the engine may ask of a flake table.
 */
#ifndef FLAKE_TABLE_H
#define FLAKE_TABLE_H

#include "storage/itemptr.h"

#include "src/catalog/manifest.h"

#define FLAKE_ROWS_PER_TID_BLOCK 256

extern bool flake_is_table(Relation relation);

/*
 * The partitions that "snapshot" sees, with this transaction's own rows, which may have to be
 * written out first. The result stays valid until the current memory context is reset or deleted.
 * While the table is unchanged, this takes constant time.
 */
extern FlakeManifest *flake_table_manifest(Relation relation, Snapshot snapshot);

/*
 * For the planner: the committed partitions (the newest, or the active snapshot's if there is one),
 * and those that this transaction has already written. It needs no snapshot and writes nothing.
 * "buffered_rows" gets the rows left out.
 */
extern FlakeManifest *flake_table_planning_manifest(Relation relation, uint64 *buffered_rows);

/* The same as flake_table_manifest(), for upkeep: SERIALIZABLE does not count it as a read. */
extern FlakeManifest *flake_table_manifest_quietly(Relation relation, Snapshot snapshot);

/* The partition that holds a row if "snapshot" sees the row, valid until the next call; or NULL. */
extern const FlakePartition *flake_table_find_row(Relation relation, uint64 row_number,
												  Snapshot snapshot);

/* Has this transaction rows that no other process can find, in any table? */
extern bool flake_has_unpublished_rows(void);

/* The id under which partitions store an attribute. */
static inline uint32
flake_column_id(AttrNumber attribute)
{
	return (uint32) attribute;
}

static inline void
flake_row_tid(uint64 row_number, ItemPointer tid)
{
	ItemPointerSet(tid, (BlockNumber) (row_number / FLAKE_ROWS_PER_TID_BLOCK),
				   (OffsetNumber) (row_number % FLAKE_ROWS_PER_TID_BLOCK + FirstOffsetNumber));
}

#endif
