/*
 * The ledgers live in one dynamic shared area, which the first process to need it creates and which
 * stays until the server stops. The usual transaction writes one range of rows to each of a few
 * stores, and allocates nothing: a small table of accounts is kept for the next transaction.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/memutils.h"

#include "src/base/shared.h"
#include "src/store/ledger.h"

#define FIRST_ACCOUNTS 2
#define KEPT_ACCOUNTS 16
#define FIRST_ARRAY_CLAIMS 8

typedef struct Anchor
{
	LWLock lock; /* for all but reading "used_ledgers", and for taking a ledger */
	int tranche;
	bool has_area;
	dsa_handle area;
	dsa_pointer ledgers;
	pg_atomic_uint32 used_ledgers; /* no later one has an owner */
} Anchor;

/* Owners do not share cache lines. */
typedef union PaddedLedger
{
	FlakeLedger ledger;
	char padding[CACHELINEALIGN(sizeof(FlakeLedger))];
} PaddedLedger;

FlakeLedger *flake_own_ledger = NULL;

static Anchor *anchor = NULL;
static dsa_area *area = NULL;
static PaddedLedger *ledgers = NULL;
static FlakeAccount *own_accounts = NULL;

static void
initialize_anchor(void *place)
{
	Anchor *fresh = place;

	fresh->tranche = LWLockNewTrancheId();
	LWLockInitialize(&fresh->lock, fresh->tranche);
	pg_atomic_init_u32(&fresh->used_ledgers, 0);
}

static void
find_anchor(void)
{
	if (anchor != NULL)
		return;
	anchor = flake_shared_struct("flake claims", sizeof(Anchor), initialize_anchor);
	LWLockRegisterTranche(anchor->tranche, "FlakeClaims");
}

static dsa_pointer
allocate(Size size)
{
	ErrorContextCallback context;
	dsa_pointer pointer;

	flake_shared_begin_allocating(&context);
	pointer = dsa_allocate_extended(area, size, DSA_ALLOC_HUGE | DSA_ALLOC_ZERO);
	flake_shared_end_allocating(&context);
	return pointer;
}

static void
map_area(void)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	ErrorContextCallback context;
	dsa_area *mapped;

	flake_shared_begin_allocating(&context);
	mapped = anchor->has_area ? dsa_attach(anchor->area) : dsa_create(anchor->tranche);
	dsa_pin_mapping(mapped);
	if (!anchor->has_area)
	{
		dsa_pin(mapped);
		anchor->area = dsa_get_handle(mapped);
		anchor->has_area = true;
	}
	area = mapped;
	flake_shared_end_allocating(&context);
	MemoryContextSwitchTo(caller);
}

static void
create_ledgers(void)
{
	dsa_pointer pointer = allocate(MaxBackends * sizeof(PaddedLedger));
	PaddedLedger *fresh = dsa_get_address(area, pointer);

	for (int i = 0; i < MaxBackends; i++)
	{
		LWLockInitialize(&fresh[i].ledger.lock, anchor->tranche);
		pg_atomic_init_u64(&fresh[i].ledger.store_bits, 0);
	}
	anchor->ledgers = pointer;
}

/* Each step may fail for lack of memory, and the next call goes on from there. */
static void
find_ledgers(void)
{
	if (ledgers != NULL)
		return;
	find_anchor();
	LWLockAcquire(&anchor->lock, LW_EXCLUSIVE);
	if (area == NULL)
		map_area();
	if (!DsaPointerIsValid(anchor->ledgers))
		create_ledgers();
	ledgers = dsa_get_address(area, anchor->ledgers);
	LWLockRelease(&anchor->lock);
}

/* A transaction that is still open will abort, and nothing that it has claimed is used again. */
static void
return_ledger(int code, Datum argument)
{
	uint32 used;

	LWLockReleaseAll();
	flake_ledger_clear();
	LWLockAcquire(&anchor->lock, LW_EXCLUSIVE);
	flake_own_ledger->database_id = InvalidOid;
	used = pg_atomic_read_u32(&anchor->used_ledgers);
	while (used > 0 && !OidIsValid(ledgers[used - 1].ledger.database_id))
		used--;
	pg_atomic_write_u32(&anchor->used_ledgers, used);
	LWLockRelease(&anchor->lock);
	flake_own_ledger = NULL;
	own_accounts = NULL;
}

/* Takes the first free one, so that walks are as short as there are few writers. */
static void
take_ledger(void)
{
	uint32 number = 0;

	find_ledgers();
	LWLockAcquire(&anchor->lock, LW_EXCLUSIVE);
	while (OidIsValid(ledgers[number].ledger.database_id))
		if (++number == (uint32) MaxBackends)
			elog(ERROR, "flake has no free ledger for this process");
	before_shmem_exit(return_ledger, 0);
	flake_own_ledger = &ledgers[number].ledger;
	flake_own_ledger->database_id = MyDatabaseId;
	flake_own_ledger->owner_pid = MyProcPid;
	if (pg_atomic_read_u32(&anchor->used_ledgers) <= number)
		pg_atomic_write_u32(&anchor->used_ledgers, number + 1);
	LWLockRelease(&anchor->lock);
	own_accounts = dsa_get_address(area, flake_own_ledger->accounts);
}

/* Store ids are random, so their bits serve as hashes. */
static uint64
store_bit(uint64 store_id)
{
	return UINT64CONST(1) << (store_id >> 32) % 64;
}

/* The store's account, or the unused one where it belongs. */
static FlakeAccount *
probe(FlakeAccount *accounts, uint32 capacity, uint64 store_id)
{
	uint32 place = store_id & (capacity - 1);

	while (accounts[place].store_id != store_id && accounts[place].store_id != 0)
		place = (place + 1) & (capacity - 1);
	return &accounts[place];
}

static void
grow_accounts(FlakeLedger *ledger)
{
	uint32 capacity = Max(2 * ledger->account_capacity, FIRST_ACCOUNTS);
	dsa_pointer old = ledger->accounts;
	dsa_pointer pointer = allocate(capacity * sizeof(FlakeAccount));
	FlakeAccount *accounts = dsa_get_address(area, pointer);

	LWLockAcquire(&ledger->lock, LW_EXCLUSIVE);
	for (uint32 i = 0; i < ledger->account_capacity; i++)
		if (own_accounts[i].store_id != 0)
			*probe(accounts, capacity, own_accounts[i].store_id) = own_accounts[i];
	ledger->accounts = pointer;
	ledger->account_capacity = capacity;
	own_accounts = accounts;
	LWLockRelease(&ledger->lock);
	if (DsaPointerIsValid(old))
		dsa_free(area, old);
}

FlakeAccount *
flake_ledger_find_account(uint64 store_id)
{
	FlakeAccount *account;

	if (own_accounts == NULL)
		return NULL;
	account = probe(own_accounts, flake_own_ledger->account_capacity, store_id);
	return account->store_id != 0 ? account : NULL;
}

FlakeAccount *
flake_ledger_open_account(uint64 store_id)
{
	FlakeAccount *account = flake_ledger_find_account(store_id);
	FlakeLedger *ledger;

	Assert(store_id != 0);
	if (account != NULL)
		return account;
	if (flake_own_ledger == NULL)
		take_ledger();
	ledger = flake_own_ledger;
	if (4 * (uint64) (ledger->account_count + 1) > 3 * (uint64) ledger->account_capacity)
		grow_accounts(ledger);

	/* An unused account is all zero, so one store opens it, and readers need not be kept out. */
	account = probe(own_accounts, ledger->account_capacity, store_id);
	account->store_id = store_id;
	ledger->account_count++;
	pg_atomic_write_u64(&ledger->store_bits,
						pg_atomic_read_u64(&ledger->store_bits) | store_bit(store_id));
	return account;
}

static void
free_list(const FlakeClaimList *list)
{
	if (list->capacity > 0)
		dsa_free(area, list->array);
}

static void
close_account(FlakeAccount *account)
{
	free_list(&account->rows);
	free_list(&account->pages);
	free_list(&account->voids);
	free_list(&account->inserts);
	free_list(&account->deletions);
	*account = (FlakeAccount){0};
}

void
flake_ledger_clear(void)
{
	FlakeLedger *ledger = flake_own_ledger;

	if (ledger == NULL || ledger->account_count == 0)
		return;
	LWLockAcquire(&ledger->lock, LW_EXCLUSIVE);
	pg_atomic_write_u64(&ledger->store_bits, 0);
	ledger->top_xid = InvalidTransactionId;
	ledger->committing_since = 0;
	ledger->speculation = (FlakeSpeculation){0};
	ledger->account_count = 0;
	for (uint32 i = 0; i < ledger->account_capacity; i++)
		if (own_accounts[i].store_id != 0)
			close_account(&own_accounts[i]);
	if (ledger->account_capacity > KEPT_ACCOUNTS)
	{
		dsa_free(area, ledger->accounts);
		ledger->accounts = InvalidDsaPointer;
		ledger->account_capacity = 0;
		own_accounts = NULL;
	}
	LWLockRelease(&ledger->lock);
}

static bool
may_have_account(FlakeLedger *ledger, uint64 store_id)
{
	return (pg_atomic_read_u64(&ledger->store_bits) & store_bit(store_id)) != 0;
}

static FlakeAccount *
account_in(FlakeLedger *ledger, uint64 store_id)
{
	FlakeAccount *account;

	if (!may_have_account(ledger, store_id) || ledger->database_id != MyDatabaseId)
		return NULL;
	account = probe(dsa_get_address(area, ledger->accounts), ledger->account_capacity, store_id);
	return account->store_id == store_id ? account : NULL;
}

const FlakeAccount *
flake_ledger_walk_next(FlakeLedgerWalk *walk)
{
	uint32 used;

	flake_ledger_walk_stop(walk);
	find_anchor();
	if (walk->next == 0)
		pg_memory_barrier();
	used = walk->store_id == 0 ? 0 : pg_atomic_read_u32(&anchor->used_ledgers);
	if (used > 0)
		find_ledgers();
	for (uint32 number = walk->next; number < used; number++)
	{
		FlakeLedger *ledger = &ledgers[number].ledger;
		const FlakeAccount *account;

		if (!may_have_account(ledger, walk->store_id))
			continue;
		LWLockAcquire(&ledger->lock, LW_SHARED);
		account = account_in(ledger, walk->store_id);
		if (account != NULL)
		{
			walk->ledger = ledger;
			walk->next = number + 1;
			return account;
		}
		LWLockRelease(&ledger->lock);
	}

	/* Whoever was seen to have let go has left its rows in the catalog. */
	pg_read_barrier();
	return NULL;
}

void
flake_ledger_walk_stop(FlakeLedgerWalk *walk)
{
	if (walk->ledger != NULL)
		LWLockRelease(&walk->ledger->lock);
	walk->ledger = NULL;
}

/* A leader that exits gives up its ledger before it stops its workers. */
FlakeAccount *
flake_ledger_lock_leader_account(uint64 store_id, FlakeLedger **ledger)
{
	int leader_pid = MyProc->lockGroupLeader->pid;
	uint32 used;

	find_ledgers();
	used = pg_atomic_read_u32(&anchor->used_ledgers);
	for (uint32 number = 0; number < used; number++)
	{
		FlakeAccount *account;

		*ledger = &ledgers[number].ledger;
		if ((*ledger)->owner_pid != leader_pid)
			continue;
		LWLockAcquire(&(*ledger)->lock, LW_EXCLUSIVE);
		account = account_in(*ledger, store_id);
		if (account != NULL && (*ledger)->owner_pid == leader_pid)
			return account;
		LWLockRelease(&(*ledger)->lock);
	}
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("the leader of this parallel load has ended")));
}

FlakeClaim *
flake_claim_list_items(const FlakeClaimList *list)
{
	return list->capacity == 0 ? unconstify(FlakeClaim *, &list->only)
							   : dsa_get_address(area, list->array);
}

void
flake_claim_list_make_room(FlakeClaimList *list)
{
	FlakeClaimList old;
	uint32 capacity;
	dsa_pointer array;

	if (!flake_claim_list_is_full(list))
		return;
	old = *list;
	capacity = Max(2 * list->capacity, FIRST_ARRAY_CLAIMS);
	array = allocate(capacity * sizeof(FlakeClaim));
	memcpy(dsa_get_address(area, array), flake_claim_list_items(list),
		   list->count * sizeof(FlakeClaim));
	list->array = array;
	list->capacity = capacity;
	free_list(&old);
}
