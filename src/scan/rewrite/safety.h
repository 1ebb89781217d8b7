/*
 * What cannot fail, for those who have a plan and no query.
 */
#ifndef FLAKE_SAFETY_H
#define FLAKE_SAFETY_H

#include "nodes/pg_list.h"

/* Could one of a plan's expressions raise an error for some rows only, or have an effect? */
extern bool flake_planned_may_fail(List *exprs);

#endif
