/*
 * Which numbers and pages are claimed is always exact. Who to wait for is exact up to a bound;
 * beyond it the answer is a transaction that ends no sooner than the right one.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/base/array.h"
#include "src/store/claim_list.h"
#include "src/store/claims.h"
#include "src/store/ledger.h"

/* For each store. When there are this many, the older half is forgotten. */
#define MAX_INSERTS 1024
#define MAX_VOIDS 1024

/* After the exact ones, each level of subtransactions has one range around all its deletions. */
#define EXACT_DELETIONS 48
#define MAX_DELETIONS 64

/* An open subtransaction has claims in a store, so that its end need not visit every account. */
typedef struct Visit
{
	uint64 store_id;
	SubTransactionId subtransaction;
	SubTransactionId previous_writer;
} Visit;

/* A stack, with the innermost subtransaction on top. */
static Visit *visits = NULL;
static int64 visit_count = 0;
static int64 visit_capacity = 0;

static void
begin_change(void)
{
	LWLockAcquire(&flake_own_ledger->lock, LW_EXCLUSIVE);
}

static void
end_change(void)
{
	LWLockRelease(&flake_own_ledger->lock);
}

static FlakeClaim *
last_claim(const FlakeClaimList *list)
{
	return list->count == 0 ? NULL : &flake_claim_list_items(list)[list->count - 1];
}

static void
widen(FlakeClaim *claim, uint64 first, uint64 end)
{
	claim->first = Min(claim->first, first);
	claim->end = Max(claim->end, end);
}

static void
remove_claims(FlakeClaimList *list, uint32 from, uint32 to)
{
	FlakeClaim *claims = flake_claim_list_items(list);

	memmove(&claims[from], &claims[to], (list->count - to) * sizeof(FlakeClaim));
	list->count -= to - from;
}

/* Adds a range to an ascending list, under the lock. False if that needs room which the list lacks.
 */
static bool
try_add_range(FlakeClaimList *list, FlakeRange range)
{
	FlakeClaim *claims = flake_claim_list_items(list);
	FlakeClaim joined = {.first = range.first, .end = range.end};
	uint32 to = flake_claims_up_to(list, range.end);
	uint32 from = to;

	for (; from > 0 && claims[from - 1].end >= range.first; from--)
		widen(&joined, claims[from - 1].first, claims[from - 1].end);
	if (from == to && flake_claim_list_is_full(list))
		return false;

	if (to < list->count)
		memmove(&claims[from + 1], &claims[to], (list->count - to) * sizeof(FlakeClaim));
	claims[from] = joined;
	list->count = list->count + 1 - (to - from);
	return true;
}

static void
add_range(FlakeLedger *locked, FlakeClaimList *list, FlakeRange range)
{
	while (range.first < range.end && !try_add_range(list, range))
		flake_claim_list_make_room(list);
	LWLockRelease(&locked->lock);
}

void
flake_claim(uint64 store_id, FlakeClaimKind kind, FlakeRange range)
{
	FlakeAccount *account = flake_ledger_open_account(store_id);
	FlakeLedger *leader;

	begin_change();
	add_range(flake_own_ledger, kind == FLAKE_CLAIM_ROWS ? &account->rows : &account->pages, range);

	/* A worker's own claim is needed too: it may still be writing when its leader has exited. */
	if (kind == FLAKE_CLAIM_PAGES && IsParallelWorker())
	{
		account = flake_ledger_lock_leader_account(store_id, &leader);
		add_range(leader, &account->pages, range);
	}
}

void
flake_unclaim_rows(uint64 store_id, FlakeRange range)
{
	FlakeAccount *account = flake_ledger_find_account(store_id);
	FlakeClaim *last = account == NULL ? NULL : last_claim(&account->rows);

	if (last == NULL || last->end != range.end || range.first < last->first)
		return;
	begin_change();
	last->end = range.first;
	if (last->first == last->end)
		account->rows.count--;
	end_change();
}

int64
flake_claimed_ranges(uint64 store_id, FlakeClaimKind kind, FlakeRange **ranges)
{
	FlakeLedgerWalk walk = {.store_id = store_id};
	const FlakeAccount *account;
	int64 count = 0;
	int64 capacity = 0;

	*ranges = flake_array_grow(CurrentMemoryContext, NULL, count, &capacity, sizeof(FlakeRange));
	while ((account = flake_ledger_walk_next(&walk)) != NULL)
	{
		const FlakeClaimList *list = kind == FLAKE_CLAIM_ROWS ? &account->rows : &account->pages;
		const FlakeClaim *claims = flake_claim_list_items(list);

		for (uint32 i = 0; i < list->count; i++)
		{
			*ranges = flake_array_grow(CurrentMemoryContext, *ranges, count, &capacity,
									   sizeof(FlakeRange));
			(*ranges)[count++] = (FlakeRange){claims[i].first, claims[i].end};
		}
	}
	return flake_ranges_normalize(*ranges, count);
}

/* A claim of the current subtransaction, which gets a transaction id that others can wait for. */
static FlakeClaim
new_claim(FlakeAccount *account, uint64 row)
{
	FlakeClaim claim = {row, row + 1, GetCurrentTransactionId(), GetCurrentSubTransactionId()};

	if (claim.subtransaction != TopSubTransactionId && claim.subtransaction != account->last_writer)
	{
		visits =
			flake_array_grow(TopMemoryContext, visits, visit_count, &visit_capacity, sizeof(Visit));
		visits[visit_count++] =
			(Visit){account->store_id, claim.subtransaction, account->last_writer};
		account->last_writer = claim.subtransaction;
	}
	return claim;
}

static void
append_claim(FlakeClaimList *list, FlakeClaim claim)
{
	TransactionId top_xid = GetTopTransactionId();

	begin_change();
	flake_claim_list_make_room(list);
	flake_own_ledger->top_xid = top_xid;
	flake_claim_list_items(list)[list->count++] = claim;
	end_change();
}

void
flake_claim_inserts_from(uint64 store_id, uint64 row)
{
	FlakeAccount *account = flake_ledger_open_account(store_id);
	FlakeClaimList *inserts = &account->inserts;
	const FlakeClaim *last = last_claim(inserts);
	FlakeClaim claim = new_claim(account, row);

	if (last != NULL && last->subtransaction == claim.subtransaction &&
		TransactionIdIsValid(last->xid) && last->first <= row)
		return;
	if (last != NULL && (last->first >= row || inserts->count == MAX_INSERTS))
	{
		begin_change();
		while (inserts->count > 0 && last_claim(inserts)->first >= row)
			inserts->count--;
		if (inserts->count == MAX_INSERTS)
			remove_claims(inserts, 0, MAX_INSERTS / 2);
		end_change();
	}
	append_claim(inserts, claim);
}

void
flake_claim_void(uint64 store_id, FlakeRange rows)
{
	FlakeAccount *account = flake_ledger_find_account(store_id);

	if (account == NULL || rows.first >= rows.end)
		return;
	begin_change();
	(void) try_add_range(&account->voids, rows);
	end_change();
}

/* Whoever waits for a token must learn that the row is void, or two upserts could deadlock. */
static void
make_room_for_void(FlakeClaimList *voids)
{
	begin_change();
	if (voids->count < MAX_VOIDS)
		flake_claim_list_make_room(voids);
	else
		remove_claims(voids, 0, MAX_VOIDS / 2);
	end_change();
}

void
flake_claim_speculation(uint64 store_id, uint64 row, uint32 token)
{
	FlakeAccount *account = flake_ledger_open_account(store_id);
	FlakeSpeculation speculation = {0};

	if (token != 0)
	{
		make_room_for_void(&account->voids);
		speculation = (FlakeSpeculation){store_id, row, token, GetCurrentTransactionId(),
										 GetCurrentSubTransactionId()};
	}
	begin_change();
	flake_own_ledger->speculation = speculation;
	end_change();
}

void
flake_claim_deletion(uint64 store_id, uint64 row)
{
	FlakeAccount *account = flake_ledger_open_account(store_id);
	FlakeClaimList *deletions = &account->deletions;
	FlakeClaim *last = last_claim(deletions);
	bool is_ours = last != NULL && last->subtransaction == GetCurrentSubTransactionId();

	/* A range may grow without the lock: either bound is one store, and readers want the new one.
	 */
	if ((is_ours && (row == last->end || deletions->count > EXACT_DELETIONS)) ||
		(last != NULL && deletions->count == MAX_DELETIONS))
		widen(last, row, row + 1);
	else
		append_claim(deletions, new_claim(account, row));
}

void
flake_claim_commit(void)
{
	TimestampTz now = GetCurrentTimestamp();

	if (flake_own_ledger == NULL || flake_own_ledger->account_count == 0)
		return;
	begin_change();
	flake_own_ledger->committing_since = now;
	end_change();
}

/* Where the claims of a subtransaction that ends begin. They are the last of their list. */
static uint32
first_claim_of(const FlakeClaimList *list, SubTransactionId subtransaction)
{
	const FlakeClaim *claims = flake_claim_list_items(list);
	uint32 first = list->count;

	while (first > 0 && claims[first - 1].subtransaction >= subtransaction)
		first--;
	return first;
}

/* To wait for a subtransaction that has committed is to wait for the whole transaction. */
static void
hand_to_parent(FlakeClaim *claim, SubTransactionId parent)
{
	claim->subtransaction = parent;
	if (parent == TopSubTransactionId && TransactionIdIsValid(claim->xid))
		claim->xid = flake_own_ledger->top_xid;
}

static void
end_inserts(FlakeClaimList *inserts, SubTransactionId subtransaction, SubTransactionId parent,
			bool aborted)
{
	FlakeClaim *claims = flake_claim_list_items(inserts);
	uint32 kept = first_claim_of(inserts, subtransaction);

	for (uint32 i = kept; i < inserts->count; i++)
	{
		if (aborted)
			claims[i].xid = InvalidTransactionId;
		hand_to_parent(&claims[i], parent);
		if (kept == 0 || claims[kept - 1].subtransaction != parent ||
			TransactionIdIsValid(claims[kept - 1].xid) != TransactionIdIsValid(claims[i].xid))
			claims[kept++] = claims[i];
	}
	inserts->count = kept;
}

static void
end_deletions(FlakeClaimList *deletions, SubTransactionId subtransaction, SubTransactionId parent,
			  bool aborted)
{
	FlakeClaim *claims = flake_claim_list_items(deletions);
	uint32 kept = first_claim_of(deletions, subtransaction);

	for (uint32 i = kept; !aborted && i < deletions->count; i++)
	{
		hand_to_parent(&claims[i], parent);
		if (kept > 0 && claims[kept - 1].subtransaction == parent &&
			(kept > EXACT_DELETIONS || claims[kept - 1].end == claims[i].first))
			widen(&claims[kept - 1], claims[i].first, claims[i].end);
		else
			claims[kept++] = claims[i];
	}
	deletions->count = kept;
}

void
flake_claims_end_subtransaction(SubTransactionId subtransaction, SubTransactionId parent,
								bool aborted)
{
	int64 kept = visit_count;

	while (kept > 0 && visits[kept - 1].subtransaction >= subtransaction)
		kept--;

	/* A process that exits gives up its ledger before its transaction aborts. */
	if (kept == visit_count || flake_own_ledger == NULL)
		return;

	begin_change();
	if (flake_own_ledger->speculation.subtransaction >= subtransaction)
		flake_own_ledger->speculation = (FlakeSpeculation){0};
	for (int64 i = kept; i < visit_count; i++)
	{
		Visit visit = visits[i];
		FlakeAccount *account = flake_ledger_find_account(visit.store_id);

		end_inserts(&account->inserts, subtransaction, parent, aborted);
		end_deletions(&account->deletions, subtransaction, parent, aborted);
		account->last_writer = parent;
		if (parent != TopSubTransactionId && parent != visit.previous_writer)
			visits[kept++] = (Visit){visit.store_id, parent, visit.previous_writer};
	}
	visit_count = kept;
	end_change();
}

void
flake_claims_end_transaction(void)
{
	visit_count = 0;
	flake_ledger_clear();
}
