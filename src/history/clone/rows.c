/*
 * What a new table needs in order to read another one's stored rows, and copying where it cannot.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "src/am/past/missing.h"
#include "src/am/walk.h"
#include "src/base/compat.h"
#include "src/history/clone/rows.h"

/* One for each attribute, dropped or not. pg_attribute.attmissingval follows it. */
typedef struct SavedColumn
{
	Oid base_type; /* a domain's values are stored as its base type's */
	uint32 missing_bytes;
} SavedColumn;

typedef struct Conversion
{
	bool is_needed;
	FmgrInfo output;
	FmgrInfo input;
	Oid input_parameter;
} Conversion;

typedef struct Copy
{
	Relation table;
	Conversion *conversions;
	TupleTableSlot *slot;
	BulkInsertState bulk;
	CommandId command;
	MemoryContext row_context;
} Copy;

static Oid
base_type(Relation relation, int index)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), index);

	return attribute->attisdropped ? InvalidOid : getBaseType(attribute->atttypid);
}

/* NULL if it has none. */
static ArrayType *
missing_value(Relation relation, int index)
{
	HeapTuple row = SearchSysCacheAttNum(RelationGetRelid(relation), (int16) (index + 1));
	ArrayType *array = NULL;
	bool is_null;
	Datum value;

	if (!HeapTupleIsValid(row))
		return NULL;
	value = SysCacheGetAttr(ATTNUM, row, Anum_pg_attribute_attmissingval, &is_null);
	if (((Form_pg_attribute) GETSTRUCT(row))->atthasmissing && !is_null)
		array = DatumGetArrayTypePCopy(value);
	ReleaseSysCache(row);
	return array;
}

bytea *
flake_save_columns(Relation relation)
{
	StringInfoData saved;

	flake_restore_missing_values();
	initStringInfo(&saved);
	appendStringInfoSpaces(&saved, VARHDRSZ);
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		ArrayType *missing = missing_value(relation, i);
		SavedColumn column = {base_type(relation, i), missing != NULL ? VARSIZE(missing) : 0};

		appendBinaryStringInfo(&saved, (const char *) &column, sizeof(column));
		if (missing != NULL)
			appendBinaryStringInfo(&saved, (const char *) missing, (int) column.missing_bytes);
	}
	SET_VARSIZE(saved.data, saved.len);
	return (bytea *) saved.data;
}

static void
set_missing_value(Relation relation, int index, ArrayType *array)
{
	Relation attributes = table_open(AttributeRelationId, RowExclusiveLock);
	int columns[] = {Anum_pg_attribute_atthasmissing, Anum_pg_attribute_attmissingval};
	Datum values[] = {BoolGetDatum(true), PointerGetDatum(array)};
	bool nulls[lengthof(columns)] = {0};
	HeapTuple row = SearchSysCacheCopyAttNum(RelationGetRelid(relation), (int16) (index + 1));

	ARR_ELEMTYPE(array) = ((Form_pg_attribute) GETSTRUCT(row))->atttypid;
	row = heap_modify_tuple_by_cols(row, RelationGetDescr(attributes), lengthof(columns), columns,
									values, nulls);
	CatalogTupleUpdate(attributes, &row->t_self, row);
	table_close(attributes, RowExclusiveLock);
}

bool
flake_restore_columns(Relation relation, const bytea *saved)
{
	int count = RelationGetNumberOfAttributes(relation);
	ArrayType **missing = palloc0(count * sizeof(ArrayType *));
	const char *end = (const char *) saved + VARSIZE(saved);
	const char *at = VARDATA(saved);

	for (int i = 0; i < count; i++)
	{
		SavedColumn column;

		if (at == end)
			return false;
		memcpy(&column, at, sizeof(column));
		at += sizeof(column);
		if (column.base_type != base_type(relation, i))
			return false;
		if (column.missing_bytes > 0)
			missing[i] = memcpy(palloc(column.missing_bytes), at, column.missing_bytes);
		at += column.missing_bytes;
	}
	if (at != end)
		return false;
	for (int i = 0; i < count; i++)
		if (missing[i] != NULL)
			set_missing_value(relation, i, missing[i]);
	CommandCounterIncrement();
	return true;
}

static Conversion *
plan_conversions(Relation table, Relation source)
{
	int count = RelationGetNumberOfAttributes(source);
	Conversion *conversions = palloc0(count * sizeof(Conversion));

	if (RelationGetNumberOfAttributes(table) != count)
		elog(ERROR, "table \"%s\" was altered while it was being made",
			 RelationGetRelationName(table));
	for (int i = 0; i < count; i++)
	{
		Oid function;
		bool is_varlena;

		conversions[i].is_needed = base_type(table, i) != base_type(source, i);
		if (!conversions[i].is_needed)
			continue;
		getTypeOutputInfo(base_type(source, i), &function, &is_varlena);
		fmgr_info(function, &conversions[i].output);
		getTypeInputInfo(base_type(table, i), &function, &conversions[i].input_parameter);
		fmgr_info(function, &conversions[i].input);
	}
	return conversions;
}

static void
copy_row(Copy *copy, TupleTableSlot *row)
{
	MemoryContext caller = MemoryContextSwitchTo(copy->row_context);
	TupleTableSlot *slot = ExecClearTuple(copy->slot);

	CHECK_FOR_INTERRUPTS();
	slot_getallattrs(row);
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		Conversion *conversion = &copy->conversions[i];

		slot->tts_isnull[i] =
			row->tts_isnull[i] || TupleDescAttr(slot->tts_tupleDescriptor, i)->attisdropped;
		slot->tts_values[i] = row->tts_values[i];
		if (conversion->is_needed && !slot->tts_isnull[i])
			slot->tts_values[i] = InputFunctionCall(
				&conversion->input, OutputFunctionCall(&conversion->output, row->tts_values[i]),
				conversion->input_parameter, -1);
	}
	table_tuple_insert(copy->table, ExecStoreVirtualTuple(slot), copy->command, TABLE_INSERT_FROZEN,
					   copy->bulk);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(copy->row_context);
}

static void
copy_manifest(Copy *copy, Relation source, const FlakeManifest *manifest)
{
	FlakeWalk *walk = flake_walk_begin(source, manifest, flake_live_attributes(source));
	uint64 number;

	while (flake_walk_next(walk, &number))
		copy_row(copy, flake_walk_values(walk));
	flake_walk_end(walk);
}

static void
copy_scan(Copy *copy, Relation source, Snapshot snapshot)
{
	TupleTableSlot *row = table_slot_create(source, NULL);
	TableScanDesc scan = table_beginscan(source, snapshot, 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
		copy_row(copy, row);
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
}

void
flake_copy_rows(Relation table, Relation source, const FlakeManifest *manifest, Snapshot snapshot)
{
	Copy copy = {table,
				 plan_conversions(table, source),
				 MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsVirtual),
				 GetBulkInsertState(),
				 GetCurrentCommandId(true),
				 AllocSetContextCreate(CurrentMemoryContext, "flake row", ALLOCSET_DEFAULT_SIZES)};

	if (manifest != NULL)
		copy_manifest(&copy, source, manifest);
	else
		copy_scan(&copy, source, snapshot);
	FreeBulkInsertState(copy.bulk);
	table_finish_bulk_insert(table, TABLE_INSERT_FROZEN);
	ExecDropSingleTupleTableSlot(copy.slot);
	MemoryContextDelete(copy.row_context);
}
