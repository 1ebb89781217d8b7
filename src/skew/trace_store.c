/*
 * Keeps the latest traces in bounded memory, and hands them to those who may see them.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "src/base/arguments.h"
#include "src/base/compat.h"
#include "src/skew/trace_store.h"

#define KEPT_TRACES 8

/* A trace takes no more teams once it has reached either. */
#define MOST_TEAMS 32
#define MOST_BYTES ((Size) 1024 * 1024)

typedef void (*TraceWriter)(const FlakeTrace *trace, StringInfo out);

/* From the one whose team finished last. */
static FlakeTrace *traces[KEPT_TRACES];
static int trace_count;

static int
position_of(uint64 serial)
{
	int position = 0;

	while (position < trace_count && traces[position]->statement.serial != serial)
		position++;
	return position;
}

FlakeTrace *
flake_trace_of(uint64 serial)
{
	int position = position_of(serial);

	return position < trace_count ? traces[position] : NULL;
}

/* Takes the last place, from the oldest trace if need be. */
static void
add_trace(FlakeTracedStatement statement)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake trace", ALLOCSET_SMALL_SIZES);
	FlakeTrace *trace = MemoryContextAlloc(context, sizeof(FlakeTrace));

	*trace = (FlakeTrace){.context = context, .statement = statement};
	MemoryContextSetParent(context, TopMemoryContext);
	if (trace_count == KEPT_TRACES)
		MemoryContextDelete(traces[--trace_count]->context);
	traces[trace_count++] = trace;
}

static FlakeTrace *
move_to_front(int position)
{
	FlakeTrace *trace = traces[position];

	for (; position > 0; position--)
		traces[position] = traces[position - 1];
	traces[0] = trace;
	return trace;
}

static FlakeTracedTeam *
copy_team(const FlakeSkewLog *logs, int processes, List *edges)
{
	FlakeTracedTeam *team = palloc0(offsetof(FlakeTracedTeam, logs) + processes * sizeof(void *));
	ListCell *cell;

	team->processes = processes;
	for (int process = 0; process < processes; process++)
	{
		Size size = offsetof(FlakeSkewLog, entries) + logs[process].count * sizeof(FlakeSkewEntry);

		team->logs[process] = memcpy(palloc(size), &logs[process], size);
	}
	foreach(cell, edges)
		team->edges = lappend(team->edges, pstrdup(lfirst(cell)));
	return team;
}

void
flake_trace_keep(FlakeTracedStatement statement, const FlakeSkewLog *logs, int processes,
				 List *edges)
{
	FlakeTrace *trace;
	MemoryContext caller;

	if (flake_trace_of(statement.serial) == NULL)
		add_trace(statement);
	trace = move_to_front(position_of(statement.serial));
	if (list_length(trace->teams) >= MOST_TEAMS ||
		MemoryContextMemAllocated(trace->context, false) >= MOST_BYTES)
	{
		trace->teams_left_out++;
		return;
	}
	caller = MemoryContextSwitchTo(trace->context);
	trace->teams = lappend(trace->teams, copy_team(logs, processes, edges));
	MemoryContextSwitchTo(caller);
}

static const FlakeTrace *
last_trace(void)
{
	if (trace_count == 0)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("this connection has no trace yet"),
						errhint("Only statements that run on flake's parallel workers have one.")));
	return traces[0];
}

static const FlakeTrace *
trace_with_id(int64 id)
{
	for (int i = 0; i < trace_count && id > 0; i++)
		if (traces[i]->first_id == (uint64) id || traces[i]->last_id == (uint64) id)
			return traces[i];
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("there is no trace of statement " INT64_FORMAT, id),
					errhint("A connection keeps the traces of its own last %d statements that ran "
							"on flake's parallel workers.",
							KEPT_TRACES)));
}

static TraceWriter
writer_for(const char *format)
{
	if (strcmp(format, "perfetto") == 0)
		return flake_trace_write_perfetto;
	if (strcmp(format, "dot") == 0)
		return flake_trace_write_dot;
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("unrecognized trace format \"%s\"", format),
					errhint("The formats are \"perfetto\" and \"dot\".")));
}

FLAKE_SQL_FUNCTION(flake_skew_trace);

Datum
flake_skew_trace(PG_FUNCTION_ARGS)
{
	TraceWriter writer;
	const FlakeTrace *trace;
	StringInfoData out;

	flake_refuse_null(fcinfo, 1, "the format of a trace");
	writer = writer_for(text_to_cstring(PG_GETARG_TEXT_PP(1)));
	trace = PG_ARGISNULL(0) ? last_trace() : trace_with_id(PG_GETARG_INT64(0));

	/* It names tables and counts their rows. */
	if (!has_privs_of_role(GetUserId(), trace->statement.role))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied for the trace of another role's statement"),
				 errdetail("Only roles with the privileges of the role that ran it may see it.")));

	initStringInfo(&out);
	writer(trace, &out);
	PG_RETURN_TEXT_P(cstring_to_text_with_len(out.data, out.len));
}
