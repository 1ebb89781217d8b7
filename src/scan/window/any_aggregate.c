/*
 * Any aggregate over frames, through its own functions. They are called as PostgreSQL's WindowAgg
 * node calls them, which decides between the plain and the moving implementation, and so on the
 * last digits.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "parser/parse_coerce.h"
#include "utils/expandeddatum.h"
#include "utils/memutils.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/scan/aggregate/transition.h"
#include "src/scan/window/aggregate.h"

/* The plain or the moving half of an entry in pg_aggregate. */
typedef struct Implementation
{
	Oid transition;
	Oid inverse;
	Oid final;
	bool final_takes_extras;
	char final_modifies;
	Oid state_type;
	AttrNumber initial_column;
} Implementation;

typedef struct AnyAggregate
{
	FlakeWindowAggregate base;
	FunctionCallInfo transition;
	FunctionCallInfo inverse; /* or NULL */
	FunctionCallInfo final;	  /* or NULL */
	WindowAggState caller;	  /* what the functions see; its curaggcontext holds the state */
	bool has_filter;
	FlakeType state_type;
	FlakeType result_type;
	NullableDatum initial;

	NullableDatum state;
	int64 state_rows;
	FlakeArena *row_arena;

	/* The span's results: strings for a type that is passed by reference, or else values. */
	FlakeString *strings;
	Datum *values;
	FlakeArena *arena;
} AnyAggregate;

static void
replace_state(AnyAggregate *self, NullableDatum next)
{
	self->state =
		flake_replace_state(&self->state_type, self->state, next, self->caller.curaggcontext);
}

static void
restart_state(FlakeWindowAggregate *aggregate)
{
	AnyAggregate *self = (AnyAggregate *) aggregate;

	MemoryContextReset(self->caller.curaggcontext);
	self->state = (NullableDatum){.isnull = true};
	self->state_rows = 0;
	replace_state(self, self->initial);
}

static void
begin_call(AnyAggregate *self)
{
	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(CurrentMemoryContext);
	flake_arena_reset(self->row_arena);
}

/* Puts a row's arguments into the call. False if the FILTER or a strict function skips the row. */
static bool
load_row(AnyAggregate *self, FlakeArguments *arguments, int position, FunctionCallInfo call)
{
	const FlakeVector *filter = &arguments->vectors[call->nargs - 1];

	if (self->has_filter && (flake_vector_is_null(filter, position) || !filter->ints[position]))
		return false;
	begin_call(self);
	for (int i = 1; i < call->nargs; i++)
	{
		const FlakeExpr *expr = list_nth(arguments->exprs, i - 1);
		const FlakeVector *vector = &arguments->vectors[i - 1];

		call->args[i] = (NullableDatum){.isnull = flake_vector_is_null(vector, position)};
		if (!call->args[i].isnull)
			call->args[i].value =
				flake_vector_datum(&expr->type, vector, position, self->row_arena);
		else if (call->flinfo->fn_strict)
			return false;
	}
	call->args[0] = self->state;
	return true;
}

static void
add_row(AnyAggregate *self)
{
	FunctionCallInfo call = self->transition;
	NullableDatum next;

	if (call->flinfo->fn_strict && self->state.isnull && self->state_rows == 0)
		next = call->args[1];
	else
		next = flake_invoke(call);
	if (next.isnull && self->inverse != NULL)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("moving-aggregate transition function must not return null"));
	replace_state(self, next);
	self->state_rows++;
}

static void
add_rows(FlakeWindowAggregate *aggregate, int64 first, int64 end)
{
	AnyAggregate *self = (AnyAggregate *) aggregate;

	while (first < end)
	{
		FlakePiece piece = flake_arguments_next(&aggregate->entering, &first, end);

		for (int position = piece.first; position < piece.end; position++)
			if (load_row(self, &aggregate->entering, position, self->transition))
				add_row(self);
	}
}

/* The inverse function is never given the last row, and may decline any other. */
static bool
remove_row(AnyAggregate *self)
{
	NullableDatum next;

	if (self->state_rows == 1)
	{
		restart_state(&self->base);
		return true;
	}
	next = flake_invoke(self->inverse);
	if (next.isnull)
		return false;
	replace_state(self, next);
	self->state_rows--;
	return true;
}

static bool
remove_rows(FlakeWindowAggregate *aggregate, int64 first, int64 end)
{
	AnyAggregate *self = (AnyAggregate *) aggregate;

	while (self->inverse != NULL && first < end)
	{
		FlakePiece piece = flake_arguments_next(&aggregate->leaving, &first, end);

		for (int position = piece.first; position < piece.end; position++)
			if (load_row(self, &aggregate->leaving, position, self->inverse) && !remove_row(self))
				return false;
	}
	return self->inverse != NULL;
}

static void
finish_state(FlakeWindowAggregate *aggregate, int index)
{
	AnyAggregate *self = (AnyAggregate *) aggregate;
	NullableDatum result = self->state;

	begin_call(self);
	if (self->final != NULL)
	{
		result.value =
			MakeExpandedObjectReadOnly(result.value, result.isnull, self->state_type.length);
		self->final->args[0] = result;
		for (int i = 1; i < self->final->nargs; i++)
			self->final->args[i] = (NullableDatum){.isnull = true};
		result = flake_invoke(self->final);
	}
	aggregate->nulls[index] = result.isnull;
	self->values[index] = result.value;
	self->strings[index] = flake_empty_string;
	if (!result.isnull && self->result_type.kind >= FLAKE_DECIMAL)
		self->strings[index] =
			flake_string_copy(flake_datum_bytes(&self->result_type, result.value), self->arena);
}

static void
repeat_result(FlakeWindowAggregate *aggregate, int index)
{
	AnyAggregate *self = (AnyAggregate *) aggregate;

	self->values[index] = self->values[index - 1];
	self->strings[index] = self->strings[index - 1];
}

static const FlakeSliding calling = {restart_state, add_rows,	  remove_rows,
									 false,			finish_state, repeat_result};

static void
compute_results(FlakeWindowFunction *function, const FlakeSpan *span)
{
	AnyAggregate *self = (AnyAggregate *) function;

	self->arena = span->arena;
	self->values = flake_arena_array(span->arena, Datum, span->count);
	self->strings = flake_arena_array(span->arena, FlakeString, span->count);
	function->result = (FlakeVector){.kind = FLAKE_BYTES, .strings = self->strings};
	flake_slide(&self->base, span, &calling);
	if (self->result_type.kind == FLAKE_DECIMAL)
		flake_vector_to_decimal(&function->result, span->count, span->arena);
	else if (self->result_type.kind != FLAKE_BYTES)
		function->result = flake_vector_from_datums(&self->result_type, self->values,
													self->base.nulls, span->count, span->arena);
	function->memory = MemoryContextMemAllocated(self->caller.curaggcontext, true);
}

static void
open_aggregate(FlakeWindowFunction *function, FlakePages *pages, bool all_rows)
{
	AnyAggregate *self = (AnyAggregate *) function;

	self->caller.curaggcontext = AllocSetContextCreate(
		CurrentMemoryContext, "flake window aggregate", ALLOCSET_DEFAULT_SIZES);
	self->row_arena = flake_arena_create(CurrentMemoryContext);
	flake_window_aggregate_open(function, pages, all_rows);
}

static Implementation
choose_implementation(Form_pg_aggregate form, int frame_options)
{
	bool must_move =
		form->aggmfinalmodify == AGGMODIFY_READ_ONLY && form->aggfinalmodify != AGGMODIFY_READ_ONLY;

	if (OidIsValid(form->aggminvtransfn) &&
		(must_move || !(frame_options & FRAMEOPTION_START_UNBOUNDED_PRECEDING)))
		return (Implementation){form->aggmtransfn,
								form->aggminvtransfn,
								form->aggmfinalfn,
								form->aggmfinalextra,
								form->aggmfinalmodify,
								form->aggmtranstype,
								Anum_pg_aggregate_aggminitval};
	return (Implementation){form->aggtransfn,
							InvalidOid,
							form->aggfinalfn,
							form->aggfinalextra,
							form->aggfinalmodify,
							form->aggtranstype,
							Anum_pg_aggregate_agginitval};
}

static FunctionCallInfo
prepare_function(AnyAggregate *self, const WindowFunc *call, Oid function, Expr *expr)
{
	if (!OidIsValid(function))
		return NULL;
	return flake_prepare_support_call(call->winfnoid, function, expr, call->inputcollid,
									  (Node *) &self->caller);
}

static void
check_definition(const AnyAggregate *self, const WindowFunc *call, Implementation chosen)
{
	bool is_strict = self->transition->flinfo->fn_strict;

	if (chosen.final_modifies != AGGMODIFY_READ_ONLY)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("aggregate function %s does not support use as a window function",
					   format_procedure(call->winfnoid)));
	if (is_strict && self->initial.isnull &&
		(call->args == NIL ||
		 !IsBinaryCoercible(exprType(linitial(call->args)), chosen.state_type)))
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("aggregate %u needs to have compatible input type and transition type",
					   call->winfnoid));
	if (self->inverse != NULL && self->inverse->flinfo->fn_strict != is_strict)
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("strictness of aggregate's forward and inverse transition functions must "
					   "match"));
}

static void
prepare_functions(AnyAggregate *self, const WindowFunc *call, HeapTuple entry, int frame_options)
{
	Implementation chosen =
		choose_implementation((Form_pg_aggregate) GETSTRUCT(entry), frame_options);
	int count = list_length(call->args);
	Oid types[FUNC_MAX_ARGS];
	Expr *transition;
	Expr *inverse = NULL;
	Expr *final = NULL;

	for (int i = 0; i < count; i++)
		types[i] = exprType(list_nth(call->args, i));
	chosen.state_type =
		resolve_aggregate_transtype(call->winfnoid, chosen.state_type, types, count);
	build_aggregate_transfn_expr(types, count, 0, false, chosen.state_type, call->inputcollid,
								 chosen.transition, chosen.inverse, &transition, &inverse);
	build_aggregate_finalfn_expr(types, chosen.final_takes_extras ? count + 1 : 1,
								 chosen.state_type, call->wintype, call->inputcollid, chosen.final,
								 &final);
	self->transition = prepare_function(self, call, chosen.transition, transition);
	self->inverse = prepare_function(self, call, chosen.inverse, inverse);
	self->final = prepare_function(self, call, chosen.final, final);
	self->state_type = flake_type(chosen.state_type);
	self->initial = flake_initial_state(entry, chosen.initial_column, chosen.state_type);
	check_definition(self, call, chosen);
}

/* The FILTER guards each argument, and comes after them. */
static List *
guarded_arguments(const WindowFunc *call, List *arguments)
{
	List *guarded = NIL;

	if (call->aggfilter == NULL)
		return arguments;
	for (int i = 0; i < list_length(call->args); i++)
		guarded = list_concat(
			guarded,
			flake_filtered_argument(call, list_make2(list_nth(arguments, i), llast(arguments))));
	return lappend(guarded, llast(arguments));
}

FlakeWindowFunction *
flake_window_any_aggregate(FlakeStage *stage, const WindowFunc *call, List *arguments)
{
	AnyAggregate *self = palloc0(sizeof(AnyAggregate));
	HeapTuple entry = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->winfnoid));

	if (!HeapTupleIsValid(entry))
		elog(ERROR, "cache lookup failed for aggregate %u", call->winfnoid);
	prepare_functions(self, call, entry, ((const FlakeWindowPlan *) stage->plan)->frame_options);
	ReleaseSysCache(entry);

	NodeSetTag(&self->caller, T_WindowAggState);
	self->has_filter = call->aggfilter != NULL;
	self->result_type = flake_type(call->wintype);
	flake_window_aggregate_init(&self->base, stage, guarded_arguments(call, arguments),
								self->inverse != NULL);
	self->base.base.open = open_aggregate;
	self->base.base.compute = compute_results;
	self->base.base.can_fail = true;
	self->base.base.has_large_results = self->result_type.length < 0;
	return &self->base.base;
}
