/*
 * A shared CTE and its readers.
 */
#include "postgres.h"

#include "src/scan/explain.h"
#include "src/scan/operator/cte.h"
#include "src/scan/operator/relay.h"

static const FlakeCtePlan *
cte_plan(const FlakeStage *stage)
{
	return (const FlakeCtePlan *) stage->plan;
}

static FlakeStage *
find_cte(List *stages, int id)
{
	ListCell *cell;

	foreach(cell, stages)
	{
		FlakeStage *stage = lfirst(cell);

		if (stage->plan->kind == &flake_cte_kind && cte_plan(stage)->cte == id)
			return stage;
	}
	elog(ERROR, "flake node lacks CTE %d", id);
}

void
flake_link_cte_readers(List *stages)
{
	ListCell *cell;

	foreach(cell, stages)
	{
		FlakeStage *reader = lfirst(cell);
		FlakeStage *cte;

		if (reader->plan->kind != &flake_cte_reader_kind || reader->inputs != NIL)
			continue;
		cte = find_cte(stages, cte_plan(reader)->cte);
		reader->inputs = list_make1(cte);
		cte->consumers = lappend(cte->consumers, reader);
	}
}

static void
open_cte(FlakeStage *stage)
{
	FlakeRelay *relay = (FlakeRelay *) stage;

	flake_stage_open(linitial(stage->inputs), false);
	flake_relay_spool(relay, flake_relay_advance);
	flake_stage_close(linitial(stage->inputs));
	stage->counters.source.rows += flake_spool_rows(relay->spool);
}

static void
explain_cte(FlakeExplain *explain, FlakeStage *stage)
{
	flake_explain_operator(explain, "CTE", &stage->counters.source);
	flake_explain_memory(explain, stage);
}

/* Its readers go straight to its spool. */
const FlakePlanKind flake_cte_kind = {
	.node_members = {offsetof(FlakeCtePlan, name)},
	.streaming = FLAKE_STREAMS_NONE,
	.row_cost = 0.5,
	.stage_size = sizeof(FlakeRelay),
	.open = open_cte,
	.close = flake_relay_close,
	.explain = explain_cte,
};

static void
open_reader(FlakeStage *stage)
{
	FlakeRelay *cte = linitial(stage->inputs);

	if (cte->base.state != FLAKE_STAGE_OPEN)
		flake_stage_open(&cte->base, false);
	((FlakeRelay *) stage)->reader = flake_spool_read(cte->spool);
}

static FlakeVector
load_picked(FlakeStage *stage, int column, const FlakePosition *positions, int count,
			FlakeArena *arena)
{
	return flake_relay_load(stage, list_nth_int(cte_plan(stage)->picked, column), positions, count,
							arena);
}

static void
close_reader(FlakeStage *stage)
{
	FlakeRelay *relay = (FlakeRelay *) stage;

	if (relay->reader != NULL)
		flake_spool_end_reading(relay->reader);
	relay->reader = NULL;
}

static void
explain_reader(FlakeExplain *explain, FlakeStage *stage)
{
	flake_explain_operator(explain, "CTE Scan", &stage->counters.source);
	ExplainPropertyText("CTE Name", strVal(cte_plan(stage)->name), explain->es);
}

const FlakePlanKind flake_cte_reader_kind = {
	.node_members = {offsetof(FlakeCtePlan, name), offsetof(FlakeCtePlan, picked)},
	.streaming = FLAKE_STREAMS_NONE,
	.stage_size = sizeof(FlakeRelay),
	.open = open_reader,
	.advance = flake_relay_advance,
	.load = load_picked,
	.close = close_reader,
	.explain = explain_reader,
};
