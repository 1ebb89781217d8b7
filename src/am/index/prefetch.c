/*
 * Before PostgreSQL 18, a bitmap scan prefetches the blocks of its TIDs from the table's file. That
 * is useless for a flake table, and an error from row 33.5 million on, whose block would lie in a
 * second segment. The access method never gets to see the executor's node, so a hook turns it off.
 *
 * The hook is always in time: planning a scan opens the table, which loads this library.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "lib/ilist.h"
#include "nodes/nodeFuncs.h"

#include "src/am/index/index.h"
#include "src/am/table.h"
#include "src/base/compat.h"

#if FLAKE_TABLE_READS_BITMAP

void
flake_prefetch_init(void)
{
}

#else

/* A running statement that has a bitmap scan of a flake table. */
typedef struct Statement
{
	dlist_node link;
	PlanState *plan;
	MemoryContextCallback on_free;
} Statement;

static dlist_head statements = DLIST_STATIC_INIT(statements);
static ExecutorStart_hook_type next_executor_start;

static bool
stop_prefetching(PlanState *node, void *found)
{
	if (IsA(node, BitmapHeapScanState) && flake_is_table(((ScanState *) node)->ss_currentRelation))
	{
		BitmapHeapScanState *scan = (BitmapHeapScanState *) node;

		scan->prefetch_maximum = 0;
		if (scan->prefetch_iterator != NULL)
			tbm_end_iterate(scan->prefetch_iterator);
		scan->prefetch_iterator = NULL;
		*(bool *) found = true;
	}
	return planstate_tree_walker(node, stop_prefetching, found);
}

/* EvalPlanQual starts its own copy of a plan when it first meets a changed row, without the hook.
 */
static bool
visit_rechecks(PlanState *node, void *found)
{
	EPQState *recheck = NULL;

	if (IsA(node, ModifyTableState))
		recheck = &((ModifyTableState *) node)->mt_epqstate;
	else if (IsA(node, LockRowsState))
		recheck = &((LockRowsState *) node)->lr_epqstate;
	if (recheck != NULL && recheck->recheckplanstate != NULL)
	{
		ListCell *cell;

		stop_prefetching(recheck->recheckplanstate, found);
		foreach(cell, recheck->recheckestate->es_subplanstates)
			if (lfirst(cell) != NULL)
				stop_prefetching(lfirst(cell), found);
	}
	return planstate_tree_walker(node, visit_rechecks, found);
}

void
flake_stop_recheck_prefetching(void)
{
	dlist_iter iterator;
	bool found;

	dlist_foreach(iterator, &statements)
		visit_rechecks(dlist_container(Statement, link, iterator.cur)->plan, &found);
}

static void
forget_statement(void *statement)
{
	dlist_delete(&((Statement *) statement)->link);
}

static void
remember_statement(QueryDesc *query)
{
	MemoryContext context = query->estate->es_query_cxt;
	Statement *statement = MemoryContextAlloc(context, sizeof(Statement));

	statement->plan = query->planstate;
	statement->on_free = (MemoryContextCallback){.func = forget_statement, .arg = statement};
	MemoryContextRegisterResetCallback(context, &statement->on_free);
	dlist_push_head(&statements, &statement->link);
}

static void
start_executor(QueryDesc *query, int flags)
{
	PlannedStmt *plan;
	bool found = false;

	(next_executor_start != NULL ? next_executor_start : standard_ExecutorStart)(query, flags);
	plan = query->plannedstmt;
	stop_prefetching(query->planstate, &found);

	/* A recheck scans only subqueries: it is handed the rows of the other tables. */
	if (found && plan->subplans != NIL &&
		(plan->commandType != CMD_SELECT || plan->hasModifyingCTE || plan->rowMarks != NIL))
		remember_statement(query);
}

void
flake_prefetch_init(void)
{
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}

#endif
