/*
 * The readers of a shared CTE.
 */
#ifndef FLAKE_CTE_READERS_H
#define FLAKE_CTE_READERS_H

#include "src/scan/rewrite/scope.h"

typedef struct FlakeCteReader
{
	RangeTblEntry *entry;
	List *conditions; /* as those of a query over the CTE alone; each tests one column, and cannot
						 fail */
	bool may_be_rescanned; /* for each row of an outer query, or each step of a recursion */
} FlakeCteReader;

/* Is it a shared CTE on the engine's tables, whose form the query leaves to the planner? */
extern bool flake_is_open_cte(const FlakeScope *scope, const CommonTableExpr *cte);

/* For a CTE that the scope's query defines. */
extern List *flake_cte_readers(const FlakeScope *scope, const CommonTableExpr *cte);

/* The one column that a condition tests, or NULL. */
extern Var *flake_tested_column(Node *condition);

/* The rows of "inner", the CTE's query or a copy, that meet such conditions. It is changed. */
extern Query *flake_filtered_cte(const CommonTableExpr *cte, Query *inner, List *filters);

#endif
