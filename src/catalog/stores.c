/*
 * A store's catalog rows as a whole.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/syscache.h"

#include "src/catalog/cache.h"
#include "src/catalog/records.h"
#include "src/catalog/stores.h"
#include "src/store/home.h"

void
flake_remove_store(uint64 store_id)
{
	FlakeOwnScan scan;

	/* ON COMMIT removes what this transaction has just published. */
	CommandCounterIncrement();
	flake_retired_scan_begin(&scan, store_id, DT_NOEND, RowExclusiveLock);
	while (flake_own_scan_next(&scan))
		flake_partition_scan_delete(&scan);
	flake_own_scan_end(&scan);
	flake_own_delete_by_id(NULL, "commit_catalog", "commit_catalog_index", store_id);
	flake_own_delete_by_id(NULL, "checkpoint_catalog", "checkpoint_catalog_index", store_id);
	flake_cache_forget(store_id);
}

/* Removes the store at which a scan of store_catalog stands, unless another process is at it. */
static void
remove_current(FlakeOwnScan *scan)
{
	uint64 store_id = flake_home_scan_read(scan).store_id;

	CommandCounterIncrement();
	if (flake_own_scan_delete(scan))
		flake_remove_store(store_id);
}

bool
flake_record_store(Oid relation_id, uint64 store_id, bool temporary)
{
	bool recorded = false;
	bool committed = false;
	FlakeOwnScan scan;

	flake_scan_homes_of_relation(&scan, relation_id);
	while (flake_own_scan_next(&scan))
	{
		/* A row that is not committed yet may still vanish, so it does not count. */
		if (TransactionIdIsValid(scan.dirty.xmin))
			continue;
		if (flake_home_scan_read(&scan).store_id != store_id)
		{
			remove_current(&scan);
			continue;
		}
		recorded = true;
		committed |= !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(scan.row->t_data));
	}
	flake_own_scan_end(&scan);
	if (!recorded && store_id != 0)
		flake_record_home((FlakeHome){store_id, relation_id, temporary});
	return committed;
}

/* Getting the lock means that whoever created or dropped the relation has finished. */
static bool
relation_is_gone(Oid relation_id)
{
	bool gone;

	if (!ConditionalLockRelationOid(relation_id, AccessShareLock))
		return false;
	gone = !SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relation_id));
	UnlockRelationOid(relation_id, AccessShareLock);
	return gone;
}

void
flake_remove_orphaned_stores(void)
{
	FlakeOwnScan scan;

	flake_scan_temporary_homes(&scan);
	while (flake_own_scan_next(&scan))
		if (!TransactionIdIsValid(scan.dirty.xmin) &&
			relation_is_gone(flake_home_scan_read(&scan).relation_id))
			remove_current(&scan);
	flake_own_scan_end(&scan);
}
