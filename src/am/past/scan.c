/*
 * The sampling method flake.past. It only finds the manifest, and src/am/sample.c reads all of it.
 */
#include "postgres.h"

#include "access/tsmapi.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "src/am/citus.h"
#include "src/am/past/scan.h"
#include "src/am/past/travel.h"
#include "src/am/table.h"

#define PAST_TID_BLOCK MaxBlockNumber
#define PAST_TID_OFFSET 54321

FlakeStreamScans flake_stream_scans;

Oid
flake_point_type(void)
{
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum("point"),
						   ObjectIdGetDatum(flake_extension_schema()));
}

static Oid
method_id(void)
{
	return flake_own_function_id("past", &(Oid){INTERNALOID}, 1);
}

TableSampleClause *
flake_past_clause(Expr *point)
{
	TableSampleClause *clause = makeNode(TableSampleClause);

	clause->tsmhandler = method_id();
	clause->args = list_make1(point);
	return clause;
}

Expr *
flake_past_point(const TableSampleClause *clause)
{
	return clause != NULL && clause->tsmhandler == method_id() ? linitial(clause->args) : NULL;
}

void
flake_check_is_flake_table(Relation relation)
{
	if (!flake_is_table(relation))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a flake table", RelationGetRelationName(relation)),
						errhint("Only flake tables keep their past.")));
	flake_refuse_citus_table(RelationGetRelid(relation), FLAKE_USE_SHARDS_HINT);
}

static bool
any_member_existed(Snapshot snapshot, Oid relation_id, TimestampTz time)
{
	FlakeHistory history = flake_read_history(snapshot, relation_id);
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (history.count > 0 && history.eras[0].stamp <= time)
		return true;
	foreach(cell, find_inheritance_children(relation_id, NoLock))
		if (any_member_existed(snapshot, lfirst_oid(cell), time))
			return true;
	return false;
}

/* Each of thousands of young partitions may ask. */
static bool
tree_existed(Oid top_id, TimestampTz time)
{
	static Oid known_id;
	static TimestampTz known_time;
	static TimestampTz known_statement;
	Snapshot snapshot;
	bool existed;

	if (known_id == top_id && known_time == time &&
		known_statement == GetCurrentStatementStartTimestamp())
		return true;
	snapshot = flake_own_snapshot();
	existed = any_member_existed(snapshot, top_id, time);
	UnregisterSnapshot(snapshot);
	known_id = existed ? top_id : InvalidOid;
	known_time = time;
	known_statement = GetCurrentStatementStartTimestamp();
	return existed;
}

static bool
is_being_created(Relation relation)
{
	return relation->rd_createSubid != InvalidSubTransactionId && RelationIsPermanent(relation) &&
		   flake_table_earliest(relation) == DT_NOEND;
}

FlakeManifest *
flake_member_at(Relation relation, TimestampTz time, Oid top_id)
{
	FlakeManifest *manifest = NULL;

	flake_check_is_flake_table(relation);
	if (!OidIsValid(top_id) || !is_being_created(relation))
		manifest = flake_table_at(relation, time, OidIsValid(top_id));
	if (manifest == NULL && !tree_existed(top_id, time))
		flake_report_out_of_range(relation, time);
	return manifest != NULL ? manifest : flake_manifest_empty();
}

/* The table that the query names for a partition or a child, or InvalidOid. */
static Oid
top_of(const EState *executor, Index range_index)
{
	List *links = executor->es_plannedstmt->appendRelations;
	Oid top_id = InvalidOid;

	/* A parent's link comes before those of its children. */
	for (int i = list_length(links) - 1; i >= 0; i--)
	{
		const AppendRelInfo *link = list_nth(links, i);

		if (link->child_relid != range_index || !OidIsValid(link->parent_reloid))
			continue;
		top_id = link->parent_reloid;
		range_index = link->parent_relid;
	}
	return top_id;
}

void
flake_past_scan_turn(FlakePastScan *scan, Relation relation, FlakePoint point, EState *executor,
					 Index range_index)
{
	bool is_stream = point.kind == FLAKE_POINT_STREAM;
	TimestampTz time = is_stream ? DT_NOEND : flake_point_time(point);
	MemoryContext caller;

	if (scan->manifest != NULL && scan->time == time)
		return;
	if (scan->context == NULL)
		scan->context =
			AllocSetContextCreate(executor->es_query_cxt, "flake past scan", ALLOCSET_SMALL_SIZES);
	scan->manifest = NULL;
	MemoryContextReset(scan->context);
	caller = MemoryContextSwitchTo(scan->context);
	scan->manifest = is_stream ? flake_stream_scans.read((Oid) point.value, relation)
							   : flake_member_at(relation, time, top_of(executor, range_index));
	scan->time = time;
	MemoryContextSwitchTo(caller);
}

/* The planner's hook has already put the past's size there. */
static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, List *arguments, BlockNumber *pages, double *rows)
{
	*pages = rel->pages;
	*rows = rel->tuples;
}

static void
init_scan(SampleScanState *state, int flags)
{
	state->tsm_state = palloc0(sizeof(FlakePastScan));
}

static void
begin_scan(SampleScanState *state, Datum *arguments, int count, uint32 seed)
{
	ExecClearTuple(state->ss.ss_ScanTupleSlot);
	flake_past_scan_turn(state->tsm_state, state->ss.ss_currentRelation,
						 *(const FlakePoint *) DatumGetPointer(arguments[0]), state->ss.ps.state,
						 ((Scan *) state->ss.ps.plan)->scanrelid);
}

FlakeManifest *
flake_past_of_sample(const SampleScanState *state)
{
	return state->tsmroutine->BeginSampleScan == begin_scan
			   ? ((const FlakePastScan *) state->tsm_state)->manifest
			   : NULL;
}

FLAKE_SQL_FUNCTION(flake_past_method);

/* It picks no blocks and no rows, since no other access method gets past begin_scan(). */
Datum
flake_past_method(PG_FUNCTION_ARGS)
{
	TsmRoutine *method = makeNode(TsmRoutine);

	method->parameterTypes = list_make1_oid(flake_point_type());
	method->repeatable_across_scans = true;
	method->SampleScanGetSampleSize = estimate_size;
	method->InitSampleScan = init_scan;
	method->BeginSampleScan = begin_scan;
	PG_RETURN_POINTER(method);
}

void
flake_hide_past_tid(ItemPointer tid)
{
	ItemPointerSet(tid, PAST_TID_BLOCK, PAST_TID_OFFSET);
}

void
flake_refuse_past_tid(ItemPointer tid)
{
	if (ItemPointerGetOffsetNumberNoCheck(tid) == PAST_TID_OFFSET &&
		ItemPointerGetBlockNumberNoCheck(tid) == PAST_TID_BLOCK)
		ereport(ERROR, (errcode(ERRCODE_INVALID_CURSOR_STATE),
						errmsg("cannot change the current row of a cursor over the past"),
						errhint("Find the row by its key.")));
}
