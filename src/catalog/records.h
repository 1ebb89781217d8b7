/*
 * The rows of the catalog's relations, which docs/catalog.md describes. They are written and
 * removed only at the top level of a transaction that is about to commit or prepare.
 */
#ifndef FLAKE_RECORDS_H
#define FLAKE_RECORDS_H

#include "datatype/timestamp.h"

#include "src/base/tables.h"
#include "src/catalog/manifest.h"

/* What one transaction did to one store. */
typedef struct FlakeCommit
{
	uint64 store_id;
	TimestampTz stamp;
	uint64 inserted;
	uint64 *statement_ids;
	int statement_count;
} FlakeCommit;

extern void flake_record_partition(uint64 store_id, const FlakePartition *partition,
								   const char *header);
extern void flake_record_commit(const FlakeCommit *commit);

/*
 * Records that a relation now has this store, or none if it is 0, and removes the rows of every
 * store that it had before.
 */
extern void flake_record_store(Oid relation_id, uint64 store_id, bool temporary);

/* Removes the rows of temporary tables that were dropped by a process without this library. */
extern void flake_remove_orphaned_stores(void);

/* Reads a store's partitions whose transaction ids are from "first_xid" to below "end_xid". */
extern void flake_partition_scan_begin(FlakeOwnScan *scan, uint64 store_id, uint64 first_xid,
									   uint64 end_xid);
extern uint64 flake_partition_scan_xid(FlakeOwnScan *scan);

/* The current row. All that it points to is allocated in "context". */
extern FlakePartition flake_partition_scan_read(FlakeOwnScan *scan, const char *table_name,
												MemoryContext context);

#endif
