/*
 * What EXPLAIN ANALYZE reports.
 */
#include "postgres.h"

#include "src/base/clock.h"
#include "src/scan/operator/profile.h"

FlakeMeter *
flake_clock_charge(FlakeClock *clock, FlakeMeter *meter)
{
	FlakeMeter *before = clock->running;
	uint64 now = flake_now();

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
