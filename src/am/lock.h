/*
 * A table's write lock and key lock, which stand in for row locks. Both are heavyweight locks that
 * last to the end of the transaction. docs/concurrency.md has the rules.
 */
#ifndef FLAKE_LOCK_H
#define FLAKE_LOCK_H

#include "executor/execdesc.h"
#include "nodes/lockoptions.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"

/* As pg_locks shows them, in objsubid. */
typedef enum FlakeLock
{
	FLAKE_WRITE_LOCK = 1,
	FLAKE_KEY_LOCK
} FlakeLock;

/* Background reclustering holds this beside the write lock, and gives both up to who waits for it.
 */
#define FLAKE_MOVER_LOCK 3

typedef struct FlakeLockRequest
{
	Oid relation_id;
	FlakeLock lock;
	LOCKMODE mode; /* ShareLock or ExclusiveLock */
	LockWaitPolicy wait;
	bool acquired; /* set if it was not held before and is now */
} FlakeLockRequest;

/* What locking a row in this mode needs. */
extern FlakeLockRequest flake_row_lock_request(Oid relation_id, LockTupleMode mode,
											   LockWaitPolicy wait);

/*
 * Takes them all, apart from those that may be skipped. It lets go of the others while it waits for
 * one, so that the wait cannot close a cycle through them. "before_waiting" may be NULL.
 */
extern void flake_take_locks(FlakeLockRequest *requests, int count, void (*before_waiting)(void *),
							 void *argument);

/*
 * Takes what locking any row in this mode needs. False only under LockWaitSkip. Above READ
 * COMMITTED, taking the write lock exclusively fails if a holder has committed since the snapshot.
 * Cheap when the lock is held already, and for temporary tables.
 */
extern bool flake_lock_for_row(Relation relation, LockTupleMode mode, LockWaitPolicy wait);

/* The write lock and the exclusive key lock, to delete a row or change its key. */
extern bool flake_lock_for_removal(Relation relation, LockWaitPolicy wait);

/* In its exclusive mode. Always true for a temporary table. */
extern bool flake_holds_write_lock(Relation relation);
extern bool flake_holds_key_lock(Relation relation);

/* Before the executor starts: takes the locks that a plan needs, and then a new snapshot. */
extern void flake_lock_for_plan(QueryDesc *query, int executor_flags);

/* In READ COMMITTED, lets a query that has not started see what has been committed by now. */
extern void flake_renew_snapshot(QueryDesc *query);

/* Call when locks may have been released: a subtransaction has aborted or the transaction ended. */
extern void flake_forget_locks(void);

/* Makes an ordinary lock on the table last as long as what this subtransaction does under it. */
extern void flake_keep_table_lock(Relation relation, LOCKMODE mode);

#endif
