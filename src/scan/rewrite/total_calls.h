/*
 * Calls that cannot fail, apart from their arguments.
 */
#ifndef FLAKE_TOTAL_CALLS_H
#define FLAKE_TOTAL_CALLS_H

#include "nodes/primnodes.h"

/* "arguments" is NIL for an aggregate or window function. */
extern bool flake_call_is_total(Oid function, List *arguments, Oid collation);
extern bool flake_io_cast_is_total(const CoerceViaIO *cast);
extern bool flake_subscript_is_total(const SubscriptingRef *subscript);

/* Is it a built-in aggregate that picks the first value in some order, as min and max do? */
extern bool flake_picks_extreme(Oid aggregate);

#endif
