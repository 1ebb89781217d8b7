/*
 * Who needs a supervisor, and when. A database has at most one, and only while there is work.
 * Anybody can start it. With preloading, the launcher also does so when something falls due.
 */
#ifndef FLAKE_SUPERVISION_H
#define FLAKE_SUPERVISION_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "postmaster/bgworker.h"

/* The time that all background work goes by. Tests can set it. */
extern TimestampTz flake_service_now(void);
extern TimestampTz flake_service_time(TimestampTz real_time);

/* From 0 to "most". The time may be infinite. */
extern long flake_milliseconds_until(TimestampTz time, int most);

/* For a worker of this library that connects to a database and is not restarted. */
extern BackgroundWorker flake_describe_worker(const char *type, const char *function);

/* After this, waking cannot fail. */
extern void flake_supervision_attach(void);

/* Has this database's supervisor make a round. Never waits. */
extern void flake_supervision_wake(void);
extern void flake_supervision_wake_at_commit(void);
extern void flake_supervision_end_transaction(bool aborted);

/* For a supervisor, before it connects. False if the database has one. */
extern bool flake_supervision_take_post(Oid database_id);

/* Whatever it is woken for from now on needs another round. */
extern void flake_supervision_begin_round(void);
extern bool flake_supervision_is_woken(void);

/* It exits, to be started again at "due_at". False if it was woken, unless it "must". */
extern bool flake_supervision_leave_post(TimestampTz due_at, bool must);

/*
 * Without a launcher, supervisors stand in for it. Of two that can get no worker, one leaves its
 * post, and must exit: that is when the first of these is true. The second starts those that have
 * left or found no worker. While it is true, the caller must stay.
 */
extern bool flake_supervision_give_way(bool is_starved);
extern bool flake_supervision_start_others(void);

/* For the launcher: its latch is set when any time changes. */
extern void flake_supervision_become_launcher(void);

/* The databases that are due, and when the next one is, or DT_NOEND. */
extern List *flake_supervision_due(TimestampTz *next);

/* False if there was no room for it among the posts or the workers. */
extern bool flake_supervision_start(Oid database_id);
extern void flake_supervision_forget(Oid database_id);

/*
 * True, once, if a database is due that has no post because too many were waiting: all must then
 * be visited. Otherwise lowers "next" to when that will be.
 */
extern bool flake_supervision_untracked_is_due(TimestampTz *next);

#endif
