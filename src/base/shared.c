/*
 * Before PostgreSQL 17 these structures come out of the 100 kB that the server sets aside for what
 * nobody has asked for in advance, so they must be tiny.
 */
#include "postgres.h"

#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "src/base/compat.h"
#include "src/base/shared.h"

static void
explain_shortage(void *argument)
{
	errcontext("while allocating shared memory for flake");
	if (ERRCODE_TO_CATEGORY(geterrcode()) == ERRCODE_INSUFFICIENT_RESOURCES)
		errhint("Give the server more shared memory (in a container, a larger /dev/shm), or write "
				"to fewer flake tables in one transaction.");
}

void
flake_shared_begin_allocating(ErrorContextCallback *context)
{
	*context =
		(ErrorContextCallback){.previous = error_context_stack, .callback = explain_shortage};
	error_context_stack = context;
}

void
flake_shared_end_allocating(ErrorContextCallback *context)
{
	error_context_stack = context->previous;
}

void *
flake_shared_struct(const char *name, Size size, void (*initialize)(void *))
{
	ErrorContextCallback context;
	void *place;
	bool found;

	flake_shared_begin_allocating(&context);
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	place = flake_find_shared(name, size, &found);
	if (!found)
	{
		memset(place, 0, size);
		if (initialize != NULL)
			initialize(place);
	}
	LWLockRelease(AddinShmemInitLock);
	flake_shared_end_allocating(&context);
	return place;
}
