/*
 * Instances: a process's identity, and the board in shared memory on which those that hold rows of
 * the anchor table show that they live.
 *
 * An instance joins the board before any anchor names its process, and leaves it when it can commit
 * no more. So if an anchor names a process that is not on the board, that is certainly gone.
 */
#ifndef FLAKE_INSTANCE_H
#define FLAKE_INSTANCE_H

/* This process's identity, which no other ever has in this database. */
extern uint64 flake_instance_id(void);

/*
 * For a background worker: joins the board, and starts its heartbeats. "id" is its own, or one that
 * was set aside for it and that it takes on.
 */
extern void flake_instance_join(uint64 id);

/* Has this instance ever stood still for longer than flake.heartbeat_timeout? */
extern bool flake_instance_has_missed_heartbeats(void);

/* The id alone would not do: a process that has failed to confirm it may not have left yet. */
extern bool flake_instance_is_on_board(uint64 id, int pid);

#endif
