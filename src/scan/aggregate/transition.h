/*
 * Calling an aggregate's own functions, for grouping and for windows.
 */
#ifndef FLAKE_TRANSITION_H
#define FLAKE_TRANSITION_H

#include "access/attnum.h"
#include "access/htup.h"
#include "fmgr.h"
#include "nodes/primnodes.h"

#include "src/base/vector.h"

/* Checks that the aggregate's owner may execute "function", which will see "caller" as its caller.
 */
extern FunctionCallInfo flake_prepare_support_call(Oid aggregate, Oid function, Expr *call,
												   Oid collation, Node *caller);

/* The value in a column of an entry in pg_aggregate. */
extern NullableDatum flake_initial_state(HeapTuple entry, AttrNumber column, Oid state_type);

/* NULL without a call, if the function is strict and an argument is NULL. */
extern NullableDatum flake_invoke(FunctionCallInfo call);

/* Returns "next" as a value in "memory", and frees the state before it. */
extern NullableDatum flake_replace_state(const FlakeType *type, NullableDatum state,
										 NullableDatum next, MemoryContext memory);

#endif
