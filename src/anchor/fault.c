/*
 * Faults for tests. Each is armed in shared memory, and hits the first process to reach its step.
 */
#include "postgres.h"

#include <signal.h>

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/spin.h"
#include "utils/builtins.h"

#include "src/anchor/fault.h"
#include "src/anchor/held.h"
#include "src/base/compat.h"
#include "src/base/shared.h"

typedef enum Fault
{
	NO_FAULT,
	FAULT_ERROR,
	FAULT_TERMINATE,
	FAULT_STOP,
	FAULT_CRASH,
	FAULTS
} Fault;

typedef struct Faults
{
	slock_t lock;
	Fault armed[FLAKE_STEPS];
} Faults;

static const char *const fault_names[FAULTS] = {"none", "error", "terminate", "stop", "crash"};

static const char *const step_names[FLAKE_STEPS] = {
	[FLAKE_STEP_STARTED] = "started",
	[FLAKE_STEP_CONFIRMING] = "confirming",
	[FLAKE_STEP_CONFIRMED] = "confirmed",
	[FLAKE_STEP_FINALIZING] = "finalizing",
	[FLAKE_STEP_FINALIZED] = "finalized",
	[FLAKE_STEP_FLUSHING] = "flushing",
	[FLAKE_STEP_DRAINING] = "draining",
	[FLAKE_STEP_MOVING] = "moving",
	[FLAKE_STEP_MOVED] = "moved",
	[FLAKE_STEP_RECORDING_DEATH] = "recording_death",
	[FLAKE_STEP_DEATH_RECORDED] = "death_recorded",
	[FLAKE_STEP_CLAIMING] = "claiming",
	[FLAKE_STEP_CLAIMED] = "claimed",
	[FLAKE_STEP_COMPACTING] = "compacting",
	[FLAKE_STEP_RECLUSTERED] = "reclustered",
};

static void
initialize(void *place)
{
	SpinLockInit(&((Faults *) place)->lock);
}

/* Returns what was armed before. */
static Fault
arm(FlakeStep step, Fault fault)
{
	static Faults *faults;
	Fault before;

	if (faults == NULL)
		faults = flake_shared_struct("flake faults", sizeof(Faults), initialize);
	SpinLockAcquire(&faults->lock);
	before = faults->armed[step];
	faults->armed[step] = fault;
	SpinLockRelease(&faults->lock);
	return before;
}

void
flake_fault_step(FlakeStep step)
{
	Fault fault = arm(step, NO_FAULT);

	if (fault == NO_FAULT)
		return;
	ereport(LOG, (errmsg("flake fault \"%s\" at step \"%s\" in PID %d for statement " UINT64_FORMAT,
						 fault_names[fault], step_names[step], MyProcPid, flake_held_statement()),
				  errhidestmt(true)));
	if (fault == FAULT_ERROR || fault == FAULT_TERMINATE)
		ereport(fault == FAULT_ERROR ? ERROR : FATAL,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("failing at step \"%s\", as a test has asked", step_names[step])));
	kill(MyProcPid, fault == FAULT_STOP ? SIGSTOP : SIGKILL);
}

static int
find_name(const char *kind, const char *const *names, int count, text *argument)
{
	char *name = text_to_cstring(argument);

	for (int index = 0; index < count; index++)
	{
		if (strcmp(names[index], name) == 0)
			return index;
	}
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown %s \"%s\"", kind, name),
			 errhint("The manual's page on development lists them.")));
}

FLAKE_SQL_FUNCTION(flake_debug_set_fault);

Datum
flake_debug_set_fault(PG_FUNCTION_ARGS)
{
	FlakeStep step;

	if (!superuser())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be superuser to inject a fault")));
	step = find_name("step", step_names, FLAKE_STEPS, PG_GETARG_TEXT_PP(0));
	arm(step, find_name("fault", fault_names, FAULTS, PG_GETARG_TEXT_PP(1)));
	PG_RETURN_VOID();
}
