/*
 * The arguments that the SQL functions on files share.
 */
#ifndef FLAKE_INGEST_ARGUMENTS_H
#define FLAKE_INGEST_ARGUMENTS_H

#include "src/base/arguments.h"
#include "src/load/ingest/source.h"

/* The format follows the location. */
static inline FlakeFileSet
flake_file_set_arguments(FunctionCallInfo fcinfo, int location, int options,
						 const char *const *own_keys)
{
	return flake_file_set(flake_required_text(fcinfo, location, "location"),
						  flake_optional_text(fcinfo, location + 1),
						  PG_ARGISNULL(options) ? NULL : PG_GETARG_JSONB_P_COPY(options), own_keys);
}

#endif
