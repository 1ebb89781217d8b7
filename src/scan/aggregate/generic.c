/*
 * Any aggregate, through its own functions and by the rules of PostgreSQL's Agg node.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "executor/nodeAgg.h"
#include "miscadmin.h"
#include "parser/parse_agg.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "src/base/datum.h"
#include "src/scan/aggregate/accumulator.h"
#include "src/scan/aggregate/transition.h"

typedef struct State
{
	Datum value;
	bool is_null;
	bool awaits_first; /* a strict function's first input becomes the state */
	bool is_combining;
	bool is_finished; /* the value is the result */
} State;

typedef struct Generic
{
	/* Each is NULL if the aggregate lacks that function. */
	FunctionCallInfo transition;
	FunctionCallInfo combine;
	FunctionCallInfo serialize;
	FunctionCallInfo deserialize;
	FunctionCallInfo final;

	FlakeType state_type;
	FlakeType result_type;
	bool result_by_value;
	bool finishes_once; /* the final function spoils the state, or is a user's */
	FlakeType *direct_types;
	NullableDatum initial;

	/* What the functions see as their caller. */
	AggState caller;
	AggStatePerTransData caller_state;
	FlakeArena *row_arena;
} Generic;

static const FlakeType bytea_type = {BYTEAOID, -1, FLAKE_BYTES};

static MemoryContext
row_memory(const Generic *generic)
{
	return generic->caller.tmpcontext->ecxt_per_tuple_memory;
}

static void
begin_row(Generic *generic)
{
	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(row_memory(generic));
	flake_arena_reset(generic->row_arena);
}

/* Moves a new value of the state into the groups' memory, and frees the old one. */
static void
replace_state(FlakeAccumulator *self, State *state, NullableDatum next)
{
	Generic *generic = self->private;

	next = flake_replace_state(&generic->state_type, (NullableDatum){state->value, state->is_null},
							   next, self->memory->ecxt_per_tuple_memory);
	*state = (State){.value = next.value, .is_null = next.isnull};
}

/* Calls the transition or combine function, whose other arguments are in place. */
static void
advance_state(FlakeAccumulator *self, State *state, FunctionCallInfo call)
{
	if (call->flinfo->fn_strict)
	{
		for (int index = 1; index < call->nargs; index++)
		{
			if (call->args[index].isnull)
				return;
		}
		if (state->awaits_first && call->nargs > 1)
		{
			replace_state(self, state, call->args[1]);
			return;
		}
	}
	call->args[0] = (NullableDatum){state->value, state->is_null};
	replace_state(self, state, flake_invoke(call));
}

static NullableDatum
row_value(Generic *generic, const FlakeType *type, const FlakeVector *vector, int row)
{
	if (flake_vector_is_null(vector, row))
		return (NullableDatum){.isnull = true};
	return (NullableDatum){flake_vector_datum(type, vector, row, generic->row_arena), false};
}

static void
start_states(FlakeAccumulator *self, FlakeRows rows)
{
	Generic *generic = self->private;

	for (int row = 0; row < rows.count; row++)
	{
		State *state = flake_state(State, self, rows.groups[row]);

		*state = (State){.is_null = true, .awaits_first = true};
		if (!generic->initial.isnull)
			replace_state(self, state, generic->initial);
	}
}

static void
update_states(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *args)
{
	Generic *generic = self->private;
	MemoryContext caller = MemoryContextSwitchTo(row_memory(generic));

	for (int row = 0; row < rows.count; row++)
	{
		begin_row(generic);
		for (int index = 0; index < generic->transition->nargs - 1; index++)
			generic->transition->args[index + 1] =
				row_value(generic, &self->arg_types[index], &args[index], row);
		advance_state(self, flake_state(State, self, rows.groups[row]), generic->transition);
	}
	MemoryContextSwitchTo(caller);
}

/* The state's value, or what "call" makes of it, whose other arguments are in place. */
static NullableDatum
map_state(const Generic *generic, const State *state, FunctionCallInfo call)
{
	NullableDatum value = {
		MakeExpandedObjectReadOnly(state->value, state->is_null, generic->state_type.length),
		state->is_null};

	if (call == NULL)
		return value;
	call->args[0] = value;
	return flake_invoke(call);
}

static NullableDatum
export_state(FlakeAccumulator *self, State *state, int row)
{
	Generic *generic = self->private;

	/* PostgreSQL's combine functions make a null pointer of two NULLs, and never serialize that. */
	if (generic->serialize != NULL && DatumGetPointer(state->value) == NULL)
		return (NullableDatum){.isnull = true};
	return map_state(generic, state, generic->serialize);
}

/* A column can be loaded more than once. */
static NullableDatum
finish_state(FlakeAccumulator *self, State *state, int row)
{
	Generic *generic = self->private;
	NullableDatum result = {state->value, state->is_null};
	MemoryContext caller;

	if (state->is_finished)
		return result;
	for (int index = 0; generic->final != NULL && index < generic->final->nargs - 1; index++)
		generic->final->args[index + 1] =
			index < list_length(self->source->aggdirectargs)
				? row_value(generic, &generic->direct_types[index], &self->direct_args[index], row)
				: (NullableDatum){.isnull = true};
	result = map_state(generic, state, generic->final);
	if (!generic->finishes_once)
		return result;

	caller = MemoryContextSwitchTo(self->memory->ecxt_per_tuple_memory);
	if (!result.isnull)
		result.value =
			datumCopy(result.value, generic->result_by_value, generic->result_type.length);
	MemoryContextSwitchTo(caller);
	*state = (State){.value = result.value, .is_null = result.isnull, .is_finished = true};
	return result;
}

static FlakeVector
map_states(FlakeAccumulator *self, FlakeRows rows, const FlakeType *type,
		   NullableDatum (*map)(FlakeAccumulator *self, State *state, int row))
{
	Datum *values = flake_arena_array(rows.arena, Datum, rows.count);
	bool *nulls = flake_arena_array(rows.arena, bool, rows.count);

	begin_row(self->private);
	for (int row = 0; row < rows.count; row++)
	{
		NullableDatum result = map(self, flake_state(State, self, rows.groups[row]), row);

		CHECK_FOR_INTERRUPTS();
		values[row] = result.value;
		nulls[row] = result.isnull;
	}
	return flake_vector_from_datums(type, values, nulls, rows.count, rows.arena);
}

static FlakeVector
export_states(FlakeAccumulator *self, FlakeRows rows)
{
	return map_states(self, rows, &self->export_type, export_state);
}

static FlakeVector
finish_states(FlakeAccumulator *self, FlakeRows rows)
{
	return map_states(self, rows, &((Generic *) self->private)->result_type, finish_state);
}

static void
combine_states(FlakeAccumulator *self, FlakeRows rows, const FlakeGroup *others,
			   const FlakeVector *exported)
{
	Generic *generic = self->private;
	MemoryContext caller = MemoryContextSwitchTo(row_memory(generic));

	for (int row = 0; row < rows.count; row++)
	{
		State *state = flake_state(State, self, rows.groups[row]);

		/* PostgreSQL combines into a fresh state, which a NULL from this process would not spoil.
		 */
		state->awaits_first |= !state->is_combining && state->is_null && generic->initial.isnull;
		begin_row(generic);
		if (generic->deserialize == NULL)
			generic->combine->args[1] = row_value(generic, &generic->state_type, exported, row);
		else
		{
			generic->deserialize->args[0] = row_value(generic, &bytea_type, exported, row);
			generic->deserialize->args[1] = (NullableDatum){0};
			generic->combine->args[1] = flake_invoke(generic->deserialize);
		}
		advance_state(self, state, generic->combine);
		state->is_combining = !state->awaits_first;
	}
	MemoryContextSwitchTo(caller);
}

static FunctionCallInfo
prepare_function(FlakeAccumulator *self, Oid function, Expr *call)
{
	return flake_prepare_support_call(self->source->aggfnoid, function, call,
									  self->source->inputcollid,
									  (Node *) &((Generic *) self->private)->caller);
}

static void
prepare_functions(FlakeAccumulator *self, Form_pg_aggregate form)
{
	Generic *generic = self->private;
	Aggref *source = unconstify(Aggref *, self->source);
	Oid state_type = source->aggtranstype;
	Oid types[FUNC_MAX_ARGS];
	int count = get_aggregate_argtypes(source, types);
	int direct = list_length(source->aggdirectargs);
	Expr *call;

	generic->direct_types = palloc(sizeof(FlakeType) * direct);
	for (int index = 0; index < direct; index++)
		generic->direct_types[index] = flake_type(types[index]);
	generic->finishes_once = form->aggfinalmodify != AGGMODIFY_READ_ONLY ||
							 AGGKIND_IS_ORDERED_SET(source->aggkind) ||
							 form->aggfinalfn >= FirstGenbkiObjectId;
	build_aggregate_transfn_expr(types, count, direct, source->aggvariadic, state_type,
								 source->inputcollid, form->aggtransfn, InvalidOid, &call, NULL);
	generic->transition = prepare_function(self, form->aggtransfn, call);
	if (OidIsValid(form->aggfinalfn))
	{
		build_aggregate_finalfn_expr(types, form->aggfinalextra ? count + 1 : direct + 1,
									 state_type, source->aggtype, source->inputcollid,
									 form->aggfinalfn, &call);
		generic->final = prepare_function(self, form->aggfinalfn, call);
	}
	if (OidIsValid(form->aggcombinefn))
	{
		build_aggregate_transfn_expr(&state_type, 1, 0, source->aggvariadic, state_type,
									 source->inputcollid, form->aggcombinefn, InvalidOid, &call,
									 NULL);
		generic->combine = prepare_function(self, form->aggcombinefn, call);
	}
	if (OidIsValid(form->aggserialfn) && OidIsValid(form->aggdeserialfn))
	{
		build_aggregate_serialfn_expr(form->aggserialfn, &call);
		generic->serialize = prepare_function(self, form->aggserialfn, call);
		build_aggregate_deserialfn_expr(form->aggdeserialfn, &call);
		generic->deserialize = prepare_function(self, form->aggdeserialfn, call);
	}
}

void
flake_generic_prepare(FlakeAccumulator *self)
{
	Generic *generic = self->private = palloc0(sizeof(Generic));
	HeapTuple aggregate = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(self->source->aggfnoid));

	if (!HeapTupleIsValid(aggregate))
		elog(ERROR, "cache lookup failed for aggregate %u", self->source->aggfnoid);
	prepare_functions(self, (Form_pg_aggregate) GETSTRUCT(aggregate));
	generic->initial =
		flake_initial_state(aggregate, Anum_pg_aggregate_agginitval, self->source->aggtranstype);
	ReleaseSysCache(aggregate);

	generic->state_type = flake_type(self->source->aggtranstype);
	generic->result_type = flake_type(self->source->aggtype);
	generic->result_by_value = get_typbyval(self->source->aggtype);
	self->export_type = generic->serialize ? bytea_type : generic->state_type;
	generic->row_arena = flake_arena_create(CurrentMemoryContext);

	NodeSetTag(&generic->caller, T_AggState);
	generic->caller.curaggcontext = self->memory;
	generic->caller.tmpcontext = CreateStandaloneExprContext();
	generic->caller.curpertrans = &generic->caller_state;
	generic->caller_state.aggref = unconstify(Aggref *, self->source);
}

static const FlakeAccumulatorMethods generic_methods = {
	.state_size = sizeof(State),
	.wants_nulls = true,
	.rounds = true,
	.start = start_states,
	.update = update_states,
	.export = export_states,
	.combine = combine_states,
};

const FlakeAggregateFunction flake_generic_function = {InvalidOid, &generic_methods, 0,
													   finish_states};
