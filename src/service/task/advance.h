/*
 * Taking the run of a graph further, for the supervisor. A step records what has ended and submits
 * what follows in one transaction, so a crash neither loses nor repeats it.
 */
#ifndef FLAKE_TASK_ADVANCE_H
#define FLAKE_TASK_ADVANCE_H

#include "src/service/task/run.h"

/* Does nothing if nothing has happened. Raises an error, and never waits, if a lock is taken. */
extern void flake_run_advance(const FlakeRun *run);

/* Takes the lock, or raises that error. */
extern void flake_task_lock_or_give_up(Oid id, LOCKMODE mode);

#endif
