/*
 * A process keeps the keys that it has unwrapped until any relation changes. That is more often
 * than needed, but unwrapping is cheap, and so few keys linger.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "catalog/pg_am_d.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "utils/inval.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/base/random.h"
#include "src/base/tables.h"
#include "src/store/crypt/keys.h"
#include "src/store/crypt/opened.h"
#include "src/store/crypt/root.h"

#define CACHED_KEYS 64
#define LOCK_KIND 0x6b

typedef struct Unwrapped
{
	uint64 id; /* or 0 */
	FlakeKey key;
} Unwrapped;

static Unwrapped cache[CACHED_KEYS];
static bool is_cache_filled;
static bool has_used_keys;
static uint64 epoch = 1;

static void
forget_keys(void)
{
	epoch++;
	if (is_cache_filled)
		explicit_bzero(cache, sizeof(cache));
	is_cache_filled = false;
}

static void
on_invalidation(Datum argument, Oid relation_id)
{
	forget_keys();
}

static void
on_process_exit(int code, Datum argument)
{
	forget_keys();
}

void
flake_keys_init(void)
{
	flake_root_init(forget_keys);
	flake_opened_init();
	CacheRegisterRelcacheCallback(on_invalidation, 0);
}

uint64
flake_key_epoch(void)
{
	return epoch;
}

void
flake_keys_after_rollback(void)
{
	forget_keys();
}

bool
flake_has_used_keys(void)
{
	return has_used_keys;
}

static FlakeBinding
binding_of(const FlakeKeyRecord *record)
{
	return (FlakeBinding){FLAKE_FOR_KEY, {record->id, record->parent_id}};
}

static void
report_damaged_key(uint64 id, const char *detail)
{
	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("encryption key %llu is corrupted", (unsigned long long) id),
					errdetail("%s", detail),
					errhint("Check the storage, and restore the database from a backup.")));
}

static FlakeKeyRecord
find_living_key(Snapshot snapshot, uint64 id)
{
	FlakeKeyRecord record;

	if (!flake_find_key(snapshot, id, &record))
		report_damaged_key(id, "It is missing from flake.key_catalog.");
	if (record.state == FLAKE_KEY_DESTROYED)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("encryption key %llu has been destroyed", (unsigned long long) id),
						errdetail("It was rotated while this transaction ran."),
						errhint("Run the transaction again.")));
	return record;
}

/* Takes the parent, and leaves the key in its place. */
static void
unwrap(const FlakeKeyRecord *record, FlakeKey *key)
{
	FlakeKey parent = *key;
	bool is_intact =
		flake_box_open(&parent, binding_of(record), record->wrapped, sizeof(FlakeKey), key);

	flake_wipe_key(&parent);
	if (!is_intact)
		report_damaged_key(record->id, "Its row in flake.key_catalog fails authentication.");
}

/* One snapshot, since a rotation gives a key another parent and destroys the old one. */
static void
load_key(uint64 id, FlakeKey *key)
{
	Snapshot snapshot = flake_own_snapshot();
	FlakeKeyRecord record = find_living_key(snapshot, id);
	bool is_of_table = OidIsValid(record.relation_id);
	FlakeKeyRecord database = is_of_table ? find_living_key(snapshot, record.parent_id) : record;

	UnregisterSnapshot(snapshot);
	flake_root_key(database.parent_id, key);
	unwrap(&database, key);
	if (is_of_table)
		unwrap(&record, key);
}

/* Valid until the catalog is next read. */
static const FlakeKey *
unwrapped_key(uint64 id)
{
	Unwrapped *entry = &cache[id % CACHED_KEYS];
	FlakeKey key;
	uint64 start;

	if (!has_used_keys)
		on_proc_exit(on_process_exit, 0);
	has_used_keys = true;
	if (entry->id == id && id != 0)
		return &entry->key;
	start = epoch;
	load_key(id, &key);
	*entry = (Unwrapped){epoch == start ? id : 0, key};
	is_cache_filled = true;
	flake_wipe_key(&key);
	return &entry->key;
}

void
flake_seal_under(uint64 id, FlakeBinding binding, const void *plain, Size length, void *box)
{
	flake_box_seal(unwrapped_key(id), binding, plain, length, box);
}

bool
flake_open_under(uint64 id, FlakeBinding binding, const void *box, Size length, void *plain)
{
	return flake_box_open(unwrapped_key(id), binding, box, length, plain);
}

static LOCKTAG
tag_of(uint64 id)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, AccessMethodRelationId, (uint32) id, LOCK_KIND);
	return tag;
}

void
flake_hold_key(uint64 id)
{
	ResourceOwner caller = CurrentResourceOwner;
	LOCKTAG tag = tag_of(id);
	LockAcquireResult result;

	CurrentResourceOwner = TopTransactionResourceOwner;
	result = LockAcquire(&tag, RowShareLock, false, false);
	CurrentResourceOwner = caller;
	if (result == LOCKACQUIRE_OK)
		AcceptInvalidationMessages();
}

bool
flake_try_exclude_holders(uint64 id)
{
	LOCKTAG tag = tag_of(id);

	return LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

void
flake_admit_holders(uint64 id)
{
	LOCKTAG tag = tag_of(id);

	LockRelease(&tag, ExclusiveLock, false);
}

static void
wrap_new_key(FlakeKeyRecord *record)
{
	FlakeKey parent;
	FlakeKey key;

	if (OidIsValid(record->relation_id))
		parent = *unwrapped_key(record->parent_id);
	else
		flake_root_key(record->parent_id, &parent);
	flake_random_bytes(&key, sizeof(key));
	flake_box_seal(&parent, binding_of(record), &key, sizeof(key), record->wrapped);
	flake_wipe_key(&key);
	flake_wipe_key(&parent);
}

uint64
flake_create_key(Oid relation_id)
{
	FlakeKeyRecord record = {.relation_id = relation_id};

	if (IsParallelWorker())
		elog(ERROR, "a parallel worker found no key for relation %u", relation_id);
	record.parent_id =
		OidIsValid(relation_id) ? flake_active_key(InvalidOid) : flake_current_root();
	record.created_at = GetCurrentTimestamp();
	while (record.id == 0)
	{
		flake_random_bytes(&record.id, sizeof(record.id));
		record.id &= PG_INT64_MAX;
	}
	wrap_new_key(&record);
	flake_hold_key(record.id);
	flake_record_new_key(&record);
	flake_record_key_state(&record, FLAKE_KEY_ACTIVE);
	return record.id;
}

static uint64
newest_active_key(Oid relation_id)
{
	List *keys = flake_keys_of(relation_id);
	uint64 id = 0;

	for (int i = 0; id == 0 && i < list_length(keys); i++)
	{
		const FlakeKeyRecord *key = list_nth(keys, i);

		if (key->state == FLAKE_KEY_ACTIVE)
			id = key->id;
	}
	list_free_deep(keys);
	return id;
}

/* Until it is held, the key may be retired and destroyed. */
uint64
flake_active_key(Oid relation_id)
{
	uint64 held = 0;

	for (;;)
	{
		uint64 id = newest_active_key(relation_id);

		if (id == 0)
			return flake_create_key(relation_id);
		if (id == held)
			break;
		flake_hold_key(id);
		held = id;
	}

	/* A wrong root key is reported before any work is done. */
	unwrapped_key(held);
	return held;
}

void
flake_rewrap_key(uint64 id, uint64 parent_id)
{
	Snapshot snapshot = flake_own_snapshot();
	FlakeKeyRecord record;
	bool is_there = flake_find_key(snapshot, id, &record) && record.state != FLAKE_KEY_DESTROYED;
	FlakeKey parent;
	FlakeKey key;

	UnregisterSnapshot(snapshot);
	if (!is_there)
		return;
	parent = *unwrapped_key(parent_id);
	load_key(id, &key);
	record.parent_id = parent_id;
	flake_box_seal(&parent, binding_of(&record), &key, sizeof(key), record.wrapped);
	flake_wipe_key(&key);
	flake_wipe_key(&parent);
	flake_record_rewrapped_key(&record);
}
