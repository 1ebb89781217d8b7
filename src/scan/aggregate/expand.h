/*
 * The stage that repeats its input for each grouping set, for sets that cannot be hashed.
 */
#ifndef FLAKE_EXPAND_H
#define FLAKE_EXPAND_H

#include "src/scan/query.h"

/*
 * Its columns are the input's targets, of which the keys come first, and then the labels. The keys
 * that a set lacks are NULL. A set without keys gets one more row, of NULLs, so that it has a group
 * even if the input is empty.
 */
typedef struct FlakeExpandPlan
{
	FlakePlan base;
	int key_count;
	List *set_keys; /* as in FlakeAggregatePlan */
	List *set_labels;
} FlakeExpandPlan;

#endif
