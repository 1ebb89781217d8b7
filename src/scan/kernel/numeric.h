/*
 * What the kernels of numeric offer to other code.
 */
#ifndef FLAKE_KERNEL_NUMERIC_H
#define FLAKE_KERNEL_NUMERIC_H

#include "src/base/vector.h"

/* value * 10^-scale, which prints as many digits. */
typedef struct FlakeWide
{
	int128 value;
	int scale;
} FlakeWide;

static inline uint128
flake_wide_magnitude(FlakeWide wide)
{
	return wide.value < 0 ? -(uint128) wide.value : (uint128) wide.value;
}

/*
 * Divides one row of two FLAKE_DECIMAL vectors, to as many digits as PostgreSQL gives the quotient.
 * False if the divisor is zero or the quotient does not fit.
 */
extern bool flake_divide_decimals(const FlakeVector *left, const FlakeVector *right, int row,
								  int128 *quotient, int *scale);

/* The same by long division, for operands that need 128 bits. */
extern bool flake_divide_wide(FlakeWide left, FlakeWide right, FlakeWide *result);

#endif
