/*
 * The background worker that keeps up one table. It needs no preloading.
 */
#ifndef FLAKE_WORKER_H
#define FLAKE_WORKER_H

#include "src/am/upkeep/rounds.h"

/*
 * For VACUUM, whose lock the worker shares: runs the rounds and waits for them. If the worker
 * fails, that is a warning. Returns false if none could be started.
 */
extern bool flake_worker_run(Relation relation, FlakePolicy policy, FlakeTally *tally);

/* If a slot is free, starts one that also cleans the indexes and gives way to everyone. */
extern void flake_worker_start(Oid relation_id, FlakePolicy policy);

/* The same for one that first waits a while for all snapshots to see this transaction. */
extern void flake_worker_start_after_commit(Oid relation_id, FlakePolicy policy);

/* The same for one that begins after a pause, and also reclusters. */
extern void flake_worker_start_clusterer(Oid database_id, Oid relation_id, int pause_milliseconds);

/* The same after one has died, if the table has autovacuum. It frees what that one had written. */
extern void flake_worker_retry(Oid relation_id);

#endif
