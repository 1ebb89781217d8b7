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

/* This process numbers its anchors from 1 as it acquires them. This is the newest number, or 0. */
extern uint64 flake_anchor_newest_number(void);

typedef enum FlakeAnchorFate
{
	FLAKE_ANCHOR_OPEN,
	FLAKE_ANCHOR_COMMITTED,
	FLAKE_ANCHOR_ROLLED_BACK
} FlakeAnchorFate;

/* What stands for several anchors. */
typedef struct FlakeAnchorSummary
{
	uint64 statement_id;
	uint64 instance_id;
	Oid id_counter; /* their sequence, which tells one CREATE EXTENSION from the next */
	FlakeAnchorFate fate;
} FlakeAnchorSummary;

/*
 * Of the anchors after this number, of which there must be one: what flake.last_statement_id()
 * names, or else the newest. If "is_failing", the open ones count as rolled back. Raises no error.
 */
extern FlakeAnchorSummary flake_anchor_summarize(uint64 after, bool is_failing);

/* Has this transaction given up an anchor with a number after "after", up to "last"? */
extern bool flake_anchor_any_disowned(uint64 after, uint64 last);

/* The guard: raises an error unless this instance owns every statement of the transaction. */
extern void flake_anchor_check(void);

extern void flake_anchor_abort_subtransaction(SubTransactionId subtransaction);
extern void flake_anchor_end_transaction(bool aborted);

#endif
