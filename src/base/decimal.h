/*
 * numeric as a scaled integer.
 */
#ifndef FLAKE_DECIMAL_H
#define FLAKE_DECIMAL_H

#include "src/base/vector.h"

#define FLAKE_MAX_SCALE 18

/* The largest power of ten that is a product of two in flake_powers_of_ten. */
#define FLAKE_MAX_WIDE_SCALE (2 * FLAKE_MAX_SCALE)

/* Enough for the bytes of any scaled 128-bit integer as a numeric. */
#define FLAKE_NUMERIC_BYTES 32

extern const FlakeType flake_numeric_type;
extern const int64 flake_powers_of_ten[FLAKE_MAX_SCALE + 1];

/*
 * Reads the bytes of a numeric as value * 10^-scale, where "scale" is its display scale. False for
 * NaN, an infinity, and what does not fit.
 */
extern bool flake_decimal_parse(FlakeString numeric, int64 *value, int *scale);
extern bool flake_decimal_parse_wide(FlakeString numeric, int128 *value, int *scale);

/*
 * Writes value * 10^-scale to "buffer" as the bytes of a numeric that prints "display_scale"
 * digits, and returns their length. The digits that are not printed must be zero.
 */
extern uint32 flake_decimal_format(int128 value, int scale, int display_scale, char *buffer);

/* The same in "arena". */
static inline FlakeString
flake_decimal_bytes(int128 value, int scale, int display_scale, FlakeArena *arena)
{
	char *bytes = flake_arena_alloc(arena, FLAKE_NUMERIC_BYTES);

	return (FlakeString){bytes, flake_decimal_format(value, scale, display_scale, bytes)};
}

/* Bytes that sort as the numeric does, and are the same for equal ones. */
extern FlakeString flake_numeric_sort_key(FlakeString numeric, FlakeArena *arena);

/* Multiplies by 10^digits. False if the result does not fit. */
static inline bool
flake_decimal_rescale(int64 value, int digits, int64 *result)
{
	return !__builtin_mul_overflow(value, flake_powers_of_ten[digits], result);
}

static inline bool
flake_decimal_rescale_wide(int128 *value, int digits)
{
	return digits <= FLAKE_MAX_WIDE_SCALE &&
		   !__builtin_mul_overflow(*value,
								   (int128) flake_powers_of_ten[digits / 2] *
									   flake_powers_of_ten[digits - digits / 2],
								   value);
}

/* Past its offset, a type modifier holds the precision and then an 11-bit signed scale. */
static inline int
flake_numeric_precision(int64 modifier)
{
	return (int) ((modifier - VARHDRSZ) >> 16);
}

static inline int
flake_numeric_scale(int64 modifier)
{
	return (int) (((modifier - VARHDRSZ) & 0x7ff) ^ 0x400) - 0x400;
}

/* Turns a vector of numeric into FLAKE_DECIMAL. If a row does not fit, leaves it and is false. */
extern bool flake_vector_to_decimal(FlakeVector *vector, int count, FlakeArena *arena);

/* Turns a vector of numeric into FLAKE_BYTES. */
extern void flake_vector_to_numeric_bytes(FlakeVector *vector, int count, FlakeArena *arena);

#endif
