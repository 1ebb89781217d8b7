/*
 * The executor's flake node: its callbacks, sorting, and going backwards.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/rel.h"

#include "src/scan/node.h"

static void
begin_node(CustomScanState *state, EState *estate, int eflags)
{
	FlakeNode *node = (FlakeNode *) state;
	const CustomScan *plan = (const CustomScan *) state->ss.ps.plan;

	node->engine = flake_engine_create(flake_query_from_plan(plan), state->ss.ss_currentRelation,
									   &state->ss.ps);
	node->engine->profile.timed = (estate->es_instrument & INSTRUMENT_TIMER) != 0;
	node->execution = flake_execution_create(node->engine, &state->ss);
	node->may_revisit = (eflags & (EXEC_FLAG_BACKWARD | EXEC_FLAG_REWIND)) != 0;
	node->sort = list_nth(plan->custom_private, FLAKE_PRIVATE_SORT);
	node->limits =
		ExecInitExprList(list_nth(plan->custom_private, FLAKE_PRIVATE_LIMIT), &state->ss.ps);
	if (node->sort == NULL && !(eflags & EXEC_FLAG_BACKWARD))
		return;

	/* Stored rows come in another kind of slot, which the parent must be ready for. */
	node->stored_row =
		ExecInitExtraTupleSlot(estate, ExecGetResultType(&state->ss.ps), &TTSOpsMinimalTuple);
	state->ss.ps.resultopsfixed = false;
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

static TupleTableSlot *
next_new_row(FlakeNode *node)
{
	if (!node->started)
		flake_execution_start(node->execution, false);
	node->started = true;
	return flake_execution_next(node->execution);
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
		return node->stored_row;
	if (!forward || node->history_is_complete)
		return NULL;

	row = next_new_row(node);
	node->history_is_complete = row == NULL;
	if (row != NULL)
		tuplestore_puttupleslot(history, row);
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
execute_node(CustomScanState *state)
{
	FlakeNode *node = (FlakeNode *) state;
	bool forward = !ScanDirectionIsBackward(state->ss.ps.state->es_direction);

	if (node->sort != NULL)
		return next_sorted_row(node, forward);

	/* Running again would repeat the effects of volatile calls, so their rows are kept at once. */
	if (node->history == NULL &&
		(!forward || (node->stored_row != NULL && node->engine->results->program->has_volatile)))
		replay_into_history(node);
	if (node->history != NULL)
		return next_remembered_row(node, forward);
	node->fetches++;
	return next_new_row(node);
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
