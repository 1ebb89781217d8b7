/*
 * The executor's flake node: its callbacks, sorting, and what cursors need.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "tcop/pquery.h"
#include "utils/rel.h"

#include "src/scan/node.h"

/* WHERE CURRENT OF finds a cursor by its name, which the portal of a plain statement lacks. */
static bool
may_be_in_cursor(const EState *estate)
{
	return estate->es_plannedstmt->commandType == CMD_SELECT && ActivePortal != NULL &&
		   ActivePortal->name[0] != '\0';
}

static void
begin_node(CustomScanState *state, EState *estate, int eflags)
{
	FlakeNode *node = (FlakeNode *) state;
	const CustomScan *plan = (const CustomScan *) state->ss.ps.plan;
	FlakeQuery query = flake_query_from_plan(plan);
	Relation relation = state->ss.ss_currentRelation;

	node->sort = list_nth(plan->custom_private, FLAKE_PRIVATE_SORT);
	node->is_updatable = node->sort == NULL && !query.facts.groups && may_be_in_cursor(estate) &&
						 list_length(query.targets) < MaxTupleAttributeNumber;

	/* Without a relation, WHERE CURRENT OF fails as it does for a Sort or an Agg. */
	if (node->is_updatable)
		query.targets = lappend(query.targets,
								makeVar((int) plan->scan.scanrelid, SelfItemPointerAttributeNumber,
										TIDOID, -1, InvalidOid, 0));
	else
		state->ss.ss_currentRelation = NULL;

	node->engine = flake_engine_create(query, relation, &state->ss.ps);
	node->engine->profile.timed = (estate->es_instrument & INSTRUMENT_TIMER) != 0;
	node->execution = flake_execution_create(node->engine, &state->ss);
	node->may_revisit = (eflags & (EXEC_FLAG_BACKWARD | EXEC_FLAG_REWIND)) != 0;
	node->limits =
		ExecInitExprList(list_nth(plan->custom_private, FLAKE_PRIVATE_LIMIT), &state->ss.ps);
	if (node->sort != NULL)
	{
		/* Sorted rows come in another kind of slot, which the parent must be ready for. */
		node->stored_row =
			ExecInitExtraTupleSlot(estate, ExecGetResultType(&state->ss.ps), &TTSOpsMinimalTuple);
		state->ss.ps.resultopsfixed = false;
	}
	else if (eflags & EXEC_FLAG_BACKWARD)
		node->stored_row = ExecInitExtraTupleSlot(estate, ExecTypeFromExprList(query.targets),
												  &TTSOpsMinimalTuple);
}

/* 0 if there is none. The Limit node above has rejected a negative count already. */
static int
sort_bound(FlakeNode *node)
{
	int128 bound = 0;
	ListCell *cell;

	foreach(cell, node->limits)
	{
		bool is_null;
		Datum value =
			ExecEvalExprSwitchContext(lfirst(cell), node->base.ss.ps.ps_ExprContext, &is_null);

		if (is_null && foreach_current_index(cell) == 0)
			return 0;
		bound += is_null ? 0 : DatumGetInt64(value);
	}
	return bound <= PG_INT32_MAX ? (int) bound : 0;
}

static void
sort_rows(FlakeNode *node)
{
	const Sort *sort = node->sort;
	FlakeProfile *profile = &node->engine->profile;
	EState *estate = node->base.ss.ps.state;
	ScanDirection direction = estate->es_direction;
	int bound = sort_bound(node);
	TupleTableSlot *row;
	FlakeStep caller;

	node->sorter = tuplesort_begin_heap(ExecGetResultType(&node->base.ss.ps), sort->numCols,
										sort->sortColIdx, sort->sortOperators, sort->collations,
										sort->nullsFirst, work_mem, NULL,
										(node->may_revisit ? TUPLESORT_RANDOMACCESS : 0) |
											(bound > 0 ? TUPLESORT_ALLOWBOUNDED : 0));
	if (bound > 0)
		tuplesort_set_bound(node->sorter, bound);
	node->engine->query.facts.top_n_limit = bound;

	estate->es_direction = ForwardScanDirection;
	flake_execution_start(node->execution, true);
	caller = flake_profile_switch(profile, FLAKE_STEP_SORT);
	while ((row = flake_execution_next(node->execution)) != NULL)
		tuplesort_puttupleslot(node->sorter, row);
	tuplesort_performsort(node->sorter);
	flake_profile_switch(profile, caller);
	estate->es_direction = direction;
	tuplesort_get_stats(node->sorter, &node->sort_report);
}

static TupleTableSlot *
next_sorted_row(FlakeNode *node, bool forward)
{
	if (node->sorter == NULL)
		sort_rows(node);
	if (tuplesort_gettupleslot(node->sorter, forward, false, node->stored_row, NULL))
		node->engine->profile.counters.rows[FLAKE_STEP_SORT]++;
	return node->stored_row;
}

static void
stand_on(FlakeNode *node, ItemPointerData tid)
{
	TupleTableSlot *slot = node->base.ss.ss_ScanTupleSlot;

	if (TTS_EMPTY(slot))
		ExecStoreAllNullTuple(slot);
	slot->tts_tableOid = RelationGetRelid(node->engine->relation);
	slot->tts_tid = tid;
}

static TupleTableSlot *
next_new_row(FlakeNode *node)
{
	TupleTableSlot *row;

	if (!node->started)
		flake_execution_start(node->execution, false);
	node->started = true;
	row = flake_execution_next(node->execution);
	if (node->is_updatable && row != NULL)
		stand_on(node, flake_execution_tid(node->execution));
	return row;
}

static void
copy_columns(TupleTableSlot *to, TupleTableSlot *from, int count)
{
	slot_getallattrs(from);
	ExecClearTuple(to);
	memcpy(to->tts_values, from->tts_values, sizeof(Datum) * count);
	memcpy(to->tts_isnull, from->tts_isnull, sizeof(bool) * count);
}

static void
remember_row(FlakeNode *node, TupleTableSlot *row)
{
	TupleTableSlot *stored = node->stored_row;
	int count = row->tts_tupleDescriptor->natts;

	copy_columns(stored, row, count);
	if (node->is_updatable)
	{
		stored->tts_values[count] = PointerGetDatum(&node->base.ss.ss_ScanTupleSlot->tts_tid);
		stored->tts_isnull[count] = false;
	}
	tuplestore_putvalues(node->history, stored->tts_tupleDescriptor, stored->tts_values,
						 stored->tts_isnull);
}

static TupleTableSlot *
recall_row(FlakeNode *node)
{
	TupleTableSlot *row = node->base.ss.ps.ps_ResultTupleSlot;
	int count = row->tts_tupleDescriptor->natts;

	copy_columns(row, node->stored_row, count);
	if (node->is_updatable)
		stand_on(node, *(ItemPointer) DatumGetPointer(node->stored_row->tts_values[count]));
	return ExecStoreVirtualTuple(row);
}

/* As a Material node does it. */
static TupleTableSlot *
next_remembered_row(FlakeNode *node, bool forward)
{
	Tuplestorestate *history = node->history;
	TupleTableSlot *row;

	if (!forward && tuplestore_ateof(history) && !node->history_is_complete &&
		!tuplestore_advance(history, false))
		return NULL;
	if ((!forward || !tuplestore_ateof(history)) &&
		tuplestore_gettupleslot(history, forward, false, node->stored_row))
		return recall_row(node);
	if (!forward || node->history_is_complete)
		return NULL;

	row = next_new_row(node);
	node->history_is_complete = row == NULL;
	if (row != NULL)
		remember_row(node, row);
	return row;
}

/* A cursor has no workers, so running it again gives the same rows in the same order. */
static void
replay_into_history(FlakeNode *node)
{
	flake_execution_stop(node->execution);
	node->started = false;
	node->history = tuplestore_begin_heap(true, false, work_mem);
	node->history_is_complete = false;
	for (int64 fetch = 0; fetch < node->fetches; fetch++)
	{
		CHECK_FOR_INTERRUPTS();
		next_remembered_row(node, true);
	}
}

static TupleTableSlot *
next_unsorted_row(FlakeNode *node, bool forward)
{
	/* Running again would repeat the effects of volatile calls, so their rows are kept at once. */
	if (node->history == NULL &&
		(!forward || (node->stored_row != NULL && node->engine->results->program->has_volatile)))
		replay_into_history(node);
	if (node->history != NULL)
		return next_remembered_row(node, forward);
	node->fetches++;
	return next_new_row(node);
}

static TupleTableSlot *
execute_node(CustomScanState *state)
{
	FlakeNode *node = (FlakeNode *) state;
	EState *estate = state->ss.ps.state;
	bool forward = !ScanDirectionIsBackward(estate->es_direction);
	TupleTableSlot *row;

	if (unlikely(estate->es_epq_active != NULL) && flake_is_rechecking(node))
		return flake_recheck(node);
	if (node->sort != NULL)
		return next_sorted_row(node, forward);
	row = next_unsorted_row(node, forward);
	if (row == NULL)
		ExecClearTuple(state->ss.ss_ScanTupleSlot);
	return row;
}

static void
forget_rows(FlakeNode *node)
{
	flake_execution_stop(node->execution);
	if (node->stored_row != NULL)
		ExecClearTuple(node->stored_row);
	if (node->sorter != NULL)
		tuplesort_end(node->sorter);
	if (node->history != NULL)
		tuplestore_end(node->history);
	node->sorter = NULL;
	node->history = NULL;
	node->started = false;
	node->fetches = 0;
}

static void
rescan_node(CustomScanState *state)
{
	FlakeNode *node = (FlakeNode *) state;

	ExecScanReScan(&state->ss);
	if (node->sorter != NULL && node->may_revisit && node->limits == NIL &&
		state->ss.ps.chgParam == NULL)
		tuplesort_rescan(node->sorter);
	else
		forget_rows(node);
}

/* The executor is about to leave parallel mode. A cursor's node may be called again. */
static void
shut_down_node(CustomScanState *state)
{
	if (state->ss.ps.state->es_use_parallel_mode)
		flake_execution_stop(((FlakeNode *) state)->execution);
}

static void
end_node(CustomScanState *state)
{
	FlakeNode *node = (FlakeNode *) state;
	Relation relation = node->engine->relation;

	forget_rows(node);
	flake_engine_release(node->engine);
	if (pgstat_should_count_relation(relation))
		flake_pgstat_tuples_returned(relation) +=
			(PgStat_Counter) node->engine->profile.counters.rows[FLAKE_STEP_SCAN];
}

static const CustomExecMethods execution_methods = {
	.CustomName = "flake",
	.BeginCustomScan = begin_node,
	.ExecCustomScan = execute_node,
	.EndCustomScan = end_node,
	.ReScanCustomScan = rescan_node,
	.ShutdownCustomScan = shut_down_node,
	.ExplainCustomScan = flake_explain,
};

static Node *
create_node(CustomScan *plan)
{
	FlakeNode *node = (FlakeNode *) newNode(sizeof(FlakeNode), T_CustomScanState);

	node->base.methods = &execution_methods;
	return (Node *) node;
}

const CustomScanMethods flake_scan_methods = {
	.CustomName = "flake",
	.CreateCustomScanState = create_node,
};
