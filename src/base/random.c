/*
 * The bits come from PostgreSQL's strong source, so that copies of a server draw different ones.
 */
#include "postgres.h"

#include "src/base/random.h"

void
flake_random_bytes(void *bytes, Size length)
{
	if (!pg_strong_random(bytes, length))
		ereport(ERROR, (errcode(ERRCODE_SYSTEM_ERROR), errmsg("could not generate random bytes")));
}

uint64
flake_random_id(void)
{
	uint64 id = 0;

	while (id == 0)
	{
		flake_random_bytes(&id, sizeof(id));
		id &= PG_INT64_MAX;
	}
	return id;
}
