/*
 * What running transactions hold in stores and have not published yet, in shared memory. A
 * transaction's claims go when it has committed, aborted or prepared, by when its catalog rows can
 * be found. So look at claims first and at the catalog second. Nothing here needs preloading, and
 * everything may be called with a buffer locked.
 */
#ifndef FLAKE_CLAIMS_H
#define FLAKE_CLAIMS_H

#include "datatype/timestamp.h"

#include "src/format/rowset.h"

typedef enum FlakeClaimKind
{
	FLAKE_CLAIM_ROWS, /* reserved row numbers */
	FLAKE_CLAIM_PAGES
} FlakeClaimKind;

/* Another transaction that is at work on a row. */
typedef struct FlakeClaimant
{
	TransactionId xid; /* to wait for: a subtransaction, if its rollback would undo the work */
	TransactionId top_xid;
	uint32 speculative_token; /* or 0 */
} FlakeClaimant;

/*
 * Claims last to the end of the transaction. Adjacent ones are joined. A parallel worker claims
 * pages for its leader too, which must have an account for the store.
 */
extern void flake_claim(uint64 store_id, FlakeClaimKind kind, FlakeRange range);

/* Takes unused row numbers off the end of this transaction's last claim. */
extern void flake_unclaim_rows(uint64 store_id, FlakeRange range);

/*
 * All transactions' claims, this one's too, normalized and in the current memory context. Returns
 * their number.
 */
extern int64 flake_claimed_ranges(uint64 store_id, FlakeClaimKind kind, FlakeRange **ranges);

/* The current subtransaction is about to insert, from this claimed number on. */
extern void flake_claim_inserts_from(uint64 store_id, uint64 row);

/*
 * These of our claimed numbers will never be rows. Cannot fail, so it may run during an abort; if
 * there is no room to say so, others merely wait for us without need.
 */
extern void flake_claim_void(uint64 store_id, FlakeRange rows);

/* A speculative insertion begins, or ends if "token" is 0. */
extern void flake_claim_speculation(uint64 store_id, uint64 row, uint32 token);

/* The current subtransaction deletes a committed row. Cheap enough for each row of a large DELETE.
 */
extern void flake_claim_deletion(uint64 store_id, uint64 row);

/* Is another running transaction inserting this row? */
extern bool flake_find_inserter(uint64 store_id, uint64 row, FlakeClaimant *claimant);

/* Is one deleting it? May be falsely true if that transaction has deleted many rows. */
extern bool flake_find_deleter(uint64 store_id, uint64 row, FlakeClaimant *claimant);

/* The top-level ids (as OIDs) of other transactions that insert into or delete from the store. */
extern List *flake_find_writers(uint64 store_id);

/* This transaction is about to take its commit stamp. */
extern void flake_claim_commit(void);

/* Those of the store's writers whose stamp may be this one or an earlier one. */
extern List *flake_find_committers(uint64 store_id, TimestampTz stamp);

extern void flake_claims_end_subtransaction(SubTransactionId subtransaction,
											SubTransactionId parent, bool aborted);
extern void flake_claims_end_transaction(void);

#endif
