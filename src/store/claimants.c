/*
 * Finding who is at work on a row or a store, in other transactions' ledgers.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/pg_list.h"

#include "src/store/claim_list.h"
#include "src/store/claims.h"
#include "src/store/ledger.h"

static bool
contains(const FlakeClaimList *list, uint64 number)
{
	const FlakeClaim *claim = flake_claim_at(list, number);

	return claim != NULL && number < claim->end;
}

/* The next account of another transaction that has inserted or deleted something. */
static const FlakeAccount *
next_writer(FlakeLedgerWalk *walk)
{
	const FlakeAccount *account;

	while ((account = flake_ledger_walk_next(walk)) != NULL)
		if (account->inserts.count + account->deletions.count > 0 &&
			walk->ledger->top_xid != GetTopTransactionIdIfAny())
			break;
	return account;
}

static bool
name_inserter(const FlakeLedger *ledger, const FlakeAccount *account, uint64 row,
			  FlakeClaimant *claimant)
{
	const FlakeSpeculation *speculation = &ledger->speculation;
	const FlakeClaim *insert = flake_claim_at(&account->inserts, row);

	if ((insert != NULL && !TransactionIdIsValid(insert->xid)) || contains(&account->voids, row))
		return false;
	if (speculation->store_id == account->store_id && speculation->row == row)
		*claimant = (FlakeClaimant){speculation->xid, ledger->top_xid, speculation->token};
	else
		*claimant =
			(FlakeClaimant){insert != NULL ? insert->xid : ledger->top_xid, ledger->top_xid};
	return true;
}

bool
flake_find_inserter(uint64 store_id, uint64 row, FlakeClaimant *claimant)
{
	FlakeLedgerWalk walk = {.store_id = store_id};
	const FlakeAccount *account;
	bool found = false;

	while (!found && (account = next_writer(&walk)) != NULL)
		found = contains(&account->rows, row) && name_inserter(walk.ledger, account, row, claimant);
	flake_ledger_walk_stop(&walk);
	return found;
}

/* The outermost subtransaction comes first, since an inner one's range may span its rows. */
static bool
name_deleter(const FlakeLedger *ledger, const FlakeAccount *account, uint64 row,
			 FlakeClaimant *claimant)
{
	const FlakeClaim *claims = flake_claim_list_items(&account->deletions);

	for (uint32 i = 0; i < account->deletions.count; i++)
		if (claims[i].first <= row && row < claims[i].end)
		{
			*claimant = (FlakeClaimant){claims[i].xid, ledger->top_xid};
			return true;
		}
	return false;
}

bool
flake_find_deleter(uint64 store_id, uint64 row, FlakeClaimant *claimant)
{
	FlakeLedgerWalk walk = {.store_id = store_id};
	const FlakeAccount *account;
	bool found = false;

	while (!found && (account = next_writer(&walk)) != NULL)
		found = name_deleter(walk.ledger, account, row, claimant);
	flake_ledger_walk_stop(&walk);
	return found;
}

List *
flake_find_writers(uint64 store_id)
{
	FlakeLedgerWalk walk = {.store_id = store_id};
	List *writers = NIL;

	while (next_writer(&walk) != NULL)
		writers = lappend_oid(writers, walk.ledger->top_xid);
	return writers;
}

List *
flake_find_committers(uint64 store_id, TimestampTz stamp)
{
	FlakeLedgerWalk walk = {.store_id = store_id};
	List *committers = NIL;

	while (next_writer(&walk) != NULL)
		if (walk.ledger->committing_since != 0 && walk.ledger->committing_since <= stamp)
			committers = lappend_oid(committers, walk.ledger->top_xid);
	return committers;
}
