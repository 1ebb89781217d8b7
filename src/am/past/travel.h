/*
 * Time travel: a table's committed rows at a time, whatever this transaction has done or sees.
 */
#ifndef FLAKE_TRAVEL_H
#define FLAKE_TRAVEL_H

#include "src/catalog/past.h"

/*
 * The caller has locked the table and holds a snapshot for as long as it reads. A time out of range
 * is an error. If "may_be_unborn", one before the table's beginning gives NULL instead, unless
 * retention rules it out too. Valid until the current memory context is reset or deleted.
 */
extern FlakeManifest *flake_table_at(Relation relation, TimestampTz time, bool may_be_unborn);

/* For the planner: waits for nobody, locks nothing, and gives NULL if the time is not kept. */
extern FlakeManifest *flake_table_estimate_at(Relation relation, TimestampTz time);

/* The rows that it had before its last TRUNCATE, or 0 if that is not kept. */
extern uint64 flake_rows_before_emptying(Relation relation);

/* Has this connection called that? */
extern bool flake_has_travelled(void);

/* The earliest time that it accepts, or DT_NOEND if there is none yet. */
extern TimestampTz flake_table_earliest(Relation relation);

/* Raises the error for a time that is out of range. */
extern void flake_report_out_of_range(Relation relation, TimestampTz time)
	__attribute__((noreturn));

extern void flake_report_locking_past(const char *table_name) __attribute__((noreturn));

/* Locks the relations that have a manifest's pages, so that none is purged while they are read. */
extern void flake_lock_homes(Relation relation, const FlakeManifest *manifest);

#endif
