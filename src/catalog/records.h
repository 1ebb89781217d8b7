/*
 * The rows of the catalog's relations, which docs/catalog.md describes. They are written and
 * removed only at the top level of a transaction that is about to commit or prepare.
 */
#ifndef FLAKE_RECORDS_H
#define FLAKE_RECORDS_H

#include "datatype/timestamp.h"

#include "src/base/tables.h"
#include "src/catalog/changes.h"
#include "src/catalog/manifest.h"

/* The flags of a commit. They reach disk. */
#define FLAKE_COMMIT_PARTITIONS 0x01 /* it has rows in partition_catalog */
#define FLAKE_COMMIT_LOCKED 0x02	 /* it held the write lock */
#define FLAKE_COMMIT_UPDATES 0x04	 /* some rows that it deleted live on under new numbers */
#define FLAKE_COMMIT_KEYS 0x08		 /* it held the key lock: it deleted rows or changed keys */
#define FLAKE_COMMIT_CHECKPOINT 0x10 /* it is a compaction, and changed no row */
#define FLAKE_COMMIT_BIRTHS 0x20	 /* a rewrite has put rows of it into frozen partitions */

/* What one transaction did to one store. A checkpoint has a row of its own. */
typedef struct FlakeCommit
{
	uint64 store_id;
	uint64 xid;
	TimestampTz stamp; /* orders a store's checkpoints */
	int flags;
	uint64 inserted;
	uint64 *statement_ids;
	int statement_count;
	FlakeChanges changes;
} FlakeCommit;

/* Its hidden rows are dead to all who see it. "compacted" says that a checkpoint adds it. */
extern void flake_record_partition(uint64 store_id, const FlakePartition *partition,
								   bool compacted);
extern void flake_record_commit(const FlakeCommit *commit);

/*
 * Records that a relation now has this store, or none if it is 0, and removes the rows of every
 * store that it had before. Returns whether a finished transaction had recorded that already.
 */
extern bool flake_record_store(Oid relation_id, uint64 store_id, bool temporary);

/* Removes the rows of temporary tables that were dropped by a process without this library. */
extern void flake_remove_orphaned_stores(void);

/*
 * These read a store's rows whose transaction ids are in a range, by ascending id, also those of
 * transactions that are prepared or just committing. Use RowExclusiveLock to delete some.
 */
extern void flake_partition_scan_begin(FlakeOwnScan *scan, uint64 store_id, FlakeRange xids,
									   LOCKMODE lock);
extern void flake_commit_scan_begin(FlakeOwnScan *scan, uint64 store_id, FlakeRange xids,
									LOCKMODE lock);
extern void flake_checkpoint_scan_begin(FlakeOwnScan *scan, uint64 store_id, FlakeRange xids,
										LOCKMODE lock);

#define FLAKE_ALL_XIDS ((FlakeRange){0, PG_UINT64_MAX})

/* Of the current partition row, without reading its header. */
extern FlakePartitionKey flake_partition_scan_key(FlakeOwnScan *scan);
extern FlakeLocation flake_partition_scan_location(FlakeOwnScan *scan);
extern bool flake_partition_scan_is_compacted(FlakeOwnScan *scan);

/* The current row. All that it points to is allocated in "context". */
extern FlakePartition flake_partition_scan_read(FlakeOwnScan *scan, const char *table_name,
												MemoryContext context);

extern uint64 flake_checkpoint_scan_xid(FlakeOwnScan *scan);

/* The current commit row, without its statements and changes. */
extern FlakeCommit flake_commit_scan_read(FlakeOwnScan *scan);

/* How many rows it deleted. */
extern uint64 flake_commit_scan_deleted(FlakeOwnScan *scan);

/* Its changes, in the current memory context. */
extern FlakeChanges flake_commit_scan_changes(FlakeOwnScan *scan, const char *table_name);

#endif
