/*
 * The guard's part of flake.once(): a transaction that repeats a request must not write.
 */
#ifndef FLAKE_ONCE_H
#define FLAKE_ONCE_H

/* For a transaction that writes to a flake table, or commits after it has. */
extern void flake_once_check(void);

extern void flake_once_abort_subtransaction(SubTransactionId subtransaction);
extern void flake_once_end_transaction(void);

#endif
