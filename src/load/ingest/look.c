/*
 * The SQL functions that only look at files: list_files, read_files and infer_schema.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "src/base/datum.h"
#include "src/load/file/queue.h"
#include "src/load/ingest/arguments.h"
#include "src/load/ingest/infer.h"
#include "src/load/ingest/whole.h"

typedef struct Reading
{
	FlakeFileSet set;
	List *entries;
	FlakeFileQueue *queue;
	int next_entry;
	FlakeSpot spot;
	FlakeFileSource *source; /* or NULL between files */
	FlakeFieldName *names;
	FlakeVector records;
	int next_row;
} Reading;

FLAKE_SQL_FUNCTION(flake_list_files);

Datum
flake_list_files(PG_FUNCTION_ARGS)
{
	FlakeFileLocation *location =
		flake_location_resolve(flake_required_text(fcinfo, 0, "location"), FLAKE_READ_FILES);
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, flake_location_list(location, flake_optional_text(fcinfo, 1)))
	{
		const FlakeFileEntry *entry = lfirst(cell);
		Datum values[] = {CStringGetTextDatum(entry->name), UInt64GetDatum(entry->size),
						  TimestampTzGetDatum(entry->modified_at)};

		tuplestore_putvalues(result->setResult, result->setDesc, values, (bool[3]){0});
	}
	return (Datum) 0;
}

static void
close_source(Datum argument)
{
	Reading *reading = (Reading *) DatumGetPointer(argument);

	if (reading->source != NULL)
		flake_source_close(reading->source);
	reading->source = NULL;
}

static void
open_next_file(Reading *reading)
{
	MemoryContext caller;

	reading->source = flake_source_open(
		&reading->set, flake_file_queue_take(reading->queue, reading->next_entry++), NULL, 0,
		&reading->spot);
	caller = MemoryContextSwitchTo(reading->source->context);
	reading->names = flake_field_names(reading->source->reader);
	MemoryContextSwitchTo(caller);
}

static bool
read_batch(Reading *reading)
{
	MemoryContext caller;

	while (reading->source == NULL || !flake_source_read(reading->source))
	{
		close_source(PointerGetDatum(reading));
		if (reading->next_entry == list_length(reading->entries))
			return false;
		open_next_file(reading);
	}
	caller = MemoryContextSwitchTo(reading->source->batch_context);
	reading->records = flake_whole_records(reading->source, reading->names);
	reading->next_row = 0;
	MemoryContextSwitchTo(caller);
	return true;
}

static bool
find_record(Reading *reading, MemoryContext lasting)
{
	ErrorContextCallback context = {error_context_stack, flake_spot_context, &reading->spot};
	MemoryContext caller = MemoryContextSwitchTo(lasting);
	bool is_found;

	error_context_stack = &context;
	is_found = (reading->source != NULL && reading->next_row < reading->source->batch.count) ||
			   read_batch(reading);
	if (is_found && reading->source->faults.by_row[reading->next_row] != NULL)
		flake_fault_raise(reading->source->faults.by_row[reading->next_row], &reading->spot);
	error_context_stack = context.previous;
	MemoryContextSwitchTo(caller);
	return is_found;
}

static void
begin_reading(FunctionCallInfo fcinfo)
{
	FuncCallContext *call = SRF_FIRSTCALL_INIT();
	MemoryContext caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
	Reading *reading = palloc0(sizeof(Reading));

	reading->set = flake_file_set_arguments(fcinfo, 0, 3, NULL);
	reading->entries = flake_location_list(reading->set.location, flake_optional_text(fcinfo, 2));
	reading->queue = flake_file_queue_create(reading->set.location, reading->entries);
	get_call_result_type(fcinfo, NULL, &call->tuple_desc);
	BlessTupleDesc(call->tuple_desc);
	call->user_fctx = reading;

	/* For a caller that does not fetch all rows. */
	RegisterExprContextCallback(((ReturnSetInfo *) fcinfo->resultinfo)->econtext, close_source,
								PointerGetDatum(reading));
	MemoryContextSwitchTo(caller);
}

static Datum
take_record(Reading *reading, TupleDesc descriptor)
{
	const FlakeFileSource *source = reading->source;
	int row = reading->next_row++;
	FlakeString record = flake_vector_string(&reading->records, row);
	Datum values[] = {PointerGetDatum(cstring_to_text_with_len(record.data, (int) record.length)),
					  CStringGetTextDatum(source->file->name),
					  UInt64GetDatum(source->batch.first_record + row)};
	bool nulls[lengthof(values)] = {flake_vector_is_null(&reading->records, row)};

	return HeapTupleGetDatum(heap_form_tuple(descriptor, values, nulls));
}

FLAKE_SQL_FUNCTION(flake_read_files);

Datum
flake_read_files(PG_FUNCTION_ARGS)
{
	FuncCallContext *call;

	if (SRF_IS_FIRSTCALL())
		begin_reading(fcinfo);
	call = SRF_PERCALL_SETUP();
	if (find_record(call->user_fctx, call->multi_call_memory_ctx))
		SRF_RETURN_NEXT(call, take_record(call->user_fctx, call->tuple_desc));
	UnregisterExprContextCallback(((ReturnSetInfo *) fcinfo->resultinfo)->econtext, close_source,
								  PointerGetDatum(call->user_fctx));
	SRF_RETURN_DONE(call);
}

FLAKE_SQL_FUNCTION(flake_infer_schema);

Datum
flake_infer_schema(PG_FUNCTION_ARGS)
{
	FlakeFileSet set = flake_file_set_arguments(fcinfo, 0, 2, flake_infer_option_keys);
	FlakeInferredSchema schema = flake_infer_columns(
		&set, flake_location_list(set.location, flake_optional_text(fcinfo, 3)));
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	for (int number = 0; number < schema.count; number++)
	{
		const FlakeInferredColumn *column = &schema.columns[number];
		Datum values[] = {
			CStringGetTextDatum(column->name.data),
			CStringGetTextDatum(format_type_with_typemod(column->type, column->typmod)),
			BoolGetDatum(column->is_nullable)};

		tuplestore_putvalues(result->setResult, result->setDesc, values, (bool[3]){0});
	}
	return (Datum) 0;
}
