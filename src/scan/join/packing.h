/*
 * Packs a row's keys into one word, as the digits of a number, if they are integers whose ranges on
 * the build side allow it. A numeric counts as an integer if one scale fits all the build side's.
 */
#ifndef FLAKE_JOIN_PACKING_H
#define FLAKE_JOIN_PACKING_H

#include "src/scan/join/keys.h"

/* The span of keys that cannot be packed. */
#define FLAKE_HASH_SPAN PG_UINT64_MAX

typedef struct FlakeKeyRange FlakeKeyRange;

/* One for each key. */
extern FlakeKeyRange *flake_key_ranges_create(const FlakeJoinKeys *keys);

extern void flake_key_ranges_widen(FlakeKeyRange *ranges, const FlakeVector *keys, int key_count,
								   int count, FlakeArena *arena);

/* The number of words that the first keys pack into. */
extern uint64 flake_packed_span(const FlakeKeyRange *ranges, int key_count);

/* A row with a key that is NULL or out of its range gets the span. */
extern uint64 *flake_pack_keys(const FlakeKeyRange *ranges, const FlakeVector *keys, int key_count,
							   int count, FlakeArena *arena);

/* Gives the span to the rows whose flag is "unwanted". No flags are as all false. */
extern void flake_leave_out_words(uint64 *words, uint64 span, const bool *flags, bool unwanted,
								  int count);

#endif
