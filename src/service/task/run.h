/*
 * The runs of graphs that have not ended, and the attempts of tasks, which are their history.
 * Whoever starts a run inserts its first two rows. Only the supervisor changes them.
 */
#ifndef FLAKE_TASK_RUN_H
#define FLAKE_TASK_RUN_H

#include "src/service/task/key.h"

typedef struct FlakeRun
{
	FlakeTaskKey root;
	uint64 id; /* that of its first statement */
	TimestampTz scheduled_at;
	bool is_waiting; /* for an earlier run to end; its first statement is not due until then */
} FlakeRun;

/* Stored; the view flake.task_history has their names. */
typedef enum FlakeOutcome
{
	FLAKE_OUTCOME_OPEN, /* the statement knows */
	FLAKE_OUTCOME_SUCCEEDED,
	FLAKE_OUTCOME_FAILED,
	FLAKE_OUTCOME_CANCELLED,
	FLAKE_OUTCOME_SKIPPED
} FlakeOutcome;

typedef struct FlakeAttempt
{
	uint64 run_id;
	int position; /* in the run, from 0 */
	FlakeTaskKey task;
	int number;			 /* among the task's in the run, from 1 */
	uint64 statement_id; /* or 0 */
	TimestampTz scheduled_at;

	FlakeOutcome outcome;
	TimestampTz started_at; /* or 0 */
	TimestampTz finished_at;
	int error_code;			  /* or 0 */
	const char *reason;		  /* the error, or why a tick was skipped */
	TimestampTz run_ended_at; /* 0 until then, so that it is not purged */
} FlakeAttempt;

/* The oldest first. */
extern List *flake_runs(void);
extern List *flake_runs_of(const FlakeTask *root);

/* Submits the root's statement, and returns the run's id. Needs FLAKE_TASK_LOCK on the root. */
extern uint64 flake_run_start(const FlakeTask *root, TimestampTz scheduled_at, bool is_waiting);

extern void flake_run_write(const FlakeRun *run);
extern void flake_run_delete(const FlakeRun *run);

/* In the order of their positions. Their reasons are not read. */
extern List *flake_attempts(uint64 run_id);

/* Submits a statement for the task, and returns its id. */
extern uint64 flake_attempt_submit(const FlakeTask *task, TimestampTz due_at);

extern void flake_attempt_insert(const FlakeAttempt *attempt);
extern void flake_attempt_write_outcome(const FlakeAttempt *attempt);
extern void flake_attempt_write_run_end(const FlakeAttempt *attempt);

/* Deletes old rows. Returns the time of the earliest that is left. */
extern TimestampTz flake_attempt_purge(TimestampTz limit, int most);

#endif
