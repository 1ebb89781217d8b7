/*
 * A task's schedule: a cron line in a time zone, or an interval.
 */
#ifndef FLAKE_SCHEDULE_H
#define FLAKE_SCHEDULE_H

#include "src/service/task/cron.h"

#define FLAKE_SCHEDULE_HINT                                                                        \
	"A schedule is a cron line (minute, hour, day of the month, month, day of the week) or an "    \
	"interval such as '5 minutes'. A time zone is a name from pg_timezone_names."

typedef struct FlakeSchedule
{
	int64 period; /* in microseconds, or 0 for a cron line */
	FlakeCron cron;
	const pg_tz *zone;
} FlakeSchedule;

/* Returns what is wrong, or NULL. Without a text it checks only the zone. */
extern const char *flake_schedule_parse(const char *text, const char *zone_name,
										FlakeSchedule *schedule);

/* The first tick later than "now", or DT_NOEND. An interval keeps in step with "earlier". */
extern TimestampTz flake_schedule_next(const FlakeSchedule *schedule, TimestampTz earlier,
									   TimestampTz now);

/* With months of 30 days. It cannot overflow. */
extern double flake_interval_seconds(const Interval *interval);

#endif
