/*
 * What EXPLAIN ANALYZE reports.
 */
#include "postgres.h"

#include <time.h>

#include "src/scan/operator/profile.h"

FlakeStep
flake_profile_charge(FlakeProfile *profile, FlakeStep step)
{
	FlakeStep before = profile->step;
	struct timespec clock;
	uint64 now;

	clock_gettime(CLOCK_MONOTONIC, &clock);
	now = (uint64) clock.tv_sec * 1000000000 + clock.tv_nsec;
	profile->counters.nanoseconds[before] += now - profile->since;
	profile->since = now;
	profile->step = step;
	return before;
}

void
flake_counters_add(FlakeCounters *total, const FlakeCounters *more)
{
	for (Size index = 0; index < sizeof(FlakeCounters) / sizeof(uint64); index++)
		((uint64 *) total)[index] += ((const uint64 *) more)[index];
}
