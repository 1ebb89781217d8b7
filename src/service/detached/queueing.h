/*
 * The warehouses of detached statements and tasks.
 */
#ifndef FLAKE_QUEUEING_H
#define FLAKE_QUEUEING_H

#include "fmgr.h"

#include "src/anchor/held.h"

/* The name that a function's argument gives, or else flake.warehouse; or NULL for none. */
extern const char *flake_warehouse_argument(FunctionCallInfo fcinfo, int argument);

/* For the supervisor: the watched anchors in warehouses, and the front of each queue. */
extern List *flake_queueing_agenda(TimestampTz now, TimestampTz *next);

typedef struct FlakeTurn
{
	bool has_come;
	const char *failure; /* why it never will, or NULL */
	int error_code;
	TimestampTz ask_again_at;
} FlakeTurn;

/* Puts a due statement into its queue, unless it is there. */
extern FlakeTurn flake_queueing_turn(const FlakeHeld *anchor, Oid role, TimestampTz now);

#endif
