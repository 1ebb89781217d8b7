/*
 * What the kernels of numeric offer to aggregates.
 */
#ifndef FLAKE_KERNEL_NUMERIC_H
#define FLAKE_KERNEL_NUMERIC_H

#include "src/base/vector.h"

/*
 * Divides one row of two FLAKE_DECIMAL vectors, to as many digits as PostgreSQL gives the quotient.
 * False if the divisor is zero or the quotient does not fit.
 */
extern bool flake_divide_decimals(const FlakeVector *left, const FlakeVector *right, int row,
								  int128 *quotient, int *scale);

#endif
