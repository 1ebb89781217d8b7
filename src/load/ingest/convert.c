/*
 * A value is taken as it is wherever it fits. Otherwise it goes through its text, as it would in
 * COPY, so 1.5 is no integer and a string that is too long is not cut.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "src/base/attempt.h"
#include "src/base/datum.h"
#include "src/base/local_settings.h"
#include "src/load/ingest/convert.h"
#include "src/load/ingest/fit.h"
#include "src/load/ingest/whole.h"
#include "src/load/text/input.h"

/* One call of a function that may refuse its argument. */
typedef struct Call
{
	Datum (*make)(struct Call *call);
	const FlakeTargetColumn *column;
	FmgrInfo function;
	Oid parameter;
	Datum template;
	FlakeString argument;
	Datum result;
} Call;

static int
rows_of(const FlakeConversion *conversion)
{
	return conversion->source->batch.count;
}

static void
add_fault(const FlakeConversion *conversion, int row, int sqlstate, const char *message,
		  const char *hint)
{
	FlakeSpot spot = flake_source_spot(conversion->source, row, conversion->column->name);

	flake_faults_add(&conversion->source->faults, row,
					 (FlakeFault){spot, sqlstate, message, NULL, hint});
}

static void
make_call(void *argument)
{
	Call *call = argument;

	call->result = call->make(call);
}

static bool
try_call(const FlakeConversion *conversion, Call *call, int row)
{
	FlakeFileSource *source = conversion->source;
	ErrorData *error = NULL;

	*source->spot = flake_source_spot(source, row, conversion->column->name);
	if (conversion->catches_errors)
		error = flake_attempt(make_call, call);
	else
		make_call(call);
	if (error != NULL && flake_error_is_circumstance(error))
		ReThrowError(error);
	if (error != NULL)
		flake_faults_add(&source->faults, row, flake_fault_of_error(error, *source->spot));
	flake_spot_move(source->spot, 0, 0);
	return error == NULL;
}

static FlakeVector
call_for_each(const FlakeConversion *conversion, Call *call, const FlakeVector *arguments)
{
	const FlakeFileSource *source = conversion->source;
	Datum *values = palloc(rows_of(conversion) * sizeof(Datum));
	bool *nulls = memset(palloc(rows_of(conversion)), true, rows_of(conversion));

	for (int row = 0; row < rows_of(conversion); row++)
	{
		CHECK_FOR_INTERRUPTS();
		if (conversion->stops_at_fault && source->faults.by_row[row] != NULL)
			break;
		call->argument = flake_vector_string(arguments, row);
		nulls[row] = flake_vector_is_null(arguments, row) || source->faults.by_row[row] != NULL ||
					 !try_call(conversion, call, row);
		values[row] = call->result;
	}
	return flake_vector_from_datums(&conversion->type, values, nulls, rows_of(conversion),
									source->arena);
}

static Datum
call_input_function(Call *call)
{
	return InputFunctionCall(&call->function, pnstrdup(call->argument.data, call->argument.length),
							 call->parameter, call->column->typmod);
}

/* Checks and pads each entry of a small dictionary once, and not each row. */
static bool
read_dictionary(const FlakeConversion *conversion, FlakeVector *texts)
{
	const FlakeTargetColumn *column = conversion->column;
	const FlakeDictionary *old = texts->dictionary;
	FlakeArena *arena = conversion->source->arena;
	FlakeDictionary *new;
	FlakeMisspelling *faults;
	FlakeVector entries;

	if (old == NULL || old->count == 0 || old->count > (uint32) rows_of(conversion) / 2 ||
		!flake_is_string_type(column->type) ||
		flake_spell_column(conversion->plain, column->type, column->typmod,
						   &(FlakeVector){FLAKE_BYTES, .strings = old->entries}, (int) old->count,
						   &entries, &faults, arena) > 0 ||
		entries.nulls != NULL)
		return false;
	new = flake_arena_alloc(arena, sizeof(FlakeDictionary));
	*new = (FlakeDictionary){flake_dictionary_id(), old->count, entries.strings};
	texts->dictionary = new;
	return true;
}

static FlakeVector
read_texts(const FlakeConversion *conversion, FlakeSpelling *spelling, const FlakeVector *texts)
{
	const FlakeTargetColumn *column = conversion->column;
	FlakeMisspelling *faults;
	FlakeVector values;
	int count;

	if (!flake_spelling_knows(column->type))
	{
		Call call = {call_input_function, column};
		Oid function;

		getTypeInputInfo(column->type, &function, &call.parameter);
		fmgr_info(function, &call.function);
		return call_for_each(conversion, &call, texts);
	}

	/* A survey reads the file. */
	conversion->source->spot->is_reading = true;
	count = flake_spell_column(spelling, column->type, column->typmod, texts, rows_of(conversion),
							   &values, &faults, conversion->source->arena);
	conversion->source->spot->is_reading = false;
	for (int index = 0; index < count; index++)
		add_fault(conversion, faults[index].row, faults[index].sqlstate, faults[index].message,
				  faults[index].hint);
	return values;
}

/* PostgreSQL fills an array or a composite from JSON only as the member of a record. */
static Datum
populate_member(Call *call)
{
	JsonbParseState *state = NULL;
	JsonbValue key = {jbvString, .val.string = {1, "v"}};
	JsonbValue value = {jbvBinary,
						.val.binary = {(int) call->argument.length,
									   memcpy(palloc(call->argument.length), call->argument.data,
											  call->argument.length)}};
	Datum record;
	bool is_null;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	pushJsonbValue(&state, WJB_KEY, &key);
	pushJsonbValue(&state, WJB_VALUE, &value);
	record = FunctionCall2(
		&call->function, call->template,
		JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL))));
	return GetAttributeByNum(DatumGetHeapTupleHeader(record), 1, &is_null);
}

static FlakeVector
populate(const FlakeConversion *conversion, const FlakeVector *documents)
{
	Call call = {populate_member, conversion->column};
	TupleDesc record = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(record, 1, "v", conversion->column->type, conversion->column->typmod, 0);
	call.template =
		HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(record), &(Datum){0}, &(bool){true}));
	flake_prepare_polymorphic(F_JSONB_POPULATE_RECORD, RECORDOID, RECORDOID, &call.function);
	return call_for_each(conversion, &call, documents);
}

/* 5.00 is an integer, although its text is not. */
static FlakeString
keep_text(FlakeString text, bool wants_integer, FlakeArena *arena)
{
	uint32 end = text.length;

	while (wants_integer && end > 0 && text.data[end - 1] == '0')
		end--;
	if (wants_integer && end > 0 && text.data[end - 1] == '.')
		text.length = end - 1;
	return flake_string_copy(text, arena);
}

typedef enum Rendering
{
	ONLY_STRINGS,
	OTHERS_AS_TEXT,
	OTHERS_AS_INTEGER,
	ALL_AS_JSONB
} Rendering;

static FlakeVector
render_members(FlakeFileValues values, Rendering rendering, int count, FlakeArena *arena)
{
	FlakeString *lanes = flake_arena_array(arena, FlakeString, count);
	bool *nulls = flake_arena_array(arena, bool, count);
	StringInfoData text;

	initStringInfo(&text);
	for (int row = 0; row < count; row++)
	{
		const FlakeJson *member = &values.members[row];

		nulls[row] = values.vector.nulls[row] ||
					 (rendering != ALL_AS_JSONB &&
					  (member->type == FLAKE_JSON_STRING) != (rendering == ONLY_STRINGS));
		if (nulls[row])
			lanes[row] = flake_empty_string;
		else if (rendering == ALL_AS_JSONB)
			lanes[row] = flake_json_to_jsonb(*member, arena);
		else if (rendering == ONLY_STRINGS)
			lanes[row] = flake_json_bytes(*member);
		else
		{
			resetStringInfo(&text);
			flake_json_print(*member, &text);
			lanes[row] = keep_text((FlakeString){text.data, text.len},
								   rendering == OTHERS_AS_INTEGER, arena);
		}
	}
	pfree(text.data);
	return (FlakeVector){FLAKE_BYTES, .nulls = memchr(nulls, true, count) != NULL ? nulls : NULL,
						 .strings = lanes};
}

static FlakeFileValues
as_members(FlakeFileValues values, int count, FlakeArena *arena)
{
	FlakeJson *members;
	bool *nulls;

	if (values.members != NULL)
		return values;
	members = flake_arena_array(arena, FlakeJson, count);
	nulls = flake_arena_array(arena, bool, count);
	for (int row = 0; row < count; row++)
	{
		members[row] = flake_vector_is_null(&values.vector, row)
						   ? (FlakeJson){.type = FLAKE_JSON_NULL}
						   : flake_json_root(flake_vector_string(&values.vector, row));
		nulls[row] = members[row].type == FLAKE_JSON_NULL;
	}
	values.members = members;
	values.vector.nulls = nulls;
	return values;
}

FlakeVector
flake_strings_among(FlakeFileValues values, int count, FlakeArena *arena)
{
	if (values.is_given && flake_is_string_type(values.type))
		return values.vector;
	if (values.is_given && values.type == JSONBOID)
		return render_members(as_members(values, count, arena), ONLY_STRINGS, count, arena);
	return flake_vector_constant(&(FlakeType){TEXTOID, -1, FLAKE_BYTES}, 0, true, count, arena);
}

static bool
is_all_null(const FlakeVector *vector, int count)
{
	return vector->nulls != NULL && memchr(vector->nulls, false, count) == NULL;
}

/* In each row, at most one of the two is not NULL. */
static FlakeVector
merge(const FlakeConversion *conversion, FlakeVector first, FlakeVector second)
{
	FlakeArena *arena = conversion->source->arena;
	Datum *values = palloc(rows_of(conversion) * sizeof(Datum));
	bool *nulls = palloc(rows_of(conversion));

	for (int row = 0; row < rows_of(conversion); row++)
	{
		const FlakeVector *vector = flake_vector_is_null(&first, row) ? &second : &first;

		nulls[row] = flake_vector_is_null(vector, row) || conversion->source->faults.by_row[row];
		values[row] = nulls[row] ? 0 : flake_vector_datum(&conversion->type, vector, row, arena);
	}
	return flake_vector_from_datums(&conversion->type, values, nulls, rows_of(conversion), arena);
}

static FlakeVector
convert_members(const FlakeConversion *conversion, FlakeFileValues values)
{
	FlakeArena *arena = conversion->source->arena;
	Oid type = conversion->column->type;
	int count = rows_of(conversion);
	FlakeVector strings;
	FlakeVector others;

	if (type == JSONBOID)
		return render_members(values, ALL_AS_JSONB, count, arena);
	if (type == JSONOID || type_is_array(type) || type_is_rowtype(type))
	{
		others = render_members(values, ALL_AS_JSONB, count, arena);
		return populate(conversion, &others);
	}
	strings = render_members(values, ONLY_STRINGS, count, arena);
	others = render_members(
		values, flake_is_integer_type(type) ? OTHERS_AS_INTEGER : OTHERS_AS_TEXT, count, arena);
	if (is_all_null(&others, count))
		return read_texts(conversion, conversion->spelling, &strings);
	others = read_texts(conversion, conversion->plain, &others);
	if (is_all_null(&strings, count))
		return others;
	return merge(conversion, read_texts(conversion, conversion->spelling, &strings), others);
}

/* Parquet and Avro files often leave it unsaid that their bytes are text. */
static FlakeVector
bytes_as_text(const FlakeConversion *conversion, const FlakeVector *bytes)
{
	FlakeArena *arena = conversion->source->arena;
	FlakeString *texts = flake_arena_array(arena, FlakeString, rows_of(conversion));

	for (int row = 0; row < rows_of(conversion); row++)
	{
		FlakeTextFault fault;

		texts[row] =
			flake_vector_is_null(bytes, row) ? flake_empty_string : flake_vector_string(bytes, row);
		if (flake_check_text(&texts[row], arena, &fault))
			continue;
		add_fault(conversion, row, fault.sqlstate, fault.message, "Load it into a bytea column.");
		texts[row] = flake_empty_string;
	}
	return (FlakeVector){FLAKE_BYTES, .nulls = bytes->nulls, .strings = texts};
}

/* Under settings with which nothing is lost. A timestamptz becomes local time, as in a cast. */
static FlakeVector
print_values(const FlakeConversion *conversion, FlakeFileValues values)
{
	FlakeArena *arena = conversion->source->arena;
	FlakeString *texts = flake_arena_array(arena, FlakeString, rows_of(conversion));
	Oid wanted = conversion->column->type;
	bool is_made_local =
		values.type == TIMESTAMPTZOID && (wanted == TIMESTAMPOID || wanted == DATEOID);
	FlakeType type = flake_type(values.type);
	int level = NewGUCNestLevel();
	FmgrInfo output;
	Oid function;

	if (DateStyle != USE_ISO_DATES)
		flake_set_locally("datestyle", "ISO");
	if (extra_float_digits <= 0)
		flake_set_locally("extra_float_digits", "1");
	getTypeOutputInfo(is_made_local ? TIMESTAMPOID : values.type, &function, &(bool){false});
	fmgr_info(function, &output);
	for (int row = 0; row < rows_of(conversion); row++)
	{
		Datum value;
		const char *text;

		texts[row] = flake_empty_string;
		if (flake_vector_is_null(&values.vector, row))
			continue;
		value = flake_vector_datum(&type, &values.vector, row, arena);
		if (is_made_local)
			value = DirectFunctionCall1(timestamptz_timestamp, value);
		if (values.type == BOOLOID)
			text = DatumGetBool(value) ? "true" : "false";
		else
			text = OutputFunctionCall(&output, value);
		texts[row] =
			keep_text((FlakeString){text, strlen(text)}, flake_is_integer_type(wanted), arena);
	}
	AtEOXact_GUC(true, level);
	return (FlakeVector){FLAKE_BYTES, .nulls = values.vector.nulls, .strings = texts};
}

FlakeVector
flake_convert(const FlakeConversion *conversion, FlakeFileValues values)
{
	FlakeArena *arena = conversion->source->arena;
	FlakeVector texts;

	if (values.members == NULL && flake_fit_vector(&values.vector, values.type, values.typmod,
												   conversion->column, rows_of(conversion), arena))
		return values.vector;
	if (values.type == TEXTOID && read_dictionary(conversion, &values.vector))
		return values.vector;
	if (values.type == JSONBOID)
		return convert_members(conversion, as_members(values, rows_of(conversion), arena));
	if (flake_is_string_type(values.type))
		return read_texts(conversion,
						  values.spelling != NULL ? values.spelling : conversion->spelling,
						  &values.vector);
	if (values.type == BYTEAOID)
		texts = bytes_as_text(conversion, &values.vector);
	else if (conversion->column->type == JSONBOID)
		return flake_values_as_jsonb(values.type, &values.vector, rows_of(conversion), arena);
	else
		texts = print_values(conversion, values);
	return read_texts(conversion,
					  values.type == BYTEAOID ? conversion->spelling : conversion->plain, &texts);
}
