/*
 * The leader's execution of a query: starts the engine and its workers, and turns the batches that
 * come out into tuples.
 */
#ifndef FLAKE_EXECUTION_H
#define FLAKE_EXECUTION_H

#include "src/scan/engine.h"

typedef struct FlakeExecution FlakeExecution;

extern FlakeExecution *flake_execution_create(FlakeEngine *engine, ScanState *node);

/*
 * "uninterrupted" promises that the caller fetches all rows before it returns any itself, so that
 * workers can be used although the executor is not in parallel mode.
 */
extern void flake_execution_start(FlakeExecution *execution, bool uninterrupted);

/* NULL at the end. */
extern TupleTableSlot *flake_execution_next(FlakeExecution *execution);

/* Of the row just returned, if the query has ctid as an extra target after the node's own. */
extern ItemPointerData flake_execution_tid(const FlakeExecution *execution);

/* Ends the workers. It can be started again. */
extern void flake_execution_stop(FlakeExecution *execution);

#endif
