/*
 * What transactions that a snapshot does not see have done to a store, or are doing.
 */
#ifndef FLAKE_UNSEEN_H
#define FLAKE_UNSEEN_H

#include "src/catalog/finished.h"
#include "src/store/store.h"

/* The FLAKE_COMMIT_* flags of all other transactions that have committed and are not in "seen". */
extern int flake_unseen_flags(uint64 store_id, const FlakeFinished *seen);

/*
 * The numbers that rows of transactions outside "seen" have or may get, this one's too. Take "seen"
 * first. They are normalized and in the current memory context. Returns their number.
 */
extern int64 flake_unseen_rows(Relation relation, uint64 store_id, const FlakeFinished *seen,
							   FlakeRange **result);

/*
 * A transaction that was prepared at "moment" and inserts this row, or deletes it; or an invalid
 * id. It may also be one that has committed since.
 */
extern TransactionId flake_prepared_inserter(Relation relation, uint64 store_id,
											 const FlakeMoment *moment, uint64 row);
extern TransactionId flake_prepared_deleter(Relation relation, uint64 store_id,
											const FlakeMoment *moment, uint64 row);

/* Waits for the store's writers that have a stamp up to this one and have not committed yet. */
extern void flake_await_stamped(Relation relation, uint64 store_id, TimestampTz stamp);

/* Under SERIALIZABLE, records that the transaction reads the whole table. */
extern void flake_note_serializable_read(Relation relation, Snapshot snapshot);

#endif
