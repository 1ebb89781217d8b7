/*
 * Cron lines, and the moments that they name. This reads no catalog and raises no error.
 */
#ifndef FLAKE_CRON_H
#define FLAKE_CRON_H

#include "datatype/timestamp.h"
#include "pgtime.h"

/* Each field is a set, with a bit for each of its values. */
typedef struct FlakeCron
{
	uint64 minutes;
	uint64 hours;
	uint64 days; /* bit 0 is the last of the month */
	uint64 months;
	uint64 weekdays;	   /* bit 0 is Sunday */
	bool takes_either_day; /* both fields of days are restricted */
	bool is_fixed_time;	   /* neither the minute nor the hour begins with an asterisk */
} FlakeCron;

/* Returns what is wrong with the line, or NULL. */
extern const char *flake_cron_parse(const char *line, FlakeCron *cron);

/* The first moment later than "after", or DT_NOEND. */
extern TimestampTz flake_cron_next(const FlakeCron *cron, const pg_tz *zone, TimestampTz after);

#endif
