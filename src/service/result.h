/*
 * The rows that a detached query returns, kept as jsonb.
 */
#ifndef FLAKE_RESULT_H
#define FLAKE_RESULT_H

#include "datatype/timestamp.h"
#include "tcop/dest.h"
#include "utils/tuplestore.h"

#define FLAKE_RESULT_HOURS 24

/* It outlasts transactions, in the current memory context. */
extern DestReceiver *flake_result_receiver(void);

/* Stores what that has received, in this transaction, and destroys it. */
extern void flake_result_store(DestReceiver *receiver, uint64 statement_id);

/* Adds the rows to a store of one jsonb column. */
extern void flake_result_load(uint64 statement_id, Tuplestorestate *rows, TupleDesc descriptor);

/* Deletes old results. Returns the time of the earliest that is left. */
extern TimestampTz flake_result_purge(TimestampTz limit, int most);

#endif
