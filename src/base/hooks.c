/*
 * Where no hook is installed, PostgreSQL's own function ends the chain.
 */
#include "postgres.h"

#include "src/base/hooks.h"

FlakeHooks
flake_current_hooks(void)
{
	return (FlakeHooks){planner_hook ? planner_hook : standard_planner,
						ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart,
						ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun,
						ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish,
						ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility};
}

FlakeHooks
flake_install_hooks(FlakeHooks hooks)
{
	FlakeHooks next = flake_current_hooks();

	if (hooks.plan != NULL)
		planner_hook = hooks.plan;
	if (hooks.start != NULL)
		ExecutorStart_hook = hooks.start;
	if (hooks.run != NULL)
		ExecutorRun_hook = hooks.run;
	if (hooks.finish != NULL)
		ExecutorFinish_hook = hooks.finish;
	if (hooks.utility != NULL)
		ProcessUtility_hook = hooks.utility;
	return next;
}
