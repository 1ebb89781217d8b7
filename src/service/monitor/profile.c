/*
 * A profile takes as long as a short query does. So those get one only while the connection has
 * credit, which it earns as time passes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/base/clock.h"
#include "src/base/define_setting.h"
#include "src/scan/explain.h"
#include "src/scan/operator/sampling.h"
#include "src/scan/outline.h"
#include "src/service/history_batch.h"
#include "src/service/history_buffer.h"
#include "src/service/monitor/profile.h"
#include "src/service/monitor/timeline.h"
#include "src/service/monitor/watch.h"
#include "src/skew/trace.h"

#define LONG_QUERY_MICROSECONDS 10000

/* A profile is paid off after so many times its cost. Credit builds up for this long at most. */
#define PAYBACK_FACTOR 400
#define SAVING_MICROSECONDS (2 * USECS_PER_SEC)

/*
 * For compressing and flushing, and for refilling the caches. Beyond the most, the process has
 * rather lost its core.
 */
#define LATER_COST (60 * FLAKE_MICROSECOND)
#define MOST_COST FLAKE_MILLISECOND

/* Up to this cost, PostgreSQL's nodes count their rows, at a few nanoseconds for each. */
#define CHEAP_PLAN 10000
#define COUNTING_COST_PER_UNIT 250

/* A procedure's short queries leave room for its long ones. */
#define MOST_OPERATORS 400
#define MOST_OF_SHORT_QUERIES 100
#define MOST_TEAMS 8

#define TRUNCATED "{\"Truncated\": true}"

typedef enum Profiling
{
	PROFILING_OFF,
	PROFILING_AUTO,
	PROFILING_ALWAYS
} Profiling;

static int profiling = PROFILING_AUTO;

/* By the clock that a statement reads anyway, which can be set back. */
static TimestampTz charged_at;
static TimestampTz paid_off_at;

static struct
{
	StringInfoData elements;
	int operators;
	int teams;
	bool is_truncated;
	TimestampTz nested_started_at;
} profile;

static bool
has_credit(TimestampTz now)
{
	return now >= paid_off_at || now < charged_at;
}

static void
charge(uint64 cost, TimestampTz now)
{
	paid_off_at = (now < charged_at ? now : Max(paid_off_at, now - SAVING_MICROSECONDS)) +
				  (int64) (Min(cost, MOST_COST) * PAYBACK_FACTOR / FLAKE_MICROSECOND);
	charged_at = now;
}

static TimestampTz
started_at(bool is_nested)
{
	return is_nested ? profile.nested_started_at : flake_watch.started_at;
}

/* A profile names tables and counts their rows. */
static bool
is_for_role_to_see(void)
{
	return GetUserId() == flake_watch.role || has_privs_of_role(flake_watch.role, GetUserId());
}

/* Collecting */

void
flake_profile_begin(void)
{
	profile.elements.len = profile.operators = profile.teams = 0;
	profile.is_truncated = false;
	profile.nested_started_at = flake_watch.started_at;
	flake_sample_times(profiling == PROFILING_AUTO);
}

/* Whole or not at all, since a procedure may go on after an error. */
static void
add_elements(const char *json, Size length)
{
	StringInfo elements = &profile.elements;

	if (elements->data == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		initStringInfo(elements);
		MemoryContextSwitchTo(caller);
	}
	enlargeStringInfo(elements, (int) length + 1);
	if (elements->len > 0 && length > 0)
		elements->data[elements->len++] = ',';
	for (const char *next = json; next < json + length;)
	{
		if (*next == '\n')
			next += 1 + strspn(next + 1, " ");
		else
			elements->data[elements->len++] = *next++;
	}
}

static void
note_truncation(void)
{
	if (!profile.is_truncated)
		add_elements(TRUNCATED, strlen(TRUNCATED));
	profile.is_truncated = true;
}

/* In a context of its own, which add_output() deletes. */
static ExplainState *
begin_output(MemoryContext *caller)
{
	ExplainState *es;

	*caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "flake profile", ALLOCSET_DEFAULT_SIZES));
	es = NewExplainState();
	es->format = EXPLAIN_FORMAT_JSON;
	es->analyze = es->timing = true;
	ExplainBeginOutput(es);
	return es;
}

/* All but the array's opening bracket. */
static void
add_output(const ExplainState *es, MemoryContext caller)
{
	add_elements(es->str->data + 1, es->str->len - 1);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

void
flake_profile_prepare_query(QueryDesc *query, bool is_nested)
{
	Cost cost = query->plannedstmt->planTree->total_cost;

	if (is_nested)
		profile.nested_started_at = GetCurrentTimestamp();
	if (profiling == PROFILING_ALWAYS)
		query->instrument_options |= INSTRUMENT_ROWS | INSTRUMENT_TIMER;
	else if (profiling == PROFILING_AUTO && cost < CHEAP_PLAN &&
			 has_credit(started_at(is_nested)) && profile.operators < MOST_OF_SHORT_QUERIES)
		query->instrument_options |= INSTRUMENT_ROWS;
}

/* The top query comes last, and those that it has called need it. */
static bool
deserves_outline(bool is_nested, TimestampTz now)
{
	if (now - started_at(is_nested) >= LONG_QUERY_MICROSECONDS ||
		(!is_nested && profile.operators > 0))
		return true;
	if (profile.operators < MOST_OF_SHORT_QUERIES &&
		(profiling == PROFILING_ALWAYS || has_credit(now)))
		return true;
	if (profile.operators > 0)
		note_truncation();
	return false;
}

static pg_noinline void
add_outline(QueryDesc *query, TimestampTz now)
{
	FlakeOutline outline = {.count = profile.operators, .most = MOST_OPERATORS};
	Cost cost = query->plannedstmt->planTree->total_cost;
	uint64 start = flake_now();
	MemoryContext caller;

	outline.es = begin_output(&caller);
	flake_outline_query(&outline, query);
	add_output(outline.es, caller);
	profile.operators = outline.count;
	if (outline.is_truncated)
		note_truncation();
	charge(flake_now() - start + LATER_COST +
			   (cost < CHEAP_PLAN ? (uint64) (cost * COUNTING_COST_PER_UNIT) : 0),
		   now);
}

void
flake_profile_add_query(QueryDesc *query, bool is_nested, TimestampTz now)
{
	if (profiling != PROFILING_OFF && is_for_role_to_see() && deserves_outline(is_nested, now))
		add_outline(query, now);
}

/* Starting a team takes far longer than this. */
static void
add_team(const FlakeSkewLog *logs, int processes)
{
	MemoryContext caller;
	ExplainState *es;
	int64 elapsed;

	if (!flake_watch.is_engaged || profiling == PROFILING_OFF || GetUserId() != flake_watch.role)
		return;
	if (profile.teams == MOST_TEAMS)
	{
		note_truncation();
		return;
	}
	elapsed = Max(GetCurrentTimestamp() - flake_watch.started_at, 0);
	es = begin_output(&caller);
	flake_write_timeline(es, ++profile.teams, logs, processes,
						 flake_now() - elapsed * FLAKE_MICROSECOND);
	add_output(es, caller);
}

FlakeString
flake_profile_end(void)
{
	static char place[FLAKE_HISTORY_PROFILE_BYTES];
	FlakeString compressed;

	flake_sample_times(false);
	if (profile.elements.len == 0)
		return (FlakeString){0};
	compressed = flake_history_compress((FlakeString){profile.elements.data, profile.elements.len},
										place, sizeof(place));
	return compressed.length > 0
			   ? compressed
			   : flake_history_compress(flake_record_text(TRUNCATED), place, sizeof(place));
}

void
flake_profile_init(void)
{
	static const struct config_enum_entry modes[] = {
		{"auto", PROFILING_AUTO}, {"always", PROFILING_ALWAYS}, {"off", PROFILING_OFF}, {NULL}};

	DefineCustomEnumVariable("flake.profiling", "Sets which statements get a profile.", NULL,
							 &profiling, PROFILING_AUTO, modes, PGC_USERSET, 0, NULL, NULL, NULL);
	flake_team_hook = add_team;
}
