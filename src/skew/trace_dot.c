/*
 * A trace in Graphviz's language: a state diagram for each edge. An arrow lists the processes that
 * took it, so the drawing does not grow with their number.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/skew/trace_store.h"

#define RANGES_IN_A_LINE 6

typedef struct Diagram
{
	StringInfo out;
	const FlakeTracedTeam *team;
	int edge;
	int number; /* over all teams */
	int *times; /* by process: how often it took the arrow at hand */
} Diagram;

/* In a label, Graphviz gives a meaning to backslashes and to HTML's entities. */
static void
write_text(StringInfo out, const char *text)
{
	for (; *text != '\0'; text++)
	{
		if (*text == '"' || *text == '\\')
			appendStringInfo(out, "\\%c", *text);
		else if (*text == '&')
			appendStringInfoString(out, "&amp;");
		else if ((unsigned char) *text < ' ')
			appendStringInfoChar(out, ' ');
		else
			appendStringInfoChar(out, *text);
	}
}

/* "leader, workers 0-4, 7": those whose entry in "times" is "wanted", numbered as in EXPLAIN. */
static void
write_processes(const Diagram *diagram, int wanted)
{
	const int *times = diagram->times;
	int processes = diagram->team->processes;
	int workers = 0;
	int ranges = 0;

	for (int process = 1; process < processes; process++)
		workers += times[process] == wanted;
	if (times[0] == wanted)
		appendStringInfoString(diagram->out, workers > 0 ? "leader, " : "leader");
	if (workers > 0)
		appendStringInfoString(diagram->out, workers > 1 ? "workers " : "worker ");

	for (int process = 1; process < processes; process++)
	{
		int first = process;

		if (times[process] != wanted)
			continue;
		while (process + 1 < processes && times[process + 1] == wanted)
			process++;
		if (ranges > 0)
			appendStringInfoString(diagram->out, ranges % RANGES_IN_A_LINE == 0 ? ",\\n" : ", ");
		appendStringInfo(diagram->out, "%d", first - 1);
		if (process > first)
			appendStringInfo(diagram->out, "-%d", process - 1);
		ranges++;
	}
}

/* The least entry of "times" that exceeds "after", or 0. */
static int
next_count(const Diagram *diagram, int after)
{
	int least = 0;

	for (int process = 0; process < diagram->team->processes; process++)
		if (diagram->times[process] > after && (least == 0 || diagram->times[process] < least))
			least = diagram->times[process];
	return least;
}

/* A state and an event lead to one state. Returns that, or "from" if nobody went this way. */
static FlakeEdgeState
count_transitions(const Diagram *diagram, FlakeEdgeState from, FlakeEdgeEvent event)
{
	FlakeEdgeState to = from;

	for (int process = 0; process < diagram->team->processes; process++)
	{
		const FlakeSkewLog *log = diagram->team->logs[process];

		diagram->times[process] = 0;
		for (int i = 0; i < log->count; i++)
		{
			const FlakeSkewEntry *entry = &log->entries[i];

			if (entry->kind != FLAKE_SKEW_TRANSITION || entry->edge != diagram->edge ||
				entry->from != from || entry->event != event)
				continue;
			diagram->times[process]++;
			to = entry->to;
		}
	}
	return to;
}

static void
write_arrow(const Diagram *diagram, FlakeEdgeState from, FlakeEdgeState to, FlakeEdgeEvent event)
{
	appendStringInfo(diagram->out, "    %s_%d -> %s_%d [label=\"%s", flake_edge_state_name(from),
					 diagram->number, flake_edge_state_name(to), diagram->number,
					 flake_edge_event_name(event));
	for (int count = next_count(diagram, 0); count > 0; count = next_count(diagram, count))
	{
		appendStringInfoString(diagram->out, "\\n");
		write_processes(diagram, count);
		if (count > 1)
			appendStringInfo(diagram->out, " (%d times)", count);
	}
	appendStringInfoString(diagram->out, "\"];\n");
}

static void
write_title(const Diagram *diagram, int team_number)
{
	appendStringInfoString(diagram->out, "    label=\"");
	if (team_number > 0)
		appendStringInfo(diagram->out, "team %d: ", team_number);
	write_text(diagram->out, list_nth(diagram->team->edges, diagram->edge));

	for (int process = 0; process < diagram->team->processes; process++)
		diagram->times[process] = diagram->team->logs[process]->lacks_transitions;
	if (next_count(diagram, 0) > 0)
	{
		appendStringInfoString(diagram->out, "\\nlater transitions left out: ");
		write_processes(diagram, 1);
	}
	appendStringInfoString(diagram->out, "\";\n");
}

/* "team_number" is 0 for the only one. */
static void
write_diagram(const Diagram *diagram, int team_number)
{
	bool is_reached[FLAKE_EDGE_STATES] = {[FLAKE_EDGE_INITIAL] = true};

	appendStringInfo(diagram->out, "  subgraph cluster_%d {\n", diagram->number);
	write_title(diagram, team_number);
	for (FlakeEdgeState from = 0; from < FLAKE_EDGE_STATES; from++)
	{
		for (FlakeEdgeEvent event = 0; event < FLAKE_EDGE_EVENTS; event++)
		{
			FlakeEdgeState to = count_transitions(diagram, from, event);

			if (to == from)
				continue;
			write_arrow(diagram, from, to, event);
			is_reached[to] = true;
		}
	}
	for (FlakeEdgeState state = 0; state < FLAKE_EDGE_STATES; state++)
		if (is_reached[state])
			appendStringInfo(diagram->out, "    %s_%d [label=\"%s\"];\n",
							 flake_edge_state_name(state), diagram->number,
							 flake_edge_state_name(state));
	appendStringInfoString(diagram->out, "  }\n");
}

void
flake_trace_write_dot(const FlakeTrace *trace, StringInfo out)
{
	Diagram diagram = {.out = out};
	ListCell *cell;

	appendStringInfoString(out, "digraph skew {\n"
								"  rankdir=LR;\n"
								"  node [shape=box, style=rounded];\n"
								"  edge [fontsize=11];\n");
	foreach(cell, trace->teams)
	{
		diagram.team = lfirst(cell);
		diagram.times = palloc(diagram.team->processes * sizeof(int));
		for (diagram.edge = 0; diagram.edge < list_length(diagram.team->edges); diagram.edge++)
		{
			CHECK_FOR_INTERRUPTS();
			diagram.number++;
			write_diagram(&diagram,
						  list_length(trace->teams) > 1 ? foreach_current_index(cell) + 1 : 0);
		}
	}
	if (diagram.number == 0)
		appendStringInfoString(out, "  \"no adaptive edges\" [shape=plain];\n");
	if (trace->teams_left_out > 0)
		appendStringInfo(out, "  label=\"later teams left out: " UINT64_FORMAT "\";\n",
						 trace->teams_left_out);
	appendStringInfoString(out, "}\n");
}
