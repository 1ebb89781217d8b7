/*
 * Selecting the rows whose integer lies in a span.
 */
#ifndef FLAKE_SELECT_H
#define FLAKE_SELECT_H

#include "src/base/vector.h"

/* The integers from "low" to low + width. It may wrap around, and so can leave out one value. */
typedef struct FlakeRange
{
	uint64 low;
	uint64 width;
} FlakeRange;

static inline bool
flake_span_contains(FlakeRange span, int64 value)
{
	return (uint64) value - span.low <= span.width;
}

/* Skips the rows marked in "nulls", which may be NULL. Room is needed for count + 16. */
extern int flake_select_span(const int64 *values, const bool *nulls, int count, FlakeRange span,
							 FlakePosition *positions);

#endif
