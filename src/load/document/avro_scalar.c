/*
 * Avro's primitive and logical types.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "common/int.h"
#include "common/shortest_dec.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/json.h"
#include "utils/uuid.h"

#include "src/base/decimal.h"
#include "src/base/spellings.h"
#include "src/load/document/avro_scalar.h"
#include "src/load/document/document.h"
#include "src/load/text/input.h"

#define EPOCH_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)

/* Enough for NUMERIC_MAX_PRECISION digits and a sign. */
#define DECIMAL_BYTES 416

FlakeAvroScalar
flake_avro_read_scalar(FlakeAvroCursor *cursor, const FlakeAvroType *type)
{
	FlakeAvroScalar value = {.bytes = flake_empty_string};
	float4 narrow;

	switch (type->kind)
	{
		case FLAKE_AVRO_BOOLEAN:
			value.number = (uint8) *flake_avro_fixed(cursor, 1).data;
			if (value.number > 1)
				flake_avro_damaged("a boolean is neither 0 nor 1");
			break;
		case FLAKE_AVRO_INT:
		case FLAKE_AVRO_LONG:
			value.number = flake_avro_long(cursor);
			if (type->kind == FLAKE_AVRO_INT && value.number != (int32) value.number)
				flake_avro_damaged("an int has more than 32 bits");
			break;
		case FLAKE_AVRO_FLOAT:
			memcpy(&narrow, flake_avro_fixed(cursor, sizeof(narrow)).data, sizeof(narrow));
			value.real = narrow;
			break;
		case FLAKE_AVRO_DOUBLE:
			memcpy(&value.real, flake_avro_fixed(cursor, sizeof(double)).data, sizeof(double));
			break;
		case FLAKE_AVRO_BYTES:
		case FLAKE_AVRO_STRING:
			value.bytes = flake_avro_bytes(cursor);
			break;
		case FLAKE_AVRO_FIXED:
			value.bytes = flake_avro_fixed(cursor, type->size);
			break;
		case FLAKE_AVRO_ENUM:
			value.bytes = type->names[flake_avro_index(cursor, type->count)];
			break;
		default:
			break;
	}
	return value;
}

/* Decimals */

/* Big-endian two's complement of any length, by long division. */
static char *
spell_integer(FlakeString bytes)
{
	bool is_negative = (int8) bytes.data[0] < 0;
	uint8 magnitude[DECIMAL_BYTES];
	char *text = (char *) palloc0(3 * bytes.length + 2) + 3 * bytes.length + 1;
	int carry = is_negative;

	for (int index = (int) bytes.length - 1; index >= 0; index--)
	{
		carry += (uint8) (is_negative ? ~bytes.data[index] : bytes.data[index]);
		magnitude[index] = (uint8) carry;
		carry >>= BITS_PER_BYTE;
	}
	for (uint32 first = 0; first < bytes.length;)
	{
		int remainder = 0;

		for (uint32 index = first; index < bytes.length; index++)
		{
			remainder = remainder << BITS_PER_BYTE | magnitude[index];
			magnitude[index] = remainder / 10;
			remainder %= 10;
		}
		*--text = (char) ('0' + remainder);
		while (first < bytes.length && magnitude[first] == 0)
			first++;
	}
	if (is_negative)
		*--text = '-';
	return text;
}

/* NULL if it has more digits than its type allows. */
static Numeric
read_decimal(const FlakeAvroType *type, FlakeString bytes)
{
	const char *integer;

	while (bytes.length > 1 && (int8) bytes.data[0] == (int8) bytes.data[1] >> 7)
		bytes = (FlakeString){bytes.data + 1, bytes.length - 1};
	if (bytes.length < sizeof(int64) && type->scale <= FLAKE_MAX_SCALE)
	{
		int64 value = bytes.length > 0 && (int8) bytes.data[0] < 0 ? -1 : 0;

		for (uint32 index = 0; index < bytes.length; index++)
			value = value * 256 + (uint8) bytes.data[index];
		if (Max(value, -value) >= flake_powers_of_ten[Min(type->precision, FLAKE_MAX_SCALE)])
			return NULL;
		return flake_scaled_numeric(value, type->scale);
	}
	if (bytes.length > DECIMAL_BYTES)
		return NULL;
	integer = bytes.length > 0 ? spell_integer(bytes) : "0";
	if (strlen(integer + (*integer == '-')) > (Size) type->precision)
		return NULL;
	return flake_json_numeric(psprintf("%se-%d", integer, type->scale));
}

/* Dates and times */

static bool
to_microseconds(const FlakeAvroType *type, FlakeAvroNanos nanos, int64 *value)
{
	int64 divisor = type->per_second / USECS_PER_SEC;
	int64 rest;

	if (divisor == 0)
		return !pg_mul_s64_overflow(*value, USECS_PER_SEC / type->per_second, value);
	rest = *value % divisor;
	*value = *value / divisor - (rest < 0);
	rest += rest < 0 ? divisor : 0;
	*value += nanos == FLAKE_AVRO_ROUND_NANOS && 2 * rest >= divisor;
	return true;
}

static bool
read_duration(FlakeString *bytes)
{
	uint32 months = flake_load32(bytes->data);
	uint32 days = flake_load32(bytes->data + sizeof(uint32));
	Interval *interval = palloc(sizeof(Interval));

	*interval = (Interval){.time = (int64) flake_load32(bytes->data + 2 * sizeof(uint32)) * 1000,
						   .day = (int32) days,
						   .month = (int32) months};
	*bytes = (FlakeString){(const char *) interval, sizeof(Interval)};
	return months <= PG_INT32_MAX && days <= PG_INT32_MAX;
}

static bool
convert_time(const FlakeAvroType *type, FlakeAvroNanos nanos, FlakeAvroScalar *value)
{
	int64 *number = &value->number;

	if (type->sql_type == INTERVALOID)
		return read_duration(&value->bytes);
	if (type->sql_type == DATEOID)
	{
		*number -= EPOCH_DAYS;
		return IS_VALID_DATE(*number);
	}
	if (!to_microseconds(type, nanos, number))
		return false;
	if (type->sql_type == TIMEOID)
		return *number >= 0 && *number <= USECS_PER_DAY;
	return !pg_sub_s64_overflow(*number, EPOCH_DAYS * USECS_PER_DAY, number) &&
		   IS_VALID_TIMESTAMP(*number);
}

static bool
fail(FlakeBadRecord *fault, int sqlstate, const char *message, const char *hint)
{
	*fault = (FlakeBadRecord){.field = -1, .sqlstate = sqlstate, .message = message, .hint = hint};
	return false;
}

bool
flake_avro_convert(const FlakeAvroType *type, FlakeAvroScalar *value, FlakeAvroNanos nanos,
				   FlakeBadRecord *fault, FlakeArena *arena)
{
	FlakeTextFault bad_text;
	Numeric numeric;

	switch (type->sql_type)
	{
		case TEXTOID:
			return type->kind != FLAKE_AVRO_STRING ||
				   flake_check_text(&value->bytes, arena, &bad_text) ||
				   fail(fault, bad_text.sqlstate, bad_text.message, NULL);
		case UUIDOID:
			return type->kind == FLAKE_AVRO_FIXED ||
				   flake_parse_uuid(value->bytes, &value->bytes, arena) ||
				   fail(fault, ERRCODE_INVALID_TEXT_REPRESENTATION, "a uuid is not valid", NULL);
		case NUMERICOID:
			numeric = read_decimal(type, value->bytes);
			if (numeric == NULL)
				return fail(fault, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
							psprintf("a decimal has more than %d digits",
									 Min(type->precision, NUMERIC_MAX_PRECISION)),
							NULL);
			value->bytes = (FlakeString){VARDATA(numeric), VARSIZE(numeric) - VARHDRSZ};
			return true;
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case INTERVALOID:
			if (nanos == FLAKE_AVRO_REFUSE_NANOS && type->per_second > USECS_PER_SEC &&
				value->number % (type->per_second / USECS_PER_SEC) != 0)
				return fail(fault, ERRCODE_DATETIME_VALUE_OUT_OF_RANGE,
							"time has nanoseconds, but PostgreSQL keeps only microseconds",
							"Set the option \"nanoseconds\" to \"truncate\" or \"round\".");
			return convert_time(type, nanos, value) ||
				   fail(fault, ERRCODE_DATETIME_VALUE_OUT_OF_RANGE,
						"a date, time or duration is out of range", NULL);
		default:
			return true;
	}
}

/* jsonb */

static JsonbValue
numeric_value(Numeric numeric)
{
	return (JsonbValue){.type = jbvNumeric, .val.numeric = numeric};
}

static JsonbValue
float_value(double value, bool is_narrow)
{
	if (isnan(value))
		return flake_jsonb_text("NaN");
	if (isinf(value))
		return flake_jsonb_text(value > 0 ? "Infinity" : "-Infinity");
	return numeric_value(flake_json_numeric(is_narrow ? float_to_shortest_decimal((float) value)
													  : double_to_shortest_decimal(value)));
}

static JsonbValue
bytea_value(FlakeString bytes)
{
	char *text = palloc(strlen("\\x") + (Size) bytes.length * 2);

	text[0] = '\\';
	text[1] = 'x';
	return flake_jsonb_string(
		(FlakeString){text, 2 + hex_encode(bytes.data, bytes.length, text + 2)});
}

/* In ISO 8601, which reads the same under any IntervalStyle. */
static JsonbValue
duration_value(const Interval *interval)
{
	char *text = palloc(MAXDATELEN + 1);
	struct pg_itm parts;

	interval2itm(*interval, &parts);
	EncodeInterval(&parts, INTSTYLE_ISO_8601, text);
	return flake_jsonb_text(text);
}

JsonbValue
flake_avro_jsonb(const FlakeAvroType *type, FlakeAvroScalar value)
{
	const int utc = 0;

	switch (type->sql_type)
	{
		case BOOLOID:
			return (JsonbValue){.type = jbvBool, .val.boolean = value.number != 0};
		case INT4OID:
		case INT8OID:
			return numeric_value(int64_to_numeric(value.number));
		case FLOAT4OID:
		case FLOAT8OID:
			return float_value(value.real, type->sql_type == FLOAT4OID);
		case NUMERICOID:
			return numeric_value(
				(Numeric) cstring_to_text_with_len(value.bytes.data, (int) value.bytes.length));
		case BYTEAOID:
			return bytea_value(value.bytes);
		case UUIDOID:
			return flake_jsonb_text(
				DatumGetCString(DirectFunctionCall1(uuid_out, PointerGetDatum(value.bytes.data))));
		case INTERVALOID:
			return duration_value((const Interval *) value.bytes.data);
		case TEXTOID:
			return type->kind == FLAKE_AVRO_NULL ? (JsonbValue){.type = jbvNull}
												 : flake_jsonb_string(value.bytes);
		default:
			return flake_jsonb_text(
				JsonEncodeDateTime(NULL, Int64GetDatum(value.number), type->sql_type, &utc));
	}
}
