/*
 * Queries whose result shows the order of their FROM, which a join would lose.
 */
#ifndef FLAKE_ROW_ORDER_H
#define FLAKE_ROW_ORDER_H

#include "src/scan/rewrite/scope.h"

/* The entry that is all of FROM, if the query returns its rows in the order in which they come. */
extern RangeTblEntry *flake_streamed_entry(const Query *query);

/* Is its FROM a sorted query, a function or a list of values, whose order its result can show? */
extern bool flake_shows_row_order(const FlakeScope *scope);

#endif
