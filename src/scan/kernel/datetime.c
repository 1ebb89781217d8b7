/*
 * Arithmetic on dates and timestamps, and the casts and comparisons between their types.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "src/scan/kernel/calendar.h"
#include "src/scan/kernel/clock.h"
#include "src/scan/kernel/compare.h"

#define VALID_DATES                                                                                \
	((FlakeBounds){DATETIME_MIN_JULIAN - POSTGRES_EPOCH_JDATE,                                     \
				   DATE_END_JULIAN - POSTGRES_EPOCH_JDATE - 1})

/* Longer intervals are declined. So are infinite ones, whose fields are at their extremes. */
#define MAX_INTERVAL_YEARS 100000

static bool
is_finite_date(const FlakeKernelCall *call, int arg)
{
	return flake_lanes_within(flake_operand(&call->args[arg]), call->count, VALID_DATES);
}

static bool
date_arithmetic(FlakeKernelCall *call, FlakeLanesOperation *operation, FlakeBounds bounds)
{
	return is_finite_date(call, 0) &&
		   operation(flake_operand(&call->args[0]), flake_operand(&call->args[1]), call->count,
					 bounds, flake_result_ints(call));
}

FLAKE_KERNEL(add_days, date_arithmetic(call, flake_lanes_add, VALID_DATES))
FLAKE_KERNEL(subtract_days, date_arithmetic(call, flake_lanes_subtract, VALID_DATES))
FLAKE_KERNEL(subtract_dates, is_finite_date(call, 1) && date_arithmetic(call, flake_lanes_subtract,
																		flake_integer_bounds(32)))

typedef struct IntervalLanes
{
	FlakeOperand months;
	FlakeOperand days;
	FlakeOperand microseconds;
} IntervalLanes;

/* Splits an argument into its fields, each times "sign". False if an interval is too long. */
static bool
split_intervals(const FlakeKernelCall *call, int arg, int sign, IntervalLanes *lanes)
{
	const FlakeVector *vector = &call->args[arg];
	int count = vector->constant ? 1 : call->count;
	int64 *months = flake_arena_array(call->arena, int64, count);
	int64 *days = flake_arena_array(call->arena, int64, count);
	int64 *microseconds = flake_arena_array(call->arena, int64, count);

	for (int row = 0; row < count; row++)
	{
		Interval interval = {0};

		if (!flake_vector_is_null(vector, row))
			memcpy(&interval, vector->strings[row].data, sizeof(interval));
		if (flake_magnitude(interval.month) > (uint64) MAX_INTERVAL_YEARS * MONTHS_PER_YEAR ||
			flake_magnitude(interval.day) > (uint64) (MAX_INTERVAL_YEARS * DAYS_PER_YEAR) ||
			interval.time == PG_INT64_MIN)
			return false;
		months[row] = (int64) sign * interval.month;
		days[row] = (int64) sign * interval.day;
		microseconds[row] = sign * interval.time;
	}
	*lanes = (IntervalLanes){
		{months, vector->constant}, {days, vector->constant}, {microseconds, vector->constant}};
	return true;
}

/* A day that the new month lacks becomes its last. False if a result is before the year 1. */
static FLAKE_INLINE bool
move_by_months(FlakeKernelCall *call, const int64 *readings, FlakeOperand months,
			   int64 *restrict result)
{
	int count = call->count;
	int32 *restrict days = flake_arena_array(call->arena, int32, count);
	int32 *restrict distances = flake_arena_array(call->arena, int32, count);
	int32 earliest = PG_INT32_MAX;

	for (int row = 0; row < count; row++)
	{
		days[row] = flake_timestamp_day(readings[row]);
		distances[row] = (int32) flake_operand_at(months, row);
	}
	for (int row = 0; row < count; row++)
	{
		FlakeCivilDate date = flake_civil_date(days[row]);
		int32 target = (int32) (date.year * MONTHS_PER_YEAR + date.month - 1) + distances[row];
		uint32 year = (uint32) target / MONTHS_PER_YEAR;
		uint32 month = (uint32) target % MONTHS_PER_YEAR + 1;
		int32 same_day = flake_month_start(year, month) + (int32) date.day - 1;
		int32 last_day = flake_month_start(year, month + 1) - 1;

		earliest = Min(earliest, target);
		days[row] = Min(same_day, last_day) - days[row];
	}
	if (earliest < MONTHS_PER_YEAR)
		return false;
	for (int row = 0; row < count; row++)
		result[row] = readings[row] + days[row] * USECS_PER_DAY;
	return true;
}

static bool
move_by_days(FlakeKernelCall *call, const int64 *readings, FlakeOperand days, int64 *result)
{
	return flake_operand_scale(&days, USECS_PER_DAY, call->count, call->arena) &&
		   flake_lanes_add(flake_flat_operand(readings), days, call->count,
						   FLAKE_ORDINARY_TIMESTAMPS, result);
}

/*
 * Months and days move the clock, not the instant. A row that does not move must keep its instant,
 * because its reading may be one that the clocks show twice. NULL declines.
 */
static FLAKE_INLINE const int64 *
move_clock(FlakeKernelCall *call, const int64 *values, FlakeOperand distance, bool in_months)
{
	int count = call->count;
	const int64 *readings = values;
	const int64 *instants;
	int64 *moved;

	if (flake_lanes_within(distance, count, (FlakeBounds){0, 0}))
		return values;
	if (call->variant == FLAKE_TIMESTAMPTZ)
		readings = flake_session_clock(call, values, FLAKE_TIMESTAMPTZ);
	moved = flake_arena_array(call->arena, int64, count);
	if (readings == NULL || !(in_months ? move_by_months(call, readings, distance, moved)
										: move_by_days(call, readings, distance, moved)))
		return NULL;
	if (call->variant != FLAKE_TIMESTAMPTZ)
		return moved;
	instants = flake_clock_to_instants(call, moved, session_timezone);
	if (distance.constant)
		return instants;
	for (int row = 0; row < count; row++)
		moved[row] = distance.lanes[row] == 0 ? values[row] : instants[row];
	return moved;
}

static FLAKE_INLINE bool
apply_interval(FlakeKernelCall *call, int sign)
{
	FlakeTimeType type = call->variant == FLAKE_DATE ? FLAKE_DATE : FLAKE_TIMESTAMP;
	const int64 *values = flake_session_clock(call, call->args[0].ints, type);
	IntervalLanes interval;

	if (values == NULL || !split_intervals(call, 1, sign, &interval))
		return false;
	values = move_clock(call, values, interval.months, true);
	if (values != NULL)
		values = move_clock(call, values, interval.days, false);
	return values != NULL &&
		   flake_lanes_add(flake_flat_operand(values), interval.microseconds, call->count,
						   FLAKE_ORDINARY_TIMESTAMPS, flake_result_ints(call));
}

FLAKE_KERNEL(add_interval, apply_interval(call, 1))
FLAKE_KERNEL(subtract_interval, apply_interval(call, -1))

static bool
subtract_timestamps_body(FlakeKernelCall *call)
{
	int count = call->count;
	const int64 *left = call->args[0].ints;
	const int64 *right = call->args[1].ints;
	Interval *intervals = flake_arena_array(call->arena, Interval, count);
	FlakeString *result = flake_result_strings(call);

	if (!flake_timestamps_are_ordinary(left, count) || !flake_timestamps_are_ordinary(right, count))
		return false;
	for (int row = 0; row < count; row++)
	{
		int64 difference = left[row] - right[row];

		intervals[row] = (Interval){.time = difference % USECS_PER_DAY,
									.day = (int32) (difference / USECS_PER_DAY)};
		result[row] = (FlakeString){(const char *) &intervals[row], sizeof(Interval)};
	}
	return true;
}

FLAKE_KERNEL(subtract_timestamps, subtract_timestamps_body(call))

/* date_bin(stride, timestamp, origin), for a constant stride. */
static bool
bin_body(FlakeKernelCall *call)
{
	int count = call->count;
	const int64 *values = call->args[1].ints;
	int64 *distances = flake_arena_array(call->arena, int64, count);
	int64 *result = flake_result_ints(call);
	FlakeBounds any = flake_integer_bounds(64);
	IntervalLanes interval;
	int64 stride;

	if (!call->args[0].constant || !split_intervals(call, 0, 1, &interval) ||
		interval.months.lanes[0] != 0 ||
		__builtin_add_overflow(interval.days.lanes[0] * USECS_PER_DAY,
							   interval.microseconds.lanes[0], &stride) ||
		stride <= 0 || !flake_timestamps_are_ordinary(values, count) ||
		!flake_timestamps_are_ordinary(call->args[2].ints, count) ||
		!flake_lanes_subtract(flake_flat_operand(values), flake_operand(&call->args[2]), count, any,
							  distances) ||
		!flake_lanes_remainder(flake_flat_operand(distances), flake_constant_operand(&stride),
							   count, any, result))
		return false;
	for (int row = 0; row < count; row++)
		distances[row] = result[row] + (result[row] < 0 ? stride : 0);
	return flake_lanes_subtract(flake_flat_operand(values), flake_flat_operand(distances), count,
								FLAKE_ORDINARY_TIMESTAMPS, result);
}

FLAKE_KERNEL(bin, bin_body(call))

/* Dates or timestamps as instants in the session's zone. NULL declines. */
static const int64 *
session_instants(FlakeKernelCall *call, int arg, FlakeTimeType type)
{
	const int64 *readings = flake_session_clock(call, call->args[arg].ints, type);

	return readings ? flake_clock_to_instants(call, readings, session_timezone) : NULL;
}

static bool
accept_lanes(FlakeKernelCall *call, const int64 *lanes)
{
	call->result.ints = lanes;
	return lanes != NULL;
}

static FLAKE_INLINE bool
split_at_midnight(FlakeKernelCall *call, bool keep_day)
{
	int count = call->count;
	const int64 *readings = flake_session_clock(call, call->args[0].ints, call->variant);
	int64 *restrict result = flake_result_ints(call);

	if (readings == NULL)
		return false;
	for (int row = 0; row < count; row++)
		result[row] = keep_day ? flake_timestamp_day(readings[row])
							   : flake_timestamp_remainder(readings[row], USECS_PER_DAY);
	return true;
}

FLAKE_KERNEL(to_date_type, split_at_midnight(call, true))
FLAKE_KERNEL(to_time_type, split_at_midnight(call, false))
FLAKE_KERNEL(to_timestamp_type,
			 accept_lanes(call, flake_session_clock(call, call->args[0].ints, call->variant)))
FLAKE_KERNEL(to_timestamptz_type, accept_lanes(call, session_instants(call, 0, call->variant)))

/*
 * The zone that a constant first argument names, or NULL. PostgreSQL tries a name as an
 * abbreviation first, by rules that depend on its version and on settings, so only names like
 * Europe/Paris are taken, and UTC while it means what it says.
 */
static pg_tz *
named_zone(const FlakeKernelCall *call)
{
	FlakeString argument = call->args[0].strings[0];
	struct
	{
		int32 header;
		char name[TZ_STRLEN_MAX + 1];
	} value = {0};
	pg_tz *zone;

	if (!call->args[0].constant || argument.length > TZ_STRLEN_MAX)
		return NULL;
	SET_VARSIZE(&value, VARHDRSZ + argument.length);
	memcpy(value.name, argument.data, argument.length);
	if (strchr(value.name, '/') == NULL &&
		(pg_strcasecmp(value.name, "UTC") != 0 ||
		 DatumGetTimestamp(DirectFunctionCall2(timestamptz_zone, PointerGetDatum(&value),
											   TimestampTzGetDatum(0))) != 0))
		return NULL;
	zone = pg_tzset(value.name);
	return zone != NULL && pg_tz_acceptable(zone) ? zone : NULL;
}

static bool
at_time_zone_body(FlakeKernelCall *call)
{
	pg_tz *zone = named_zone(call);
	const int64 *values = call->args[1].ints;

	if (zone == NULL || !flake_timestamps_are_ordinary(values, call->count))
		return false;
	call->result.ints = call->variant == FLAKE_TIMESTAMPTZ
							? flake_instants_to_clock(call, values, zone)
							: flake_clock_to_instants(call, values, zone);
	return true;
}

FLAKE_KERNEL(at_time_zone, at_time_zone_body(call))

/* Argument "arg" is of "type" and the other is a timestamptz. */
static bool
compare_as_instants(FlakeKernelCall *call, int arg, FlakeTimeType type)
{
	FlakeVector sides[2] = {call->args[0], call->args[1]};

	sides[arg].ints = session_instants(call, arg, type);
	if (sides[arg].ints == NULL)
		return false;
	flake_compare_integers(call, &sides[0], &sides[1]);
	return true;
}

FLAKE_KERNEL(compare_date_instant, compare_as_instants(call, 0, FLAKE_DATE))
FLAKE_KERNEL(compare_instant_date, compare_as_instants(call, 1, FLAKE_DATE))
FLAKE_KERNEL(compare_reading_instant, compare_as_instants(call, 0, FLAKE_TIMESTAMP))
FLAKE_KERNEL(compare_instant_reading, compare_as_instants(call, 1, FLAKE_TIMESTAMP))

/* Except in a comparison, the variant is the FlakeTimeType of the argument. */
static const FlakeKernelEntry entries[] = {
	{F_DATE_PLI, add_days},
	{F_DATE_MII, subtract_days},
	{F_DATE_MI, subtract_dates},
	{F_DATE_PL_INTERVAL, add_interval, FLAKE_DATE},
	{F_DATE_MI_INTERVAL, subtract_interval, FLAKE_DATE},
	{F_TIMESTAMP_PL_INTERVAL, add_interval, FLAKE_TIMESTAMP},
	{F_TIMESTAMP_MI_INTERVAL, subtract_interval, FLAKE_TIMESTAMP},
	{F_TIMESTAMPTZ_PL_INTERVAL, add_interval, FLAKE_TIMESTAMPTZ},
	{F_TIMESTAMPTZ_MI_INTERVAL, subtract_interval, FLAKE_TIMESTAMPTZ},
	{F_TIMESTAMP_MI, subtract_timestamps},
	{F_TIMESTAMPTZ_MI, subtract_timestamps},
	{F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP, bin},
	{F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ, bin},

	{F_DATE_TIMESTAMP, to_date_type, FLAKE_TIMESTAMP},
	{F_DATE_TIMESTAMPTZ, to_date_type, FLAKE_TIMESTAMPTZ},
	{F_TIME_TIMESTAMP, to_time_type, FLAKE_TIMESTAMP},
	{F_TIME_TIMESTAMPTZ, to_time_type, FLAKE_TIMESTAMPTZ},
	{F_TIMESTAMP_DATE, to_timestamp_type, FLAKE_DATE},
	{F_TIMESTAMP_TIMESTAMPTZ, to_timestamp_type, FLAKE_TIMESTAMPTZ},
	{F_TIMESTAMPTZ_DATE, to_timestamptz_type, FLAKE_DATE},
	{F_TIMESTAMPTZ_TIMESTAMP, to_timestamptz_type, FLAKE_TIMESTAMP},
	{F_TIMEZONE_TEXT_TIMESTAMP, at_time_zone, FLAKE_TIMESTAMP},
	{F_TIMEZONE_TEXT_TIMESTAMPTZ, at_time_zone, FLAKE_TIMESTAMPTZ},

	FLAKE_COMPARISONS(F_DATE_, _TIMESTAMPTZ, compare_date_instant, NULL),
	FLAKE_COMPARISONS(F_TIMESTAMPTZ_, _DATE, compare_instant_date, NULL),
	FLAKE_COMPARISONS(F_TIMESTAMP_, _TIMESTAMPTZ, compare_reading_instant, NULL),
	FLAKE_COMPARISONS(F_TIMESTAMPTZ_, _TIMESTAMP, compare_instant_reading, NULL),
};

const FlakeKernelFamily flake_datetime_kernels = {entries, lengthof(entries), NULL};
