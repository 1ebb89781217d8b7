/*
 * A trace in Chrome's JSON format, which Perfetto reads. A team is what the format calls a process.
 * Each of its members has a thread for its work, followed by one for the states of each edge.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/json.h"

#include "src/base/clock.h"
#include "src/skew/trace_store.h"

typedef struct Timeline
{
	StringInfo out;
	uint64 origin;
	bool has_events;
	const FlakeTracedTeam *team;
	int team_number;
	int track; /* counts on over all teams */
} Timeline;

/* Workers count from 0, as in EXPLAIN. */
static char *
process_name(int process)
{
	return process == 0 ? pstrdup("leader") : psprintf("worker %d", process - 1);
}

/* Whole microseconds, so that no rounding makes neighbouring slices overlap. */
static uint64
timestamp(const Timeline *timeline, uint64 time)
{
	return (time - timeline->origin) / FLAKE_MICROSECOND;
}

/* The caller adds the other fields and the closing brace. */
static void
begin_event(Timeline *timeline, char phase, const char *name)
{
	appendStringInfo(timeline->out, "%s\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"name\":",
					 timeline->has_events ? "," : "", phase, timeline->team_number,
					 timeline->track);
	escape_json(timeline->out, name);
	timeline->has_events = true;
}

static void
write_name(Timeline *timeline, const char *what, const char *name)
{
	begin_event(timeline, 'M', what);
	appendStringInfoString(timeline->out, ",\"args\":{\"name\":");
	escape_json(timeline->out, name);
	appendStringInfoString(timeline->out, "}}");
}

static void
begin_track(Timeline *timeline, const char *name)
{
	timeline->track++;
	write_name(timeline, "thread_name", name);
}

/* "arguments" are members of a JSON object. */
static void
write_slice(Timeline *timeline, const char *name, uint64 from, uint64 until, const char *arguments)
{
	uint64 start = timestamp(timeline, from);

	begin_event(timeline, 'X', name);
	appendStringInfo(timeline->out,
					 ",\"ts\":" UINT64_FORMAT ",\"dur\":" UINT64_FORMAT ",\"args\":{%s}}", start,
					 timestamp(timeline, Max(from, until)) - start, arguments);
}

/* The caller adds the members of its arguments, and two closing braces. */
static void
begin_instant(Timeline *timeline, const char *name, uint64 time)
{
	begin_event(timeline, 'i', name);
	appendStringInfo(timeline->out, ",\"s\":\"t\",\"ts\":" UINT64_FORMAT ",\"args\":{",
					 timestamp(timeline, time));
}

/* Waits that have no entry show as busy, so the end states the totals. */
static void
write_work(Timeline *timeline, const FlakeSkewLog *log)
{
	uint64 busy_since = log->started;

	for (int i = 0; i < log->count; i++)
	{
		const FlakeSkewEntry *entry = &log->entries[i];

		if (entry->kind != FLAKE_SKEW_IDLE)
			continue;
		write_slice(timeline, "busy", busy_since, entry->time, "");
		busy_since = entry->time + entry->amount;
		write_slice(timeline, "idle", entry->time, busy_since, "");
	}
	write_slice(timeline, "busy", busy_since, log->ended, "");
	begin_instant(timeline, "end", Max(log->ended, busy_since));
	appendStringInfo(timeline->out,
					 "\"idle_microseconds\":" UINT64_FORMAT ",\"entries_left_out\":" UINT64_FORMAT
					 "}}",
					 log->idle_nanoseconds / FLAKE_MICROSECOND, log->entries_left_out);
}

static void
write_handover(Timeline *timeline, const FlakeSkewEntry *entry)
{
	begin_instant(timeline, entry->kind == FLAKE_SKEW_GAVE ? "gave" : "took", entry->time);
	appendStringInfo(timeline->out, "\"rows\":" UINT64_FORMAT, entry->amount);
	if (entry->kind == FLAKE_SKEW_TOOK)
		appendStringInfo(timeline->out, ",\"from\":\"%s\"", process_name(entry->giver));
	appendStringInfoString(timeline->out, "}}");
}

/* "transition" is the one that led to the state, or NULL for the first. */
static void
write_state(Timeline *timeline, const FlakeSkewLog *log, const FlakeSkewEntry *transition,
			uint64 until)
{
	if (transition == NULL)
		write_slice(timeline, flake_edge_state_name(FLAKE_EDGE_INITIAL), log->started, until, "");
	else
		write_slice(timeline, flake_edge_state_name(transition->to), transition->time, until,
					psprintf("\"after\":\"%s\"", flake_edge_event_name(transition->event)));
}

static bool
is_of_edge(const FlakeSkewEntry *entry, int edge)
{
	return entry->kind != FLAKE_SKEW_IDLE && entry->edge == edge;
}

static void
write_edge(Timeline *timeline, const FlakeSkewLog *log, int edge)
{
	const FlakeSkewEntry *transition = NULL;

	for (int i = 0; i < log->count; i++)
	{
		if (!is_of_edge(&log->entries[i], edge) || log->entries[i].kind != FLAKE_SKEW_TRANSITION)
			continue;
		write_state(timeline, log, transition, log->entries[i].time);
		transition = &log->entries[i];
	}
	write_state(timeline, log, transition, log->ended);

	for (int i = 0; i < log->count; i++)
		if (is_of_edge(&log->entries[i], edge) && log->entries[i].kind != FLAKE_SKEW_TRANSITION)
			write_handover(timeline, &log->entries[i]);
}

static void
write_process(Timeline *timeline, int process)
{
	const FlakeSkewLog *log = timeline->team->logs[process];
	const char *name = process_name(process);
	ListCell *cell;

	begin_track(timeline, name);
	write_work(timeline, log);
	foreach(cell, timeline->team->edges)
	{
		CHECK_FOR_INTERRUPTS();
		begin_track(timeline, psprintf("%s: %s", name, (const char *) lfirst(cell)));
		write_edge(timeline, log, foreach_current_index(cell));
	}
}

static uint64
earliest_start(const FlakeTrace *trace)
{
	uint64 earliest = PG_UINT64_MAX;
	ListCell *cell;

	foreach(cell, trace->teams)
	{
		const FlakeTracedTeam *team = lfirst(cell);

		for (int process = 0; process < team->processes; process++)
			if (team->logs[process]->started != 0)
				earliest = Min(earliest, team->logs[process]->started);
	}
	return earliest;
}

void
flake_trace_write_perfetto(const FlakeTrace *trace, StringInfo out)
{
	/* Perfetto takes a thread with a process's number for that process's main thread. */
	Timeline timeline = {
		.out = out, .origin = earliest_start(trace), .track = list_length(trace->teams)};
	ListCell *cell;

	appendStringInfoString(out, "{\"traceEvents\":[");
	foreach(cell, trace->teams)
	{
		timeline.team = lfirst(cell);
		timeline.team_number++;
		for (int process = 0; process < timeline.team->processes; process++)
			if (timeline.team->logs[process]->started != 0)
				write_process(&timeline, process);
		write_name(&timeline, "process_name", "team");
	}
	appendStringInfo(out, "\n],\"metadata\":{\"teams_left_out\":" UINT64_FORMAT "}}",
					 trace->teams_left_out);
}
