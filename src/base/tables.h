/*
 * Access to the extension's own relations. It checks no privilege, runs no SQL and takes no
 * predicate lock, so it works for any user, isolation level and read-only transaction.
 */
#ifndef FLAKE_TABLES_H
#define FLAKE_TABLES_H

#include "access/genam.h"
#include "datatype/timestamp.h"
#include "utils/snapshot.h"

/* The schema that holds the extension, or InvalidOid if this database does not have it. */
extern Oid flake_extension_schema(void);

extern Oid flake_own_relation_id(const char *name);

/* InvalidOid if the extension has no function with these arguments. */
extern Oid flake_own_function_id(const char *name, const Oid *types, int count);

/* DROP EXTENSION CASCADE drops users' tables and the extension's in no particular order. */
extern bool flake_own_relation_exists(const char *name);

/* Opens one for writing. Close it with NoLock. */
extern Relation flake_own_table_open(const char *name);
extern void flake_own_table_insert(Relation table, Datum *values, bool *nulls);
extern void flake_own_insert(const char *table, Datum *values, bool *nulls);

/* Returns the rows that are committed, this transaction's, or being written by another one. */
typedef struct FlakeOwnScan
{
	Relation table;
	SysScanDesc scan;
	SnapshotData dirty;
	Snapshot toast_guard;
	Snapshot snapshot; /* NULL for the dirty one */
	LOCKMODE lock;
	HeapTuple row;

	/* Only in a quiet scan. */
	Relation index;
	ScanDirection direction;
	Snapshot filter; /* or NULL */
} FlakeOwnScan;

/* Without an index, reads the whole table. Keys name columns of the table. */
extern void flake_own_scan_begin(FlakeOwnScan *scan, const char *table, const char *index,
								 LOCKMODE lock, ScanKey keys, int key_count);

/*
 * For tables whose rows are updated. SnapshotSelf is right under a lock that keeps updaters out.
 * Otherwise it takes GetLatestSnapshot(), which does take predicate locks. Rows come in the index's
 * order.
 */
extern void flake_own_scan_begin_at(FlakeOwnScan *scan, Snapshot snapshot, const char *table,
									const char *index, LOCKMODE lock, ScanKey keys, int key_count);

/* The same, for the rows that have this bigint in their first column. */
extern void flake_own_scan_begin_by_id(FlakeOwnScan *scan, Snapshot snapshot, const char *table,
									   const char *index, LOCKMODE lock, uint64 id);

/* A snapshot of now, for quiet scans. Works in parallel mode. End it with UnregisterSnapshot(). */
extern Snapshot flake_own_snapshot(void);

/*
 * Reads what such a snapshot sees, and takes no predicate lock. Without one, it reads every version
 * of every row.
 */
extern void flake_own_scan_begin_quietly(FlakeOwnScan *scan, Snapshot snapshot,
										 ScanDirection direction, const char *table,
										 const char *index, ScanKey keys, int key_count);

/* Can no snapshot see the current version? Then "deleter" is who removed it, or invalid. */
extern bool flake_own_scan_is_dead(FlakeOwnScan *scan, TransactionId horizon,
								   TransactionId *deleter);

extern bool flake_own_scan_next(FlakeOwnScan *scan);
extern void flake_own_scan_end(FlakeOwnScan *scan);

/* A column of the current row. Unless "is_null" is given, NULL is reported as damage. */
extern Datum flake_own_scan_value(FlakeOwnScan *scan, AttrNumber column, bool *is_null);

/* The same for one of 64 bits, which must not be NULL. */
extern uint64 flake_own_scan_number(FlakeOwnScan *scan, AttrNumber column);

/* Deletes the current row. Never waits: returns false if another transaction got there first. */
extern bool flake_own_scan_delete(FlakeOwnScan *scan);

/* The same for all rows that flake_own_scan_begin_by_id() would find. */
extern void flake_own_delete_by_id(Snapshot snapshot, const char *table, const char *index,
								   uint64 id);

/* Replaces the columns from "first" on. The arrays have an element for every column. */
extern void flake_own_scan_update(FlakeOwnScan *scan, AttrNumber first, Datum *values, bool *nulls);

/*
 * Deletes up to "most" rows whose time, which the index begins with, is before "limit". Returns the
 * earliest time that is left, or DT_NOEND.
 */
extern TimestampTz flake_own_purge(const char *table, const char *index, AttrNumber column,
								   TimestampTz limit, int most);

#endif
