/*
 * Keys such as truncated timestamps lie far apart, but a whole number of strides from each other.
 * Counted in strides they can index an array.
 */
#ifndef FLAKE_STRIDE_H
#define FLAKE_STRIDE_H

#include "src/base/vector.h"
#include "src/format/divisor.h"
#include "src/format/integers.h"

/* Zeros are none. */
typedef struct FlakeStride
{
	uint64 length;
	FlakeDivisor divisor;
	uint64 origin;
} FlakeStride;

/* One that spans "range", which has these integers, in fewer than "most" strides; or none. */
extern FlakeStride flake_stride_find(const int64 *values, int count, FlakeBounds range,
									 uint64 most);

/* Different integers give different results. One between two strides gives a far-off number. */
extern const int64 *flake_count_strides(const FlakeStride *stride, const int64 *values, int count,
										FlakeArena *arena);

#endif
