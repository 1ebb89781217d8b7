/*
 * A result is stored in chunks: jsonb values, one after another, each aligned. They wait in a
 * tuplestore until the query has ended, because a write would keep it from using workers.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/tuptable.h"
#include "funcapi.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/anchor/supervision.h"
#include "src/base/compat.h"
#include "src/base/tables.h"
#include "src/service/result.h"

#define TABLE "result_catalog"
#define CHUNK_BYTES (256 * 1024)

enum
{
	STATEMENT_ID = 1,
	CHUNK,
	STORED_AT,
	ROWS,
	COLUMNS = ROWS
};

typedef struct Receiver
{
	DestReceiver base;
	MemoryContext context;
	MemoryContext row_context;
	TupleDesc row_type;
	FmgrInfo to_jsonb;
	StringInfoData chunk;
	TupleDesc chunk_type;
	Tuplestorestate *chunks; /* NULL until rows are announced */
} Receiver;

static bool
is_name_taken(TupleDesc descriptor, int column)
{
	for (int earlier = 0; earlier < column; earlier++)
	{
		if (strcmp(NameStr(TupleDescAttr(descriptor, earlier)->attname),
				   NameStr(TupleDescAttr(descriptor, column)->attname)) == 0)
			return true;
	}
	return false;
}

/* An object would keep only one of two columns with the same name. */
static TupleDesc
with_distinct_names(TupleDesc columns)
{
	TupleDesc descriptor = CreateTupleDescCopy(columns);

	for (int column = 0; column < descriptor->natts; column++)
	{
		const char *given = NameStr(TupleDescAttr(columns, column)->attname);
		int length = pg_mbcliplen(given, (int) strlen(given), NAMEDATALEN - sizeof("_9999"));

		for (int number = column + 1; is_name_taken(descriptor, column); number++)
			snprintf(NameStr(TupleDescAttr(descriptor, column)->attname), NAMEDATALEN, "%.*s_%d",
					 length, given, number);
	}
	descriptor->tdtypeid = RECORDOID;
	descriptor->tdtypmod = -1;
	return descriptor;
}

static void
start_chunk(Receiver *self)
{
	resetStringInfo(&self->chunk);
	appendStringInfoSpaces(&self->chunk, VARHDRSZ);
}

static void
end_chunk(Receiver *self)
{
	SET_VARSIZE(self->chunk.data, self->chunk.len);
	if (self->chunk.len > VARHDRSZ)
		tuplestore_putvalues(self->chunks, self->chunk_type,
							 &(Datum){PointerGetDatum(self->chunk.data)}, &(bool){false});
	start_chunk(self);
}

static void
start_receiving(DestReceiver *receiver, int operation, TupleDesc columns)
{
	Receiver *self = (Receiver *) receiver;
	MemoryContext caller = MemoryContextSwitchTo(self->context);
	ResourceOwner owner = CurrentResourceOwner;

	self->row_type = BlessTupleDesc(with_distinct_names(columns));
	fmgr_info(F_TO_JSONB, &self->to_jsonb);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID,
											 list_make1(makeNullConst(RECORDOID, -1, InvalidOid)),
											 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
					   &self->to_jsonb);
	initStringInfo(&self->chunk);
	start_chunk(self);
	self->chunk_type = CreateTemplateTupleDesc(1);
	TupleDescInitEntry(self->chunk_type, 1, NULL, BYTEAOID, -1, 0);

	/* The portal's owner would close the file too early. */
	CurrentResourceOwner = TopTransactionResourceOwner;
	self->chunks = tuplestore_begin_heap(false, false, work_mem);
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(caller);
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	Receiver *self = (Receiver *) receiver;
	MemoryContext caller = MemoryContextSwitchTo(self->row_context);
	bool lacks_snapshot = !ActiveSnapshotSet();
	Pointer value;

	/* A utility statement's rows come without one, and a cast to json may need it. */
	if (lacks_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
	slot_getallattrs(slot);
	value = DatumGetPointer(FunctionCall1(
		&self->to_jsonb,
		HeapTupleGetDatum(heap_form_tuple(self->row_type, slot->tts_values, slot->tts_isnull))));
	if (lacks_snapshot)
		PopActiveSnapshot();

	appendBinaryStringInfo(&self->chunk, value, (int) VARSIZE(value));
	appendStringInfoSpaces(&self->chunk, (int) INTALIGN(self->chunk.len) - self->chunk.len);
	if (self->chunk.len >= CHUNK_BYTES)
		end_chunk(self);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(self->row_context);
	return true;
}

static void
do_nothing(DestReceiver *receiver)
{
}

DestReceiver *
flake_result_receiver(void)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake result", ALLOCSET_DEFAULT_SIZES);
	Receiver *self = MemoryContextAllocZero(context, sizeof(Receiver));

	self->base =
		(DestReceiver){receive_row, start_receiving, do_nothing, do_nothing, DestTuplestore};
	self->context = context;
	self->row_context = AllocSetContextCreate(context, "flake result row", ALLOCSET_DEFAULT_SIZES);
	return &self->base;
}

static void
store_chunks(Receiver *self, uint64 statement_id)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(self->chunk_type, &TTSOpsMinimalTuple);
	bool nulls[COLUMNS] = {0};
	Datum values[COLUMNS] = {[STATEMENT_ID - 1] = UInt64GetDatum(statement_id)};

	end_chunk(self);
	for (int64 chunk = 0; tuplestore_gettupleslot(self->chunks, true, false, slot); chunk++)
	{
		CHECK_FOR_INTERRUPTS();
		values[CHUNK - 1] = Int64GetDatum(chunk);
		values[STORED_AT - 1] = TimestampTzGetDatum(flake_service_now());
		values[ROWS - 1] = slot_getattr(slot, 1, &nulls[ROWS - 1]);
		flake_own_insert(TABLE, values, nulls);
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(self->chunks);
}

void
flake_result_store(DestReceiver *receiver, uint64 statement_id)
{
	Receiver *self = (Receiver *) receiver;

	if (self->chunks != NULL)
		store_chunks(self, statement_id);
	MemoryContextDelete(self->context);
}

static void
load_chunk(Datum stored, Tuplestorestate *rows, TupleDesc descriptor)
{
	bytea *chunk = DatumGetByteaPCopy(stored);
	const char *end = (char *) chunk + VARSIZE(chunk);

	for (const char *value = VARDATA(chunk); value < end; value += INTALIGN(VARSIZE(value)))
	{
		if (end - value < VARHDRSZ || VARATT_IS_EXTENDED(value) || VARSIZE(value) <= VARHDRSZ ||
			VARSIZE(value) > (Size) (end - value))
			ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
							errmsg("the stored result of the statement is damaged"),
							errhint("Submit the query again.")));
		tuplestore_putvalues(rows, descriptor, &(Datum){PointerGetDatum(value)}, &(bool){false});
	}
	pfree(chunk);
}

void
flake_result_load(uint64 statement_id, Tuplestorestate *rows, TupleDesc descriptor)
{
	FlakeOwnScan scan;

	flake_own_scan_begin_by_id(&scan, GetLatestSnapshot(), TABLE, TABLE "_index", AccessShareLock,
							   statement_id);
	while (flake_own_scan_next(&scan))
		load_chunk(flake_own_scan_value(&scan, ROWS, NULL), rows, descriptor);
	flake_own_scan_end(&scan);
}

TimestampTz
flake_result_purge(TimestampTz limit, int most)
{
	return flake_own_purge(TABLE, TABLE "_time_index", STORED_AT, limit, most);
}
