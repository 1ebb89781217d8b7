/*
 * Exact division without dividing: by the odd part's inverse modulo 2^64, and a rotation.
 */
#ifndef FLAKE_DIVISOR_H
#define FLAKE_DIVISOR_H

typedef struct FlakeDivisor
{
	uint64 inverse;
	int shift;
	uint64 largest_quotient;
} FlakeDivisor;

static inline FlakeDivisor
flake_divisor(uint64 value)
{
	int shift = __builtin_ctzll(value);
	uint64 odd = value >> shift;
	uint64 inverse = odd;

	/* Newton's method doubles the correct bits, of which there are 3 at first. */
	for (int bits = 3; bits < 64; bits *= 2)
		inverse *= 2 - odd * inverse;
	return (FlakeDivisor){inverse, shift, PG_UINT64_MAX / value};
}

/* The result is above the largest quotient unless the division is exact. */
static inline uint64
flake_divide(uint64 value, FlakeDivisor divisor)
{
	value *= divisor.inverse;
	return value >> divisor.shift | value << (-divisor.shift & 63);
}

#endif
