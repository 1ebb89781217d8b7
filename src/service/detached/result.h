/*
 * The rows that a detached query returns, kept as jsonb.
 */
#ifndef FLAKE_RESULT_H
#define FLAKE_RESULT_H

#include "datatype/timestamp.h"
#include "fmgr.h"
#include "tcop/dest.h"

#define FLAKE_RESULT_HOURS 24

/* It outlasts transactions, in the current memory context. */
extern DestReceiver *flake_result_receiver(void);

/* Stores what that has received, in this transaction, and destroys it. */
extern void flake_result_store(DestReceiver *receiver, uint64 statement_id);

/* The first call of a function that returns the rows as a set of jsonb, and any later one. */
extern Datum flake_result_first(FunctionCallInfo fcinfo, uint64 statement_id);
extern Datum flake_result_next(FunctionCallInfo fcinfo);

/* Deletes old results. Returns the time of the earliest that is left. */
extern TimestampTz flake_result_purge(TimestampTz limit, int most);

#endif
