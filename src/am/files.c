/*
 * What is done to a table's file as a whole: creating, truncating, moving, rewriting and vacuuming.
 */
#include "postgres.h"

#include "access/multixact.h"
#include "access/xact.h"
#include "catalog/storage.h"
#include "catalog/storage_xlog.h"
#include "commands/vacuum.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/am/callbacks.h"
#include "src/am/publish.h"
#include "src/am/table.h"
#include "src/am/write.h"
#include "src/anchor/anchor.h"
#include "src/catalog/finished.h"

/* Buffered rows go to the old file first, because a rollback to a savepoint brings that back. */
static void
give_up_store(Relation relation)
{
	flake_write_flush(relation);
	flake_retire_store(RelationGetRelid(relation));
	if (!flake_is_published())
		flake_anchor_acquire(GetCurrentCommandId(true));
}

static SMgrRelation
create_file(const RelFileLocator *locator, char persistence)
{
	SMgrRelation file = RelationCreateStorage(*locator, persistence, true);

	if (persistence == RELPERSISTENCE_UNLOGGED)
	{
		smgrcreate(file, INIT_FORKNUM, false);
		log_smgrcreate(locator, INIT_FORKNUM);
		smgrimmedsync(file, INIT_FORKNUM);
	}
	return file;
}

static void
set_new_file(Relation relation, const RelFileLocator *locator, char persistence,
			 TransactionId *frozen_xid, MultiXactId *min_multi)
{
	if (!RelFileLocatorEquals(relation->rd_locator, *locator))
		give_up_store(relation);
	smgrclose(create_file(locator, persistence));

	/* A store holds no transaction ids. */
	*frozen_xid = InvalidTransactionId;
	*min_multi = InvalidMultiXactId;
}

static void
truncate_in_place(Relation relation)
{
	/* ON COMMIT DELETE ROWS comes here at every commit. */
	if (RelationGetNumberOfBlocks(relation) == 0)
		return;
	give_up_store(relation);
	RelationTruncate(relation, 0);
}

/* The copy is the same store, so the catalog does not change. */
static void
copy_file(Relation relation, const RelFileLocator *locator)
{
	char persistence = relation->rd_rel->relpersistence;
	SMgrRelation copy;

	flake_write_flush(relation);
	FlushRelationBuffers(relation);
	copy = create_file(locator, persistence);
	RelationCopyStorage(RelationGetSmgr(relation), copy, MAIN_FORKNUM, persistence);
	RelationDropStorage(relation);
	smgrclose(copy);
}

/*
 * VACUUM FULL. Rows that every snapshot sees are merged into full partitions. The others keep their
 * transaction, so that an older snapshot sees what it saw before.
 */
static void
rewrite(Relation old_table, Relation new_table, Relation index, bool sort,
		TransactionId oldest_xmin, TransactionId *xid_cutoff, MultiXactId *multi_cutoff,
		double *rows, double *removed_rows, double *recently_dead_rows)
{
	TableScanDesc scan = table_beginscan(old_table, SnapshotAny, 0, NULL);
	TupleTableSlot *slot = table_slot_create(old_table, NULL);
	uint64 horizon = flake_widen_xid(oldest_xmin);
	CommandId command = GetCurrentCommandId(true);

	*rows = *removed_rows = *recently_dead_rows = 0;
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		uint64 xid = ((FlakeRowScan *) scan)->group.partition->xid;

		flake_write_rows(new_table, &slot, 1, command, xid < horizon ? FrozenTransactionId : xid);
		*rows += 1;
	}
	flake_write_flush(new_table);
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	*xid_cutoff = InvalidTransactionId;
	*multi_cutoff = InvalidMultiXactId;
}

/* Writes no catalog row: other snapshots ignore the transaction of a lazy VACUUM. */
static void
vacuum_table(Relation relation, VacuumParams *parameters, BufferAccessStrategy strategy)
{
	TimestampTz start = GetCurrentTimestamp();
	Form_pg_class class = relation->rd_rel;
	uint64 rows = flake_table_manifest_quietly(relation, SnapshotSelf)->rows;

	/* A rewriting ALTER TABLE makes these valid, and then they hold back the whole database's. */
	TransactionId frozen_xid = TransactionIdIsValid(class->relfrozenxid)
								   ? GetOldestNonRemovableTransactionId(relation)
								   : InvalidTransactionId;
	MultiXactId min_multi =
		MultiXactIdIsValid(class->relminmxid) ? GetOldestMultiXactId() : InvalidMultiXactId;

	flake_update_class(relation, RelationGetNumberOfBlocks(relation), (double) rows, frozen_xid,
					   min_multi);
	flake_report_vacuum(RelationGetRelid(relation), (PgStat_Counter) rows, start);
}

static void
estimate_size(Relation relation, int32 *widths, BlockNumber *pages, double *rows,
			  double *all_visible_fraction)
{
	uint64 buffered_rows;
	FlakeManifest *manifest = flake_table_planning_manifest(relation, &buffered_rows);

	*pages = flake_store_pages(manifest->bytes) + (buffered_rows > 0);
	*rows = (double) (manifest->rows + buffered_rows);
	*all_visible_fraction = 0;
}

static bool
needs_toast_table(Relation relation)
{
	return false;
}

void
flake_add_file_callbacks(TableAmRoutine *routine)
{
	routine->relation_set_new_filelocator = set_new_file;
	routine->relation_nontransactional_truncate = truncate_in_place;
	routine->relation_copy_data = copy_file;
	routine->relation_copy_for_cluster = rewrite;
	routine->relation_vacuum = vacuum_table;
	routine->relation_size = table_block_relation_size;
	routine->relation_estimate_size = estimate_size;
	routine->relation_needs_toast_table = needs_toast_table;
}
