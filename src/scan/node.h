/*
 * The executor's flake node.
 */
#ifndef FLAKE_NODE_H
#define FLAKE_NODE_H

#include "commands/explain.h"
#include "utils/tuplesort.h"
#include "utils/tuplestore.h"

#include "src/scan/execution.h"

typedef struct FlakeNode
{
	CustomScanState base;
	FlakeEngine *engine;
	FlakeExecution *execution;
	bool started;
	bool may_revisit;  /* the executor may go back or rewind */
	bool is_updatable; /* WHERE CURRENT OF may ask for the TID in its scan slot */
	TupleTableSlot *stored_row;

	const Sort *sort; /* or NULL */
	List *limits;	  /* of ExprState; their sum bounds the sort */
	Tuplesortstate *sorter;
	TuplesortInstrumentation sort_report;

	/* Rows are kept only once a cursor has gone backwards; with their TID if it is updatable. */
	int64 fetches;
	Tuplestorestate *history;
	bool history_is_complete;

	/* For EvalPlanQual; made when first needed. */
	TupleTableSlot *marked_row;
	ExprState *recheck;
} FlakeNode;

/* Is the node part of a recheck by EvalPlanQual that supplies its table's row? */
extern bool flake_is_rechecking(const FlakeNode *node);

/* That row, projected, if it meets the conditions and was not returned yet; or NULL. */
extern TupleTableSlot *flake_recheck(FlakeNode *node);

extern void flake_explain(CustomScanState *state, List *ancestors, ExplainState *es);

#endif
