/*
 * The database's two counters that never go back: identifiers and commit stamps. Neither waits for
 * a transaction, and both work in parallel mode and in read-only transactions.
 */
#ifndef FLAKE_COUNTER_H
#define FLAKE_COUNTER_H

#include "datatype/timestamp.h"

/* A positive number that is not handed out again once anything logged afterwards is durable. */
extern uint64 flake_next_id(void);

/* Makes that promise hold at once, for an id that is shown before its transaction is durable. */
extern void flake_flush_ids(void);

/* The time, or just after the previous stamp if the clock has been set back. */
extern TimestampTz flake_next_stamp(void);
extern TimestampTz flake_last_stamp(void);

#endif
