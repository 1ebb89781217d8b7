/*
 * A database's supervisor: the background worker that does its duties in rounds.
 *
 * A duty is called in a READ COMMITTED transaction, as a superuser, in a memory context that lasts
 * for the round. It returns when it wants its next round, by flake_service_now(), or DT_NOEND. It
 * must run no user's code, and keep nothing in memory that a successor would miss. An error, or a
 * lock that takes long, ends only that call.
 */
#ifndef FLAKE_SUPERVISOR_H
#define FLAKE_SUPERVISOR_H

/* For a duty: commits, and starts another transaction. */
extern void flake_supervisor_commit(void);

/* For a duty that has written nothing yet: commits the step, or else rolls it back and goes on. */
extern bool flake_supervisor_try(void (*step)(const void *argument), const void *argument);

/* False while the database allows no connections. */
extern bool flake_supervisor_database_is_open(void);

#endif
