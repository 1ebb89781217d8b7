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
	bool may_revisit; /* the executor may go back or rewind */
	TupleTableSlot *stored_row;

	const Sort *sort; /* or NULL */
	List *limits;	  /* of ExprState; their sum bounds the sort */
	Tuplesortstate *sorter;
	TuplesortInstrumentation sort_report;

	/* Rows are kept only once a cursor has gone backwards. */
	int64 fetches;
	Tuplestorestate *history;
	bool history_is_complete;
} FlakeNode;

extern void flake_explain(CustomScanState *state, List *ancestors, ExplainState *es);

#endif
