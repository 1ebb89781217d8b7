/*
 * Telling the two kinds of schedule apart, and their limits.
 */
#include "postgres.h"

#include <ctype.h>

#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "src/base/compat.h"
#include "src/service/task/schedule.h"

#define MOST_BYTES 1000
#define LEAST_PERIOD_SECONDS 1
#define MOST_PERIOD_DAYS 366

double
flake_interval_seconds(const Interval *interval)
{
	return (double) interval->time / USECS_PER_SEC +
		   ((double) interval->month * DAYS_PER_MONTH + interval->day) * SECS_PER_DAY;
}

/* An interval has a unit or a colon within its first two words, which no cron line has. */
static bool
looks_like_interval(const char *text)
{
	int words = 0;

	if (strpbrk(text, "*@") != NULL)
		return false;
	for (const char *at = text; *at != '\0'; at++)
	{
		words += !isspace((unsigned char) *at) && (at == text || isspace((unsigned char) at[-1]));
		if (words <= 2 && (isalpha((unsigned char) *at) || *at == ':'))
			return true;
	}
	return false;
}

/* As the type's input function does, which before PostgreSQL 16 could only raise an error. */
static bool
decode_interval(const char *text, Interval *interval)
{
	char buffer[MOST_BYTES + MAXDATEFIELDS];
	char *fields[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	struct pg_itm_in parts = {0};
	int count;
	int kind;
	int error = ParseDateTime(text, buffer, sizeof(buffer), fields, types, MAXDATEFIELDS, &count);

	if (error == 0)
		error = DecodeInterval(fields, types, count, INTERVAL_FULL_RANGE, &kind, &parts);
	if (error == DTERR_BAD_FORMAT)
		error = DecodeISO8601Interval(pstrdup(text), &kind, &parts);
	return error == 0 && kind == DTK_DELTA && itmin2interval(&parts, interval) == 0;
}

static const char *
parse_period(const char *text, int64 *period)
{
	Interval interval;

	if (!decode_interval(text, &interval))
		return "it is neither a cron line nor an interval";
	if (interval.month != 0)
		return "months differ in length, so they need a cron line";
	if (interval.day < 0 || interval.time < 0 ||
		flake_interval_seconds(&interval) < LEAST_PERIOD_SECONDS ||
		flake_interval_seconds(&interval) > MOST_PERIOD_DAYS * SECS_PER_DAY)
		return psprintf("an interval must be between %d second and %d days", LEAST_PERIOD_SECONDS,
						MOST_PERIOD_DAYS);
	*period = interval.day * USECS_PER_DAY + interval.time;
	return NULL;
}

/* PostgreSQL would take any word with a number for a POSIX rule, in which "UTC+2" lies west. */
static bool
looks_like_offset(const char *name)
{
	static const char *const zones[] = {"GMT0",	   "GMT+0",	  "GMT-0",	"EST5EDT",
										"CST6CDT", "MST7MDT", "PST8PDT"};

	if (pg_strncasecmp(name, "posix/", 6) == 0)
		name += 6;
	for (size_t index = 0; index < lengthof(zones); index++)
	{
		if (pg_strcasecmp(name, zones[index]) == 0)
			return false;
	}
	return strpbrk(name, "0123456789") != NULL && pg_strncasecmp(name, "Etc/GMT", 7) != 0;
}

static const pg_tz *
find_zone(const char *name)
{
	pg_tz *zone;

	if (name[0] == '\0' || looks_like_offset(name))
		return NULL;
	zone = pg_tzset(name);
	return zone != NULL && pg_tz_acceptable(zone) ? zone : NULL;
}

const char *
flake_schedule_parse(const char *text, const char *zone_name, FlakeSchedule *schedule)
{
	const char *problem;

	*schedule = (FlakeSchedule){0};
	if (strlen(zone_name) > MOST_BYTES || (text != NULL && strlen(text) > MOST_BYTES))
		return psprintf("the schedule or its time zone is longer than %d bytes", MOST_BYTES);
	if ((schedule->zone = find_zone(zone_name)) == NULL)
		return psprintf("time zone \"%s\" is not recognized", zone_name);
	if (text == NULL)
		return NULL;
	problem = looks_like_interval(text) ? parse_period(text, &schedule->period)
										: flake_cron_parse(text, &schedule->cron);
	if (problem == NULL && flake_schedule_next(schedule, 0, 0) == DT_NOEND)
		problem = "the time zone skips all of its times";
	return problem != NULL ? psprintf("invalid schedule \"%s\": %s", text, problem) : NULL;
}

TimestampTz
flake_schedule_next(const FlakeSchedule *schedule, TimestampTz earlier, TimestampTz now)
{
	if (schedule->period == 0)
		return flake_cron_next(&schedule->cron, schedule->zone, now);
	return now + schedule->period - Max(now - earlier, 0) % schedule->period;
}

FLAKE_SQL_FUNCTION(flake_next_tick);

Datum
flake_next_tick(PG_FUNCTION_ARGS)
{
	const TimestampTz year_1 = (date2j(1, 1, 1) - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY;
	const TimestampTz year_10000 = (date2j(10000, 1, 1) - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY;
	TimestampTz after = PG_GETARG_TIMESTAMPTZ(2);
	FlakeSchedule schedule;
	const char *problem = flake_schedule_parse(text_to_cstring(PG_GETARG_TEXT_PP(0)),
											   text_to_cstring(PG_GETARG_TEXT_PP(1)), &schedule);

	if (problem != NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", problem),
						errhint(FLAKE_SCHEDULE_HINT)));
	if (after < year_1 || after >= year_10000)
		ereport(ERROR, (errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
						errmsg("\"after\" must lie in the years from 1 to 9999")));
	PG_RETURN_TIMESTAMPTZ(flake_schedule_next(&schedule, after, after));
}
