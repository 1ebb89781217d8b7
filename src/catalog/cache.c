/*
 * A finished transaction never gains or loses a partition, so the cache needs no invalidation. An
 * entry remembers for which transactions it has read the catalog, and a snapshot costs an index
 * probe only for those that have finished since, however long others stay open.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "lib/ilist.h"
#include "storage/predicate.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "src/base/array.h"
#include "src/base/settings.h"
#include "src/catalog/cache.h"
#include "src/catalog/finished.h"
#include "src/catalog/records.h"

typedef struct Entry
{
	uint64 store_id; /* the hash key */
	Oid relation_id;
	Oid file;
	dlist_node recency;
	Size bytes;
	bool loading; /* still set if an error interrupted that */

	FlakeManifest *root; /* has no partitions; its context holds the summaries and the sets */
	FlakeFinished known;
	FlakeManifest *newest; /* the partitions of all known transactions */
	uint64 newest_xid;	   /* the greatest among those */

	/* The last answer to a snapshot that may not see all of them. */
	FlakeFinished older_set;
	FlakeManifest *older;
} Entry;

typedef struct Partitions
{
	FlakePartition *items;
	int64 count;
	int64 capacity;
} Partitions;

static HTAB *entries;
static dlist_head by_recency = DLIST_STATIC_INIT(by_recency);
static Size total_bytes;

/* Since the last sweep, which removes the entries of files that no longer exist. */
static long invalidations;

static void
evict(Entry *entry)
{
	flake_manifest_release(&entry->older);
	flake_manifest_release(&entry->newest);
	flake_manifest_release(&entry->root);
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
	entry->bytes = MemoryContextMemAllocated(entry->root->context, true) +
				   MemoryContextMemAllocated(entry->newest->context, true);
	total_bytes += entry->bytes;
	while (total_bytes > (Size) flake_catalog_cache_kb * 1024 &&
		   dlist_tail_node(&by_recency) != &entry->recency)
		evict(dlist_tail_element(Entry, recency, &by_recency));
}

static Entry *
find_entry(Relation relation, uint64 store_id)
{
	Entry *entry = hash_search(entries, &store_id, HASH_FIND, NULL);

	if (entry != NULL && entry->loading)
	{
		evict(entry);
		entry = NULL;
	}
	if (entry == NULL)
	{
		entry = hash_search(entries, &store_id, HASH_ENTER, NULL);
		*entry = (Entry){.store_id = store_id, .loading = true};
		dlist_push_head(&by_recency, &entry->recency);
		entry->root = flake_manifest_create(NULL, NULL, NULL, 0);
		entry->newest = flake_manifest_create(entry->root, NULL, NULL, 0);
		entry->loading = false;
	}
	entry->relation_id = RelationGetRelid(relation);
	entry->file = relation->rd_rel->relfilenode;
	dlist_move_head(&by_recency, &entry->recency);
	return entry;
}

static void
append_partition(Partitions *list, FlakePartition partition)
{
	list->items = flake_array_grow(CurrentMemoryContext, list->items, list->count, &list->capacity,
								   sizeof(FlakePartition));
	list->items[list->count++] = partition;
}

/* Reads the partitions in a range of transactions that are in "wanted" and not yet known. */
static void
read_range(Entry *entry, Relation relation, const FlakeFinished *wanted, uint64 first_xid,
		   uint64 end_xid, Partitions *found)
{
	FlakeOwnScan scan;

	flake_partition_scan_begin(&scan, entry->store_id, first_xid, end_xid);
	while (flake_own_scan_next(&scan))
	{
		uint64 xid = flake_partition_scan_xid(&scan);

		if (flake_finished_contains(wanted, xid) && !flake_finished_contains(&entry->known, xid))
			append_partition(found,
							 flake_partition_scan_read(&scan, RelationGetRelationName(relation),
													   entry->root->context));
	}
	flake_own_scan_end(&scan);
}

/* Returns false if there was no transaction to look for. */
static bool
read_unknown(Entry *entry, Relation relation, const FlakeFinished *wanted, Partitions *found)
{
	uint64 first_xid = entry->known.end;
	bool looked = false;

	for (int i = 0; i < entry->known.running_count; i++)
	{
		uint64 xid = entry->known.running[i];

		if (!flake_finished_contains(wanted, xid))
			continue;

		/* From here on, one range covers the rest and meets no known partition. */
		if (xid > entry->newest_xid)
		{
			first_xid = xid;
			break;
		}
		read_range(entry, relation, wanted, xid, xid + 1, found);
		looked = true;
	}
	if (first_xid >= wanted->end)
		return looked;
	read_range(entry, relation, wanted, first_xid, wanted->end, found);
	return true;
}

static int
compare_partitions(const void *left, const void *right)
{
	return flake_compare_ids(&((const FlakePartition *) left)->ref.id,
							 &((const FlakePartition *) right)->ref.id);
}

static void
add_partitions(Entry *entry, Partitions *found)
{
	FlakeManifest *previous = entry->newest;

	qsort(found->items, found->count, sizeof(FlakePartition), compare_partitions);
	for (int64 i = 0; i < found->count; i++)
		entry->newest_xid = Max(entry->newest_xid, found->items[i].xid);
	entry->newest = flake_manifest_create(entry->root, previous, found->items, (int) found->count);
	flake_manifest_release(&previous);
	pfree(found->items);
}

static void
catch_up(Entry *entry, Relation relation, const FlakeFinished *wanted)
{
	Partitions found = {0};

	entry->loading = true;
	if (read_unknown(entry, relation, wanted, &found))
	{
		FlakeFinished known = flake_finished_union(&entry->known, wanted, entry->root->context);

		flake_finished_free(&entry->known);
		entry->known = known;
		if (found.count > 0)
			add_partitions(entry, &found);
		if (found.count > 0 || entry->bytes == 0)
			account_for(entry);
	}
	entry->loading = false;
}

/* May be falsely false, but only for a snapshot that is older than one seen before. */
static bool
sees_all(const Entry *entry, const FlakeFinished *visible)
{
	for (int i = 0; i < visible->running_count && visible->running[i] <= entry->newest_xid; i++)
		if (flake_finished_contains(&entry->known, visible->running[i]))
			return false;
	return entry->newest_xid < visible->end;
}

static FlakeManifest *
older_manifest(Entry *entry, const FlakeFinished *visible)
{
	const FlakeManifest *newest = entry->newest;
	Partitions seen = {0};

	if (entry->older != NULL && flake_finished_equal(&entry->older_set, visible))
		return entry->older;
	flake_manifest_release(&entry->older);
	flake_finished_free(&entry->older_set);
	entry->older_set = flake_finished_union(visible, &entry->older_set, entry->root->context);

	for (int i = 0; i < newest->count; i++)
		if (flake_finished_contains(visible, newest->partitions[i].xid))
			append_partition(&seen, newest->partitions[i]);
	entry->older = flake_manifest_create(entry->root, NULL, seen.items, (int) seen.count);
	if (seen.items != NULL)
		pfree(seen.items);
	return entry->older;
}

FlakeManifest *
flake_committed_manifest(Relation relation, uint64 store_id, Snapshot snapshot)
{
	FlakeFinished visible;
	FlakeManifest *manifest;
	Entry *entry;

	if (store_id == 0)
		return flake_manifest_empty();
	visible = flake_finished_from_snapshot(snapshot);
	sweep_if_due();
	entry = find_entry(relation, store_id);
	catch_up(entry, relation, &visible);
	manifest = sees_all(entry, &visible) ? entry->newest : older_manifest(entry, &visible);
	flake_finished_free(&visible);
	return manifest;
}

/*
 * A writer publishes and then looks for our predicate lock; we lock and then look for what it has
 * published. So one of the two notices the conflict.
 */
static void
note_unseen_writers(Relation relation, uint64 store_id, Snapshot snapshot)
{
	FlakeFinished visible = flake_finished_from_snapshot(snapshot);
	uint64 oldest = visible.running_count > 0 ? visible.running[0] : visible.end;
	uint64 previous = 0;
	FlakeOwnScan scan;

	flake_partition_scan_begin(&scan, store_id, oldest, PG_UINT64_MAX);
	while (flake_own_scan_next(&scan))
	{
		uint64 xid = flake_partition_scan_xid(&scan);

		if (xid != previous && !flake_finished_contains(&visible, xid))
			CheckForSerializableConflictOut(relation, (TransactionId) xid, snapshot);
		previous = xid;
	}
	flake_own_scan_end(&scan);
	flake_finished_free(&visible);
}

void
flake_note_serializable_read(Relation relation, Snapshot snapshot)
{
	uint64 store_id;

	if (!CheckForSerializableConflictOutNeeded(relation, snapshot))
		return;
	PredicateLockRelation(relation, snapshot);
	store_id = flake_store_id(relation);
	if (store_id != 0)
		note_unseen_writers(relation, store_id, snapshot);
}

void
flake_cache_init(void)
{
	HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(Entry)};

	entries = hash_create("flake catalog cache", 16, &control, HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(count_invalidation, (Datum) 0);
}
