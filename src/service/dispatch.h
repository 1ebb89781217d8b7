/*
 * The supervisor's care of the anchor table: it starts runners, stops them, and recovers what the
 * dead have left.
 */
#ifndef FLAKE_DISPATCH_H
#define FLAKE_DISPATCH_H

#include "datatype/timestamp.h"

/* A duty, as supervisor.h describes them. */
extern TimestampTz flake_dispatch(void);

/* Were any runners of this database at work in the last round? One that starts may be locked out.
 */
extern bool flake_dispatch_has_runners(void);

/* Is a statement due that has no runner for lack of a free worker, and is none starting? */
extern bool flake_dispatch_is_starved(void);

/* Sends them SIGTERM. Their statements are retried, if the database is still there. */
extern void flake_dispatch_terminate_runners(void);

#endif
