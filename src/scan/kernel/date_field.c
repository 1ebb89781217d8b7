/*
 * extract, date_part and date_trunc with a constant unit. The variant is the FlakeTimeType.
 */
#include "postgres.h"

#include "utils/datetime.h"
#include "utils/memutils.h"

#include "src/scan/kernel/calendar.h"
#include "src/scan/kernel/clock.h"
#include "src/scan/kernel/family.h"

#define NO_UNIT (-1)
#define USECS_PER_MSEC 1000
#define MSEC_DECIMALS 3
#define SECOND_DECIMALS 6
#define UNIX_DAYS_AT_EPOCH (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)

#define UNIT_CODES (DTK_ISODOW + 1)
#define FIRST_TABLE_DAY (-36524)
#define TABLE_PAGES 64
#define PAGE_DAYS 1024

/* The DTK_ code of the first argument. Only extraction knows the "special" words, such as dow. */
static int
decode_unit(const FlakeKernelCall *call, bool special)
{
	FlakeString argument = call->args[0].strings[0];
	char name[NAMEDATALEN] = {0};
	int unit;
	int type;

	if (!call->args[0].constant || argument.length >= sizeof(name))
		return NO_UNIT;
	for (uint32 index = 0; index < argument.length; index++)
		name[index] = (char) pg_ascii_tolower(argument.data[index]);
	type = DecodeUnits(0, name, &unit);
	if (type == UNKNOWN_FIELD && special)
		type = DecodeSpecial(0, name, &unit);
	if (type == RESERV)
		return unit == DTK_EPOCH ? unit : NO_UNIT;
	return type == UNITS ? unit : NO_UNIT;
}

/* An ISO week belongs to the year of its Thursday. */
static FLAKE_INLINE int32
calendar_field(int unit, int32 days)
{
	FlakeCivilDate date = flake_civil_date(days);
	int32 weekday = flake_days_since_monday(days);
	int32 thursday = days - weekday + 3;
	uint32 iso_year = flake_civil_date(thursday).year;

	switch (unit)
	{
		case DTK_DAY:
			return (int32) date.day;
		case DTK_MONTH:
			return (int32) date.month;
		case DTK_QUARTER:
			return (int32) ((date.month + 2) / 3);
		case DTK_YEAR:
			return (int32) date.year;
		case DTK_DECADE:
			return (int32) (date.year / 10);
		case DTK_CENTURY:
			return (int32) ((date.year + 99) / 100);
		case DTK_MILLENNIUM:
			return (int32) ((date.year + 999) / 1000);
		case DTK_DOW:
			return weekday == FLAKE_DAYS_PER_WEEK - 1 ? 0 : weekday + 1;
		case DTK_ISODOW:
			return weekday + 1;
		case DTK_DOY:
			return days - flake_month_start(date.year, 1) + 1;
		case DTK_ISOYEAR:
			return (int32) iso_year;
		default:
			Assert(unit == DTK_WEEK);
			return (thursday - flake_month_start(iso_year, 1)) / FLAKE_DAYS_PER_WEEK + 1;
	}
}

/* The first day of the unit that holds a day. */
static FLAKE_INLINE int32
calendar_start(int unit, int32 days)
{
	FlakeCivilDate date = flake_civil_date(days);

	switch (unit)
	{
		case DTK_DAY:
			return days;
		case DTK_WEEK:
			return days - flake_days_since_monday(days);
		case DTK_MONTH:
			return days - (int32) date.day + 1;
		case DTK_QUARTER:
			return flake_month_start(date.year, (date.month - 1) / 3 * 3 + 1);
		case DTK_YEAR:
			return flake_month_start(date.year, 1);
		case DTK_DECADE:
			return flake_month_start(date.year / 10 * 10, 1);
		case DTK_CENTURY:
			return flake_month_start((date.year - 1) / 100 * 100 + 1, 1);
		default:
			Assert(unit == DTK_MILLENNIUM);
			return flake_month_start((date.year - 1) / 1000 * 1000 + 1, 1);
	}
}

static FLAKE_INLINE bool
calendar_loop(int unit, bool truncate, const int64 *days, int count, int64 *restrict result)
{
	for (int row = 0; row < count; row++)
		result[row] = truncate ? calendar_start(unit, (int32) days[row])
							   : calendar_field(unit, (int32) days[row]);
	return true;
}

/* Makes a copy of the loop for each unit, which works out only what that unit needs. */
static FLAKE_INLINE bool
calendar_body(int unit, bool truncate, const int64 *days, int count, int64 *result)
{
	switch (unit)
	{
		case DTK_DAY:
			return calendar_loop(DTK_DAY, truncate, days, count, result);
		case DTK_WEEK:
			return calendar_loop(DTK_WEEK, truncate, days, count, result);
		case DTK_MONTH:
			return calendar_loop(DTK_MONTH, truncate, days, count, result);
		case DTK_QUARTER:
			return calendar_loop(DTK_QUARTER, truncate, days, count, result);
		case DTK_YEAR:
			return calendar_loop(DTK_YEAR, truncate, days, count, result);
		case DTK_DECADE:
			return calendar_loop(DTK_DECADE, truncate, days, count, result);
		case DTK_CENTURY:
			return calendar_loop(DTK_CENTURY, truncate, days, count, result);
		case DTK_MILLENNIUM:
			return calendar_loop(DTK_MILLENNIUM, truncate, days, count, result);
		case DTK_DOW:
			return !truncate && calendar_loop(DTK_DOW, false, days, count, result);
		case DTK_ISODOW:
			return !truncate && calendar_loop(DTK_ISODOW, false, days, count, result);
		case DTK_DOY:
			return !truncate && calendar_loop(DTK_DOY, false, days, count, result);
		case DTK_ISOYEAR:
			return !truncate && calendar_loop(DTK_ISOYEAR, false, days, count, result);
		default:
			return false;
	}
}

FLAKE_DISPATCH(bool, compute_calendar,
			   (int unit, bool truncate, const int64 *days, int count, int64 *result),
			   (unit, truncate, days, count, result),
			   calendar_body(unit, truncate, days, count, result))

/* A unit's results for the days from 1900 to 2079. Only the pages that are needed get filled. */
typedef struct DayTable
{
	uint64 filled_pages;
	int32 results[TABLE_PAGES * PAGE_DAYS];
} DayTable;

static bool
fill_page(DayTable *table, int page, int unit, bool truncate)
{
	int64 days[PAGE_DAYS];
	int64 results[PAGE_DAYS];

	for (int index = 0; index < PAGE_DAYS; index++)
		days[index] = FIRST_TABLE_DAY + page * PAGE_DAYS + index;
	if (!compute_calendar(unit, truncate, days, PAGE_DAYS, results))
		return false;
	for (int index = 0; index < PAGE_DAYS; index++)
		table->results[page * PAGE_DAYS + index] = (int32) results[index];
	table->filled_pages |= UINT64CONST(1) << page;
	return true;
}

/* The table with the pages of these days filled, or NULL if it cannot serve them. */
static FLAKE_INLINE const DayTable *
day_table(int unit, bool truncate, const int64 *days, int count)
{
	static DayTable *tables[2][UNIT_CODES];
	DayTable *table;
	uint64 indexes = 0;
	uint64 pages = 0;

	for (int row = 0; row < count; row++)
	{
		uint64 index = days[row] - FIRST_TABLE_DAY;

		indexes |= index;
		pages |= UINT64CONST(1) << (index / PAGE_DAYS % TABLE_PAGES);
	}
	if (indexes >= lengthof(table->results) || unit < 0 || unit >= UNIT_CODES)
		return NULL;
	table = tables[truncate][unit];
	if (table == NULL)
	{
		table = tables[truncate][unit] = MemoryContextAlloc(TopMemoryContext, sizeof(DayTable));
		table->filled_pages = 0;
	}
	for (pages &= ~table->filled_pages; pages != 0; pages &= pages - 1)
	{
		if (!fill_page(table, __builtin_ctzll(pages), unit, truncate))
			return NULL;
	}
	return table;
}

static FLAKE_INLINE bool
map_calendar(int unit, bool truncate, const int64 *days, int count, int64 *restrict result)
{
	const DayTable *table = day_table(unit, truncate, days, count);

	if (table == NULL)
		return compute_calendar(unit, truncate, days, count, result);
#pragma GCC unroll 4
	for (int row = 0; row < count; row++)
		result[row] = table->results[days[row] - FIRST_TABLE_DAY];
	return true;
}

static const int64 *
days_of(FlakeKernelCall *call, const int64 *readings)
{
	int count = call->count;
	int64 *restrict days = flake_arena_array(call->arena, int64, count);

	for (int row = 0; row < count; row++)
		days[row] = flake_timestamp_day(readings[row]);
	return days;
}

/* The whole "units" since the last whole "period". */
static FLAKE_INLINE bool
clock_field(const int64 *readings, int count, uint64 period, uint64 unit, int64 *restrict result)
{
	for (int row = 0; row < count; row++)
		result[row] = (int64) ((uint64) flake_timestamp_remainder(readings[row], period) / unit);
	return true;
}

/* Days become seconds, and microseconds stay microseconds. */
static bool
extract_epoch(FlakeKernelCall *call, int64 *restrict result)
{
	int count = call->count;
	bool is_date = call->variant == FLAKE_DATE;
	const int64 *values = call->args[1].ints;

	if (!flake_lanes_within(flake_flat_operand(values), count,
							is_date ? FLAKE_ORDINARY_DAYS : FLAKE_ORDINARY_TIMESTAMPS))
		return false;
	for (int row = 0; row < count; row++)
		result[row] = is_date ? (values[row] + UNIX_DAYS_AT_EPOCH) * SECS_PER_DAY
							  : values[row] + UNIX_DAYS_AT_EPOCH * USECS_PER_DAY;
	return true;
}

/* The field as an integer, in microseconds for the units that have a fraction. */
static FLAKE_INLINE bool
extract_body(FlakeKernelCall *call, int unit, int64 *result)
{
	int count = call->count;
	const int64 *values = call->args[1].ints;

	if (unit == DTK_EPOCH)
		return extract_epoch(call, result);
	if (call->variant == FLAKE_DATE)
	{
		if (!flake_lanes_within(flake_flat_operand(values), count, FLAKE_ORDINARY_DAYS))
			return false;
	}
	else
	{
		values = flake_session_clock(call, values, call->variant);
		if (values == NULL)
			return false;
		if (unit == DTK_HOUR)
			return clock_field(values, count, USECS_PER_DAY, USECS_PER_HOUR, result);
		if (unit == DTK_MINUTE)
			return clock_field(values, count, USECS_PER_HOUR, USECS_PER_MINUTE, result);
		if (unit == DTK_SECOND || unit == DTK_MILLISEC || unit == DTK_MICROSEC)
			return clock_field(values, count, USECS_PER_MINUTE, 1, result);
		values = days_of(call, values);
	}
	return map_calendar(unit, false, values, count, result);
}

FLAKE_DISPATCH(bool, extract_field, (FlakeKernelCall * call, int unit, int64 *result),
			   (call, unit, result), extract_body(call, unit, result))

static bool
extract_numeric_body(FlakeKernelCall *call)
{
	int unit = decode_unit(call, true);
	bool in_seconds = unit == DTK_SECOND || (unit == DTK_EPOCH && call->variant != FLAKE_DATE);

	call->result.scale = in_seconds ? SECOND_DECIMALS : unit == DTK_MILLISEC ? MSEC_DECIMALS : 0;
	call->result.display_scales = NULL;
	return extract_field(call, unit, flake_result_ints(call));
}

/* Each step rounds, so these are PostgreSQL's steps. */
static FLAKE_INLINE double
field_as_float(int unit, int64 field)
{
	int64 seconds = field / USECS_PER_SEC;
	double fraction = (double) (field % USECS_PER_SEC);

	if (unit == DTK_SECOND)
		return (double) seconds + fraction / USECS_PER_SEC;
	if (unit == DTK_MILLISEC)
		return (double) (seconds * USECS_PER_MSEC) + fraction / USECS_PER_MSEC;
	return unit == DTK_EPOCH ? (double) field / USECS_PER_SEC : (double) field;
}

static FLAKE_INLINE bool
extract_float_body(FlakeKernelCall *call)
{
	int count = call->count;
	int unit = decode_unit(call, true);
	int64 *fields = flake_arena_array(call->arena, int64, count);
	double *restrict result = flake_result_floats(call);

	if (!extract_field(call, unit, fields))
		return false;
	for (int row = 0; row < count; row++)
		result[row] = field_as_float(unit, fields[row]);
	return true;
}

FLAKE_KERNEL(extract_numeric, extract_numeric_body(call))
FLAKE_KERNEL(extract_float, extract_float_body(call))

/* A unit below a day keeps the value's own offset from UTC. */
static FLAKE_INLINE bool
truncate_clock(FlakeKernelCall *call, const int64 *readings, uint64 unit)
{
	int count = call->count;
	const int64 *values = call->args[1].ints;
	int64 *restrict result = flake_result_ints(call);

	for (int row = 0; row < count; row++)
		result[row] = values[row] - flake_timestamp_remainder(readings[row], unit);
	return true;
}

static FLAKE_INLINE bool
truncate_calendar(FlakeKernelCall *call, const int64 *readings, int unit)
{
	int count = call->count;
	int64 *result = flake_result_ints(call);

	if (!map_calendar(unit, true, days_of(call, readings), count, result))
		return false;
	for (int row = 0; row < count; row++)
		result[row] *= USECS_PER_DAY;
	if (call->variant == FLAKE_TIMESTAMPTZ)
		call->result.ints = flake_clock_to_instants(call, result, session_timezone);
	return true;
}

static FLAKE_INLINE bool
truncate_body(FlakeKernelCall *call)
{
	int unit = decode_unit(call, false);
	const int64 *readings = flake_session_clock(call, call->args[1].ints, call->variant);

	if (readings == NULL)
		return false;
	switch (unit)
	{
		case DTK_MICROSEC:
			return truncate_clock(call, readings, 1);
		case DTK_MILLISEC:
			return truncate_clock(call, readings, USECS_PER_MSEC);
		case DTK_SECOND:
			return truncate_clock(call, readings, USECS_PER_SEC);
		case DTK_MINUTE:
			return truncate_clock(call, readings, USECS_PER_MINUTE);
		case DTK_HOUR:
			return truncate_clock(call, readings, USECS_PER_HOUR);
		default:
			return truncate_calendar(call, readings, unit);
	}
}

FLAKE_KERNEL(truncate_to_unit, truncate_body(call))

static const FlakeKernelEntry entries[] = {
	{F_EXTRACT_TEXT_DATE, extract_numeric, FLAKE_DATE},
	{F_EXTRACT_TEXT_TIMESTAMP, extract_numeric, FLAKE_TIMESTAMP},
	{F_EXTRACT_TEXT_TIMESTAMPTZ, extract_numeric, FLAKE_TIMESTAMPTZ},
	{F_DATE_PART_TEXT_TIMESTAMP, extract_float, FLAKE_TIMESTAMP},
	{F_DATE_PART_TEXT_TIMESTAMPTZ, extract_float, FLAKE_TIMESTAMPTZ},
	{F_DATE_TRUNC_TEXT_TIMESTAMP, truncate_to_unit, FLAKE_TIMESTAMP},
	{F_DATE_TRUNC_TEXT_TIMESTAMPTZ, truncate_to_unit, FLAKE_TIMESTAMPTZ},
};

const FlakeKernelFamily flake_date_field_kernels = {entries, lengthof(entries), NULL};
