/*
 * A finished transaction never gains a commit, so the cache needs no invalidation: a state only has
 * to read on. A checkpoint ends it, and the next state is read from the start.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "lib/ilist.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "src/base/settings.h"
#include "src/catalog/cache.h"

/* All zero is none. */
typedef struct Held
{
	MemoryContext owner;
	FlakeState *state;
} Held;

typedef struct Entry
{
	uint64 store_id; /* the hash key */
	Oid relation_id;
	Oid file;
	dlist_node recency;
	Size bytes;
	bool reading; /* still set if an error interrupted that */
	Held newest;
	Held older; /* for a snapshot that does not see the newest one's checkpoint */
} Entry;

static HTAB *entries;
static dlist_head by_recency = DLIST_STATIC_INIT(by_recency);
static Size total_bytes;

/* Since the last sweep, which removes the entries of files that no longer exist. */
static long invalidations;

static void
let_go(Held *held)
{
	if (held->owner != NULL)
		MemoryContextDelete(held->owner);
	*held = (Held){0};
}

static void
evict(Entry *entry)
{
	let_go(&entry->older);
	let_go(&entry->newest);
	total_bytes -= entry->bytes;
	dlist_delete(&entry->recency);
	hash_search(entries, &entry->store_id, HASH_REMOVE, NULL);
}

void
flake_cache_forget(uint64 store_id)
{
	Entry *entry = hash_search(entries, &store_id, HASH_FIND, NULL);

	if (entry != NULL)
		evict(entry);
}

static bool
file_exists(const Entry *entry)
{
	HeapTuple class = SearchSysCache1(RELOID, ObjectIdGetDatum(entry->relation_id));
	bool exists;

	if (!HeapTupleIsValid(class))
		return false;
	exists = ((Form_pg_class) GETSTRUCT(class))->relfilenode == entry->file;
	ReleaseSysCache(class);
	return exists;
}

/* Waits for enough invalidations that each pays for only a few lookups. */
static void
sweep_if_due(void)
{
	dlist_mutable_iter iter;

	if (invalidations * 16 <= hash_get_num_entries(entries))
		return;
	invalidations = 0;
	dlist_foreach_modify(iter, &by_recency)
	{
		Entry *entry = dlist_container(Entry, recency, iter.cur);

		if (!file_exists(entry))
			evict(entry);
	}
}

static void
count_invalidation(Datum argument, Oid relation_id)
{
	invalidations++;
}

/* Keeps the cache within its limit, but never at the cost of the entry in use. */
static void
account_for(Entry *entry)
{
	total_bytes -= entry->bytes;
	entry->bytes = flake_state_bytes(entry->newest.state) +
				   (entry->older.state != NULL ? flake_state_bytes(entry->older.state) : 0);
	total_bytes += entry->bytes;
	while (total_bytes > (Size) flake_catalog_cache_kb * 1024 &&
		   dlist_tail_node(&by_recency) != &entry->recency)
		evict(dlist_tail_element(Entry, recency, &by_recency));
}

static Entry *
find_entry(Relation relation, uint64 store_id)
{
	Entry *entry =
		dlist_is_empty(&by_recency) ? NULL : dlist_head_element(Entry, recency, &by_recency);

	if (entry == NULL || entry->store_id != store_id)
		entry = hash_search(entries, &store_id, HASH_FIND, NULL);
	if (entry != NULL && entry->reading)
	{
		evict(entry);
		entry = NULL;
	}
	if (entry == NULL)
	{
		entry = hash_search(entries, &store_id, HASH_ENTER, NULL);
		*entry = (Entry){.store_id = store_id};
		dlist_push_head(&by_recency, &entry->recency);
	}
	entry->relation_id = RelationGetRelid(relation);
	entry->file = relation->rd_rel->relfilenode;
	dlist_move_head(&by_recency, &entry->recency);
	return entry;
}

static Held
load(Relation relation, uint64 store_id, const FlakeFinished *seen)
{
	Held held = {AllocSetContextCreate(CurrentMemoryContext, "flake state", ALLOCSET_SMALL_SIZES)};
	MemoryContext caller = MemoryContextSwitchTo(held.owner);

	held.state = flake_state_load(relation, store_id, seen, 0);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(held.owner, CacheMemoryContext);
	return held;
}

static bool
is_too_new(const FlakeState *state, const FlakeFinished *seen)
{
	return !flake_finished_contains(seen, flake_state_checkpoint(state));
}

static void
renew(Entry *entry, Relation relation, const FlakeFinished *seen)
{
	let_go(&entry->older);
	entry->older = entry->newest;
	entry->newest = (Held){0};
	entry->newest = load(relation, entry->store_id, seen);
	if (flake_state_checkpoint(entry->newest.state) < flake_widen_xid(TransactionXmin))
		let_go(&entry->older);
}

static FlakeState *
state_for(Entry *entry, Relation relation, const FlakeFinished *seen)
{
	if (entry->newest.state == NULL || !is_too_new(entry->newest.state, seen))
	{
		if (entry->newest.state == NULL ||
			!flake_state_catch_up(entry->newest.state, relation, seen))
			renew(entry, relation, seen);
		return entry->newest.state;
	}
	if (entry->older.state == NULL || is_too_new(entry->older.state, seen) ||
		!flake_state_catch_up(entry->older.state, relation, seen))
	{
		let_go(&entry->older);
		entry->older = load(relation, entry->store_id, seen);
	}
	return entry->older.state;
}

FlakeState *
flake_cached_state(Relation relation, uint64 store_id, const FlakeFinished *seen)
{
	FlakeState *state;
	Entry *entry;

	if (unlikely(invalidations > 0))
		sweep_if_due();
	entry = find_entry(relation, store_id);
	entry->reading = true;
	state = state_for(entry, relation, seen);
	flake_state_prune(state, relation);
	entry->reading = false;
	account_for(entry);
	return state;
}

void
flake_cache_init(void)
{
	HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(Entry)};

	entries = hash_create("flake catalog cache", 16, &control, HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(count_invalidation, (Datum) 0);
}
