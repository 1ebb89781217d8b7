/*
 * EXPLAIN of a flake node: its pruning, its workers, and its operators from the last to the first.
 */
#include "postgres.h"

#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

#include "src/scan/node.h"
#include "src/scan/plan/plan.h"

typedef struct Explanation
{
	ExplainState *es;
	const FlakeNode *node;
	const FlakeEngine *engine;
	const FlakeCounters *counters;
	List *names; /* the context for deparsing */
	uint64 loops;
} Explanation;

static char *
deparse(const Explanation *explanation, void *expr)
{
	return deparse_expression(
		expr, explanation->names,
		explanation->es->verbose || flake_explained_tables(explanation->es) > 1, false);
}

static void
show_list(const Explanation *explanation, const char *label, List *strings)
{
	if (strings != NIL)
		ExplainPropertyList(label, strings, explanation->es);
}

static void
show_exprs(const Explanation *explanation, const char *label, List *exprs)
{
	List *strings = NIL;
	ListCell *cell;

	foreach(cell, exprs)
		strings = lappend(strings, deparse(explanation, lfirst(cell)));
	show_list(explanation, label, strings);
}

static void
show_conditions(const Explanation *explanation, const char *label, List *conditions)
{
	if (conditions != NIL)
		ExplainPropertyText(label, deparse(explanation, make_ands_explicit(conditions)),
							explanation->es);
}

/* Like PostgreSQL's own figures, these are averages over the node's executions. */
static void
show_count(const Explanation *explanation, const char *label, const char *unit, uint64 total)
{
	if (explanation->es->analyze)
		ExplainPropertyUInteger(label, unit, (total + explanation->loops / 2) / explanation->loops,
								explanation->es);
}

static void
show_unless_zero(const Explanation *explanation, const char *label, const char *unit, uint64 total)
{
	if (total > 0 || explanation->es->format != EXPLAIN_FORMAT_TEXT)
		show_count(explanation, label, unit, total);
}

/* Its time is summed over all processes. */
static void
begin_operator(const Explanation *explanation, const char *name, FlakeStep step)
{
	ExplainState *es = explanation->es;
	double loops = (double) explanation->loops;
	double rows = (double) explanation->counters->rows[step] / loops;
	double milliseconds = (double) explanation->counters->nanoseconds[step] / 1e6 / loops;

	ExplainOpenGroup("Operator", NULL, true, es);
	if (es->format != EXPLAIN_FORMAT_TEXT)
	{
		ExplainPropertyText("Operator", name, es);
		if (es->analyze)
			ExplainPropertyFloat("Rows", NULL, rows, 0, es);
		if (es->analyze && es->timing)
			ExplainPropertyFloat("Time", "ms", milliseconds, 3, es);
		return;
	}
	appendStringInfoSpaces(es->str, es->indent * 2);
	appendStringInfoString(es->str, name);
	if (es->analyze && es->timing)
		appendStringInfo(es->str, " (rows=%.0f time=%.3f ms)", rows, milliseconds);
	else if (es->analyze)
		appendStringInfo(es->str, " (rows=%.0f)", rows);
	appendStringInfoChar(es->str, '\n');
	es->indent++;
}

static void
end_operator(const Explanation *explanation, List *row_wise_parts)
{
	show_list(explanation, "Row by Row", row_wise_parts);
	if (explanation->es->format == EXPLAIN_FORMAT_TEXT)
		explanation->es->indent--;
	ExplainCloseGroup("Operator", NULL, true, explanation->es);
}

static char *
describe_sort_key(const Explanation *explanation, const Sort *sort, int key)
{
	Node *expr = list_nth(explanation->engine->query.targets, sort->sortColIdx[key] - 1);
	TypeCacheEntry *type = lookup_type_cache(exprType(expr), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	bool descending = sort->sortOperators[key] == type->gt_opr;
	char *text = deparse(explanation, expr);

	if (OidIsValid(sort->collations[key]) &&
		sort->collations[key] != get_typcollation(type->type_id))
		text = psprintf("%s COLLATE %s", text, generate_collation_name(sort->collations[key]));
	if (descending)
		text = psprintf("%s DESC", text);
	else if (sort->sortOperators[key] != type->lt_opr)
	{
		text = psprintf("%s USING %s", text, get_opname(sort->sortOperators[key]));
		get_equality_op_for_ordering_op(sort->sortOperators[key], &descending);
	}
	if (sort->nullsFirst[key] != descending)
		text = psprintf("%s NULLS %s", text, descending ? "LAST" : "FIRST");
	return text;
}

static void
show_sort(const Explanation *explanation)
{
	const FlakeNode *node = explanation->node;
	List *keys = NIL;

	begin_operator(explanation, "Sort", FLAKE_STEP_SORT);
	for (int key = 0; key < node->sort->numCols; key++)
		keys = lappend(keys, describe_sort_key(explanation, node->sort, key));
	show_list(explanation, "Sort Key", keys);
	if (explanation->es->analyze && node->sorter != NULL)
		ExplainPropertyText("Sort Method", tuplesort_method_name(node->sort_report.sortMethod),
							explanation->es);
	end_operator(explanation, list_make1("sorting has no kernel"));
}

static void
show_filter(const Explanation *explanation, const FlakePipeline *pipeline, FlakeStep step,
			List *conditions)
{
	if (conditions == NIL)
		return;
	begin_operator(explanation, "Filter", step);
	show_conditions(explanation, "Condition", conditions);
	end_operator(explanation, flake_row_wise_parts(flake_pipeline_find(pipeline, step)->exprs));
}

static void
show_project(const Explanation *explanation)
{
	List *targets = explanation->engine->output->base.exprs;
	List *computed = NIL;
	ListCell *cell;

	foreach(cell, targets)
	{
		if (((FlakeExpr *) lfirst(cell))->column == InvalidAttrNumber)
			computed = lappend(computed, list_nth(explanation->engine->query.targets,
												  foreach_current_index(cell)));
	}
	if (computed == NIL)
		return;
	begin_operator(explanation, "Project", FLAKE_STEP_PROJECT);
	show_exprs(explanation, "Expressions", computed);
	end_operator(explanation, flake_row_wise_parts(targets));
}

static void
show_aggregate(const Explanation *explanation)
{
	const FlakeAggregation *aggregation = explanation->engine->aggregation;
	const FlakeQuery *query = &explanation->engine->query;
	const FlakeCounters *counters = explanation->counters;

	show_filter(explanation, explanation->engine->results, FLAKE_STEP_HAVING, query->having);
	begin_operator(explanation, query->keys ? "Hash Aggregate" : "Aggregate", FLAKE_STEP_AGGREGATE);
	show_exprs(explanation, "Group Key", query->keys);
	show_exprs(explanation, "Aggregates", query->aggregates);
	if (explanation->es->analyze && query->keys != NIL)
	{
		ExplainPropertyUInteger("Peak Memory", "kB", (counters->group_bytes + 1023) / 1024,
								explanation->es);
		show_unless_zero(explanation, "Bytes Spilled", NULL, counters->spilled_bytes);
	}
	end_operator(explanation,
				 list_concat(flake_row_wise_parts(aggregation->sink.exprs), aggregation->row_wise));
}

static void
show_scan(const Explanation *explanation)
{
	const FlakeProgram *program = explanation->engine->input->program;
	TupleDesc descriptor = program->row->tts_tupleDescriptor;
	List *columns = NIL;

	begin_operator(explanation, "Scan", FLAKE_STEP_SCAN);
	for (int column = 1; column <= descriptor->natts; column++)
	{
		if (program->columns[column] != NULL)
			columns = lappend(columns, NameStr(TupleDescAttr(descriptor, column - 1)->attname));
	}
	show_list(explanation, "Columns", columns);
	show_conditions(explanation, "Pruning", flake_pruner_conditions(explanation->engine->pruner));
	end_operator(explanation, NIL);
}

static void
show_operators(const Explanation *explanation)
{
	const FlakeEngine *engine = explanation->engine;

	ExplainOpenGroup("Operators", "Operators", false, explanation->es);
	if (explanation->node->sort != NULL)
		show_sort(explanation);
	if (engine->top_n != NULL)
	{
		begin_operator(explanation, "Top-N Filter", FLAKE_STEP_TOP_N);
		end_operator(explanation, NIL);
	}
	show_project(explanation);
	if (engine->aggregation != NULL)
		show_aggregate(explanation);
	show_filter(explanation, engine->input, FLAKE_STEP_FILTER, engine->query.conditions);
	show_scan(explanation);
	ExplainCloseGroup("Operators", "Operators", false, explanation->es);
}

static void
show_partitions(const Explanation *explanation)
{
	const FlakePlanFacts *facts = &explanation->engine->query.facts;
	const FlakeCounters *counters = explanation->counters;

	if (!explanation->es->analyze)
	{
		ExplainPropertyInteger("Partitions Total", NULL, facts->partitions_total, explanation->es);
		ExplainPropertyInteger("Partitions Planned", NULL, facts->partitions_planned,
							   explanation->es);
		return;
	}
	show_count(explanation, "Partitions Total", NULL, counters->partitions_total);
	show_count(explanation, "Partitions Scanned", NULL, counters->partitions_scanned);
	show_unless_zero(explanation, "Partitions Pruned by Min-Max", NULL,
					 counters->partitions_total - counters->partitions_scanned -
						 counters->partitions_summarized);
	show_unless_zero(explanation, "Partitions Answered by Metadata", NULL,
					 counters->partitions_summarized);
	show_unless_zero(explanation, "Blocks Scanned", NULL, counters->blocks_scanned);
	show_unless_zero(explanation, "Blocks Pruned by Min-Max", NULL, counters->blocks_pruned);
}

void
flake_explain(CustomScanState *state, List *ancestors, ExplainState *es)
{
	const FlakeNode *node = (const FlakeNode *) state;
	const FlakePlanFacts *facts = &node->engine->query.facts;
	const Instrumentation *instrument = state->ss.ps.instrument;
	Explanation explanation = {
		.es = es,
		.node = node,
		.engine = node->engine,
		.counters = &node->engine->profile.counters,
		.names = set_deparse_context_plan(es->deparse_cxt, state->ss.ps.plan, ancestors),
		.loops = instrument ? (uint64) Max(instrument->nloops, 1) : 1};

	if (facts->planned_workers > 0 || explanation.counters->workers_launched > 0)
	{
		ExplainPropertyInteger("Workers Planned", NULL, facts->planned_workers, es);
		show_count(&explanation, "Workers Launched", NULL, explanation.counters->workers_launched);
	}
	show_partitions(&explanation);
	show_unless_zero(&explanation, "Rows Evaluated on Demand", NULL,
					 explanation.counters->rows_deferred);
	if (facts->obstacle != FLAKE_OBSTACLE_NONE)
		ExplainPropertyText("Grouping Left to PostgreSQL", flake_obstacle_text(facts->obstacle),
							es);
	show_operators(&explanation);
}
