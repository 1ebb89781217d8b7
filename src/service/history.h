/*
 * The query history.
 */
#ifndef FLAKE_HISTORY_H
#define FLAKE_HISTORY_H

#include "datatype/timestamp.h"

typedef struct FlakeHistoryRecord
{
	uint64 statement_id;
	Oid role;
	const char *query;
	TimestampTz started_at;
	int64 elapsed; /* in microseconds */
	int64 queued;
	int64 rows;
	int error_code; /* or 0 */
	const char *error;
} FlakeHistoryRecord;

/* In this transaction. It replaces the record of an earlier attempt. */
extern void flake_history_write(const FlakeHistoryRecord *record);

/* A duty of the supervisor: writes the records that connections have left. */
extern TimestampTz flake_history_flush(void);

/* Deletes old records. Returns the time of the earliest that is left. */
extern TimestampTz flake_history_purge(TimestampTz limit, int most);

#endif
