/*
 * What is left of a task that has been dropped, given to another owner, or copied with its
 * database. An event trigger clears it away at once; the supervisor finds what that cannot see.
 */
#ifndef FLAKE_TASK_ORPHANS_H
#define FLAKE_TASK_ORPHANS_H

#include "src/service/task/run.h"

/* Cancels the statement of an open attempt, if its task is gone. */
extern void flake_attempt_stop_if_orphaned(const FlakeAttempt *attempt, bool may_wait);

#endif
