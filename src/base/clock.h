/*
 * A monotonic clock that all processes share.
 */
#ifndef FLAKE_CLOCK_H
#define FLAKE_CLOCK_H

#include <time.h>

#define FLAKE_MICROSECOND ((uint64) 1000)
#define FLAKE_MILLISECOND (1000 * FLAKE_MICROSECOND)

/* In nanoseconds. */
static inline uint64
flake_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64) now.tv_sec * 1000 * FLAKE_MILLISECOND + (uint64) now.tv_nsec;
}

/* Sleeps until the latch is set, or at most this long, and then serves interrupts. */
extern void flake_nap(int milliseconds);

#endif
