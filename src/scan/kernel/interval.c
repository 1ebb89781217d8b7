/*
 * Comparisons of intervals, and their length in seconds.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "src/scan/kernel/compare.h"

#define EPOCH_UNIT "epoch"
#define SECOND_DECIMALS 6

static inline Interval
interval_at(const FlakeVector *vector, int row)
{
	Interval interval = {0};

	if (!flake_vector_is_null(vector, row))
		memcpy(&interval, vector->strings[row].data, sizeof(interval));
	return interval;
}

/* A month counts 30 days and a day 24 hours. Infinite intervals come out as the extremes. */
static inline int128
span_at(const FlakeVector *vector, int row)
{
	Interval interval = interval_at(vector, row);

	return (int128) ((int64) interval.month * DAYS_PER_MONTH + interval.day) * USECS_PER_DAY +
		   interval.time;
}

static bool
compare_intervals(FlakeKernelCall *call)
{
	int64 *result = flake_result_ints(call);

	for (int row = 0; row < call->count; row++)
	{
		int128 left = span_at(&call->args[0], row);
		int128 right = span_at(&call->args[1], row);

		result[row] = flake_outcome_in(call->variant, left < right, right < left);
	}
	return true;
}

static bool
asks_for_epoch(const FlakeKernelCall *call)
{
	FlakeString unit = call->args[0].strings[0];

	return call->args[0].constant && unit.length == strlen(EPOCH_UNIT) &&
		   pg_strncasecmp(unit.data, EPOCH_UNIT, unit.length) == 0;
}

/* Both are for intervals without months, such as the difference of two timestamps. */

static bool
seconds_as_numeric(FlakeKernelCall *call)
{
	int64 *result = flake_result_ints(call);
	bool accepted = asks_for_epoch(call);

	for (int row = 0; row < call->count && accepted; row++)
	{
		int128 span = span_at(&call->args[1], row);

		result[row] = (int64) span;
		accepted = interval_at(&call->args[1], row).month == 0 && span > PG_INT64_MIN &&
				   span <= PG_INT64_MAX;
	}
	call->result.scale = SECOND_DECIMALS;
	return accepted;
}

static bool
seconds_as_float(FlakeKernelCall *call)
{
	double *result = flake_result_floats(call);
	bool accepted = asks_for_epoch(call);

	for (int row = 0; row < call->count && accepted; row++)
	{
		Interval interval = interval_at(&call->args[1], row);

		result[row] = (double) interval.time / USECS_PER_SEC + (double) SECS_PER_DAY * interval.day;
		accepted = interval.month == 0;
	}
	return accepted;
}

static const FlakeKernelEntry entries[] = {
	FLAKE_COMPARISONS(F_INTERVAL_, , compare_intervals, NULL),
	{F_EXTRACT_TEXT_INTERVAL, seconds_as_numeric},
	{F_DATE_PART_TEXT_INTERVAL, seconds_as_float},
};

const FlakeKernelFamily flake_interval_kernels = {entries, lengthof(entries), NULL};
