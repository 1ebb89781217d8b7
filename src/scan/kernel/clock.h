/*
 * Conversion between instants (timestamptz) and what a zone's clocks show (timestamp).
 */
#ifndef FLAKE_CLOCK_H
#define FLAKE_CLOCK_H

#include "pgtime.h"

#include "src/scan/kernel/kernel.h"

/* What the lanes of an argument count. Many kernels have it as their variant. */
typedef enum FlakeTimeType
{
	FLAKE_DATE,
	FLAKE_TIMESTAMP,
	FLAKE_TIMESTAMPTZ
} FlakeTimeType;

/*
 * These convert the call's "count" values, and keep the zone's offsets in its "state". The first
 * two need values between the years 0 and 250000.
 */
extern const int64 *flake_instants_to_clock(FlakeKernelCall *call, const int64 *instants,
											pg_tz *zone);
extern const int64 *flake_clock_to_instants(FlakeKernelCall *call, const int64 *readings,
											pg_tz *zone);

/* The values as timestamps on the session's clock, or NULL unless all of those are ordinary. */
extern const int64 *flake_session_clock(FlakeKernelCall *call, const int64 *values,
										FlakeTimeType type);

#endif
