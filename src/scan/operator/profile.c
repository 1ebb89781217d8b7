/*
 * What EXPLAIN ANALYZE reports.
 */
#include "postgres.h"

#include <signal.h>

#include "utils/timeout.h"

#include "src/base/clock.h"
#include "src/scan/operator/profile.h"
#include "src/scan/operator/sampling.h"

/* Every so many turns, the precise clock is given up if they took less than this each. */
#define REVIEW_TURNS 256
#define SHORT_TURN (2 * FLAKE_MICROSECOND)

#define TICK_MILLISECONDS 4

static struct Sampling
{
	bool is_allowed;
	bool is_coarse;
	int turns;
	uint64 reviewed_at;
	uint64 coarse_now;
	volatile sig_atomic_t is_before_tick; /* so "coarse_now" still holds */
} sampling;

void
flake_sample_times(bool samples)
{
	sampling = (struct Sampling){.is_allowed = samples};
}

bool
flake_samples_times(void)
{
	return sampling.is_allowed;
}

void
flake_clock_start(FlakeClock *clock, bool is_exact)
{
	clock->timed = is_exact || sampling.is_allowed;
	if (is_exact)
		flake_sample_times(false);
}

/* A signal handler. */
static void
tick(void)
{
	sampling.is_before_tick = false;
}

/* The timer fires once, so nobody has to stop it. One that an earlier statement has left will do.
 */
static uint64
coarse_now(void)
{
	static TimeoutId timer = MAX_TIMEOUTS;

	if (sampling.is_before_tick)
		return sampling.coarse_now;
	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, tick);
	sampling.coarse_now = flake_now();
	sampling.is_before_tick = true;
	if (!get_timeout_active(timer))
		enable_timeout_after(timer, TICK_MILLISECONDS);
	return sampling.coarse_now;
}

static uint64
precise_now(void)
{
	uint64 now = flake_now();

	if (sampling.is_allowed && sampling.turns-- == 0)
	{
		sampling.is_coarse = now - sampling.reviewed_at < REVIEW_TURNS * SHORT_TURN;
		sampling.reviewed_at = now;
		sampling.turns = REVIEW_TURNS;
	}
	return now;
}

static pg_noinline FlakeMeter *
charge_time(FlakeClock *clock, FlakeMeter *meter)
{
	FlakeMeter *before = clock->running;
	uint64 now = sampling.is_coarse ? coarse_now() : precise_now();

	if (before != NULL)
		before->nanoseconds += now - clock->since;
	clock->since = now;
	clock->running = meter;
	return before;
}

FlakeMeter *
flake_clock_charge(FlakeClock *clock, FlakeMeter *meter)
{
	FlakeMeter *before = clock->running;

	if (unlikely(!sampling.is_before_tick || clock->since != sampling.coarse_now) &&
		meter != before)
		return charge_time(clock, meter);
	clock->running = meter;
	return before;
}

void
flake_counters_add(FlakeCounters *total, const FlakeCounters *more)
{
	for (Size index = 0; index < sizeof(FlakeCounters) / sizeof(uint64); index++)
		((uint64 *) total)[index] += ((const uint64 *) more)[index];
}
