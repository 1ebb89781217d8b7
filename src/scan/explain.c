/*
 * EXPLAIN of a flake node: its pruning, its workers, and its operators from the last to the first.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/ruleutils.h"

#include "src/scan/explain.h"
#include "src/scan/node.h"
#include "src/scan/outline.h"
#include "src/scan/parallel/edge_explain.h"
#include "src/scan/parallel/gather.h"
#include "src/scan/parallel/helpers.h"
#include "src/scan/plan/leaf.h"
#include "src/scan/prune/sieve.h"
#include "src/scan/sink/sink.h"

/* PostgreSQL indents a child plan's name by this many steps, which the arrow fills. */
#define ARROW_STEPS 2

/* Stands for an expression in an outline, which leaves out each list that has one. */
#define HIDDEN "\1"

static void show_stage(FlakeExplain *explain, FlakeStage *stage);

static bool
is_text(const FlakeExplain *explain)
{
	return explain->es->format == EXPLAIN_FORMAT_TEXT;
}

static char *
deparse(FlakeExplain *explain, const FlakePlan *plan, Node *original)
{
	ExplainState *es = explain->es;
	List *names;

	if (explain->outline != NULL)
		return pstrdup(HIDDEN);
	names = set_deparse_context_plan(
		es->deparse_cxt, flake_node_origin(explain->node, plan->origin), explain->ancestors);
	return deparse_expression(original, names, es->verbose || flake_explained_tables(es) > 1,
							  false);
}

char *
flake_explain_expr(FlakeExplain *explain, const FlakePlan *plan, Node *expr)
{
	return deparse(explain, plan, explain->outline ? NULL : flake_plan_original(plan, expr));
}

char *
flake_explain_column(FlakeExplain *explain, const FlakePlan *plan, int column)
{
	return deparse(explain, plan, list_nth(plan->columns, column));
}

static char *
explain_target(FlakeExplain *explain, const FlakePlan *plan, int target)
{
	return flake_explain_expr(explain, plan, list_nth(plan->targets, target));
}

void
flake_explain_list(FlakeExplain *explain, const char *label, List *strings)
{
	ListCell *cell;

	foreach(cell, explain->outline ? strings : NIL)
	{
		if (strstr(lfirst(cell), HIDDEN) != NULL)
			return;
	}
	if (strings != NIL)
		ExplainPropertyList(label, strings, explain->es);
}

void
flake_explain_conditions(FlakeExplain *explain, const char *label, const FlakePlan *plan,
						 List *conditions)
{
	if (conditions != NIL && explain->outline == NULL)
		ExplainPropertyText(
			label, flake_explain_expr(explain, plan, (Node *) make_ands_explicit(conditions)),
			explain->es);
}

void
flake_explain_count(FlakeExplain *explain, const char *label, uint64 total)
{
	if (explain->es->analyze)
		ExplainPropertyUInteger(label, NULL, (total + explain->loops / 2) / explain->loops,
								explain->es);
}

void
flake_explain_unless_zero(FlakeExplain *explain, const char *label, uint64 total)
{
	if (total > 0 || !is_text(explain))
		flake_explain_count(explain, label, total);
}

void
flake_explain_memory(FlakeExplain *explain, const FlakeStage *stage)
{
	if (explain->es->analyze)
		ExplainPropertyUInteger("Peak Memory", "kB", (stage->counters.peak_bytes + 1023) / 1024,
								explain->es);
	flake_explain_unless_zero(explain, "Bytes Spilled", stage->counters.spilled_bytes);
}

static void
end_operator(FlakeExplain *explain)
{
	if (!explain->in_operator)
		return;
	explain->in_operator = false;
	if (is_text(explain))
		explain->es->indent--;
	ExplainCloseGroup("Operator", NULL, true, explain->es);
}

static void
start_line(FlakeExplain *explain)
{
	ExplainState *es = explain->es;

	appendStringInfoSpaces(es->str, (es->indent - (explain->starts_input ? ARROW_STEPS : 0)) * 2);
	if (explain->starts_input)
		appendStringInfoString(es->str, "=>  ");
	explain->starts_input = false;
}

/* Its time is summed over all processes. */
void
flake_explain_operator(FlakeExplain *explain, const char *name, const FlakeMeter *meter)
{
	ExplainState *es = explain->es;
	double rows = (double) meter->rows / (double) explain->loops;
	double milliseconds = (double) meter->nanoseconds / 1e6 / (double) explain->loops;
	double estimate = es->costs && explain->estimated ? explain->estimated->rows : -1;

	end_operator(explain);
	explain->estimated = NULL;
	explain->in_operator = true;
	if (explain->outline != NULL)
		explain->parent = flake_outline_open_operator(explain->outline, explain->parent);
	else
		ExplainOpenGroup("Operator", NULL, true, es);
	if (!is_text(explain))
	{
		ExplainPropertyText("Operator", name, es);
		if (estimate >= 0)
			ExplainPropertyFloat("Plan Rows", NULL, estimate, 0, es);
		if (es->analyze)
			ExplainPropertyFloat("Rows", NULL, rows, 0, es);
		if (es->analyze && es->timing)
			ExplainPropertyFloat("Time", "ms", milliseconds, 3, es);
		return;
	}
	start_line(explain);
	appendStringInfoString(es->str, name);
	if (estimate >= 0)
		appendStringInfo(es->str, " (estimate=%.0f)", estimate);
	if (es->analyze && es->timing)
		appendStringInfo(es->str, " (rows=%.0f time=%.3f ms)", rows, milliseconds);
	else if (es->analyze)
		appendStringInfo(es->str, " (rows=%.0f)", rows);
	appendStringInfoChar(es->str, '\n');
	es->indent++;
}

static void
show_project(FlakeExplain *explain, FlakeStage *stage)
{
	List *exprs = NIL;
	List *strings = NIL;

	for (int index = 0; index < stage->target_count; index++)
	{
		if (stage->targets[index]->column != InvalidAttrNumber ||
			list_member_ptr(exprs, stage->targets[index]))
			continue;
		exprs = lappend(exprs, stage->targets[index]);
		strings = lappend(strings, explain_target(explain, stage->plan, index));
	}
	if (exprs == NIL)
		return;
	flake_explain_operator(explain, "Project", &stage->counters.project);
	flake_explain_list(explain, "Expressions", strings);
	flake_explain_list(explain, "Row by Row", flake_row_wise_parts(exprs));
}

static void
show_filter(FlakeExplain *explain, FlakeStage *stage)
{
	if (stage->conditions == NIL)
		return;
	flake_explain_operator(explain, "Filter", &stage->counters.filter);
	flake_explain_conditions(explain, "Condition", stage->plan, stage->plan->conditions);
	flake_explain_list(explain, "Row by Row", flake_row_wise_parts(stage->conditions));
}

static void
show_operators(FlakeExplain *explain, FlakeStage *top)
{
	explain->in_operator = false;
	ExplainOpenGroup("Operators", "Operators", false, explain->es);
	show_stage(explain, top);
	end_operator(explain);
	ExplainCloseGroup("Operators", "Operators", false, explain->es);
}

/* Several inputs nest within their operator, each as a list of its own. */
static void
show_inputs(FlakeExplain *explain, FlakeStage *stage)
{
	ExplainState *es = explain->es;
	int steps = is_text(explain) ? ARROW_STEPS : 0;
	ListCell *cell;

	ExplainOpenGroup("Inputs", "Inputs", false, es);
	es->indent += steps;
	foreach(cell, stage->inputs)
	{
		explain->starts_input = true;
		ExplainOpenGroup("Input", NULL, true, es);
		show_operators(explain, lfirst(cell));
		ExplainCloseGroup("Input", NULL, true, es);
	}
	es->indent -= steps;
	ExplainCloseGroup("Inputs", "Inputs", false, es);
	explain->in_operator = true;
}

static void
outline_inputs(FlakeExplain *explain, FlakeStage *stage)
{
	int parent = explain->parent;

	for (int index = 0; index < list_length(stage->plan->inputs); index++)
	{
		explain->parent = parent;
		if (!flake_outline_is_full(explain->outline))
			show_stage(explain, flake_stage_input(stage, index));
	}
}

static void
show_stage(FlakeExplain *explain, FlakeStage *stage)
{
	const FlakePlan *plan = stage->plan;

	check_stack_depth();
	if (stage->edge != NULL)
		flake_explain_edge(explain, stage);
	show_project(explain, stage);
	if (stage->sieves != NULL)
		flake_sieves_explain(explain, stage);
	explain->estimated = plan;
	show_filter(explain, stage);
	if (plan->kind->explain != NULL)
		plan->kind->explain(explain, stage);
	explain->estimated = NULL;
	if (explain->outline != NULL)
		outline_inputs(explain, stage);
	else if (list_length(plan->inputs) > 1)
		show_inputs(explain, stage);
	else if (plan->inputs != NIL)
		show_stage(explain, linitial(stage->inputs));
}

/* The engine stands for stages that are no operators, such as a Gather. A load shows its encoder.
 */
static uint64
spilled_beside_operators(const FlakeStage *stage)
{
	const FlakePlanKind *kind = stage->plan->kind;

	return kind->explain == NULL && kind != &flake_encode_kind ? stage->counters.spilled_bytes : 0;
}

static void
show_totals(FlakeExplain *explain, List *stages)
{
	List *scans = NIL;
	int planned = 0;
	uint64 launched = 0;
	uint64 deferred = 0;
	uint64 spilled = 0;
	ListCell *cell;

	foreach(cell, stages)
	{
		FlakeStage *stage = lfirst(cell);

		deferred += stage->counters.rows_deferred;
		spilled += spilled_beside_operators(stage);
		if (stage->plan->kind == &flake_scan_kind)
			scans = lappend(scans, stage);
		if (stage->plan->kind == &flake_helpers_kind)
			launched = Max(launched, stage->counters.own[FLAKE_HELPERS_LAUNCHED]);
		if (stage->plan->kind != &flake_gather_kind)
			continue;
		planned = Max(planned, ((const FlakeGatherPlan *) stage->plan)->planned_workers);
		launched = Max(launched, stage->counters.own[FLAKE_WORKERS_LAUNCHED]);
	}
	if (planned > 0 || launched > 0)
	{
		ExplainPropertyInteger("Workers Planned", NULL, planned, explain->es);
		flake_explain_count(explain, "Workers Launched", launched);
	}
	if (spilled > 0)
		flake_explain_count(explain, "Bytes Spilled", spilled);
	if (scans != NIL && explain->outline == NULL)
		flake_explain_partitions(explain, scans);
	flake_explain_unless_zero(explain, "Rows Evaluated on Demand", deferred);
}

/*
 * EXPLAIN goes on to show the subqueries, and names their parameters by reading the arguments as if
 * they referred to this node's own columns. Those of a stage do not, so they are shown as numbers.
 */
static void
hide_subquery_arguments(List *subplans)
{
	ListCell *cell;

	foreach(cell, subplans)
	{
		SubPlanState *state = lfirst(cell);
		SubPlan *shown = copyObject(state->subplan);
		ListCell *parameter;
		ListCell *argument;

		shown->parParam = shown->args = NIL;
		forboth(parameter, state->subplan->parParam, argument, state->subplan->args)
		{
			Var *var = lfirst(argument);

			if (!IsA(var, Var) || IS_SPECIAL_VARNO(var->varno))
				continue;
			shown->parParam = lappend_int(shown->parParam, lfirst_int(parameter));
			shown->args = lappend(shown->args, var);
		}
		state->subplan = shown;
	}
}

void
flake_explain(CustomScanState *state, List *ancestors, ExplainState *es)
{
	FlakeNode *node = (FlakeNode *) state;
	const CustomScan *plan = (const CustomScan *) state->ss.ps.plan;
	const Instrumentation *instrument = state->ss.ps.instrument;
	FlakeExplain explain = {.es = es,
							.node = node,
							.ancestors = lcons(state->ss.ps.plan, list_copy(ancestors)),
							.loops = instrument ? (uint64) Max(instrument->nloops, 1) : 1};

	show_totals(&explain, node->root->engine->stages);
	flake_explain_processes(&explain, node->root->engine);
	if (flake_leaf_obstacle(plan) != NULL)
		ExplainPropertyText("Left to PostgreSQL", flake_leaf_obstacle(plan), es);
	show_operators(&explain, node->root);
	if (plan->scan.scanrelid == 0)
		hide_subquery_arguments(state->ss.ps.subPlan);
}

int
flake_explain_outline(FlakeNode *node, FlakeOutline *outline, int parent)
{
	FlakeExplain explain = {.es = outline->es,
							.node = node,
							.loops = 1,
							.in_operator = true,
							.outline = outline,
							.parent = flake_outline_open_operator(outline, parent)};
	int number = explain.parent;

	ExplainPropertyText("Operator", "Engine", explain.es);
	ExplainPropertyUInteger("Rows", NULL, node->root->counters.project.rows, explain.es);
	show_totals(&explain, node->root->engine->stages);
	show_stage(&explain, node->root);
	end_operator(&explain);
	return number;
}

void
flake_explain_outline_child(FlakeExplain *explain, PlanState *child)
{
	end_operator(explain);
	flake_outline_node(explain->outline, child, explain->parent);
}
