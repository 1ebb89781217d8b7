/*
 * Values as jsonb. They are spelled as by to_jsonb(), in UTC and with all digits of a float.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "common/shortest_dec.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/json.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/load/document/filling.h"
#include "src/load/document/json_parse.h"
#include "src/load/parquet/record.h"

/* An empty list has four bytes, but takes hundreds while it is built. */
#define MEMORY_PER_BYTE 16
#define LEAST_MEMORY ((Size) 1024 * 1024)
#define VALUES_PER_LOOK 256

void
parquet_fail(ParquetRecord *record, FlakeBadRecord fault)
{
	if (!record->is_bad)
		record->fault = fault;
	record->is_bad = true;
}

bool
parquet_admit_bytes(ParquetRecord *record, Size bytes)
{
	record->bytes += bytes;
	if (record->bytes > record->max_bytes && !record->is_bad)
		parquet_fail(record, flake_record_too_large(record->max_bytes));
	return !record->is_bad;
}

/* A few bytes can hold a list so long that even passing over it would take minutes. */
static bool
admit_value(ParquetRecord *record)
{
	CHECK_FOR_INTERRUPTS();
	if (++record->values > 2 * FLAKE_DOCUMENT_VALUES)
		flake_raise_fault(flake_record_too_many_values());
	if (record->values > FLAKE_DOCUMENT_VALUES)
		parquet_fail(record, flake_record_too_many_values());
	if (record->values % VALUES_PER_LOOK == 0 && !record->is_bad &&
		MemoryContextMemAllocated(CurrentMemoryContext, true) >
			LEAST_MEMORY + MEMORY_PER_BYTE * record->max_bytes)
		parquet_fail(record, flake_record_too_large(record->max_bytes));
	return parquet_admit_bytes(record, sizeof(JEntry));
}

void
parquet_begin(ParquetRecord *record, JsonbIteratorToken token)
{
	check_stack_depth();
	if (++record->depth > FLAKE_DOCUMENT_DEPTH)
		parquet_fail(record, flake_record_too_deep());
	if (admit_value(record))
		flake_document_begin(&record->document, token);
}

void
parquet_end(ParquetRecord *record)
{
	record->depth--;
	if (!record->is_bad)
		flake_document_end(&record->document);
}

void
parquet_put_key(ParquetRecord *record, FlakeString key)
{
	if (admit_value(record) && parquet_admit_bytes(record, key.length))
		flake_document_key(&record->document, key);
}

static void
put_scalar(ParquetRecord *record, JsonbValue scalar)
{
	Size bytes = scalar.type == jbvNumeric	? VARSIZE(scalar.val.numeric)
				 : scalar.type == jbvString ? (Size) scalar.val.string.len
											: 0;

	if (admit_value(record) && parquet_admit_bytes(record, bytes))
		flake_document_scalar(&record->document, scalar);
}

void
parquet_put_null(ParquetRecord *record)
{
	put_scalar(record, (JsonbValue){.type = jbvNull});
}

static FlakeString
string_of(const JsonbValue *value)
{
	return (FlakeString){value->val.string.val, value->val.string.len};
}

void
parquet_put_value_as_key(ParquetRecord *record, JsonbValue key)
{
	const char *text;

	if (key.type == jbvNull)
		parquet_fail(record, (FlakeBadRecord){.sqlstate = ERRCODE_NULL_VALUE_NOT_ALLOWED,
											  .message = "key of a map is NULL"});
	if (record->is_bad)
		return;
	text = key.type == jbvString ? NULL : JsonbToCString(NULL, &JsonbValueToJsonb(&key)->root, 32);
	if (text == NULL)
		parquet_put_key(record, string_of(&key));
	else
	{
		/* It comes in a buffer of a kilobyte. */
		parquet_put_key(record,
						flake_string_copy((FlakeString){text, strlen(text)}, record->arena));
		pfree(unconstify(char *, text));
	}
}

static void
put_tree(ParquetRecord *record, const JsonbValue *value)
{
	if (IsAJsonbScalar(value))
	{
		put_scalar(record, *value);
		return;
	}
	parquet_begin(record, value->type == jbvArray ? WJB_BEGIN_ARRAY : WJB_BEGIN_OBJECT);
	for (int index = 0; value->type == jbvArray && index < value->val.array.nElems; index++)
		put_tree(record, &value->val.array.elems[index]);
	for (int index = 0; value->type == jbvObject && index < value->val.object.nPairs; index++)
	{
		parquet_put_key(record, string_of(&value->val.object.pairs[index].key));
		put_tree(record, &value->val.object.pairs[index].value);
	}
	parquet_end(record);
}

static void
put_json(ParquetRecord *record, FlakeString text)
{
	FlakeBadRecord fault;
	const JsonbValue *value = flake_parse_json(text, &fault, record->arena);

	if (value == NULL)
		parquet_fail(record, fault);
	else if (record->document.open != NULL)
		put_tree(record, value);
	else if (parquet_admit_bytes(record, text.length))
		record->document.root = *value;
}

static JsonbValue
number_value(Numeric number)
{
	return (JsonbValue){.type = jbvNumeric, .val.numeric = number};
}

static JsonbValue
float_value(double value, bool is_narrow)
{
	char digits[DOUBLE_SHORTEST_DECIMAL_LEN];

	if (is_narrow)
		float_to_shortest_decimal_buf((float) value, digits);
	else
		double_to_shortest_decimal_buf(value, digits);
	return isfinite(value) ? number_value(flake_json_numeric(digits))
						   : flake_jsonb_text(pstrdup(digits));
}

static JsonbValue
bytes_value(FlakeString bytes, FlakeArena *arena)
{
	char *text = flake_arena_alloc(arena, 2 + 2 * (Size) bytes.length);

	text[0] = '\\';
	text[1] = 'x';
	return flake_jsonb_string(
		(FlakeString){text, 2 + hex_encode(bytes.data, bytes.length, text + 2)});
}

/* These take their value from a copy, which is aligned. */
static JsonbValue
printed_value(Oid type, FlakeString bytes, FlakeArena *arena)
{
	Datum value = PointerGetDatum(flake_string_copy(bytes, arena).data);
	char text[MAXDATELEN + 1];
	struct pg_itm parts;

	if (type == UUIDOID)
		return flake_jsonb_text(DatumGetCString(DirectFunctionCall1(uuid_out, value)));
	if (type == TIMETZOID)
		return flake_jsonb_text(pstrdup(JsonEncodeDateTime(text, value, type, NULL)));
	interval2itm(*DatumGetIntervalP(value), &parts);
	EncodeInterval(&parts, INTSTYLE_POSTGRES, text);
	return flake_jsonb_text(pstrdup(text));
}

static JsonbValue
scalar_value(Oid type, const FlakeVector *vector, int index, FlakeArena *arena)
{
	char text[MAXDATELEN + 1];
	const int utc = 0;

	switch (type)
	{
		case BOOLOID:
			return (JsonbValue){.type = jbvBool, .val.boolean = vector->ints[index]};
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return number_value(flake_scaled_numeric(vector->ints[index], 0));
		case FLOAT4OID:
		case FLOAT8OID:
			return float_value(vector->floats[index], type == FLOAT4OID);
		case NUMERICOID:
			return number_value(
				DatumGetNumeric(flake_vector_datum(&flake_numeric_type, vector, index, arena)));
		case TEXTOID:
			return flake_jsonb_string(flake_string_copy(flake_vector_string(vector, index), arena));
		case BYTEAOID:
			return bytes_value(flake_vector_string(vector, index), arena);
		case UUIDOID:
		case TIMETZOID:
		case INTERVALOID:
			return printed_value(type, flake_vector_string(vector, index), arena);
		default:
			return flake_jsonb_text(
				pstrdup(JsonEncodeDateTime(text, Int64GetDatum(vector->ints[index]), type, &utc)));
	}
}

void
parquet_put_value(ParquetRecord *record, const ParquetType *type, const ParquetConverted *values,
				  int index)
{
	const FlakeVector *vector = &values->vector;
	Size length = vector->kind == FLAKE_BYTES ? flake_vector_string(vector, index).length : 0;

	if (values->faults != NULL && values->faults[index] != NULL)
		parquet_fail(record, *values->faults[index]);

	/* What is too long is not even copied. */
	if (parquet_admit_bytes(record, length))
		record->bytes -= length;
	if (record->is_bad)
		parquet_put_null(record);
	else if (type->oid == JSONBOID)
		put_json(record, flake_vector_string(vector, index));
	else
		put_scalar(record, scalar_value(type->oid, vector, index, record->arena));
}
