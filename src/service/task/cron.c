/*
 * A local time is a count of seconds here, as if the wall clock showed UTC.
 */
#include "postgres.h"

#include <ctype.h>

#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "src/service/task/cron.h"

#define FIELDS 5
#define BLANKS " \t\r\n"
#define LAST_DAY 0
#define NEVER PG_INT64_MAX

/* The 29th of February comes back to a day of the week within 40 years. */
#define HORIZON_DAYS (41 * 366)

/* No clock has ever been put back by as much. */
#define LOOK_BACK_SECONDS ((int64) 2 * SECS_PER_DAY)

#define BIT(number) ((uint64) 1 << (number))

typedef struct Field
{
	const char *title;
	int least;
	int most;
	const char *const *names; /* of the values from "least" on */
} Field;

static const char *const month_names[] = {"january",  "february", "march",	"april",	 "may",
										  "june",	  "july",	  "august", "september", "october",
										  "november", "december", NULL};
static const char *const day_names[] = {"sunday",	"monday", "tuesday",  "wednesday",
										"thursday", "friday", "saturday", NULL};

static const Field minute_field = {"minute", 0, 59};
static const Field hour_field = {"hour", 0, 23};
static const Field day_field = {"day of the month", 1, 31};
static const Field month_field = {"month", 1, 12, month_names};
static const Field weekday_field = {"day of the week", 0, 7, day_names};

/* Parsing */

/* These two move past what they have read. They return -1 if there is nothing of the kind. */
static int
read_number(const char **cursor)
{
	int number = -1;

	for (; isdigit((unsigned char) **cursor); (*cursor)++)
		number = Min(Max(number, 0) * 10 + (**cursor - '0'), 1000);
	return number;
}

static int
read_value(const Field *field, const char **cursor)
{
	const char *word = *cursor;
	size_t length = strcspn(word, "-/");

	for (int index = 0; field->names != NULL && field->names[index] != NULL; index++)
	{
		if ((length == 3 || length == strlen(field->names[index])) &&
			pg_strncasecmp(word, field->names[index], length) == 0)
		{
			*cursor += length;
			return field->least + index;
		}
	}
	return read_number(cursor);
}

/* One element of a list. */
static const char *
parse_range(const Field *field, const char *range, uint64 *set)
{
	const char *cursor = range;
	int first = field->least;
	int last = field->most;
	int step = 1;

	if (field == &day_field && pg_strcasecmp(range, "L") == 0)
	{
		*set |= BIT(LAST_DAY);
		return NULL;
	}
	if (*cursor == '*')
		cursor++;
	else
	{
		first = read_value(field, &cursor);
		if (*cursor == '-')
		{
			cursor++;
			last = read_value(field, &cursor);
		}
		else if (*cursor != '/')
			last = first;
		if (field == &weekday_field && first > 0 && last == 0)
			last = 7;
	}
	if (*cursor == '/')
	{
		cursor++;
		step = read_number(&cursor);
	}

	if (*cursor != '\0' || first < 0 || last < 0 || step < 0)
		return psprintf("\"%s\" is not a valid %s", range, field->title);
	if (Min(first, last) < field->least || Max(first, last) > field->most)
		return psprintf("%s \"%s\" is not between %d and %d", field->title, range, field->least,
						field->most);
	if (first > last)
		return psprintf("the range of %s \"%s\" runs backwards", field->title, range);
	if (step < 1 || step > field->most + 1)
		return psprintf("the step of %s \"%s\" is not between 1 and %d", field->title, range,
						field->most + 1);
	for (int value = first; value <= last; value += step)
		*set |= BIT(value);
	return NULL;
}

static const char *
parse_field(const Field *field, const char *list, uint64 *set)
{
	for (;;)
	{
		size_t length = strcspn(list, ",");
		const char *problem = parse_range(field, pnstrdup(list, length), set);

		if (problem != NULL || list[length] == '\0')
			return problem;
		list += length + 1;
	}
}

static const char *
expand_shorthand(const char *line)
{
	static const char *const shorthands[][2] = {
		{"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},	 {"@weekly", "0 0 * * 0"},
		{"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"},
	};

	for (size_t index = 0; index < lengthof(shorthands); index++)
	{
		if (pg_strcasecmp(line, shorthands[index][0]) == 0)
			return shorthands[index][1];
	}
	return line;
}

static int64 next_local_time(const FlakeCron *cron, int64 after);

const char *
flake_cron_parse(const char *line, FlakeCron *cron)
{
	const Field *fields[FIELDS] = {&minute_field, &hour_field, &day_field, &month_field,
								   &weekday_field};
	uint64 *sets[FIELDS] = {&cron->minutes, &cron->hours, &cron->days, &cron->months,
							&cron->weekdays};
	const char *words[FIELDS];
	int count = 0;

	line = expand_shorthand(line);
	for (line += strspn(line, BLANKS); *line != '\0'; line += strspn(line, BLANKS))
	{
		size_t length = strcspn(line, BLANKS);

		if (count < FIELDS)
			words[count] = pnstrdup(line, length);
		count++;
		line += length;
	}
	if (count != FIELDS)
		return psprintf("a cron line has %d fields, not %d", FIELDS, count);

	*cron = (FlakeCron){.is_fixed_time = words[0][0] != '*' && words[1][0] != '*',
						.takes_either_day = words[2][0] != '*' && words[4][0] != '*'};
	for (int index = 0; index < FIELDS; index++)
	{
		const char *problem = parse_field(fields[index], words[index], sets[index]);

		if (problem != NULL)
			return problem;
	}
	if (cron->weekdays & BIT(7))
		cron->weekdays |= BIT(0);
	return next_local_time(cron, 0) == NEVER ? "none of its months has such a day" : NULL;
}

/* Searching */

static int64
divide_down(int64 number, int64 divisor)
{
	return number / divisor - (number % divisor < 0);
}

static bool
matches_day(const FlakeCron *cron, int julian_day)
{
	int year;
	int month;
	int day;
	bool by_date;
	bool by_weekday = (cron->weekdays & BIT(j2day(julian_day))) != 0;

	j2date(julian_day, &year, &month, &day);
	by_date = (cron->days & BIT(day)) != 0 ||
			  ((cron->days & BIT(LAST_DAY)) != 0 && day == day_tab[isleap(year)][month - 1]);
	return (cron->months & BIT(month)) != 0 &&
		   (cron->takes_either_day ? by_date || by_weekday : by_date && by_weekday);
}

static int64
next_local_time(const FlakeCron *cron, int64 after)
{
	const int minutes_per_day = HOURS_PER_DAY * MINS_PER_HOUR;
	int64 first_minute = divide_down(after, SECS_PER_MINUTE) + 1;
	int64 first_day = divide_down(first_minute, minutes_per_day);

	for (int64 day = first_day; day < first_day + HORIZON_DAYS; day++)
	{
		if (!matches_day(cron, (int) (day + UNIX_EPOCH_JDATE)))
			continue;
		for (int64 minute = Max(first_minute - day * minutes_per_day, 0); minute < minutes_per_day;
			 minute++)
		{
			if ((cron->hours & BIT(minute / MINS_PER_HOUR)) != 0 &&
				(cron->minutes & BIT(minute % MINS_PER_HOUR)) != 0)
				return (day * minutes_per_day + minute) * SECS_PER_MINUTE;
		}
	}
	return NEVER;
}

/* Returns the zone's offset at "start", and sets when that next changes. */
static long
offset_from(const pg_tz *zone, pg_time_t start, pg_time_t *end)
{
	long offset = 0;
	long next_offset;
	int is_summer;

	if (pg_next_dst_boundary(&start, &offset, &is_summer, end, &next_offset, &is_summer, zone) != 1)
		*end = NEVER / 2;
	return offset;
}

/*
 * Goes through the periods in which the zone's offset is constant. A fixed time is due when the
 * wall clock first reaches or passes it. Any other line is due whenever the clock shows it.
 */
TimestampTz
flake_cron_next(const FlakeCron *cron, const pg_tz *zone, TimestampTz after)
{
	pg_time_t now = divide_down(after, USECS_PER_SEC) + timestamptz_to_time_t(0);
	pg_time_t horizon = now + (int64) HORIZON_DAYS * SECS_PER_DAY;
	int64 latest_shown = PG_INT64_MIN;
	pg_time_t end;

	for (pg_time_t start = now - LOOK_BACK_SECONDS; start < horizon; start = end)
	{
		long offset = offset_from(zone, start, &end);

		if (now < end)
		{
			int64 passed = cron->is_fixed_time ? latest_shown : start - 1 + offset;
			int64 local = next_local_time(cron, now >= start ? Max(passed, now + offset) : passed);

			if (local == NEVER)
				break;
			if (local - offset < end)
				return time_t_to_timestamptz(Max(local - offset, start));
		}
		latest_shown = Max(latest_shown, end - 1 + offset);
	}
	return DT_NOEND;
}
