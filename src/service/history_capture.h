/*
 * Makes the history records of a connection's statements, if flake is preloaded, and shows a
 * runner's queries to its profile.
 */
#ifndef FLAKE_HISTORY_CAPTURE_H
#define FLAKE_HISTORY_CAPTURE_H

#include "access/xact.h"
#include "executor/execdesc.h"

/* After flake's other hooks, so that it sees what they make of a statement. */
extern void flake_capture_init(void);

/* Its ExecutorStart hook, for a caller that knows what flake_plan_has_table() says. */
extern void flake_capture_start_executor(QueryDesc *query, int flags, bool has_table);

/* The running statement is about to call it. */
extern void flake_capture_note_function(Oid function_id);

/* One that went past the hooks has ended. The next of its message starts no earlier. */
extern void flake_capture_note_other_statement(void);

/* Both before the anchors learn of it. */
extern void flake_capture_abort_subtransaction(SubTransactionId subtransaction);
extern void flake_capture_end_transaction(XactEvent event);

#endif
