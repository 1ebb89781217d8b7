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
 * For the planner: the committed partitions that have pages (the newest, or the active snapshot's
 * if there is one), and those that this transaction has already written. Their counts of visible
 * rows may lag behind deletions, and "hidden" is not set. It needs no snapshot, writes nothing, and
 * takes constant time under a stream of small writes. "other_rows" gets the rows left out.
 */
extern FlakeManifest *flake_table_planning_manifest(Relation relation, uint64 *other_rows);

/* The same as flake_table_manifest(), for upkeep: SERIALIZABLE does not count it as a read. */
extern FlakeManifest *flake_table_manifest_quietly(Relation relation, Snapshot snapshot);

/* Has this transaction changes that no other process can find, in any table or in this one? */
extern bool flake_has_unpublished_rows(void);
extern bool flake_table_has_unpublished_rows(Relation relation);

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

/* Could a row have this TID? */
static inline bool
flake_tid_is_valid(ItemPointer tid)
{
	return ItemPointerIsValid(tid) && ItemPointerGetOffsetNumber(tid) <= FLAKE_ROWS_PER_TID_BLOCK;
}

static inline uint64
flake_tid_row(ItemPointer tid)
{
	return (uint64) ItemPointerGetBlockNumber(tid) * FLAKE_ROWS_PER_TID_BLOCK +
		   (ItemPointerGetOffsetNumber(tid) - FirstOffsetNumber);
}

#endif
