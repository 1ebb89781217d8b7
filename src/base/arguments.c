/*
 * Refusing null arguments, and reading those of type text.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "src/base/arguments.h"

void
flake_refuse_null(FunctionCallInfo fcinfo, int number, const char *what)
{
	if (PG_ARGISNULL(number))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be null", what)));
}

void
flake_require_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		flake_refuse_null(fcinfo, number, psprintf("argument \"%s\"", name));
}

char *
flake_required_text(FunctionCallInfo fcinfo, int number, const char *name)
{
	flake_require_argument(fcinfo, number, name);
	return text_to_cstring(PG_GETARG_TEXT_PP(number));
}

char *
flake_optional_text(FunctionCallInfo fcinfo, int number)
{
	return PG_ARGISNULL(number) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(number));
}
