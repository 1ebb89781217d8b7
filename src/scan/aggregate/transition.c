/*
 * Calling an aggregate's own functions.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "src/scan/aggregate/transition.h"
#include "src/scan/expr/function.h"

static Oid
function_owner(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;
	ReleaseSysCache(tuple);
	return owner;
}

FunctionCallInfo
flake_prepare_support_call(Oid aggregate, Oid function, Expr *call, Oid collation, Node *caller)
{
	FunctionCallInfo arguments;

	flake_check_execute(function, function_owner(aggregate));
	arguments = flake_prepare_call(palloc(sizeof(FmgrInfo)), function, call,
								   list_length(castNode(FuncExpr, call)->args), collation);
	arguments->context = caller;
	return arguments;
}

NullableDatum
flake_initial_state(HeapTuple entry, AttrNumber column, Oid state_type)
{
	NullableDatum state = {0};
	Datum initial = SysCacheGetAttr(AGGFNOID, entry, column, &state.isnull);
	Oid input;
	Oid parameter;

	if (state.isnull)
		return state;
	getTypeInputInfo(state_type, &input, &parameter);
	state.value = OidInputFunctionCall(input, TextDatumGetCString(initial), parameter, -1);
	return state;
}

NullableDatum
flake_invoke(FunctionCallInfo call)
{
	NullableDatum result = {.isnull = true};

	for (int index = 0; call->flinfo->fn_strict && index < call->nargs; index++)
	{
		if (call->args[index].isnull)
			return result;
	}
	call->isnull = false;
	result.value = FunctionCallInvoke(call);
	result.isnull = call->isnull;
	return result;
}

NullableDatum
flake_replace_state(const FlakeType *type, NullableDatum state, NullableDatum next,
					MemoryContext memory)
{
	MemoryContext caller;

	if (next.isnull)
		next.value = 0;
	if (type->kind == FLAKE_INT || type->kind == FLAKE_FLOAT || next.value == state.value)
		return next;
	caller = MemoryContextSwitchTo(memory);
	if (!next.isnull && !(DatumIsReadWriteExpandedObject(next.value, false, type->length) &&
						  MemoryContextGetParent(DatumGetEOHP(next.value)->eoh_context) == memory))
		next.value = datumCopy(next.value, false, type->length);
	if (DatumIsReadWriteExpandedObject(state.value, state.isnull, type->length))
		DeleteExpandedObject(state.value);
	else if (!state.isnull)
		pfree(DatumGetPointer(state.value));
	MemoryContextSwitchTo(caller);
	return next;
}
