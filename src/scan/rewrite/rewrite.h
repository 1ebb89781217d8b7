/*
 * Rewrites of a query before it is planned, which turn subqueries into joins.
 */
#ifndef FLAKE_REWRITE_H
#define FLAKE_REWRITE_H

#include "nodes/parsenodes.h"

/* May change "query". It leaves alone what the engine will not run. */
extern Query *flake_rewrite_query(Query *query);

#endif
