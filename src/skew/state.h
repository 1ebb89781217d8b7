/*
 * The state machine of one process's instance of an adaptive edge. It knows no clock and no other
 * process: a model (model.h) turns what it observes into events.
 */
#ifndef FLAKE_SKEW_STATE_H
#define FLAKE_SKEW_STATE_H

typedef enum FlakeEdgeState
{
	FLAKE_EDGE_INITIAL,
	FLAKE_EDGE_DECIDING,
	FLAKE_EDGE_LOCAL,
	FLAKE_EDGE_LOAD_BALANCING,
	FLAKE_EDGE_STATES
} FlakeEdgeState;

typedef enum FlakeEdgeEvent
{
	FLAKE_EDGE_BATCH_SENT,
	FLAKE_EDGE_SKEW_DETECTED,
	FLAKE_EDGE_SKEW_GONE,
	FLAKE_EDGE_END_OF_INPUT,
	FLAKE_EDGE_EVENTS
} FlakeEdgeEvent;

/* After so many batches without skew, DECIDING settles for LOCAL. */
#define FLAKE_DECIDING_BATCHES 16

/* Starts zeroed, but for "is_forced". */
typedef struct FlakeEdgeMachine
{
	FlakeEdgeState state;
	bool is_forced; /* it balances from the first batch, and never goes back */
	int batches;	/* sent while DECIDING */
} FlakeEdgeMachine;

extern FlakeEdgeMachine flake_edge_step(FlakeEdgeMachine machine, FlakeEdgeEvent event);

/* "LOAD_BALANCING", "skew detected". */
extern const char *flake_edge_state_name(FlakeEdgeState state);
extern const char *flake_edge_event_name(FlakeEdgeEvent event);

#endif
