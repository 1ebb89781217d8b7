/*
 * Conversion between instants and clock readings.
 *
 * Asking PostgreSQL for an offset costs a binary search and a calendar calculation. So time is cut
 * into periods of 25 days, and a direct-mapped cache holds each period's change of offset, if any.
 * Rows need not be in order. The rare period with two changes is left to PostgreSQL.
 */
#include "postgres.h"

#include "utils/datetime.h"

#include "src/scan/kernel/calendar.h"
#include "src/scan/kernel/clock.h"

#define PERIOD_BITS 41
#define CACHED_PERIODS 1024

/* A period's entry holds this far beyond it, so it serves readings as well as instants. */
#define MARGIN_SECONDS (2 * SECS_PER_DAY)

#define UNIX_SECONDS_AT_EPOCH ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

/* Offsets are microseconds east of Greenwich. */
typedef struct Period
{
	int32 number;
	bool simple;  /* if not, the rest is unset */
	int64 change; /* the first instant of the second offset */
	int64 offsets[2];
} Period;

typedef struct OffsetCache
{
	const pg_tz *zone; /* PostgreSQL never frees one */
	Period periods[CACHED_PERIODS];
} OffsetCache;

typedef struct Change
{
	pg_time_t time; /* PG_INT64_MAX if there is none */
	long before;
	long after;
} Change;

/* False also for offsets of a day or more, which PostgreSQL's own search does not allow for. */
static bool
next_change(pg_time_t time, const pg_tz *zone, Change *change)
{
	int before_is_dst;
	int after_is_dst;
	int found = pg_next_dst_boundary(&time, &change->before, &before_is_dst, &change->time,
									 &change->after, &after_is_dst, zone);

	if (found == 0)
	{
		change->time = PG_INT64_MAX;
		change->after = change->before;
	}
	return found >= 0 && labs(change->before) < SECS_PER_DAY && labs(change->after) < SECS_PER_DAY;
}

static bool
has_offset(pg_time_t time, const pg_tz *zone, long offset)
{
	const struct pg_tm *local = pg_localtime(&time, zone);

	return local != NULL && local->tm_gmtoff == offset;
}

static pg_noinline void
load_period(Period *period, int32 number, const pg_tz *zone)
{
	int64 length = INT64CONST(1) << PERIOD_BITS;
	pg_time_t start = number * length / USECS_PER_SEC + UNIX_SECONDS_AT_EPOCH - MARGIN_SECONDS;
	pg_time_t end = start + length / USECS_PER_SEC + 2 * (int64) MARGIN_SECONDS;
	Change first;
	Change second;

	period->number = number;
	period->simple = false;
	if (!next_change(start, zone, &first))
		return;
	if (first.time > end)
		first = (Change){end, first.before, first.before};
	else if (!next_change(first.time, zone, &second) || second.time <= end)
		return;

	/* PostgreSQL converts the two ways by different code, which must agree. */
	period->simple = has_offset(start, zone, first.before) && has_offset(end, zone, first.after);
	period->change = (first.time - UNIX_SECONDS_AT_EPOCH) * USECS_PER_SEC;
	period->offsets[0] = first.before * USECS_PER_SEC;
	period->offsets[1] = first.after * USECS_PER_SEC;
}

static OffsetCache *
offset_cache(FlakeKernelCall *call, const pg_tz *zone)
{
	OffsetCache *cache = call->state;

	if (cache != NULL && cache->zone == zone)
		return cache;
	if (cache == NULL)
		cache = call->state = MemoryContextAlloc(call->context, sizeof(OffsetCache));
	cache->zone = zone;
	for (int slot = 0; slot < CACHED_PERIODS; slot++)
		cache->periods[slot].number = PG_INT32_MIN;
	return cache;
}

static pg_noinline int64
ask_offset(int64 value, pg_tz *zone, bool is_reading)
{
	struct pg_tm fields;
	fsec_t fraction;
	int seconds_west = 0;

	if (timestamp2tm(value, is_reading ? NULL : &seconds_west, &fields, &fraction, NULL, zone) != 0)
		elog(ERROR, "could not split timestamp " INT64_FORMAT, value);
	if (is_reading)
		seconds_west = DetermineTimeZoneOffset(&fields, zone);
	return -seconds_west * USECS_PER_SEC;
}

/*
 * PostgreSQL reads a skipped time with the old offset and a repeated one with the new. Either way,
 * the new offset starts at the first reading that the clocks show under it.
 */
static FLAKE_INLINE int64
find_offset(OffsetCache *cache, int64 value, pg_tz *zone, bool is_reading)
{
	int32 number = (int32) (value >> PERIOD_BITS);
	Period *period = &cache->periods[(uint32) number % CACHED_PERIODS];

	if (unlikely(period->number != number))
		load_period(period, number, zone);
	if (unlikely(!period->simple))
		return ask_offset(value, zone, is_reading);
	return period->offsets[value >= period->change + (is_reading ? period->offsets[1] : 0)];
}

static FLAKE_INLINE const int64 *
convert(FlakeKernelCall *call, const int64 *values, pg_tz *zone, bool is_reading)
{
	int count = call->count;
	long fixed_seconds;
	bool fixed = pg_get_timezone_offset(zone, &fixed_seconds);
	OffsetCache *cache;
	int64 *restrict result;

	if (fixed && fixed_seconds == 0)
		return values;
	cache = fixed ? NULL : offset_cache(call, zone);
	result = flake_arena_array(call->arena, int64, count);
	for (int row = 0; row < count; row++)
	{
		int64 offset = fixed ? fixed_seconds * USECS_PER_SEC
							 : find_offset(cache, values[row], zone, is_reading);

		result[row] = is_reading ? values[row] - offset : values[row] + offset;
	}
	return result;
}

const int64 *
flake_instants_to_clock(FlakeKernelCall *call, const int64 *instants, pg_tz *zone)
{
	return convert(call, instants, zone, false);
}

const int64 *
flake_clock_to_instants(FlakeKernelCall *call, const int64 *readings, pg_tz *zone)
{
	return convert(call, readings, zone, true);
}

static const int64 *
midnights(FlakeKernelCall *call, const int64 *dates)
{
	FlakeOperand values = flake_flat_operand(dates);

	if (!flake_lanes_within(values, call->count, FLAKE_ORDINARY_DAYS) ||
		!flake_operand_scale(&values, USECS_PER_DAY, call->count, call->arena))
		return NULL;
	return values.lanes;
}

const int64 *
flake_session_clock(FlakeKernelCall *call, const int64 *values, FlakeTimeType type)
{
	const int64 *readings;

	if (type == FLAKE_DATE)
		return midnights(call, values);
	if (!flake_timestamps_are_ordinary(values, call->count))
		return NULL;
	if (type == FLAKE_TIMESTAMP)
		return values;
	readings = flake_instants_to_clock(call, values, session_timezone);
	return readings == values || flake_timestamps_are_ordinary(readings, call->count) ? readings
																					  : NULL;
}
