/*
 * Before PostgreSQL 17 only a parallel worker can connect as a role without LOGIN, so this takes
 * its way: it sets the user itself, and has the server leave that alone.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/guc.h"

#include "src/service/detached/login.h"

#if PG_VERSION_NUM >= 170000

static void
connect_as(Oid database_id, Oid role, bool is_superuser)
{
	BackgroundWorkerInitializeConnectionByOid(database_id, role, BGWORKER_BYPASS_ROLELOGINCHECK);
}

#elif PG_VERSION_NUM >= 160005 || (PG_VERSION_NUM >= 150009 && PG_VERSION_NUM < 160000)

static void
connect_as(Oid database_id, Oid role, bool is_superuser)
{
	SetAuthenticatedUserId(role, is_superuser);
	SetSessionAuthorization(role, is_superuser);
	InitializingParallelWorker = true;
	BackgroundWorkerInitializeConnectionByOid(database_id, role, 0);
	InitializingParallelWorker = false;

	StartTransactionCommand();
	if (superuser_arg(role) != is_superuser)
		ereport(FATAL, (errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
						errmsg("role %u has changed while its statement was starting", role)));
	SetConfigOption("session_authorization", GetUserNameFromId(role, false), PGC_BACKEND,
					PGC_S_OVERRIDE);
	CommitTransactionCommand();
}

#else

/* These minor releases have no such way. */
static void
connect_as(Oid database_id, Oid role, bool is_superuser)
{
	BackgroundWorkerInitializeConnectionByOid(database_id, role, 0);
}

#endif

void
flake_log_in(Oid database_id, Oid role, bool is_superuser)
{
	connect_as(database_id, role, is_superuser);

	/* The role or the database may have a setting that would make it act as another. */
	SetConfigOption("role", "none", PGC_BACKEND, PGC_S_OVERRIDE);
}
