/*
 * A table's write lock and key lock, which stand in for row locks. Both are heavyweight locks that
 * last to the end of the transaction. docs/concurrency.md has the rules.
 */
#ifndef FLAKE_LOCK_H
#define FLAKE_LOCK_H

#include "executor/execdesc.h"
#include "nodes/lockoptions.h"
#include "utils/relcache.h"

/*
 * Takes what locking any row in this mode needs. False only under LockWaitSkip. Above READ
 * COMMITTED, taking the write lock fails if a holder has committed since the snapshot. Cheap when
 * the lock is held already, and for temporary tables.
 */
extern bool flake_lock_for_row(Relation relation, LockTupleMode mode, LockWaitPolicy wait);

/* The write lock and the exclusive key lock, to delete a row or change its key. */
extern bool flake_lock_for_removal(Relation relation, LockWaitPolicy wait);

/* In its exclusive mode. */
extern bool flake_holds_write_lock(Relation relation);
extern bool flake_holds_key_lock(Relation relation);

/* Before the executor starts: takes the locks that a plan needs, and then a new snapshot. */
extern void flake_lock_for_plan(QueryDesc *query, int executor_flags);

#endif
