/*
 * The background worker that makes one attempt at a detached statement.
 */
#ifndef FLAKE_RUNNER_H
#define FLAKE_RUNNER_H

#include "postmaster/bgworker.h"

#include "src/service/detached/statement.h"

/* Starts the instance that the anchor names. NULL if no worker is free. */
extern BackgroundWorkerHandle *flake_runner_start(const FlakeHeld *anchor, Oid role);

/* In a runner, the statement's outcome goes into the commit that has its effect. */
extern void flake_runner_before_commit(void);

#endif
