/*
 * A CTE that is computed once for all its readers. Each process keeps the rows that it made.
 *
 * Plans form a tree, so only one reader has the CTE as its input. The stages of the others are
 * linked to it.
 */
#ifndef FLAKE_CTE_H
#define FLAKE_CTE_H

#include "src/scan/query.h"

/* For both flake_cte_kind and flake_cte_reader_kind. */
typedef struct FlakeCtePlan
{
	FlakePlan base;
	int cte; /* the id of its subplan */
	String *name;
	List *picked; /* a reader's: the CTE's column for each of its own */
} FlakeCtePlan;

extern void flake_link_cte_readers(List *stages);

#endif
