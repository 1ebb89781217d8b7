/*
 * The guard's verdict on a commit that must not happen, as flake.anchor_guard has it.
 */
#ifndef FLAKE_GUARD_H
#define FLAKE_GUARD_H

/* Counts it and raises 55000. Returns under dry_run, with a warning, and when the guard is off. */
extern void flake_guard_reject(const char *message, const char *detail, const char *hint);

/* The same for a cause that may come up again. It is counted, and warned of, the first time. */
extern void flake_guard_reject_once(bool *is_counted, const char *message, const char *detail,
									const char *hint);

/* The same for a statement that this instance does not own. */
extern void flake_guard_reject_stranger(uint64 statement_id);

#endif
