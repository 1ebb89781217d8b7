/*
 * A shared CTE, replaced by a copy for each reader.
 */
#ifndef FLAKE_CTE_COPIES_H
#define FLAKE_CTE_COPIES_H

#include "src/scan/rewrite/scope.h"

/* flake.debug_copy_ctes */
extern bool flake_copies_all_ctes;

extern void flake_cte_copies_init(void);

/* The names of a statement's CTEs that may be worth copying, each before those that it reads. */
extern List *flake_open_cte_names(Query *statement);

/* Copies those of that name for which it changes no result. False if there is none. */
extern bool flake_copy_ctes(FlakeRewrite *rewrite, const char *name);

extern bool flake_is_cte_copy(const RangeTblEntry *entry);

#endif
