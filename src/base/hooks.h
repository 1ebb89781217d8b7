/*
 * Installing the hooks that surround a statement.
 */
#ifndef FLAKE_HOOKS_H
#define FLAKE_HOOKS_H

#include "executor/executor.h"
#include "optimizer/planner.h"
#include "tcop/utility.h"

typedef struct FlakeHooks
{
	planner_hook_type plan;
	ExecutorStart_hook_type start;
	ExecutorRun_hook_type run;
	ExecutorFinish_hook_type finish;
	ProcessUtility_hook_type utility;
} FlakeHooks;

/* What PostgreSQL calls now. None is NULL. */
extern FlakeHooks flake_current_hooks(void);

/* Installs those that are not NULL, and returns what they must call. */
extern FlakeHooks flake_install_hooks(FlakeHooks hooks);

#endif
