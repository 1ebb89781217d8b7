/*
 * One process's stages for a flake node.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "src/scan/engine.h"
#include "src/scan/operator/cte.h"
#include "src/scan/operator/table_scan.h"

static bool
is_volatile_function(Oid function, void *unused)
{
	return func_volatile(function) == PROVOLATILE_VOLATILE;
}

/* A subquery that runs for each row counts as one, since it may hold some. */
static bool
count_volatile_calls(Node *node, int *count)
{
	if (node == NULL)
		return false;
	*count += (IsA(node, SubPlan) && !((SubPlan *) node)->useHashTable) ||
			  IsA(node, NextValueExpr) || check_functions_in_node(node, is_volatile_function, NULL);
	return expression_tree_walker(node, count_volatile_calls, count);
}

static bool
streams_to_top(const FlakeStage *stage)
{
	for (; stage->consumers != NIL; stage = linitial(stage->consumers))
	{
		const FlakeStage *consumer = linitial(stage->consumers);

		if (!flake_plan_streams(consumer->plan, linitial(consumer->inputs) != stage))
			return false;
	}
	return true;
}

/* One call below a sort or a grouping sees its rows in order even in batches. */
static void
survey_volatile_calls(FlakeEngine *engine)
{
	int total = 0;
	ListCell *cell;

	foreach(cell, engine->stages)
	{
		const FlakeStage *stage = lfirst(cell);
		int count = 0;

		count_volatile_calls((Node *) flake_plan_expressions(stage->plan), &count);
		total += count;
		engine->calls_reach_top |= count > 0 && streams_to_top(stage);
	}
	engine->alternates_calls = total > 1;
}

FlakeStage *
flake_engine_create(const FlakePlan *root, PlanState *parent)
{
	FlakeEngine *engine = palloc0(sizeof(FlakeEngine));
	FlakeStage *top;

	engine->parent = parent;
	engine->context = CurrentMemoryContext;
	engine->budget = flake_budget_for(parent ? parent->state : NULL);
	top = flake_stage_create(engine, root);
	flake_link_cte_readers(engine->stages);
	survey_volatile_calls(engine);
	return top;
}

void
flake_engine_reset(FlakeEngine *engine)
{
	ListCell *cell;

	flake_stage_close(linitial(engine->stages));
	foreach(cell, engine->stages)
		((FlakeStage *) lfirst(cell))->state = FLAKE_STAGE_IDLE;
}

void
flake_engine_end(FlakeEngine *engine)
{
	ListCell *cell;

	flake_stage_close(linitial(engine->stages));
	foreach(cell, engine->stages)
	{
		FlakeStage *stage = lfirst(cell);

		if (stage->plan->kind == &flake_scan_kind)
			flake_scan_end(stage);
	}
}
