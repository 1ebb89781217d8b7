/*
 * The arguments of SQL functions that are not strict.
 */
#ifndef FLAKE_BASE_ARGUMENTS_H
#define FLAKE_BASE_ARGUMENTS_H

#include "fmgr.h"

/* "what" begins the error's message. */
extern void flake_refuse_null(FunctionCallInfo fcinfo, int number, const char *what);

/* These name the argument as the function's signature does. */
extern void flake_require_argument(FunctionCallInfo fcinfo, int number, const char *name);
extern char *flake_required_text(FunctionCallInfo fcinfo, int number, const char *name);

/* NULL for a null. */
extern char *flake_optional_text(FunctionCallInfo fcinfo, int number);

#endif
