/*
 * Describing faults, and catching the errors that reveal them.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "src/load/ingest/fault.h"

/* A line says more than a record's number, but not where all records are on one. */
char *
flake_spot_text(const FlakeSpot *spot)
{
	StringInfoData text;

	initStringInfo(&text);
	if (spot->line > 0)
		appendStringInfo(&text, "line " UINT64_FORMAT, spot->line);
	if (spot->position > 0)
		appendStringInfo(&text, "%scharacter " UINT64_FORMAT, text.len > 0 ? ", " : "",
						 spot->position);
	if (spot->record > spot->line)
		appendStringInfo(&text, "%srecord " UINT64_FORMAT, text.len > 0 ? ", " : "", spot->record);
	if (spot->column != NULL)
		appendStringInfo(&text, "%scolumn \"%s\"", text.len > 0 ? ", " : "", spot->column);
	return text.data;
}

void
flake_spot_context(void *argument)
{
	const FlakeSpot *spot = argument;
	const char *text = flake_spot_text(spot);

	if (spot->file != NULL)
		errcontext("file \"%s\"%s%s", spot->file, text[0] != '\0' ? ", " : "", text);
}

void
flake_fault_raise(const FlakeFault *fault, FlakeSpot *shown)
{
	*shown = fault->spot;
	ereport(ERROR, (errcode(fault->sqlstate), errmsg_internal("%s", fault->message),
					fault->detail != NULL ? errdetail_internal("%s", fault->detail) : 0,
					fault->hint != NULL ? errhint("%s", fault->hint) : 0));
}

FlakeFault
flake_fault_of_error(const ErrorData *error, FlakeSpot spot)
{
	return (FlakeFault){spot, error->sqlerrcode, error->message != NULL ? error->message : "",
						error->detail, error->hint};
}

void
flake_faults_add(FlakeFaults *faults, int row, FlakeFault fault)
{
	if (faults->by_row[row] != NULL)
		return;
	faults->by_row[row] = memcpy(palloc(sizeof(fault)), &fault, sizeof(fault));
	faults->count++;
}

void
flake_faults_clear(FlakeFaults *faults)
{
	if (faults->count > 0)
		memset(faults, 0, sizeof(FlakeFaults));
}

bool
flake_error_is_circumstance(const ErrorData *error)
{
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OPERATOR_INTERVENTION:
			return true;
		default:
			return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
	}
}
