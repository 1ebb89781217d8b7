/*
 * VACUUM FULL and CLUSTER make PostgreSQL forget what a column reads as in rows that were written
 * before it was added. The past still has such rows, so the values are put back.
 */
#ifndef FLAKE_MISSING_H
#define FLAKE_MISSING_H

#include "utils/relcache.h"

extern void flake_save_missing_values(Relation relation);

/* At pre-commit, and before they are copied. A hook does it when a statement is analyzed too. */
extern void flake_restore_missing_values(void);

extern void flake_missing_abort_subtransaction(SubTransactionId subtransaction);
extern void flake_missing_end_transaction(void);
extern void flake_missing_init(void);

#endif
