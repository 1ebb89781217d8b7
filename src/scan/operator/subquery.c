/*
 * The stage that only applies conditions and targets.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "src/scan/engine.h"
#include "src/scan/explain.h"
#include "src/scan/operator/relay.h"
#include "src/scan/operator/subquery.h"

typedef struct Subquery
{
	FlakeRelay relay;
	ExprState *gates;
} Subquery;

static List *
gates_of(const FlakeStage *stage)
{
	return ((const FlakeSubqueryPlan *) stage->plan)->gates;
}

static void
init_subquery(FlakeStage *stage)
{
	((Subquery *) stage)->gates = ExecInitQual(gates_of(stage), stage->engine->parent);
}

static void
test_gates(FlakeStage *stage)
{
	if (!ExecQual(((Subquery *) stage)->gates, stage->program->econtext))
		flake_stage_close(linitial(stage->inputs));
}

static void
open_subquery(FlakeStage *stage)
{
	FlakeStage *input = linitial(stage->inputs);

	/* The leader did that when it prepared. */
	if (stage->engine->parent == NULL)
		test_gates(stage);
	if (input->state != FLAKE_STAGE_CLOSED)
		flake_stage_open(input, stage->may_stop);
}

static void
explain_subquery(FlakeExplain *explain, FlakeStage *stage)
{
	if (gates_of(stage) == NIL)
		return;
	flake_explain_operator(explain, "One-Time Filter", &stage->counters.source);
	flake_explain_conditions(explain, "Condition", stage->plan, gates_of(stage));
}

const FlakePlanKind flake_subquery_kind = {
	.expression_members = {offsetof(FlakeSubqueryPlan, gates)},
	.streaming = FLAKE_STREAMS_ALL,
	.stage_size = sizeof(Subquery),
	.init = init_subquery,
	.prepare = test_gates,
	.open = open_subquery,
	.advance = flake_relay_poll,
	.load = flake_relay_load,
	.explain = explain_subquery,
	.trace = flake_relay_trace,
};
