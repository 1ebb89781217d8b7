/*
 * Hashing and comparing the keys of a join.
 */
#ifndef FLAKE_JOIN_KEYS_H
#define FLAKE_JOIN_KEYS_H

#include "src/scan/expr/hash.h"
#include "src/scan/join/join.h"
#include "src/scan/operator/stage.h"

typedef struct FlakeJoinKeys
{
	int count;
	int strict_count;
	FlakeHashKey *sides[2];
	FunctionCallInfo *equals; /* for the keys with FLAKE_EQUALITY_OTHER */
	MemoryContext scratch;	  /* for what those functions allocate */
} FlakeJoinKeys;

/* Rows sorted into buckets. Those of bucket b are at "positions" from starts[b] to starts[b + 1].
 */
typedef struct FlakeBuckets
{
	const FlakePosition *positions;
	const int *starts;
} FlakeBuckets;

extern FlakeJoinKeys *flake_join_keys_create(FlakeStage *stage);

/* Of the first "key_count" keys. */
extern uint64 *flake_join_hash(FlakeJoinKeys *keys, FlakeJoinSide side, const FlakeVector *vectors,
							   int key_count, int count, FlakeArena *arena);

/* Clears "equal" where the two differ in this key. NULL differs from nothing. */
extern void flake_join_compare(FlakeJoinKeys *keys, int key, const FlakeVector *probe,
							   const FlakeVector *build, int count, bool *equal, FlakeArena *arena);

/* For each row, whether any of the vectors is NULL in it. NULL if there is no such row. */
extern const bool *flake_any_null(const FlakeVector *vectors, int vector_count, int count,
								  FlakeArena *arena);

/* Lists the rows whose flag is "wanted", and returns how many they are. */
extern int flake_rows_flagged(const bool *flags, bool wanted, int count,
							  const FlakePosition **positions, FlakeArena *arena);

/* "numbers" has each row's bucket. */
extern FlakeBuckets flake_sort_into_buckets(const uint64 *numbers, int count, int bucket_count,
											FlakeArena *arena);

#endif
