/*
 * Whether a statement makes any use of a column that one of its subqueries selects.
 */
#ifndef FLAKE_STREAM_USAGE_H
#define FLAKE_STREAM_USAGE_H

#include "nodes/parsenodes.h"

/* A query, and those that it is inside. */
typedef struct FlakeQueryLevel
{
	Query *query;
	const struct FlakeQueryLevel *outer;
} FlakeQueryLevel;

/* For a column of one of the query's entries. False only if its value can make no difference. */
extern bool flake_column_is_used(const FlakeQueryLevel *level, int range_index, AttrNumber number);

#endif
