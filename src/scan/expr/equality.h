/*
 * Equality as a comparison of bits. Values are put into a normal form, words or strings, in which
 * equal values are identical, so that hash tables need no call for each row.
 */
#ifndef FLAKE_EQUALITY_H
#define FLAKE_EQUALITY_H

#include "src/base/vector.h"

typedef enum FlakeEquality
{
	FLAKE_EQUALITY_OTHER, /* only the type's own functions can tell */
	FLAKE_EQUALITY_WORD,
	FLAKE_EQUALITY_FLOAT, /* -0 equals 0, and all NaNs are equal */
	FLAKE_EQUALITY_BYTES,
	FLAKE_EQUALITY_PADDED, /* trailing blanks do not count */
	FLAKE_EQUALITY_NUMERIC /* nor do trailing zeros */
} FlakeEquality;

/* What an equality function does under a collation. */
extern FlakeEquality flake_equality_of(Oid function, Oid collation);

/* A FLAKE_INT vector, or a FLAKE_BYTES one without a dictionary. */
extern FlakeVector flake_normal_form(FlakeEquality equality, const FlakeVector *vector, int count,
									 FlakeArena *arena);

/* These hashes never leave a query, and so are no part of the format. */
static inline uint64
flake_hash_word(uint64 word, uint64 seed)
{
	uint128 product =
		(uint128) (word ^ seed ^ UINT64CONST(0x2d358dccaa6c78a5)) * UINT64CONST(0x9e3779b97f4a7c15);

	return ((uint64) product ^ (uint64) (product >> 64)) * UINT64CONST(0xd6e8feb86659fd93);
}

/* Each word is kept beside the product too, so that neither can erase the other. */
static inline uint64
flake_hash_pair(uint64 first, uint64 second, uint64 seed)
{
	uint128 product = (uint128) (first ^ seed ^ UINT64CONST(0x8bb84b93962eacc9)) *
					  (second ^ UINT64CONST(0x4b33a62ed433d4a3));

	return ((uint64) product ^ (uint64) (product >> 64)) + (first ^ seed) + second;
}

static inline uint64
flake_hash_string(FlakeString string, uint64 seed)
{
	const char *next = string.data;
	uint32 left = string.length;
	uint32 first;

	for (; left > 2 * sizeof(uint64); left -= 2 * sizeof(uint64), next += 2 * sizeof(uint64))
		seed = flake_hash_pair(flake_load64(next), flake_load64(next + sizeof(uint64)), seed);
	first = Min(left, sizeof(uint64));
	seed = flake_hash_pair(flake_load_short(next, first),
						   flake_load_short(next + sizeof(uint64), left - first), seed);
	return flake_hash_word(string.length, seed);
}

#endif
