/*
 * The steps of the protocol at which flake.debug_set_fault() can make a process fail.
 */
#ifndef FLAKE_FAULT_H
#define FLAKE_FAULT_H

typedef enum FlakeStep
{
	/* A new owner */
	FLAKE_STEP_STARTED,
	FLAKE_STEP_CONFIRMING,
	FLAKE_STEP_CONFIRMED,

	/* Its end */
	FLAKE_STEP_FINALIZING,
	FLAKE_STEP_FINALIZED,
	FLAKE_STEP_FLUSHING,

	/* A voluntary transfer */
	FLAKE_STEP_DRAINING,
	FLAKE_STEP_MOVING,
	FLAKE_STEP_MOVED,

	/* An involuntary one, in the supervisor */
	FLAKE_STEP_RECORDING_DEATH,
	FLAKE_STEP_DEATH_RECORDED,
	FLAKE_STEP_CLAIMING,
	FLAKE_STEP_CLAIMED,

	/* An upkeep worker that has acquired its anchor */
	FLAKE_STEP_COMPACTING,

	/* One that has moved rows, and not committed yet */
	FLAKE_STEP_RECLUSTERED,

	FLAKE_STEPS
} FlakeStep;

extern void flake_fault_step(FlakeStep step);

#endif
