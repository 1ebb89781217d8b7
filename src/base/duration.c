/*
 * Intervals as microseconds.
 */
#include "postgres.h"

#include "common/int.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "src/base/duration.h"

/* As in interval_in(). */
#define MOST_TEXT_BYTES 256

bool
flake_interval_duration(const Interval *interval, int64 *duration)
{
	int64 days = (int64) interval->month * DAYS_PER_MONTH + interval->day;

	return !pg_mul_s64_overflow(days, USECS_PER_DAY, duration) &&
		   !pg_add_s64_overflow(*duration, interval->time, duration);
}

/* "fields" gives the unit of a bare number. */
static bool
parse(const char *text, int fields, int64 *duration)
{
	char buffer[MOST_TEXT_BYTES];
	char *words[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	struct pg_itm_in parts = {0};
	Interval interval;
	int count;
	int type;
	int status = ParseDateTime(text, buffer, sizeof(buffer), words, types, MAXDATEFIELDS, &count);

	if (status == 0)
		status = DecodeInterval(words, types, count, fields, &type, &parts);
	if (status == DTERR_BAD_FORMAT)
		status = DecodeISO8601Interval(
			strlcpy(buffer, text, sizeof(buffer)) < sizeof(buffer) ? buffer : "", &type, &parts);
	return status == 0 && type == DTK_DELTA && itmin2interval(&parts, &interval) == 0 &&
		   flake_interval_duration(&interval, duration);
}

bool
flake_parse_duration(const char *text, int64 *duration)
{
	return parse(text, INTERVAL_FULL_RANGE, duration);
}

bool
flake_parse_retention(const char *text, int64 *retention)
{
	return parse(text, INTERVAL_MASK(DAY), retention) && *retention >= 0 &&
		   *retention <= FLAKE_MOST_RETENTION_DAYS * USECS_PER_DAY;
}
