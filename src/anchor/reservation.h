/*
 * Ids that are drawn before it is known whether their statement will write.
 */
#ifndef FLAKE_RESERVATION_H
#define FLAKE_RESERVATION_H

/* The sequence that flake_next_id() last drew from. */
extern Oid flake_last_id_counter(void);

/* The second raises no error, so it works while one is handled. It returns 0 if none is ready. */
extern void flake_keep_id_ready(void);
extern uint64 flake_take_ready_id(void);

/* Asked for each new anchor. Returns an id of this counter that no anchor has had, or 0. */
extern uint64 (*flake_reserved_id_hook)(Oid id_counter);

#endif
