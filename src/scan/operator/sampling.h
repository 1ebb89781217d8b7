/*
 * Timing the operators of a statement that nobody explains. Where they take turns so fast that
 * reading the clock would show, this process reads it only after each tick of a timer. That charges
 * each tick to the operator that it falls into.
 */
#ifndef FLAKE_SAMPLING_H
#define FLAKE_SAMPLING_H

#include "src/scan/operator/profile.h"

/* For the engines that are started from now on. */
extern void flake_sample_times(bool samples);
extern bool flake_samples_times(void);

/* One that "is_exact" ends the sampling. */
extern void flake_clock_start(FlakeClock *clock, bool is_exact);

#endif
