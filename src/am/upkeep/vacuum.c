/*
 * VACUUM.
 */
#include "postgres.h"

#include "access/multixact.h"
#include "commands/vacuum.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/am/callbacks.h"
#include "src/am/table.h"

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

void
flake_add_vacuum_callbacks(TableAmRoutine *routine)
{
	routine->relation_vacuum = vacuum_table;
}
