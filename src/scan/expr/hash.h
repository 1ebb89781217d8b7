/*
 * Hashes of keys, which agree wherever the keys' equality operators say equal: in every process,
 * and on both sides of an operator between different types.
 */
#ifndef FLAKE_HASH_H
#define FLAKE_HASH_H

#include "fmgr.h"

#include "src/scan/expr/equality.h"

typedef struct FlakeHashKey
{
	FlakeType type;
	FlakeEquality equality;
	Oid collation;
	FmgrInfo function; /* the type's hash function, for FLAKE_EQUALITY_OTHER */
} FlakeHashKey;

/* For values of "type" on one side of an equality operator that can hash. */
extern void flake_hash_key_init(FlakeHashKey *key, FlakeType type, Oid equals_operator,
								bool is_right_side, Oid collation);

/* A hash for each row, with all 64 bits mixed. NULL has one too. */
extern uint64 *flake_hash_keys(FlakeHashKey *keys, const FlakeVector *vectors, int key_count,
							   int count, FlakeArena *arena);

/* The process that gets a row. It leaves all bits of the hash evenly spread in each process. */
static inline int
flake_hash_owner(uint64 hash, int processes)
{
	return (int) (((hash * UINT64CONST(0x9fb21c651e98df25)) >> 32) * (uint64) processes >> 32);
}

#endif
