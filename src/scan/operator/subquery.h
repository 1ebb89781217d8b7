/*
 * The stage that only applies conditions and targets to its input's rows, where the input's own
 * pipeline cannot take them on.
 */
#ifndef FLAKE_SUBQUERY_H
#define FLAKE_SUBQUERY_H

#include "src/scan/query.h"

typedef struct FlakeSubqueryPlan
{
	FlakePlan base;
	List *gates; /* conditions without columns; unless they hold, the input does not run */
} FlakeSubqueryPlan;

#endif
