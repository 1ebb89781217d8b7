/*
 * Sorting by a key whose comparisons are expensive: text under a collation, and types that only
 * their operator class can order. Identical values are found first, and compared only once.
 */
#ifndef FLAKE_RANKING_H
#define FLAKE_RANKING_H

#include "src/scan/sort/key.h"
#include "src/scan/sort/radix.h"

typedef struct FlakeRanking FlakeRanking;

/* For at most "most" rows. All of it is in "arena". */
extern FlakeRanking *flake_ranking_create(const FlakeSortKey *key, uint32 most, FlakeArena *arena);

/* Returns a number for each row's value, in "arena". The vector's strings must stay. */
extern const uint32 *flake_ranking_add(FlakeRanking *ranking, const FlakeVector *vector, int count,
									   FlakeArena *arena);

/* Sorts each range by its items' "value", which is such a number and not that of a NULL. */
extern void flake_ranking_sort(FlakeRanking *ranking, const FlakeSortRange *ranges, int64 count);

#endif
