/*
 * The Gregorian calendar in branch-free 32-bit arithmetic, which the compiler vectorizes (Neri and
 * Schneider, "Euclidean affine functions and their application to calendar algorithms", 2023).
 *
 * Days count from 2000-01-01. The functions hold from the year 0 to 250000. Kernels accept only
 * "ordinary" values, in the years 1 to 100000, which leaves them room to move a value.
 */
#ifndef FLAKE_CALENDAR_H
#define FLAKE_CALENDAR_H

#include "datatype/timestamp.h"

#include "src/base/cpu.h"
#include "src/scan/kernel/lanes.h"

#define FLAKE_FIRST_ORDINARY_DAY (-730119)
#define FLAKE_LAST_ORDINARY_DAY 35794130

#define FLAKE_ORDINARY_DAYS ((FlakeBounds){FLAKE_FIRST_ORDINARY_DAY, FLAKE_LAST_ORDINARY_DAY})
#define FLAKE_ORDINARY_TIMESTAMPS                                                                  \
	((FlakeBounds){FLAKE_FIRST_ORDINARY_DAY * USECS_PER_DAY,                                       \
				   FLAKE_LAST_ORDINARY_DAY * USECS_PER_DAY})

#define FLAKE_DAYS_PER_WEEK 7
#define FLAKE_DAYS_PER_4_YEARS 1461
#define FLAKE_DAYS_PER_400_YEARS 146097

/* The arithmetic counts from 1 March of the year -400: unsigned, and with leap days last. */
#define FLAKE_ORIGIN_YEARS 400
#define FLAKE_ORIGIN_DAYS 876522

typedef struct FlakeCivilDate
{
	uint32 year;
	uint32 month; /* from 1 */
	uint32 day;	  /* from 1 */
} FlakeCivilDate;

static FLAKE_INLINE FlakeCivilDate
flake_civil_date(int32 days)
{
	uint32 quarters = 4 * (uint32) (days + FLAKE_ORIGIN_DAYS) + 3;
	uint32 century = quarters / FLAKE_DAYS_PER_400_YEARS;
	uint32 century_quarters = quarters % FLAKE_DAYS_PER_400_YEARS | 3;
	uint32 year = 100 * century + century_quarters / FLAKE_DAYS_PER_4_YEARS;
	uint32 since_march = century_quarters % FLAKE_DAYS_PER_4_YEARS / 4;
	uint32 month_and_day = 2141 * since_march + 197913;
	uint32 month = month_and_day >> 16;
	uint32 next_year = month > MONTHS_PER_YEAR;

	return (FlakeCivilDate){year + next_year - FLAKE_ORIGIN_YEARS,
							month - MONTHS_PER_YEAR * next_year,
							(month_and_day & 0xFFFF) / 2141 + 1};
}

/* The first day of a month. Month 13 is the next year's January. */
static FLAKE_INLINE int32
flake_month_start(uint32 year, uint32 month)
{
	uint32 before_march = month < 3;
	uint32 years = year + FLAKE_ORIGIN_YEARS - before_march;
	uint32 century = years / 100;
	uint32 year_start = FLAKE_DAYS_PER_4_YEARS * years / 4 - century + century / 4;
	uint32 since_march = (979 * (month + MONTHS_PER_YEAR * before_march) - 2919) / 32;

	return (int32) (year_start + since_march) - FLAKE_ORIGIN_DAYS;
}

/* The origin is a Wednesday. */
static FLAKE_INLINE int32
flake_days_since_monday(int32 days)
{
	return (int32) ((uint32) (days + FLAKE_ORIGIN_DAYS + 2) % FLAKE_DAYS_PER_WEEK);
}

/* The microseconds since the last whole "unit", which divides a day. */
static FLAKE_INLINE int64
flake_timestamp_remainder(int64 timestamp, uint64 unit)
{
	return (int64) ((uint64) (timestamp + FLAKE_ORIGIN_DAYS * USECS_PER_DAY) % unit);
}

static FLAKE_INLINE int32
flake_timestamp_day(int64 timestamp)
{
	return (int32) ((uint64) (timestamp + FLAKE_ORIGIN_DAYS * USECS_PER_DAY) / USECS_PER_DAY) -
		   FLAKE_ORIGIN_DAYS;
}

static inline bool
flake_timestamps_are_ordinary(const int64 *timestamps, int count)
{
	return flake_lanes_within(flake_flat_operand(timestamps), count, FLAKE_ORDINARY_TIMESTAMPS);
}

#endif
