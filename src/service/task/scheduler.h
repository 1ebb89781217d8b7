/*
 * The supervisor's care of tasks.
 */
#ifndef FLAKE_TASK_SCHEDULER_H
#define FLAKE_TASK_SCHEDULER_H

#include "datatype/timestamp.h"

/* A duty, as supervisor.h describes them: advances the runs, and fires the ticks that are due. */
extern TimestampTz flake_schedule_tasks(void);

#endif
