/*
 * A histogram of a column, made from the bounds of its partitions.
 */
#ifndef FLAKE_HISTOGRAM_H
#define FLAKE_HISTOGRAM_H

#include "utils/array.h"

#include "src/format/zone.h"

/* A column's values in one partition. */
typedef struct FlakeValueSpan
{
	FlakeZone zone;
	double values; /* the rows that are not NULL */
} FlakeValueSpan;

/*
 * Ascending values of "type_oid" that cut the spans' values into equally large groups. NULL if the
 * type does not sort like its zones, or if too few spans have bounds.
 */
extern ArrayType *flake_histogram(Oid type_oid, Oid collation, const FlakeValueSpan *spans,
								  int count);

#endif
