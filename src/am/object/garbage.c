/*
 * The column numbers follow sql/15_object_catalog.sql. The caller's locks keep other writers out.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "src/am/object/garbage.h"
#include "src/base/tables.h"

enum
{
	GARBAGE_FOLDER = 1,
	GARBAGE_XID,
	GARBAGE_NONCE,
	GARBAGE_BYTES,
	GARBAGE_SINCE_AGE,
	GARBAGE_COLUMNS = GARBAGE_SINCE_AGE
};

static void
record_object(Relation table, const FlakeListedObject *object, uint64 age)
{
	bool nulls[GARBAGE_COLUMNS] = {0};
	Datum values[GARBAGE_COLUMNS] = {
		[GARBAGE_FOLDER - 1] = UInt64GetDatum(object->name.folder),
		[GARBAGE_XID - 1] = UInt64GetDatum(object->name.xid),
		[GARBAGE_NONCE - 1] = UInt64GetDatum(object->name.nonce),
		[GARBAGE_BYTES - 1] = UInt64GetDatum(object->bytes),
		[GARBAGE_SINCE_AGE - 1] = UInt64GetDatum(age),
	};

	flake_own_table_insert(table, values, nulls);
}

static FlakeObjectState
state_after(uint64 since_age, uint64 age, uint64 grace)
{
	return since_age + grace <= age ? FLAKE_OBJECT_DUE : FLAKE_OBJECT_WAITING;
}

void
flake_garbage_update(FlakeCensus *census, uint64 age, uint64 grace)
{
	FlakeOwnScan scan;

	flake_own_scan_begin_by_id(&scan, SnapshotSelf, "garbage_catalog", NULL, RowExclusiveLock,
							   census->folder);
	while (flake_own_scan_next(&scan))
	{
		FlakeListedObject *object = flake_census_find(
			census, (FlakeObjectName){census->folder, flake_own_scan_number(&scan, GARBAGE_XID),
									  flake_own_scan_number(&scan, GARBAGE_NONCE)});

		if (object == NULL || object->state == FLAKE_OBJECT_NEEDED ||
			object->state == FLAKE_OBJECT_DELETED)
			flake_own_scan_delete(&scan);
		else
			object->state =
				state_after(flake_own_scan_number(&scan, GARBAGE_SINCE_AGE), age, grace);
	}
	for (int64 i = 0; i < census->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (census->objects[i].state != FLAKE_OBJECT_LISTED)
			continue;
		record_object(scan.table, &census->objects[i], age);
		census->objects[i].state = state_after(age, age, grace);
	}
	flake_own_scan_end(&scan);
}

void
flake_garbage_forget(uint64 folder)
{
	flake_garbage_update(&(FlakeCensus){folder}, 0, 0);
}
