/*
 * Hooks refuse a statement early and whatever the data. The callbacks here are for callers that
 * pass no hook, such as a logical replication worker.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_publication.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "src/am/callbacks.h"
#include "src/am/refuse.h"
#include "src/am/table.h"

#define USE_HEAP "Convert the table with ALTER TABLE ... SET ACCESS METHOD heap."

static const struct
{
	const char *name;
	const char *hint;
} features[] = {
	[FLAKE_UPDATE] = {"UPDATE", USE_HEAP},
	[FLAKE_DELETE] = {"DELETE", "TRUNCATE removes all rows. To remove some, convert the table with "
								"ALTER TABLE ... SET ACCESS METHOD heap."},
	[FLAKE_ON_CONFLICT] = {"ON CONFLICT", "Use INSERT ... SELECT ... WHERE NOT EXISTS."},
	[FLAKE_ROW_LOCKS] = {"row locks", "Leave it out with FOR UPDATE OF, or use LOCK TABLE."},
	[FLAKE_INDEXES] =
		{"indexes or the constraints that need them",
		 "Scans skip partitions by their minimum and maximum, without an index. For a "
		 "primary key, unique or exclusion constraint, use a heap table."},
	[FLAKE_FOREIGN_KEYS] = {"foreign keys", "Leave out the constraint, or use a heap table."},
	[FLAKE_TABLESAMPLE] = {"TABLESAMPLE", "Filter with WHERE random() < fraction."},
	[FLAKE_SCAN_KEYS] = {"scan keys", USE_HEAP},
};

void
flake_refuse(Relation relation, FlakeFeature feature)
{
	Oid rewritten = relation->rd_rel->relrewrite;

	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("flake table \"%s\" does not support %s",
						   OidIsValid(rewritten) ? get_rel_name(rewritten)
												 : RelationGetRelationName(relation),
						   features[feature].name),
					errhint("%s", features[feature].hint)));
}

void
flake_refuse_if_flake(Oid relation_id, FlakeFeature feature)
{
	Relation relation = RelationIdGetRelation(relation_id);

	if (relation == NULL)
		return;
	if (flake_is_table(relation))
		flake_refuse(relation, feature);
	RelationClose(relation);
}

static void
refuse_command(CmdType command, Oid relation_id)
{
	if (command == CMD_UPDATE || command == CMD_DELETE)
		flake_refuse_if_flake(relation_id, command == CMD_UPDATE ? FLAKE_UPDATE : FLAKE_DELETE);
}

static void
refuse_changes(Plan *plan, List *range_table)
{
	ModifyTable *modify = (ModifyTable *) plan;
	ListCell *target;

	if (plan == NULL || !IsA(plan, ModifyTable))
		return;
	foreach(target, modify->resultRelations)
	{
		Oid relation_id = rt_fetch(lfirst_int(target), range_table)->relid;
		ListCell *action;

		refuse_command(modify->operation, relation_id);
		if (modify->operation == CMD_MERGE)
			foreach(action, list_nth(modify->mergeActionLists, foreach_current_index(target)))
				refuse_command(lfirst_node(MergeAction, action)->commandType, relation_id);
	}
}

void
flake_refuse_plan(PlannedStmt *statement)
{
	ListCell *cell;

	refuse_changes(statement->planTree, statement->rtable);
	foreach(cell, statement->subplans)
		refuse_changes(lfirst(cell), statement->rtable);
	foreach(cell, statement->rowMarks)
	{
		PlanRowMark *mark = lfirst_node(PlanRowMark, cell);

		if (RowMarkRequiresRowShareLock(mark->markType))
			flake_refuse_if_flake(rt_fetch(mark->rti, statement->rtable)->relid, FLAKE_ROW_LOCKS);
	}
}

void
flake_refuse_if_replicated(Relation relation)
{
	PublicationDesc publication;

	/* A rewrite changes no row, and is not published for a heap table either. */
	if (OidIsValid(relation->rd_rel->relrewrite))
		return;
	RelationBuildPublicationDesc(relation, &publication);
	if (publication.pubactions.pubinsert)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot insert into flake table \"%s\" because a publication includes it",
						RelationGetRelationName(relation)),
				 errdetail("Subscribers would not receive the rows."),
				 errhint("Take the table out of the publication, or use a heap table.")));
}

static void
insert_speculatively(Relation relation, TupleTableSlot *slot, CommandId command, int options,
					 struct BulkInsertStateData *bulk, uint32 token)
{
	flake_refuse(relation, FLAKE_ON_CONFLICT);
}

static void
complete_speculation(Relation relation, TupleTableSlot *slot, uint32 token, bool succeeded)
{
	flake_refuse(relation, FLAKE_ON_CONFLICT);
}

static TM_Result
delete_row(Relation relation, ItemPointer tid, CommandId command, Snapshot snapshot,
		   Snapshot crosscheck, bool wait, TM_FailureData *failure, bool changing_partition)
{
	flake_refuse(relation, FLAKE_DELETE);
	pg_unreachable();
}

static TM_Result
update_row(Relation relation, ItemPointer tid, TupleTableSlot *slot, CommandId command,
		   Snapshot snapshot, Snapshot crosscheck, bool wait, TM_FailureData *failure,
		   LockTupleMode *mode, TU_UpdateIndexes *update_indexes)
{
	flake_refuse(relation, FLAKE_UPDATE);
	pg_unreachable();
}

static TM_Result
lock_row(Relation relation, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot,
		 CommandId command, LockTupleMode mode, LockWaitPolicy wait, uint8 flags,
		 TM_FailureData *failure)
{
	flake_refuse(relation, FLAKE_ROW_LOCKS);
	pg_unreachable();
}

static IndexFetchTableData *
begin_index_fetch(Relation relation)
{
	flake_refuse(relation, FLAKE_INDEXES);
	pg_unreachable();
}

static void
end_index_fetch(IndexFetchTableData *fetch)
{
	flake_refuse(fetch->rel, FLAKE_INDEXES);
}

static bool
fetch_for_index(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot,
				TupleTableSlot *slot, bool *call_again, bool *all_dead)
{
	flake_refuse(fetch->rel, FLAKE_INDEXES);
	pg_unreachable();
}

static TransactionId
delete_index_entries(Relation relation, TM_IndexDeleteOp *operation)
{
	flake_refuse(relation, FLAKE_INDEXES);
	pg_unreachable();
}

static double
build_index(Relation relation, Relation index, struct IndexInfo *info, bool allow_sync,
			bool any_visible, bool progress, BlockNumber first_block, BlockNumber block_count,
			IndexBuildCallback callback, void *state, TableScanDesc scan)
{
	flake_refuse(relation, FLAKE_INDEXES);
	pg_unreachable();
}

static void
validate_index(Relation relation, Relation index, struct IndexInfo *info, Snapshot snapshot,
			   struct ValidateIndexState *state)
{
	flake_refuse(relation, FLAKE_INDEXES);
}

static bool
sample_block(TableScanDesc scan, struct SampleScanState *state)
{
	flake_refuse(scan->rs_rd, FLAKE_TABLESAMPLE);
	pg_unreachable();
}

static bool
sample_row(TableScanDesc scan, struct SampleScanState *state, TupleTableSlot *slot)
{
	return sample_block(scan, state);
}

void
flake_add_refusing_callbacks(TableAmRoutine *routine)
{
	routine->tuple_insert_speculative = insert_speculatively;
	routine->tuple_complete_speculative = complete_speculation;
	routine->tuple_delete = delete_row;
	routine->tuple_update = update_row;
	routine->tuple_lock = lock_row;
	routine->index_fetch_begin = begin_index_fetch;
	routine->index_fetch_reset = end_index_fetch;
	routine->index_fetch_end = end_index_fetch;
	routine->index_fetch_tuple = fetch_for_index;
	routine->index_delete_tuples = delete_index_entries;
	routine->index_build_range_scan = build_index;
	routine->index_validate_scan = validate_index;
	routine->scan_sample_next_block = sample_block;
	routine->scan_sample_next_tuple = sample_row;
}
