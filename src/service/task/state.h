/*
 * The state of tasks. It is not dumped, and a task without a row is suspended.
 */
#ifndef FLAKE_TASK_STATE_H
#define FLAKE_TASK_STATE_H

#include "src/service/task/key.h"

typedef struct FlakeTaskState
{
	FlakeTaskKey key;
	bool is_resumed;
	TimestampTz next_run_at; /* or DT_NOEND */
	int failures;			 /* of its graph's runs, in a row */
} FlakeTaskState;

extern FlakeTaskState flake_task_state_read(const FlakeTask *task);

/* These two need FLAKE_TASK_LOCK, from before the state was read. */
extern void flake_task_state_write(const FlakeTask *task, const FlakeTaskState *state);
extern void flake_task_state_delete(const FlakeTaskState *state);

/* Those whose next run is not after "now", which is all for DT_NOEND. */
extern List *flake_task_states_due(TimestampTz now);

/* The earliest next run, or DT_NOEND. It counts what is not committed yet. */
extern TimestampTz flake_task_earliest_due(void);

static inline void
flake_task_state_suspend(FlakeTaskState *state)
{
	state->is_resumed = false;
	state->next_run_at = DT_NOEND;
}

#endif
