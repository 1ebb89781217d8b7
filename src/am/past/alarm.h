/*
 * When this database's supervisor should next look for a past that has expired. The time is only a
 * hint in shared memory: after a restart it looks anyway.
 */
#ifndef FLAKE_ALARM_H
#define FLAKE_ALARM_H

#include "datatype/timestamp.h"

/* Afterwards none of the others can fail, so they may be called after a commit. */
extern void flake_alarm_attach(void);

/* Something that this transaction leaves behind expires then. */
extern void flake_alarm_set_at_commit(TimestampTz time);
extern void flake_alarm_end_transaction(bool aborted);

/* Starts the supervisor if it is time. Without preloading, nobody else does. */
extern void flake_alarm_check(TimestampTz now);

/* Something could not be given back yet. The supervisor looks as soon as its pause is over. */
extern void flake_alarm_ask_for_pass(void);

/* Makes it time, and starts the supervisor. */
extern void flake_alarm_ring(void);

/* For the supervisor. */
extern TimestampTz flake_alarm_time(void);

/* A look at all tables begins. Alarms that are set from now on outlast it. */
extern void flake_alarm_begin_pass(void);

/* It has ended, and found that "next" is when to look again. */
extern void flake_alarm_end_pass(TimestampTz next);

#endif
