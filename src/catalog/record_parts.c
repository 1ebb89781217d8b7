/*
 * Inserting a row, making scan keys, and copying a row's bytes.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/table.h"
#include "utils/fmgroids.h"

#include "src/catalog/cache.h"
#include "src/catalog/record_parts.h"

void
flake_insert_record(const char *table_name, Datum *values, bool *nulls)
{
	Relation table = flake_own_table_open(table_name);

	flake_own_table_insert(table, values, nulls);
	table_close(table, NoLock);
}

void
flake_forget_if_backdated(uint64 store_id, uint64 xid)
{
	if (xid != flake_own_xid())
		flake_cache_forget(store_id);
}

void
flake_set_id_key(ScanKey key, AttrNumber column, uint64 id)
{
	ScanKeyInit(key, column, BTEqualStrategyNumber, F_INT8EQ, UInt64GetDatum(id));
}

void
flake_set_xid_keys(ScanKey keys, AttrNumber column, FlakeRange xids)
{
	ScanKeyInit(&keys[0], column, BTGreaterEqualStrategyNumber, F_XID8GE,
				UInt64GetDatum(xids.first));
	ScanKeyInit(&keys[1], column, BTLessStrategyNumber, F_XID8LT, UInt64GetDatum(xids.end));
}

FlakeString
flake_column_bytes(FlakeOwnScan *scan, AttrNumber column, bool nullable)
{
	bool is_null = false;
	Datum datum = flake_own_scan_value(scan, column, nullable ? &is_null : NULL);
	bytea *value;
	uint32 length;
	char *copy;

	if (is_null)
		return (FlakeString){0};
	value = DatumGetByteaPP(datum);
	length = VARSIZE_ANY_EXHDR(value);
	copy = memcpy(palloc0(length + FLAKE_PADDING), VARDATA_ANY(value), length);
	if (PointerGetDatum(value) != datum)
		pfree(value);
	return (FlakeString){copy, length};
}

uint64
flake_column_number_or(FlakeOwnScan *scan, AttrNumber column, uint64 if_null)
{
	bool is_null;
	Datum number = flake_own_scan_value(scan, column, &is_null);

	return is_null ? if_null : DatumGetUInt64(number);
}
