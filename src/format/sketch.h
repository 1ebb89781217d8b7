/*
 * HyperLogLog sketches, and the hashes that feed them. Both are part of the format.
 */
#ifndef FLAKE_SKETCH_H
#define FLAKE_SKETCH_H

#include <math.h>

#include "src/base/decimal.h"
#include "src/format/stream.h"

#define FLAKE_HASH_OFFSET UINT64CONST(0x9E3779B97F4A7C15)
#define FLAKE_HASH_FIRST UINT64CONST(0xBF58476D1CE4E5B9)
#define FLAKE_HASH_SECOND UINT64CONST(0x94D049BB133111EB)

/* SplitMix64's output function. */
static inline uint64
flake_sketch_hash_int(uint64 value)
{
	value += FLAKE_HASH_OFFSET;
	value = (value ^ (value >> 30)) * FLAKE_HASH_FIRST;
	value = (value ^ (value >> 27)) * FLAKE_HASH_SECOND;
	return value ^ (value >> 31);
}

/* Equal numbers hash alike at any scale. */
static inline uint64
flake_sketch_hash_decimal(int64 value, int scale)
{
	return flake_sketch_hash_int((uint64) value * flake_powers_of_ten[FLAKE_MAX_SCALE - scale]);
}

static inline uint64
flake_sketch_hash_float(double value)
{
	if (isnan(value))
		return flake_sketch_hash_int(UINT64CONST(0x7FF8000000000000));
	return flake_sketch_hash_int(value == 0 ? 0 : flake_double_to_bits(value));
}

static inline uint64
flake_sketch_absorb(uint64 state, uint64 word)
{
	uint128 product = (uint128) (state ^ word) * FLAKE_HASH_FIRST;

	return (uint64) product ^ (uint64) (product >> 64);
}

static inline uint64
flake_sketch_hash_bytes(FlakeString string)
{
	uint64 state = (string.length + (uint64) 1) * FLAKE_HASH_OFFSET;

	for (; string.length > 8; string.data += 8, string.length -= 8)
		state = flake_sketch_absorb(state, flake_load64(string.data));
	state = flake_sketch_absorb(state, flake_load_short(string.data, string.length));
	return flake_sketch_absorb(state, FLAKE_HASH_SECOND);
}

/* The top byte picks the register; the rank is one more than the trailing zeros, at most 57. */
static inline void
flake_sketch_add(FlakeSketch *sketch, uint64 hash)
{
	uint8 rank = (uint8) (__builtin_ctzll(hash | (UINT64CONST(1) << 56)) + 1);

	if (unlikely(rank > sketch->registers[hash >> 56]))
		sketch->registers[hash >> 56] = rank;
}

/* Appends the sections that hold a sketch. */
extern void flake_sketch_write(const FlakeSketch *sketch, FlakeOutput *buffer);
extern bool flake_sketch_is_valid(FlakeString dense, FlakeString sparse);
extern void flake_sketch_merge(FlakeSketch *sketch, FlakeString dense, FlakeString sparse);

#endif
