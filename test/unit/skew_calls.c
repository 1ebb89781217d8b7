/*
 * The state machine of adaptive edges, for sql/skew_state.sql.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"

#include "src/base/compat.h"
#include "src/skew/state.h"

static FlakeEdgeState
state_named(const char *name)
{
	for (FlakeEdgeState state = 0; state < FLAKE_EDGE_STATES; state++)
		if (strcmp(flake_edge_state_name(state), name) == 0)
			return state;
	elog(ERROR, "there is no state \"%s\"", name);
}

static FlakeEdgeEvent
event_named(const char *name)
{
	for (FlakeEdgeEvent event = 0; event < FLAKE_EDGE_EVENTS; event++)
		if (strcmp(flake_edge_event_name(event), name) == 0)
			return event;
	elog(ERROR, "there is no event \"%s\"", name);
}

FLAKE_SQL_FUNCTION(edge_step);

/* Takes and returns a machine, as a row of its state, whether it is forced, and its batches. */
Datum
edge_step(PG_FUNCTION_ARGS)
{
	HeapTupleHeader row = PG_GETARG_HEAPTUPLEHEADER(0);
	bool nulls[3];
	FlakeEdgeMachine machine = {
		.state = state_named(TextDatumGetCString(GetAttributeByNum(row, 1, &nulls[0]))),
		.is_forced = DatumGetBool(GetAttributeByNum(row, 2, &nulls[1])),
		.batches = DatumGetInt32(GetAttributeByNum(row, 3, &nulls[2]))};
	Datum values[3];
	TupleDesc descriptor;

	machine = flake_edge_step(machine, event_named(text_to_cstring(PG_GETARG_TEXT_PP(1))));
	values[0] = CStringGetTextDatum(flake_edge_state_name(machine.state));
	values[1] = BoolGetDatum(machine.is_forced);
	values[2] = Int32GetDatum(machine.batches);
	get_call_result_type(fcinfo, NULL, &descriptor);
	return HeapTupleGetDatum(heap_form_tuple(descriptor, values, nulls));
}

FLAKE_SQL_FUNCTION(edge_transitions);

/* How many pairs of a state and an event there are. */
Datum
edge_transitions(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(FLAKE_EDGE_STATES * FLAKE_EDGE_EVENTS);
}
