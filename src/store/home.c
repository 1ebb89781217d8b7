/*
 * Which relation has a store's file. The column numbers follow sql/10_catalog.sql.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/stratnum.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "src/base/array.h"
#include "src/store/home.h"

enum
{
	STORE_STORE_ID = 1,
	STORE_RELATION,
	STORE_TEMPORARY,
	STORE_IS_HELD,
	STORE_COLUMNS = STORE_IS_HELD
};

enum
{
	LOOSE_STORE_ID = 1,
	LOOSE_TABLESPACE,
	LOOSE_FILE,
	LOOSE_COLUMNS = LOOSE_FILE
};

/* In TopTransactionContext. Those of a subtransaction that has aborted do no harm. */
typedef struct StoreIds
{
	uint64 *ids;
	int64 count;
	int64 capacity;
} StoreIds;

static StoreIds loose;
static StoreIds left;
static bool guest_left;

static void
add_id(StoreIds *list, uint64 id)
{
	if (list->count > 0 && list->ids[list->count - 1] == id)
		return;
	list->ids = flake_array_grow(TopTransactionContext, list->ids, list->count, &list->capacity,
								 sizeof(uint64));
	list->ids[list->count++] = id;
}

void
flake_record_home(FlakeHome home)
{
	bool nulls[STORE_COLUMNS] = {0};
	Datum values[STORE_COLUMNS] = {
		[STORE_STORE_ID - 1] = UInt64GetDatum(home.store_id),
		[STORE_RELATION - 1] = ObjectIdGetDatum(home.relation_id),
		[STORE_TEMPORARY - 1] = BoolGetDatum(home.is_temporary),
		[STORE_IS_HELD - 1] = BoolGetDatum(home.is_held),
	};

	flake_own_insert("store_catalog", values, nulls);
}

FlakeHome
flake_home_scan_read(FlakeOwnScan *scan)
{
	return (FlakeHome){flake_own_scan_number(scan, STORE_STORE_ID),
					   DatumGetObjectId(flake_own_scan_value(scan, STORE_RELATION, NULL)),
					   DatumGetBool(flake_own_scan_value(scan, STORE_TEMPORARY, NULL)),
					   DatumGetBool(flake_own_scan_value(scan, STORE_IS_HELD, NULL))};
}

static ScanKeyData
relation_key(Oid relation_id)
{
	ScanKeyData key;

	ScanKeyInit(&key, STORE_RELATION, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relation_id));
	return key;
}

void
flake_scan_homes_of_relation(FlakeOwnScan *scan, Oid relation_id)
{
	ScanKeyData key = relation_key(relation_id);

	flake_own_scan_begin(scan, "store_catalog", "store_catalog_index", RowExclusiveLock, &key, 1);
}

void
flake_scan_temporary_homes(FlakeOwnScan *scan)
{
	ScanKeyData key;

	ScanKeyInit(&key, STORE_TEMPORARY, BTEqualStrategyNumber, F_BOOLEQ, BoolGetDatum(true));
	flake_own_scan_begin(scan, "store_catalog", NULL, RowExclusiveLock, &key, 1);
}

static FlakeHome
find_home(Snapshot snapshot, const char *index, ScanKeyData key)
{
	FlakeHome home = {0};
	FlakeOwnScan scan;

	flake_own_scan_begin_quietly(&scan, snapshot, ForwardScanDirection, "store_catalog", index,
								 &key, 1);
	if (flake_own_scan_next(&scan))
		home = flake_home_scan_read(&scan);
	flake_own_scan_end(&scan);
	return home;
}

FlakeHome
flake_home_of_store(Snapshot snapshot, uint64 store_id)
{
	ScanKeyData key;

	ScanKeyInit(&key, STORE_STORE_ID, BTEqualStrategyNumber, F_INT8EQ, UInt64GetDatum(store_id));
	return find_home(snapshot, "store_catalog_id_index", key);
}

FlakeHome
flake_home_of_relation(Snapshot snapshot, Oid relation_id)
{
	return find_home(snapshot, "store_catalog_index", relation_key(relation_id));
}

uint64
flake_next_held_store(uint64 after)
{
	Snapshot snapshot = flake_own_snapshot();
	FlakeHome home = {0};
	FlakeOwnScan scan;
	ScanKeyData key;

	ScanKeyInit(&key, STORE_STORE_ID, BTGreaterStrategyNumber, F_INT8GT, UInt64GetDatum(after));
	flake_own_scan_begin_quietly(&scan, snapshot, ForwardScanDirection, "store_catalog",
								 "store_catalog_id_index", &key, 1);
	while (!home.is_held && flake_own_scan_next(&scan))
		home = flake_home_scan_read(&scan);
	flake_own_scan_end(&scan);
	UnregisterSnapshot(snapshot);
	return home.is_held ? home.store_id : 0;
}

void
flake_forget_home(uint64 store_id)
{
	flake_own_delete_by_id(SnapshotSelf, "store_catalog", "store_catalog_id_index", store_id);
}

static bool
find_loose_file(uint64 store_id, RelFileLocator *file)
{
	FlakeOwnScan scan;
	bool found;

	flake_own_scan_begin_by_id(&scan, SnapshotSelf, "loose_file_catalog",
							   "loose_file_catalog_index", AccessShareLock, store_id);
	found = flake_own_scan_next(&scan);
	if (found)
		*file = (RelFileLocator){
			DatumGetObjectId(flake_own_scan_value(&scan, LOOSE_TABLESPACE, NULL)), MyDatabaseId,
			DatumGetObjectId(flake_own_scan_value(&scan, LOOSE_FILE, NULL))};
	flake_own_scan_end(&scan);
	return found;
}

static bool
lock_if_it_has(Oid relation_id, uint64 store_id, RelFileLocator *file)
{
	Relation relation = try_relation_open(relation_id, AccessShareLock);
	bool has_it;

	if (relation == NULL)
		return false;
	has_it = relation->rd_rel->relam == get_table_am_oid("flake", false) &&
			 flake_store_id(relation) == store_id;
	*file = relation->rd_locator;
	relation_close(relation, has_it ? NoLock : AccessShareLock);
	return has_it;
}

/* While we wait for the lock, the file may pass to a holder. */
RelFileLocator
flake_lock_home(uint64 store_id, const char *table_name)
{
	Oid tried = InvalidOid;

	for (;;)
	{
		Snapshot snapshot = flake_own_snapshot();
		Oid relation_id = flake_home_of_store(snapshot, store_id).relation_id;
		RelFileLocator file;

		UnregisterSnapshot(snapshot);
		if ((OidIsValid(relation_id) && lock_if_it_has(relation_id, store_id, &file)) ||
			find_loose_file(store_id, &file))
			return file;
		if (!OidIsValid(relation_id))
			ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
							errmsg("snapshot is too old for table \"%s\"", table_name),
							errdetail("A file with rows that it might see has just been purged."),
							errhint("Run the transaction again.")));
		if (relation_id == tried)
			ereport(ERROR,
					(errcode(ERRCODE_DATA_CORRUPTED),
					 errmsg("table \"%s\" has partitions in a file that is lost", table_name),
					 errdetail("Relation %u should have store " UINT64_FORMAT ".", relation_id,
							   store_id),
					 errhint("Restore the table from a backup.")));
		tried = relation_id;
	}
}

void
flake_note_loose_file(Relation relation)
{
	uint64 store_id =
		RelationIsPermanent(relation) ? flake_store_id_of_file(RelationGetSmgr(relation)) : 0;
	bool nulls[LOOSE_COLUMNS] = {0};
	Datum values[LOOSE_COLUMNS] = {
		[LOOSE_STORE_ID - 1] = UInt64GetDatum(store_id),
		[LOOSE_TABLESPACE - 1] = ObjectIdGetDatum(flake_locator_tablespace(relation->rd_locator)),
		[LOOSE_FILE - 1] = ObjectIdGetDatum(flake_locator_file(relation->rd_locator)),
	};

	if (store_id == 0 || !flake_own_relation_exists("loose_file_catalog_index"))
		return;
	add_id(&loose, store_id);
	flake_own_insert("loose_file_catalog", values, nulls);
}

void
flake_forget_loose_files(void)
{
	for (int64 i = 0; i < loose.count; i++)
		flake_own_delete_by_id(SnapshotSelf, "loose_file_catalog", "loose_file_catalog_index",
							   loose.ids[i]);
	loose.count = 0;
}

/* Stores that share a tag only make each other wait. */
static LOCKTAG
pin_tag(uint64 store_id)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, AccessMethodRelationId, (uint32) store_id, 1);
	return tag;
}

void
flake_pin_home(uint64 store_id)
{
	LOCKTAG tag = pin_tag(store_id);
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = CurTransactionResourceOwner;
	(void) LockAcquire(&tag, ShareLock, false, false);
	CurrentResourceOwner = caller;
}

bool
flake_try_exclude_pins(uint64 store_id)
{
	LOCKTAG tag = pin_tag(store_id);

	return !flake_lock_is_held(&tag, ShareLock) &&
		   LockAcquire(&tag, RowExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

void
flake_admit_pins(uint64 store_id)
{
	LOCKTAG tag = pin_tag(store_id);

	LockRelease(&tag, RowExclusiveLock, false);
}

void
flake_note_left_home(uint64 store_id, bool was_guest)
{
	add_id(&left, store_id);
	guest_left |= was_guest;
}

bool
flake_any_guest_left(void)
{
	return guest_left;
}

int64
flake_left_homes(uint64 **store_ids)
{
	if (left.count > 0)
		qsort(left.ids, left.count, sizeof(uint64), flake_compare_ids);
	left.count = (int64) qunique(left.ids, left.count, sizeof(uint64), flake_compare_ids);
	*store_ids = left.ids;
	return left.count;
}

void
flake_homes_end_transaction(void)
{
	loose = left = (StoreIds){0};
	guest_left = false;
}
