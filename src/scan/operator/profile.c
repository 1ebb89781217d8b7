/*
 * What EXPLAIN ANALYZE reports.
 */
#include "postgres.h"

#include <time.h>

#include "src/scan/operator/profile.h"

FlakeMeter *
flake_clock_charge(FlakeClock *clock, FlakeMeter *meter)
{
	FlakeMeter *before = clock->running;
	struct timespec time;
	uint64 now;

	clock_gettime(CLOCK_MONOTONIC, &time);
	now = (uint64) time.tv_sec * 1000000000 + time.tv_nsec;
	if (before != NULL)
		before->nanoseconds += now - clock->since;
	clock->since = now;
	clock->running = meter;
	return before;
}

void
flake_counters_add(FlakeCounters *total, const FlakeCounters *more)
{
	for (Size index = 0; index < sizeof(FlakeCounters) / sizeof(uint64); index++)
		((uint64 *) total)[index] += ((const uint64 *) more)[index];
}
