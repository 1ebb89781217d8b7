/*
 * A worker loads every library that its leader has. For LLVM that doubles the time that it takes to
 * start, and the engine compiles nothing. A worker that needs it after all loads it then.
 */
#include "postgres.h"

#include "fmgr.h"
#include "jit/jit.h"
#include "miscadmin.h"

#include "src/base/parallel.h"

/* Private to PostgreSQL's parallel.c, so what it leads to is checked. */
#define LIBRARIES_KEY UINT64CONST(0xFFFFFFFFFFFF0003)

/* Their paths, each ending in a zero byte, and then one more. NULL if they are not there. */
static char *
find_libraries(ParallelContext *context, Size bytes)
{
	char *shared = shm_toc_lookup(context->toc, LIBRARIES_KEY, true);
	char *own = palloc(bytes);
	Size same = 0;

	SerializeLibraryState(bytes, own);
	while (shared != NULL && same < bytes && shared[same] == own[same])
		same++;
	pfree(own);
	return same == bytes ? shared : NULL;
}

void
flake_initialize_parallel(ParallelContext *context)
{
	Size bytes = EstimateLibraryStateSpace();
	char provider[MAXPGPATH];
	char *libraries;

	InitializeParallelDSM(context);
	libraries = find_libraries(context, bytes);
	snprintf(provider, sizeof(provider), "%s/%s%s", pkglib_path, jit_provider, DLSUFFIX);
	for (char *path = libraries; path != NULL && *path != '\0'; path += strlen(path) + 1)
	{
		const char *next = path + strlen(path) + 1;

		if (strcmp(path, provider) == 0)
		{
			memmove(path, next, libraries + bytes - next);
			return;
		}
	}
}
