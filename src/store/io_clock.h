/*
 * Timing reads and writes, for EXPLAIN (BUFFERS) and the statistics.
 */
#ifndef FLAKE_IO_CLOCK_H
#define FLAKE_IO_CLOCK_H

#include "portability/instr_time.h"
#include "storage/bufmgr.h"

/* Zero unless track_io_timing is on. */
static inline instr_time
flake_io_clock(void)
{
	instr_time now;

	INSTR_TIME_SET_ZERO(now);
	if (track_io_timing)
		INSTR_TIME_SET_CURRENT(now);
	return now;
}

#endif
