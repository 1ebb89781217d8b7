/*
 * The background worker that keeps up one table. It needs no preloading.
 */
#ifndef FLAKE_WORKER_H
#define FLAKE_WORKER_H

#include "postmaster/bgworker.h"

#include "src/am/upkeep/rounds.h"

/*
 * For VACUUM, whose lock the worker shares: runs the rounds and waits for them. If the worker
 * fails, that is a warning. Returns false if none could be started.
 */
extern bool flake_worker_run(Relation relation, FlakePolicy policy, FlakeTally *tally);

/* If a slot is free, starts one that also cleans the indexes and gives way to everyone. */
extern void flake_worker_start(Oid relation_id, FlakePolicy policy);

/*
 * The same for one that gives back what this transaction has retired. It waits a while for the
 * table's lock and for older snapshots, and leaves the rest to the supervisor.
 */
extern void flake_worker_start_after_commit(Oid relation_id);

/* The same for one that begins after a pause, and also reclusters. */
extern void flake_worker_start_clusterer(Oid database_id, Oid relation_id, int pause_milliseconds);

/* The same after one has died, if the table has autovacuum. It frees what that one had written. */
extern void flake_worker_retry(Oid relation_id);

/* The rest also serves other workers that nobody has asked for. */

/* For the process that started one. If the wait is cancelled, it ends the worker first. */
extern void flake_worker_await(BackgroundWorkerHandle *handle);

extern void flake_worker_override_settings(void);

/*
 * Aborts its transaction and releases the session's locks. An exit between transactions would not,
 * so pass this to before_shmem_exit() too.
 */
extern void flake_worker_release_locks(int code, Datum argument);

/* Outside of any transaction. */
extern void flake_worker_release_anchor(void);

#endif
