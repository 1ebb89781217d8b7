/*
 * The state machine and the models of adaptive edges, for sql/skew_*.sql.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "src/base/compat.h"
#include "src/skew/model.h"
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

static Datum
row_of(FunctionCallInfo fcinfo, Datum *values)
{
	TupleDesc descriptor;

	get_call_result_type(fcinfo, NULL, &descriptor);
	return HeapTupleGetDatum(
		heap_form_tuple(descriptor, values, palloc0(descriptor->natts * sizeof(bool))));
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

	machine = flake_edge_step(machine, event_named(text_to_cstring(PG_GETARG_TEXT_PP(1))));
	return row_of(fcinfo,
				  (Datum[]){CStringGetTextDatum(flake_edge_state_name(machine.state)),
							BoolGetDatum(machine.is_forced), Int32GetDatum(machine.batches)});
}

FLAKE_SQL_FUNCTION(edge_transitions);

/* How many pairs of a state and an event there are. */
Datum
edge_transitions(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(FLAKE_EDGE_STATES * FLAKE_EDGE_EVENTS);
}

FLAKE_SQL_FUNCTION(model_is_skewed);

Datum
model_is_skewed(PG_FUNCTION_ARGS)
{
	FlakeSkewModel model = PG_GETARG_BOOL(0) ? FLAKE_MODEL_ROW_PERCENTAGE : FLAKE_MODEL_IDLE_TIME;
	FlakeSkewView view = {.other_processes = PG_GETARG_INT32(1),
						  .longest_idle = PG_GETARG_INT64(2) * FLAKE_MICROSECOND,
						  .own_rows = PG_GETARG_INT64(3),
						  .other_rows = PG_GETARG_INT64(4),
						  .held_time = PG_GETARG_FLOAT8(5) * FLAKE_MICROSECOND,
						  .moving_time = PG_GETARG_FLOAT8(6) * FLAKE_MICROSECOND};

	PG_RETURN_BOOL(flake_is_skewed(model, &view));
}

FLAKE_SQL_FUNCTION(model_pace);

/* The pace after some measurements, which are two arrays of the same length. */
Datum
model_pace(PG_FUNCTION_ARGS)
{
	ArrayType *unit_array = PG_GETARG_ARRAYTYPE_P(0);
	const int64 *units = (const int64 *) ARR_DATA_PTR(unit_array);
	ArrayType *time_array = PG_GETARG_ARRAYTYPE_P(1);
	const int64 *times = (const int64 *) ARR_DATA_PTR(time_array);
	FlakePace pace = {0};

	for (int i = 0; i < ArrayGetNItems(ARR_NDIM(unit_array), ARR_DIMS(unit_array)); i++)
		flake_pace_note(&pace, units[i], times[i] * FLAKE_MICROSECOND);
	return row_of(fcinfo, (Datum[]){Float8GetDatum(pace.latest / FLAKE_MICROSECOND),
									Float8GetDatum(pace.cautious / FLAKE_MICROSECOND),
									Float8GetDatum(pace.steady / FLAKE_MICROSECOND),
									Int64GetDatum(flake_pace_slice(&pace))});
}
