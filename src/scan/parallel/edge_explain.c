/*
 * Reporting on adaptive edges and processes.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "src/scan/engine.h"
#include "src/scan/explain.h"
#include "src/scan/operator/table_scan.h"
#include "src/scan/parallel/edge.h"
#include "src/scan/parallel/edge_explain.h"
#include "src/scan/parallel/gather.h"
#include "src/skew/trace.h"

/* In nanoseconds. */
typedef struct ProcessTime
{
	uint64 busy;
	uint64 idle;
} ProcessTime;

static const char *
consumer_name(const FlakeStage *stage)
{
	const FlakePlan *consumer = ((FlakeStage *) linitial(stage->consumers))->plan;

	if (consumer->kind == &flake_join_kind)
		return "Join";
	if (consumer->kind == &flake_aggregate_kind)
		return "Aggregate";
	return consumer->conditions != NIL ? "Filter" : "Project";
}

/* By the table that drives its rows. */
static char *
edge_name(FlakeStage *stage)
{
	FlakeStage *source = stage;

	while (source->inputs != NIL)
		source = linitial(source->inputs);
	return psprintf("%s to %s",
					source->plan->kind == &flake_scan_kind
						? RelationGetRelationName(flake_scan_relation(source))
						: "Row Source",
					consumer_name(stage));
}

/* A worker is idle too while it starts, and once it has gone. */
static void
keep_times(FlakeEngine *engine, const FlakeSkewLog *logs, int processes)
{
	MemoryContext caller = MemoryContextSwitchTo(engine->context);
	uint64 length = logs[0].ended - logs[0].started;

	for (int process = 0; process < processes; process++)
	{
		const FlakeSkewLog *log = &logs[process];
		uint64 busy = Min(log->ended - log->started - log->idle_nanoseconds, length);
		ProcessTime *time;

		if (process == list_length(engine->process_times))
			engine->process_times = lappend(engine->process_times, palloc0(sizeof(ProcessTime)));
		time = list_nth(engine->process_times, process);
		time->busy += busy;
		time->idle += length - busy;
	}
	MemoryContextSwitchTo(caller);
}

void
flake_team_report(FlakeTeam *team)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, team->edges)
		names = lappend(names, edge_name(((FlakeEdge *) lfirst(cell))->stage));
	flake_trace_add_team(team->board.logs, team->processes, names);
	keep_times(((FlakeStage *) linitial(team->stages))->engine, team->board.logs, team->processes);
}

static bool
has_run(const FlakeEdgeTotals *totals)
{
	return memcmp(totals, &(FlakeEdgeTotals){0}, sizeof(FlakeEdgeTotals)) != 0;
}

static bool
expects_team(FlakeStage *stage)
{
	const FlakeStage *gather = flake_gather_above(stage);

	return gather != NULL && ((const FlakeGatherPlan *) gather->plan)->planned_workers > 0;
}

static void
show_transitions(FlakeExplain *explain, const FlakeEdgeTotals *totals)
{
	ExplainState *es = explain->es;
	List *lines = NIL;

	ExplainOpenGroup("Transitions", "Transitions", false, es);
	for (int from = 0; from < FLAKE_EDGE_STATES; from++)
	{
		for (int to = 0; to < FLAKE_EDGE_STATES; to++)
		{
			uint64 count = totals->transitions[from][to];

			if (count > 0 && es->format == EXPLAIN_FORMAT_TEXT)
				lines = lappend(lines, psprintf("%s -> %s (" UINT64_FORMAT ")",
												flake_edge_state_name(from),
												flake_edge_state_name(to), count));
			else if (count > 0)
			{
				ExplainOpenGroup("Transition", NULL, true, es);
				ExplainPropertyText("From", flake_edge_state_name(from), es);
				ExplainPropertyText("To", flake_edge_state_name(to), es);
				ExplainPropertyUInteger("Count", NULL, count, es);
				ExplainCloseGroup("Transition", NULL, true, es);
			}
		}
	}
	ExplainCloseGroup("Transitions", "Transitions", false, es);
	flake_explain_list(explain, "Transitions", lines);
}

/* One that is neither likely to get a team, nor has had one, would only be noise. */
void
flake_explain_edge(FlakeExplain *explain, FlakeStage *stage)
{
	const FlakeEdgeTotals *totals = &stage->edge->totals;

	if (stage->plan->edge != FLAKE_EDGE_TO_ANY_CODE && !expects_team(stage) && !has_run(totals))
		return;
	flake_explain_operator(explain, "Adaptive Edge",
						   &(FlakeMeter){stage->counters.project.rows, totals->giving_time});
	if (!explain->es->analyze)
		return;
	show_transitions(explain, totals);
	flake_explain_count(explain, "Rows Redistributed", totals->rows_moved);
	flake_explain_unless_zero(explain, "Slices Redistributed", totals->slices_moved);
}

static void
show_process(FlakeExplain *explain, const char *name, const ProcessTime *time)
{
	ExplainState *es = explain->es;
	double busy = (double) time->busy / FLAKE_MILLISECOND / (double) explain->loops;
	double idle = (double) time->idle / FLAKE_MILLISECOND / (double) explain->loops;

	if (es->format == EXPLAIN_FORMAT_TEXT)
	{
		ExplainPropertyText(name, psprintf("busy=%.3f ms idle=%.3f ms", busy, idle), es);
		return;
	}
	ExplainOpenGroup("Process", NULL, true, es);
	ExplainPropertyText("Process", name, es);
	ExplainPropertyFloat("Busy Time", "ms", busy, 3, es);
	ExplainPropertyFloat("Idle Time", "ms", idle, 3, es);
	ExplainCloseGroup("Process", NULL, true, es);
}

void
flake_explain_processes(FlakeExplain *explain, const FlakeEngine *engine)
{
	ListCell *cell;

	if (!explain->es->timing || engine->process_times == NIL)
		return;
	ExplainOpenGroup("Processes", "Processes", false, explain->es);
	foreach(cell, engine->process_times)
	{
		int process = foreach_current_index(cell);

		show_process(explain, process == 0 ? "Leader" : psprintf("Worker %d", process - 1),
					 lfirst(cell));
	}
	ExplainCloseGroup("Processes", "Processes", false, explain->es);
}
