/*
 * EvalPlanQual. When a heap row of a join has changed, PostgreSQL runs the plan again with one row
 * of each table. That row goes through the interpreter.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "executor/executor.h"

#include "src/scan/node.h"
#include "src/scan/plan/leaf.h"

static Index
table_index(const FlakeNode *node)
{
	return ((const Scan *) node->base.ss.ps.plan)->scanrelid;
}

bool
flake_is_rechecking(const FlakeNode *node)
{
	const EPQState *recheck = node->base.ss.ps.state->es_epq_active;
	Index index = table_index(node) - 1;

	if (table_index(node) == 0)
		return false;
	return recheck->relsubs_done[index] || recheck->relsubs_slot[index] != NULL ||
		   recheck->relsubs_rowmark[index] != NULL;
}

static void
prepare(FlakeNode *node)
{
	PlanState *state = &node->base.ss.ps;
	MemoryContext caller = MemoryContextSwitchTo(state->state->es_query_cxt);

	node->marked_row =
		table_slot_create(node->base.ss.ss_currentRelation, &state->state->es_tupleTable);
	node->recheck = ExecInitQual(flake_leaf_conditions((CustomScan *) state->plan), state);
	MemoryContextSwitchTo(caller);
}

static TupleTableSlot *
supplied_row(FlakeNode *node)
{
	EPQState *recheck = node->base.ss.ps.state->es_epq_active;
	Index index = table_index(node) - 1;

	if (recheck->relsubs_done[index])
		return NULL;
	recheck->relsubs_done[index] = true;
	if (recheck->relsubs_slot[index] != NULL)
		return recheck->relsubs_slot[index];
	return EvalPlanQualFetchRowMark(recheck, table_index(node), node->marked_row) ? node->marked_row
																				  : NULL;
}

TupleTableSlot *
flake_recheck(FlakeNode *node)
{
	PlanState *state = &node->base.ss.ps;
	TupleTableSlot *row = node->base.ss.ss_ScanTupleSlot;
	TupleTableSlot *supplied;

	if (node->marked_row == NULL)
		prepare(node);
	supplied = supplied_row(node);
	if (TupIsNull(supplied))
		return NULL;

	/* The node's expressions were made for a virtual slot. */
	ExecCopySlot(row, supplied);
	row->tts_tid = supplied->tts_tid;
	row->tts_tableOid = RelationGetRelid(node->base.ss.ss_currentRelation);
	ResetExprContext(state->ps_ExprContext);
	state->ps_ExprContext->ecxt_scantuple = row;
	if (!ExecQual(node->recheck, state->ps_ExprContext))
		return NULL;
	return state->ps_ProjInfo ? ExecProject(state->ps_ProjInfo)
							  : ExecCopySlot(state->ps_ResultTupleSlot, row);
}
