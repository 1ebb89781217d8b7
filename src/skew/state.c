/*
 * The transitions of an adaptive edge.
 */
#include "postgres.h"

#include "src/skew/state.h"

static FlakeEdgeState
after_batch(FlakeEdgeMachine machine)
{
	if (machine.state == FLAKE_EDGE_INITIAL)
		return machine.is_forced ? FLAKE_EDGE_LOAD_BALANCING : FLAKE_EDGE_DECIDING;
	if (machine.state == FLAKE_EDGE_DECIDING && machine.batches >= FLAKE_DECIDING_BATCHES)
		return FLAKE_EDGE_LOCAL;
	return machine.state;
}

FlakeEdgeMachine
flake_edge_step(FlakeEdgeMachine machine, FlakeEdgeEvent event)
{
	FlakeEdgeState state = machine.state;

	switch (event)
	{
		case FLAKE_EDGE_BATCH_SENT:
			machine.batches += state == FLAKE_EDGE_DECIDING;
			machine.state = after_batch(machine);
			break;
		case FLAKE_EDGE_SKEW_DETECTED:
			if (state != FLAKE_EDGE_INITIAL)
				machine.state = FLAKE_EDGE_LOAD_BALANCING;
			break;
		case FLAKE_EDGE_SKEW_GONE:
			if (state == FLAKE_EDGE_LOAD_BALANCING && !machine.is_forced)
				machine.state = FLAKE_EDGE_LOCAL;
			break;
		default:
			if (state == FLAKE_EDGE_INITIAL || state == FLAKE_EDGE_DECIDING)
				machine.state = machine.is_forced ? FLAKE_EDGE_LOAD_BALANCING : FLAKE_EDGE_LOCAL;
	}
	return machine;
}

const char *
flake_edge_state_name(FlakeEdgeState state)
{
	static const char *const names[FLAKE_EDGE_STATES] = {"INITIAL", "DECIDING", "LOCAL",
														 "LOAD_BALANCING"};

	return names[state];
}

const char *
flake_edge_event_name(FlakeEdgeEvent event)
{
	static const char *const names[FLAKE_EDGE_EVENTS] = {"batch sent", "skew detected", "skew gone",
														 "end of input"};

	return names[event];
}
