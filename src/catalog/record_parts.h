/*
 * What the rows of partitions and of commits, behind records.h, have in common.
 */
#ifndef FLAKE_RECORD_PARTS_H
#define FLAKE_RECORD_PARTS_H

#include "src/base/tables.h"
#include "src/format/rowset.h"

extern void flake_insert_record(const char *table_name, Datum *values, bool *nulls);

/* After an insert. The cache takes it for granted that a finished transaction gains no row. */
extern void flake_forget_if_backdated(uint64 store_id, uint64 xid);

extern void flake_set_id_key(ScanKey key, AttrNumber column, uint64 id);

/* Sets two keys. */
extern void flake_set_xid_keys(ScanKey keys, AttrNumber column, FlakeRange xids);

/* An aligned and padded copy of a bytea's contents, in the current context. NULL has no data. */
extern FlakeString flake_column_bytes(FlakeOwnScan *scan, AttrNumber column, bool nullable);

extern uint64 flake_column_number_or(FlakeOwnScan *scan, AttrNumber column, uint64 if_null);

#endif
