/*
 * What becomes of a store that its table gives up. The transaction notes what it does, under the
 * table's exclusive lock, and draws the consequences at pre-commit.
 */
#ifndef FLAKE_SUCCESSION_H
#define FLAKE_SUCCESSION_H

#include "datatype/timestamp.h"
#include "utils/relcache.h"

/* The table's history begins with this transaction, unless it has been given a dropped table's. */
extern void flake_note_creation(Oid relation_id);

/*
 * The new table's frozen rows are another's. Every stream's offset then includes its beginning, so
 * a stream that is created with it takes them for rows that it always had.
 */
extern void flake_note_cloning(Oid relation_id);

/* It is about to lose all its rows, by TRUNCATE. "statement_id" may be 0. */
extern void flake_note_emptying(Relation relation, uint64 statement_id);

/* VACUUM FULL or CLUSTER is copying its rows into the transient relation. */
extern void flake_note_copying(Relation transient);

/* Any rewrite ends by dropping its transient relation, which by then has the old file. */
extern void flake_note_rewrite(Relation transient);

extern void flake_note_drop(Relation relation);

/*
 * For a table that is being dropped: its committed rows and its history are kept, as
 * flake_dropped_history(dropped_id), unless that has been cut or has not begun.
 */
extern void flake_keep_dropped(Oid relation_id, int64 dropped_id);

/* Makes the history unreadable at once. A new one begins when the transaction commits. */
extern void flake_cut_history(Oid relation_id);

/* Does pre-commit have any of this to do? */
extern bool flake_succession_is_due(void);

/* Records the eras that end, before the transaction's partitions and commits. */
extern void flake_publish_eras(TimestampTz stamp);

/* Between those two: do the table's frozen partitions only carry on rows that it had before? */
extern bool flake_rows_carry_on(Oid relation_id);

/* The last step: finds holders for the files that are still needed, and drops unused ones. */
extern void flake_publish_holders(void);

extern void flake_succession_abort_subtransaction(SubTransactionId subtransaction);
extern void flake_succession_end_transaction(void);

#endif
