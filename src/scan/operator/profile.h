/*
 * What EXPLAIN ANALYZE reports. Each process counts for itself, and the leader adds them up.
 */
#ifndef FLAKE_PROFILE_H
#define FLAKE_PROFILE_H

typedef enum FlakeStep
{
	FLAKE_STEP_SCAN,
	FLAKE_STEP_FILTER,
	FLAKE_STEP_AGGREGATE,
	FLAKE_STEP_HAVING,
	FLAKE_STEP_PROJECT,
	FLAKE_STEP_TOP_N,
	FLAKE_STEP_OUTPUT,
	FLAKE_STEP_SORT,
	FLAKE_STEP_NONE /* outside the engine, or waiting */
} FlakeStep;

#define FLAKE_STEPS (FLAKE_STEP_NONE + 1)

/* Only uint64 members, so that it can be summed as an array. */
typedef struct FlakeCounters
{
	uint64 rows[FLAKE_STEPS]; /* that each step put out */
	uint64 nanoseconds[FLAKE_STEPS];
	uint64 partitions_total;
	uint64 partitions_scanned;
	uint64 partitions_summarized; /* answered from their metadata */
	uint64 blocks_scanned;
	uint64 blocks_pruned;
	uint64 rows_deferred; /* left to PostgreSQL, one at a time */
	uint64 group_bytes;	  /* the peak */
	uint64 spilled_bytes;
	uint64 workers_launched;
} FlakeCounters;

typedef struct FlakeProfile
{
	FlakeCounters counters;
	bool timed;
	FlakeStep step; /* which the clock is running for */
	uint64 since;
} FlakeProfile;

extern FlakeStep flake_profile_charge(FlakeProfile *profile, FlakeStep step);
extern void flake_counters_add(FlakeCounters *total, const FlakeCounters *more);

/* Charges the time from now on to "step". Returns the step to switch back to. */
static inline FlakeStep
flake_profile_switch(FlakeProfile *profile, FlakeStep step)
{
	return profile->timed ? flake_profile_charge(profile, step) : FLAKE_STEP_NONE;
}

#endif
