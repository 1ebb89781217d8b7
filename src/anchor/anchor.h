/*
 * Anchors: which instance may finalize a statement. An instance is one process. A statement is one
 * command that changes a flake table, so a command run by a function or trigger has its own id.
 */
#ifndef FLAKE_ANCHOR_H
#define FLAKE_ANCHOR_H

/* The id of the statement that runs as "command". The first call anchors it to this instance. */
extern uint64 flake_anchor_acquire(CommandId command);

/* The ids of the first and the last statement that have run as "command" or later, or else 0. */
extern void flake_anchor_statements_since(CommandId command, uint64 *first, uint64 *last);

/* The guard: raises an error unless this instance owns every statement of the transaction. */
extern void flake_anchor_check(void);

extern void flake_anchor_abort_subtransaction(SubTransactionId subtransaction);
extern void flake_anchor_end_transaction(bool aborted);

#endif
