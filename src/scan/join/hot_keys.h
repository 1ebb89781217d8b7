/*
 * The keys that very many build rows have, known by their hashes. The process that owns one would
 * make all its pairs alone.
 */
#ifndef FLAKE_JOIN_HOT_KEYS_H
#define FLAKE_JOIN_HOT_KEYS_H

#include "src/scan/join/keys.h"

typedef struct FlakeHotKeys FlakeHotKeys;

/* In the current memory context. NULL, in every process, for a join that need not look for any. */
extern FlakeHotKeys *flake_hot_keys_create(FlakeStage *join, FlakeJoinKeys *keys);

/* For all the build rows that this process reads. */
extern void flake_hot_keys_sample(FlakeHotKeys *hot, const FlakeVector *columns, int count,
								  FlakeArena *arena);

/* In every process. Then all have the keys that any has found. False if there are none. */
extern bool flake_hot_keys_agree(FlakeHotKeys *hot, FlakeArena *arena);

/* For each hash, whether it is a hot key's. A FlakeExchangeTest. */
extern const bool *flake_hot_keys_test(const void *hot, const uint64 *hashes, int count,
									   FlakeArena *arena);

#endif
