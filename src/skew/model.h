/*
 * The models that tell an edge whether there is skew, and the pace by which it sizes its slices.
 * Both are pure. Times are in nanoseconds.
 */
#ifndef FLAKE_SKEW_MODEL_H
#define FLAKE_SKEW_MODEL_H

#include "src/base/clock.h"
#include "src/base/settings.h"

/* How long a process must have been out of rows before that counts as skew. */
#define FLAKE_GRACE_PERIOD FLAKE_MILLISECOND

/* The multiple of the others' average rows that counts as skew. */
#define FLAKE_SKEWED_MULTIPLE 2

/* What one process sees of an edge. */
typedef struct FlakeSkewView
{
	int other_processes;
	uint64 longest_idle; /* of the others, since one last had rows of its own */
	uint64 own_rows;	 /* that came to the process, less those that it gave away */
	uint64 other_rows;	 /* the same, summed over the others */
	double held_time;	 /* that the batch in hand would take here */
	double moving_time;	 /* that it would take to move it */
} FlakeSkewView;

extern bool flake_is_skewed(FlakeSkewModel model, const FlakeSkewView *view);

/* A slice takes about this long, so that its process soon looks at the board again. */
#define FLAKE_SLICE_TIME (500 * FLAKE_MICROSECOND)

/* The consumer's time for a unit of work: a row, or a match of a join. Starts zeroed. */
typedef struct FlakePace
{
	double latest;
	double cautious; /* rises at once and falls slowly, since cost can come in bursts */
	double steady;	 /* the lower of the last two, since a function's first call compiles it */
} FlakePace;

extern void flake_pace_note(FlakePace *pace, uint64 units, uint64 time);

/* The units in a slice. One, until the pace is known. */
extern uint64 flake_pace_slice(const FlakePace *pace);

#endif
