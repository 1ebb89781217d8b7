/*
 * The shared memory behind claims.h: a ledger for each process that writes, with an account for
 * each store that its transaction writes to. A ledger is changed with its lock held exclusively.
 * Parallel workers add to their leader's pages; all else only the owner changes, so it reads that
 * without the lock.
 */
#ifndef FLAKE_LEDGER_H
#define FLAKE_LEDGER_H

#include "datatype/timestamp.h"
#include "storage/lwlock.h"
#include "utils/dsa.h"

typedef struct FlakeClaim
{
	uint64 first;
	uint64 end;
	TransactionId xid;
	SubTransactionId subtransaction; /* the open one whose rollback would undo it */
} FlakeClaim;

/* All zero is empty. The first claim needs no allocation. */
typedef struct FlakeClaimList
{
	uint32 count;
	uint32 capacity; /* of "array", or 0 while "only" serves */
	union
	{
		FlakeClaim only;
		dsa_pointer array;
	};
} FlakeClaimList;

typedef struct FlakeAccount
{
	uint64 store_id; /* 0 in an unused one */

	/* Ascending ranges that do not touch. */
	FlakeClaimList rows;
	FlakeClaimList pages;
	FlakeClaimList voids;

	/* Who inserts from "first" up to the next claim's. An invalid xid says that nobody does. */
	FlakeClaimList inserts;

	/* Ranges in the order of their subtransactions. */
	FlakeClaimList deletions;

	SubTransactionId last_writer; /* the innermost open subtransaction with claims here */
} FlakeAccount;

typedef struct FlakeSpeculation
{
	uint64 store_id;
	uint64 row;
	uint32 token;
	TransactionId xid;
	SubTransactionId subtransaction;
} FlakeSpeculation;

typedef struct FlakeLedger
{
	LWLock lock;
	pg_atomic_uint64 store_bits; /* a filter of the accounts' store ids, read without the lock */
	Oid database_id;			 /* invalid while it has no owner */
	int owner_pid;
	TransactionId top_xid;
	TimestampTz committing_since; /* or 0 */
	FlakeSpeculation speculation;

	dsa_pointer accounts; /* a hash table with linear probing */
	uint32 account_count;
	uint32 account_capacity;
} FlakeLedger;

/* A walk over all accounts for one store. Initialize "store_id" and zero the rest. */
typedef struct FlakeLedgerWalk
{
	uint64 store_id;
	uint32 next;
	FlakeLedger *ledger; /* the current account's, locked until the next step */
} FlakeLedgerWalk;

/* This process's, or NULL until it has opened an account. */
extern FlakeLedger *flake_own_ledger;

/* This process's account. The pointer is valid until another is opened. */
extern FlakeAccount *flake_ledger_open_account(uint64 store_id);

/* The same, or NULL. Cannot fail. */
extern FlakeAccount *flake_ledger_find_account(uint64 store_id);

/* For a parallel worker: its leader's account, whose ledger it locks exclusively. */
extern FlakeAccount *flake_ledger_lock_leader_account(uint64 store_id, FlakeLedger **ledger);

/* Empties this process's ledger. Cannot fail. */
extern void flake_ledger_clear(void);

/* NULL at the end. A walk that is left before that must be stopped. */
extern const FlakeAccount *flake_ledger_walk_next(FlakeLedgerWalk *walk);
extern void flake_ledger_walk_stop(FlakeLedgerWalk *walk);

extern FlakeClaim *flake_claim_list_items(const FlakeClaimList *list);

static inline bool
flake_claim_list_is_full(const FlakeClaimList *list)
{
	return list->count == Max(list->capacity, 1);
}

/* Makes room for one more claim in a list, whose ledger is locked exclusively. */
extern void flake_claim_list_make_room(FlakeClaimList *list);

#endif
