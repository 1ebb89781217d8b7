/*
 * The functions that return changes: the body of a stream, and flake.changes().
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "src/base/arguments.h"
#include "src/base/compat.h"
#include "src/history/stream/cursor.h"
#include "src/history/stream/definition.h"
#include "src/history/stream/points.h"
#include "src/history/stream/read.h"
#include "src/store/crypt/function_rows.h"

typedef struct Output
{
	ReturnSetInfo *result;
	const FlakeSelection *selection;
	TupleDesc row_type; /* for flake.changes() */
	Datum *values;
	bool *nulls;
} Output;

static Output
begin_output(FunctionCallInfo fcinfo, const FlakeSelection *selection)
{
	Output output = {(ReturnSetInfo *) fcinfo->resultinfo, selection};

	flake_function_rows_begin(fcinfo);
	output.values = palloc0(output.result->setDesc->natts * sizeof(Datum));
	output.nulls =
		memset(palloc(output.result->setDesc->natts), true, output.result->setDesc->natts);
	return output;
}

static void
emit_columns(void *argument, const TupleTableSlot *row, bool is_insert, bool is_update)
{
	const Output *output = argument;
	int count = list_length(output->selection->attributes);
	int position = -1;

	while ((position = bms_next_member(output->selection->wanted, position)) >= 0 &&
		   position < count)
	{
		output->values[position] = row->tts_values[position];
		output->nulls[position] = row->tts_isnull[position];
	}
	flake_set_metadata(output->values + count, output->nulls + count, row, count, is_insert,
					   is_update);
	flake_function_rows_put(output->result, output->values, output->nulls);
}

FLAKE_SQL_FUNCTION(flake_stream_rows);

Datum
flake_stream_rows(PG_FUNCTION_ARGS)
{
	ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("function \"stream_rows\" can only be the body of a stream"),
					errhint("Select from a view that flake.create_stream() has made.")));
}

FLAKE_SQL_FUNCTION(flake_read_stream);

Datum
flake_read_stream(PG_FUNCTION_ARGS)
{
	FlakeStream stream;
	FlakeStreamSource source;
	ArrayType *columns;
	FlakeSelection selection;
	Output output;

	flake_require_internal_call(fcinfo->flinfo->fn_expr);
	stream = flake_require_stream(PG_GETARG_OID(0));
	source = flake_require_source(stream.source_id);
	columns = PG_GETARG_ARRAYTYPE_P(1);
	selection = (FlakeSelection){stream.source_id, stream.attributes};
	output = begin_output(fcinfo, &selection);
	for (int i = 0; i < ArrayGetNItems(ARR_NDIM(columns), ARR_DIMS(columns)); i++)
		selection.wanted =
			bms_add_member(selection.wanted, ((const int16 *) ARR_DATA_PTR(columns))[i]);
	selection.wants_ids = flake_has_row_id(stream.attributes, selection.wanted);
	if (!PG_GETARG_BOOL(2) || flake_stream_deletes(stream.id))
		flake_read_changes(&source, &selection, *flake_stream_window(stream.id), emit_columns,
						   &output);
	return (Datum) 0;
}

static void
emit_whole_row(void *argument, const TupleTableSlot *row, bool is_insert, bool is_update)
{
	const Output *output = argument;
	HeapTuple data = heap_form_tuple(output->row_type, row->tts_values, row->tts_isnull);

	output->values[0] = HeapTupleGetDatum(data);
	output->nulls[0] = false;
	flake_set_metadata(output->values + 1, output->nulls + 1, row, output->row_type->natts,
					   is_insert, is_update);
	flake_function_rows_put(output->result, output->values, output->nulls);
	if (DatumGetPointer(output->values[0]) != (Pointer) data->t_data)
		pfree(DatumGetPointer(output->values[0]));
	heap_freetuple(data);
}

static FlakeSelection
select_whole_row(Oid type)
{
	FlakeSelection selection = {get_typ_typrelid(type), .wants_ids = true};
	Relation relation;

	if (!OidIsValid(selection.source_id) ||
		get_rel_relkind(selection.source_id) == RELKIND_COMPOSITE_TYPE)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("type %s is not that of a table or a view", format_type_be(type)),
						errhint("Name the table as in flake.changes(NULL::t, '-5 min').")));
	relation = relation_open(selection.source_id, AccessShareLock);
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		selection.attributes = lappend_int(selection.attributes, i + 1);
		selection.wanted = bms_add_member(selection.wanted, i);
	}
	relation_close(relation, NoLock);
	return selection;
}

FLAKE_SQL_FUNCTION(flake_changes);

Datum
flake_changes(PG_FUNCTION_ARGS)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	FlakeSelection selection = select_whole_row(type);
	Output output = begin_output(fcinfo, &selection);
	FlakeFinished seen = flake_finished_from_snapshot(GetActiveSnapshot());
	FlakeStreamWindow window = {.period.until.seen = &seen};
	FlakeStreamSource source;

	flake_require_argument(fcinfo, 1, "since");
	flake_require_argument(fcinfo, 3, "append_only");

	/* An error about the points would tell a stranger of the table's history. */
	flake_check_source_query(flake_source_query(&selection, NULL));
	source = flake_require_source(selection.source_id);
	window.period.since = flake_source_instant(&source, FLAKE_GETARG_POINT(1));
	if (!PG_ARGISNULL(2))
		window.period.until = flake_source_instant(&source, FLAKE_GETARG_POINT(2));
	if (!PG_ARGISNULL(2) && window.period.until.stamp < window.period.since.stamp)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("\"until\" is before \"since\""),
				 errhint("Give the earlier point first.")));
	window.period.snapshot = flake_own_snapshot();
	window.is_append_only = PG_GETARG_BOOL(3);
	window.tables = source.tables;
	flake_check_history_reaches(window.period.snapshot, &source, window.period.since);
	output.row_type = lookup_rowtype_tupdesc_copy(type, -1);
	flake_read_changes(&source, &selection, window, emit_whole_row, &output);
	UnregisterSnapshot(window.period.snapshot);
	return (Datum) 0;
}
