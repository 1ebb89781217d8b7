/*
 * Functions of a column that keep its order, so that they map its bounds to bounds.
 */
#ifndef FLAKE_MONOTONE_H
#define FLAKE_MONOTONE_H

#include "nodes/primnodes.h"

/* The column under relabelings and such functions, or NULL. "steps" gets them, innermost first. */
extern Var *flake_monotone_column(Expr *expr, List **steps);

/* False if the result would not be safe to compute or to rely on. */
extern bool flake_monotone_apply(List *steps, Datum *min, Datum *max);

/*
 * Local time runs backwards where the session's time zone changes its offset. Widens timestamp
 * bounds that lie near such a change, after which conversions keep them bounds.
 */
extern void flake_widen_near_offset_changes(Datum *min, Datum *max);

#endif
