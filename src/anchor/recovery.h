/*
 * The involuntary transfer of an anchor, for the supervisor: a death record, and in a later
 * transaction the claim. Both run under the statement's lock.
 */
#ifndef FLAKE_RECOVERY_H
#define FLAKE_RECOVERY_H

#include "src/anchor/held.h"

/* Has a process confirmed the anchor, and can now never commit again? */
extern bool flake_recovery_owner_is_gone(const FlakeHeld *anchor);

/* For a worker: without preloading, nobody else may notice what a crash has left. */
extern void flake_recovery_look_for_orphans(void);

/* Writes the record, unless the owner lives or has one. Returns whether it did. */
extern bool flake_recovery_record_death(const FlakeHeld *anchor);

/*
 * Succeeds if the anchor still names this instance and that has a death record. The transaction
 * must then transfer or release it.
 */
extern bool flake_recovery_claim(uint64 statement_id, uint64 dead_instance_id);

/* Deletes old records. Returns the time of the earliest that is left. */
extern TimestampTz flake_recovery_purge(TimestampTz limit, int most);

#endif
