/*
 * The type flake.point. An offset or a statement becomes a time only when the point is used.
 */
#include "postgres.h"

#include <ctype.h>

#include "access/xact.h"
#include "common/int.h"
#include "fmgr.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "src/am/past/point.h"
#include "src/base/duration.h"
#include "src/catalog/past.h"

static const char *
skip_spaces(const char *text)
{
	while (isspace((unsigned char) *text))
		text++;
	return text;
}

static bool
parse_statement(const char *text, const char *word, int64 *statement_id)
{
	char *end;

	if (pg_strncasecmp(text, word, strlen(word)) != 0)
		return false;
	text = skip_spaces(text + strlen(word));
	errno = 0;
	*statement_id = strtoi64(text, &end, 10);
	return errno == 0 && end != text && *skip_spaces(end) == '\0';
}

static bool
parse_time(const char *text, TimestampTz *time)
{
	char buffer[MAXDATELEN + MAXDATEFIELDS];
	char *words[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	struct pg_tm parts;
	fsec_t fraction;
	int count;
	int type;
	int zone;

	if (ParseDateTime(text, buffer, sizeof(buffer), words, types, MAXDATEFIELDS, &count) != 0 ||
		flake_decode_date_time(words, types, count, &type, &parts, &fraction, &zone) != 0)
		return false;
	*time = type == DTK_LATE ? DT_NOEND : type == DTK_EARLY ? DT_NOBEGIN : SetEpochTimestamp();
	return type != DTK_DATE || tm2timestamp(&parts, fraction, &zone, time) == 0;
}

bool
flake_parse_point(const char *text, FlakePoint *point)
{
	text = skip_spaces(text);
	if (parse_statement(text, "before", &point->value))
		point->kind = FLAKE_POINT_BEFORE;
	else if (parse_statement(text, "after", &point->value))
		point->kind = FLAKE_POINT_AFTER;
	else if (parse_time(text, &point->value))
		point->kind = FLAKE_POINT_TIME;
	else if (flake_parse_duration(text, &point->value))
		point->kind = FLAKE_POINT_OFFSET;
	else
		return false;
	return true;
}

bool
flake_try_point_time(FlakePoint point, TimestampTz *time)
{
	TimestampTz first;

	if (point.kind == FLAKE_POINT_TIME)
		*time = point.value;
	else if (point.kind == FLAKE_POINT_OFFSET)
	{
		if (pg_add_s64_overflow(GetCurrentTransactionStartTimestamp(), point.value, time) ||
			!IS_VALID_TIMESTAMP(*time))
			*time = point.value < 0 ? DT_NOBEGIN : DT_NOEND;
	}
	else if (point.value <= 0 || !flake_find_statement(point.value, &first, time))
		return false;
	else if (point.kind == FLAKE_POINT_BEFORE)
		*time = first - 1;
	return true;
}

TimestampTz
flake_point_time(FlakePoint point)
{
	TimestampTz time;

	if (!flake_try_point_time(point, &time))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("statement " INT64_FORMAT " is not in the history of any table",
							   point.value),
						errdetail("It has not committed, changed no row, or is past retention."),
						errhint("flake.versions() lists a table's statements.")));
	return time;
}

static Datum
make_point(int64 kind, int64 value)
{
	FlakePoint *point = palloc(sizeof(FlakePoint));

	*point = (FlakePoint){kind, value};
	return PointerGetDatum(point);
}

FLAKE_SQL_FUNCTION(flake_point_in);

Datum
flake_point_in(PG_FUNCTION_ARGS)
{
	FlakePoint point;

	if (!flake_parse_point(PG_GETARG_CSTRING(0), &point))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				 errmsg("invalid input syntax for type flake.point: \"%s\"", PG_GETARG_CSTRING(0)),
				 errhint("Give a time, an offset such as \"-5 min\", or \"before\" or "
						 "\"after\" and a statement id.")));
	return make_point(point.kind, point.value);
}

FLAKE_SQL_FUNCTION(flake_point_out);

Datum
flake_point_out(PG_FUNCTION_ARGS)
{
	FlakePoint point = FLAKE_GETARG_POINT(0);
	uint64 size = point.value < 0 ? -(uint64) point.value : (uint64) point.value;
	char *fraction =
		size % USECS_PER_SEC != 0 ? psprintf(".%06d", (int) (size % USECS_PER_SEC)) : "";

	if (point.kind == FLAKE_POINT_TIME)
		return DirectFunctionCall1(timestamptz_out, TimestampTzGetDatum(point.value));

	if (point.kind == FLAKE_POINT_STREAM)
		PG_RETURN_CSTRING(psprintf(
			"stream %s", DatumGetCString(DirectFunctionCall1(regclassout, (Datum) point.value))));

	/* Under no IntervalStyle or DateStyle can this be read as anything else. */
	if (point.kind == FLAKE_POINT_OFFSET)
		PG_RETURN_CSTRING(psprintf("%s" UINT64_FORMAT "%s seconds", point.value < 0 ? "-" : "+",
								   size / USECS_PER_SEC, fraction));
	PG_RETURN_CSTRING(psprintf("%s " INT64_FORMAT,
							   point.kind == FLAKE_POINT_BEFORE ? "before" : "after", point.value));
}

FLAKE_SQL_FUNCTION(flake_point_send);

Datum
flake_point_send(PG_FUNCTION_ARGS)
{
	FlakePoint point = FLAKE_GETARG_POINT(0);
	StringInfoData bytes;

	pq_begintypsend(&bytes);
	pq_sendbyte(&bytes, (uint8) point.kind);
	pq_sendint64(&bytes, point.value);
	PG_RETURN_BYTEA_P(pq_endtypsend(&bytes));
}

FLAKE_SQL_FUNCTION(flake_point_receive);

Datum
flake_point_receive(PG_FUNCTION_ARGS)
{
	StringInfo bytes = (StringInfo) PG_GETARG_POINTER(0);
	int kind = pq_getmsgbyte(bytes);
	int64 value = pq_getmsgint64(bytes);

	if (kind < FLAKE_POINT_TIME || kind > FLAKE_POINT_AFTER ||
		(kind == FLAKE_POINT_TIME && !TIMESTAMP_NOT_FINITE(value) && !IS_VALID_TIMESTAMP(value)))
		ereport(ERROR, (errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
						errmsg("invalid external value of type flake.point")));
	return make_point(kind, value);
}

FLAKE_SQL_FUNCTION(flake_point_of_time);

Datum
flake_point_of_time(PG_FUNCTION_ARGS)
{
	return make_point(FLAKE_POINT_TIME, PG_GETARG_TIMESTAMPTZ(0));
}

FLAKE_SQL_FUNCTION(flake_point_of_offset);

Datum
flake_point_of_offset(PG_FUNCTION_ARGS)
{
	int64 offset;

	if (!flake_interval_duration(PG_GETARG_INTERVAL_P(0), &offset))
		ereport(ERROR, (errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
						errmsg("interval is out of range for type flake.point")));
	return make_point(FLAKE_POINT_OFFSET, offset);
}

FLAKE_SQL_FUNCTION(flake_point_before);

Datum
flake_point_before(PG_FUNCTION_ARGS)
{
	return make_point(FLAKE_POINT_BEFORE, PG_GETARG_INT64(0));
}

FLAKE_SQL_FUNCTION(flake_point_after);

Datum
flake_point_after(PG_FUNCTION_ARGS)
{
	return make_point(FLAKE_POINT_AFTER, PG_GETARG_INT64(0));
}
