/*
 * Conditions that all readers of a shared CTE have, moved into it.
 */
#ifndef FLAKE_CTE_FILTER_H
#define FLAKE_CTE_FILTER_H

#include "src/scan/rewrite/scope.h"

/* For the CTEs that the scope's query defines. */
extern void flake_filter_ctes(const FlakeScope *scope);

#endif
