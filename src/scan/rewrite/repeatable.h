/*
 * Queries that return the same rows whatever their plan.
 */
#ifndef FLAKE_REPEATABLE_H
#define FLAKE_REPEATABLE_H

#include "src/scan/rewrite/scope.h"

/*
 * For a query just below the scope that cannot fail, and so calls only well-known functions. Sets
 * "entries" to the size of its range tables, and gives up if that is over "most_entries".
 */
extern bool flake_is_repeatable(const FlakeScope *scope, Query *query, int most_entries,
								int *entries);

#endif
