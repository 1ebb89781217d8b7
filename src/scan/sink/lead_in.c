/*
 * A flake node that starts its engine late.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"

#include "src/base/settings.h"
#include "src/scan/node.h"
#include "src/scan/plan/leaf.h"
#include "src/scan/sink/lead_in.h"
#include "src/scan/sink/sink.h"

/* From so many operators on, kernels gain more than the engine costs once these rows have passed.
 */
#define LONG_PROJECTION 8
#define ROWS_BEFORE_KERNELS 1000

typedef struct LeadIn
{
	FlakeNode node;
	uint64 rows_left;
} LeadIn;

static bool
has_long_projection(const CustomScan *scan)
{
	QualCost cost;

	cost_qual_eval_node(&cost, (Node *) scan->scan.plan.targetlist, NULL);
	return cost.per_tuple >= LONG_PROJECTION * cpu_operator_cost;
}

/* Mostly whole partitions, since the workers' rows start a new one. */
static uint64
rows_to_hand_on(const CustomScan *scan)
{
	const FlakeLoadPlan *plan = (const FlakeLoadPlan *) flake_leaf_placed(scan);
	uint64 threshold = flake_load_threshold(plan->row_cost);

	if (flake_skew_handling == FLAKE_SKEW_OFF)
		return PG_UINT64_MAX;
	if (flake_skew_handling == FLAKE_SKEW_FORCE || plan->base.rows > (double) threshold)
		return 0;
	if (threshold > ROWS_BEFORE_KERNELS && has_long_projection(scan))
		return ROWS_BEFORE_KERNELS;
	return (threshold + flake_partition_rows - 1) / flake_partition_rows * flake_partition_rows;
}

static void
begin_lead_in(CustomScanState *state, EState *estate, int eflags)
{
	LeadIn *self = (LeadIn *) state;

	self->node.eflags = eflags;
	self->node.started_child = flake_node_start_child(&self->node, outerPlan(state->ss.ps.plan));
	self->rows_left = rows_to_hand_on((const CustomScan *) state->ss.ps.plan);
}

static void
need_engine(CustomScanState *state)
{
	FlakeNode *node = (FlakeNode *) state;
	MemoryContext caller;

	if (node->root != NULL)
		return;
	caller = MemoryContextSwitchTo(state->ss.ps.state->es_query_cxt);
	flake_node_methods.BeginCustomScan(state, state->ss.ps.state, node->eflags);
	MemoryContextSwitchTo(caller);
}

static TupleTableSlot *
project(CustomScanState *state, TupleTableSlot *row)
{
	TupleTableSlot *slot = state->ss.ss_ScanTupleSlot;
	ExprContext *econtext = state->ss.ps.ps_ExprContext;

	flake_copy_columns(slot, row, slot->tts_tupleDescriptor->natts);
	ExecStoreVirtualTuple(slot);
	if (state->ss.ps.ps_ProjInfo == NULL)
		return slot;
	ResetExprContext(econtext);
	econtext->ecxt_scantuple = slot;
	return ExecProject(state->ss.ps.ps_ProjInfo);
}

static TupleTableSlot *
execute_lead_in(CustomScanState *state)
{
	LeadIn *self = (LeadIn *) state;
	TupleTableSlot *row;

	if (self->rows_left == 0)
	{
		need_engine(state);
		return flake_node_methods.ExecCustomScan(state);
	}
	row = ExecProcNode(self->node.started_child);
	if (TupIsNull(row))
		return NULL;
	self->rows_left--;
	return project(state, row);
}

static void
rescan_lead_in(CustomScanState *state)
{
	need_engine(state);
	flake_node_methods.ReScanCustomScan(state);
}

static void
shut_down_lead_in(CustomScanState *state)
{
	if (((FlakeNode *) state)->root != NULL)
		flake_node_methods.ShutdownCustomScan(state);
}

static void
end_lead_in(CustomScanState *state)
{
	if (((FlakeNode *) state)->root != NULL)
		flake_node_methods.EndCustomScan(state);
	else
		ExecEndNode(((FlakeNode *) state)->started_child);
}

static void
explain_lead_in(CustomScanState *state, List *ancestors, struct ExplainState *es)
{
	need_engine(state);
	flake_node_methods.ExplainCustomScan(state, ancestors, es);
}

static const CustomExecMethods execution_methods = {
	.CustomName = "flake load",
	.BeginCustomScan = begin_lead_in,
	.ExecCustomScan = execute_lead_in,
	.EndCustomScan = end_lead_in,
	.ReScanCustomScan = rescan_lead_in,
	.ShutdownCustomScan = shut_down_lead_in,
	.ExplainCustomScan = explain_lead_in,
};

static Node *
create_lead_in(CustomScan *plan)
{
	LeadIn *self = (LeadIn *) newNode(sizeof(LeadIn), T_CustomScanState);

	self->node.base.methods = &execution_methods;
	return (Node *) self;
}

const CustomScanMethods flake_lead_in_methods = {
	.CustomName = "flake load",
	.CreateCustomScanState = create_lead_in,
};
