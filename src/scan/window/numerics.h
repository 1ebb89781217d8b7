/*
 * Collects a span's results of type numeric, which may differ in scale or be too long for 64 bits.
 */
#ifndef FLAKE_WINDOW_NUMERICS_H
#define FLAKE_WINDOW_NUMERICS_H

#include "src/base/decimal.h"

typedef struct FlakeNumerics
{
	int64 *values;
	uint8 *scales;
	uint8 *display_scales;
	FlakeString *strings; /* NULL until one is set; without data for the other rows */
	int count;
	FlakeArena *arena;
} FlakeNumerics;

extern FlakeNumerics flake_numerics_create(int count, FlakeArena *arena);

/* The bytes are in the arena already. */
extern void flake_numerics_set_bytes(FlakeNumerics *numerics, int index, FlakeString bytes);

/* A value that prints all its digits. */
extern void flake_numerics_set_wide(FlakeNumerics *numerics, int index, int128 value, int scale);

/* Each row must have been set, a NULL to any value. */
extern FlakeVector flake_numerics_vector(const FlakeNumerics *numerics, const bool *nulls);

static inline void
flake_numerics_set(FlakeNumerics *numerics, int index, int64 value, int scale, int display_scale)
{
	numerics->values[index] = value;
	numerics->scales[index] = (uint8) scale;
	numerics->display_scales[index] = (uint8) display_scale;
}

static inline void
flake_numerics_repeat(FlakeNumerics *numerics, int index)
{
	flake_numerics_set(numerics, index, numerics->values[index - 1], numerics->scales[index - 1],
					   numerics->display_scales[index - 1]);
	if (numerics->strings != NULL)
		numerics->strings[index] = numerics->strings[index - 1];
}

#endif
