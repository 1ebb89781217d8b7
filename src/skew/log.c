/*
 * One process's log.
 */
#include "postgres.h"

#include "src/base/clock.h"
#include "src/skew/log.h"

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

static void
add_entry(FlakeSkewLog *log, FlakeSkewEntry entry)
{
	if (log->count < FLAKE_SKEW_LOG_ENTRIES)
		log->entries[log->count++] = entry;
	else
		log->entries_left_out++;
}

void
flake_skew_log_idle(FlakeSkewLog *log, uint64 since)
{
	uint64 length = flake_now() - since;

	log->idle_nanoseconds += length;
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
