/*
 * An array in front of the hash table, for keys that are dictionary codes or numbers in a narrow
 * range. Only the first row of each combination is hashed. In clustered input, only the first of
 * each run.
 */
#ifndef FLAKE_GROUP_CACHE_H
#define FLAKE_GROUP_CACHE_H

#include "src/scan/aggregate/group_table.h"

typedef struct FlakeGroupCache FlakeGroupCache;

/* The keys after the first "compared_count" are only carried. */
extern FlakeGroupCache *flake_group_cache_create(FlakeGroupTable *table, int key_count,
												 int compared_count);

/* Must follow each reset of the table. */
extern void flake_group_cache_reset(FlakeGroupCache *cache, Size memory_limit);

/* As flake_group_table_find(). */
extern FlakeRows flake_group_cache_find(FlakeGroupCache *cache, const FlakeVector *keys, int count,
										FlakeGroup *groups, FlakeArena *arena);

/* How many of the rows since the reset had the keys of the row before, as far as that was noticed.
 */
extern uint64 flake_group_cache_repeats(const FlakeGroupCache *cache);

#endif
