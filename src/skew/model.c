/*
 * Detecting skew, and pacing slices.
 */
#include "postgres.h"

#include "src/skew/model.h"

#define CAUTION_KEPT 0.75

bool
flake_is_skewed(FlakeSkewModel model, const FlakeSkewView *view)
{
	if (model == FLAKE_MODEL_ROW_PERCENTAGE)
		return view->own_rows * view->other_processes > view->other_rows * FLAKE_SKEWED_MULTIPLE;
	return view->longest_idle >= FLAKE_GRACE_PERIOD && view->held_time > view->moving_time;
}

void
flake_pace_note(FlakePace *pace, uint64 units, uint64 time)
{
	double unit_time = (double) Max(time, 1) / (double) units;

	pace->steady = Min(unit_time, pace->latest);
	pace->cautious = Max(unit_time, pace->cautious * CAUTION_KEPT);
	pace->latest = unit_time;
}

uint64
flake_pace_slice(const FlakePace *pace)
{
	return pace->cautious > 0 ? (uint64) Max(FLAKE_SLICE_TIME / pace->cautious, 1) : 1;
}
