/*
 * The library's entry point.
 */
#include "postgres.h"

#include "fmgr.h"

#include "src/base/settings.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	flake_settings_init();
}
