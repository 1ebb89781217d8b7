/*
 * One process's log.
 */
#include "postgres.h"

#include "src/base/clock.h"
#include "src/skew/log.h"

/* Waits that are shorter than this get no entry, and those that are closer together share one. */
#define GLANCE_TIME (50 * FLAKE_MICROSECOND)

/* A wait is long if it lasts one of so many parts of the time so far. */
#define LONG_IDLE_PARTS 20

void
flake_skew_log_start(FlakeSkewLog *log)
{
	memset(log, 0, offsetof(FlakeSkewLog, entries));
	log->started = flake_now();
}

void
flake_skew_log_end(FlakeSkewLog *log)
{
	log->ended = flake_now();
}

/* Slices get half of the log. After that, only what shapes the timeline is kept. */
static bool
has_room_for(const FlakeSkewLog *log, const FlakeSkewEntry *entry)
{
	if (log->count < FLAKE_SKEW_LOG_ENTRIES / 2)
		return true;
	if (entry->kind == FLAKE_SKEW_IDLE &&
		entry->amount * LONG_IDLE_PARTS >= entry->time - log->started)
		return log->count < FLAKE_SKEW_LOG_ENTRIES;
	return entry->kind == FLAKE_SKEW_TRANSITION && log->count < FLAKE_SKEW_LOG_ENTRIES * 7 / 8;
}

static void
add_entry(FlakeSkewLog *log, FlakeSkewEntry entry)
{
	if (has_room_for(log, &entry))
	{
		log->entries[log->count++] = entry;
		return;
	}
	log->entries_left_out++;
	log->lacks_transitions |= entry.kind == FLAKE_SKEW_TRANSITION;
}

void
flake_skew_log_idle(FlakeSkewLog *log, uint64 since)
{
	uint64 length = flake_now() - since;
	FlakeSkewEntry *last = log->count > 0 ? &log->entries[log->count - 1] : NULL;

	log->idle_nanoseconds += length;
	if (last != NULL && last->kind == FLAKE_SKEW_IDLE &&
		last->time + last->amount + GLANCE_TIME > since)
		last->amount = since + length - last->time;
	else if (length >= GLANCE_TIME)
		add_entry(log, (FlakeSkewEntry){.kind = FLAKE_SKEW_IDLE, .time = since, .amount = length});
}

void
flake_skew_log_gave(FlakeSkewLog *log, int edge, uint64 rows)
{
	add_entry(log, (FlakeSkewEntry){.kind = FLAKE_SKEW_GAVE,
									.time = flake_now(),
									.amount = rows,
									.edge = (int16) edge});
}

void
flake_skew_log_took(FlakeSkewLog *log, int edge, uint64 rows, int giver)
{
	add_entry(log, (FlakeSkewEntry){.kind = FLAKE_SKEW_TOOK,
									.time = flake_now(),
									.amount = rows,
									.edge = (int16) edge,
									.giver = (int16) giver});
}

bool
flake_skew_log_step(FlakeSkewLog *log, int edge, FlakeEdgeMachine *machine, FlakeEdgeEvent event)
{
	FlakeEdgeState from = machine->state;

	*machine = flake_edge_step(*machine, event);
	if (machine->state == from)
		return false;
	add_entry(log, (FlakeSkewEntry){.kind = FLAKE_SKEW_TRANSITION,
									.time = flake_now(),
									.edge = (int16) edge,
									.from = (uint8) from,
									.to = (uint8) machine->state,
									.event = (uint8) event});
	return true;
}
