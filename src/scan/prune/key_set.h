/*
 * Collects the words of a join's build side, and makes a filter of them.
 *
 * The filter depends only on the set of rows, not on their order, so processes that each add the
 * same rows get the same filter.
 */
#ifndef FLAKE_KEY_SET_H
#define FLAKE_KEY_SET_H

#include "src/scan/operator/stage.h"
#include "src/scan/prune/key_filter.h"

typedef struct FlakeKeySet FlakeKeySet;

typedef struct FlakeKeySetLimits
{
	Size bytes;
	uint64 sieved_rows; /* an estimate of those that the filter will be applied to */
} FlakeKeySetLimits;

/* Lives in the current memory context. Beyond its limits it keeps only the range. */
extern FlakeKeySet *flake_key_set_create(FlakeKeySetLimits limits, bool keeps_strings);

/* "strings" are the keys that the words were made of, if the set keeps them. */
extern void flake_key_set_add(FlakeKeySet *set, const int64 *words, const FlakeVector *strings,
							  int count);

extern Size flake_key_set_bytes(const FlakeKeySet *set);

/* If "pooling" is not NULL, all processes of that stage call it, and get a filter for all rows. */
extern const FlakeKeyFilter *flake_key_set_finish(FlakeKeySet *set, FlakeStage *pooling);

#endif
