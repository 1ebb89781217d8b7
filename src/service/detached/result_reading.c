/*
 * Returning the rows of a stored result.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/snapmgr.h"

#include "src/base/tables.h"
#include "src/service/detached/result.h"
#include "src/service/detached/result_table.h"
#include "src/store/crypt/function_rows.h"
#include "src/store/crypt/notes.h"
#include "src/store/overflow/overflow.h"

/* Of a result in a stage. */
typedef struct Reading
{
	FlakeOverflow *chunks;
	uint64 statement_id;
	int64 number; /* of the next chunk */
	uint64 offset;
	bytea *chunk;
	const char *next;
} Reading;

static void
report_damage(void)
{
	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("the stored result of the statement is damaged"),
					errhint("Submit the query again.")));
}

/* Returns the value at "next", and moves that on. NULL at the chunk's end. */
static const char *
take_value(const bytea *chunk, const char **next)
{
	const char *end = (const char *) chunk + VARSIZE(chunk);
	const char *value = *next;

	if (value >= end)
		return NULL;
	if (end - value < VARHDRSZ || VARATT_IS_EXTENDED(value) || VARSIZE(value) <= VARHDRSZ ||
		VARSIZE(value) > (Size) (end - value))
		report_damage();
	*next += INTALIGN(VARSIZE(value));
	return value;
}

/* In place. */
static void
open_chunk(bytea *chunk, uint64 statement_id, int64 number)
{
	Size length = VARSIZE(chunk) - VARHDRSZ;
	FlakeString plain;

	if (length < sizeof(uint32) || *(const uint32 *) VARDATA(chunk) != 0)
		return;
	plain =
		flake_open_note(statement_id, number,
						(FlakeString){VARDATA(chunk) + sizeof(uint32), length - sizeof(uint32)});
	SET_VARSIZE(chunk, VARHDRSZ + plain.length);
	memcpy(VARDATA(chunk), plain.data, plain.length);
	pfree(unconstify(char *, plain.data));
}

static void
put_values(const bytea *chunk, ReturnSetInfo *result)
{
	const char *next = VARDATA(chunk);

	for (const char *value; (value = take_value(chunk, &next)) != NULL;)
		flake_function_rows_put(result, &(Datum){PointerGetDatum(value)}, &(bool){false});
}

static void
load_chunk(FlakeOwnScan *scan, uint64 statement_id, ReturnSetInfo *result)
{
	bytea *chunk = DatumGetByteaPCopy(flake_own_scan_value(scan, ROWS, NULL));

	open_chunk(chunk, statement_id, DatumGetInt64(flake_own_scan_value(scan, CHUNK, NULL)));
	put_values(chunk, result);
	pfree(chunk);
}

static void
begin_reading(FunctionCallInfo fcinfo, uint64 statement_id, Datum receipt)
{
	FuncCallContext *call = SRF_FIRSTCALL_INIT();
	MemoryContext caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
	Reading *reading = palloc0(sizeof(Reading));

	reading->chunks = flake_overflow_reopen(DatumGetByteaPCopy(receipt));
	reading->statement_id = statement_id;
	call->user_fctx = reading;
	MemoryContextSwitchTo(caller);
}

static void
read_chunk(Reading *reading, MemoryContext context)
{
	uint64 left = flake_overflow_size(reading->chunks) - reading->offset;
	varattrib_4b header = {0};

	flake_overflow_read(reading->chunks, reading->offset, &header, Min(VARHDRSZ, left));
	if (VARSIZE(&header) <= VARHDRSZ || VARSIZE(&header) > left)
		report_damage();
	if (reading->chunk != NULL)
		pfree(reading->chunk);
	reading->chunk = MemoryContextAlloc(context, VARSIZE(&header));
	flake_overflow_read(reading->chunks, reading->offset, reading->chunk, VARSIZE(&header));
	reading->offset += VARSIZE(&header);
	open_chunk(reading->chunk, reading->statement_id, reading->number++);
	reading->next = VARDATA(reading->chunk);
}

Datum
flake_result_next(FunctionCallInfo fcinfo)
{
	FuncCallContext *call = SRF_PERCALL_SETUP();
	Reading *reading = call->user_fctx;
	const char *value = NULL;

	while (reading->chunk == NULL || (value = take_value(reading->chunk, &reading->next)) == NULL)
	{
		if (reading->offset == flake_overflow_size(reading->chunks))
			SRF_RETURN_DONE(call);
		read_chunk(reading, call->multi_call_memory_ctx);
	}
	SRF_RETURN_NEXT(call, PointerGetDatum(DatumGetByteaPCopy(PointerGetDatum(value))));
}

static void
load_staged(Datum receipt, uint64 statement_id, ReturnSetInfo *result)
{
	Reading reading = {flake_overflow_reopen(DatumGetByteaPCopy(receipt)), statement_id};

	while (reading.offset < flake_overflow_size(reading.chunks))
	{
		read_chunk(&reading, CurrentMemoryContext);
		put_values(reading.chunk, result);
	}
}

/* One in a stage comes row by row, since a tuplestore would need the space that was lacking. */
Datum
flake_result_first(FunctionCallInfo fcinfo, uint64 statement_id)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	FlakeOwnScan scan;
	bool has_row;
	bool is_staged;
	bool is_row_by_row;

	flake_own_scan_begin_by_id(&scan, GetLatestSnapshot(), TABLE, TABLE "_index", AccessShareLock,
							   statement_id);
	has_row = flake_own_scan_next(&scan);
	is_staged = has_row && DatumGetInt64(flake_own_scan_value(&scan, CHUNK, NULL)) == STAGED_CHUNK;
	is_row_by_row = is_staged && !flake_function_rows_are_sealed(fcinfo);
	if (is_row_by_row)
		begin_reading(fcinfo, statement_id, flake_own_scan_value(&scan, ROWS, NULL));
	else
		flake_function_rows_begin(fcinfo);
	if (is_staged && !is_row_by_row)
		load_staged(flake_own_scan_value(&scan, ROWS, NULL), statement_id, result);
	for (; has_row && !is_staged; has_row = flake_own_scan_next(&scan))
		load_chunk(&scan, statement_id, result);
	flake_own_scan_end(&scan);
	return is_row_by_row ? flake_result_next(fcinfo) : (Datum) 0;
}
