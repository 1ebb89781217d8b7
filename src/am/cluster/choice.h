/*
 * Which partitions are worth sorting together. None of it bears on correctness.
 */
#ifndef FLAKE_CHOICE_H
#define FLAKE_CHOICE_H

#include "src/am/cluster/ranges.h"

typedef struct FlakeEffort
{
	bool thorough; /* small gains count too */

	/* What may still be rewritten. */
	uint64 bytes;
	uint64 rows;
} FlakeEffort;

/*
 * Returns manifests, the deepest first, whose partitions overlap in an unbroken chain. So sorting
 * one makes no key deeper, and some shallower. Takes their size from "effort".
 */
extern List *flake_choose_batches(const FlakeManifest *manifest, const FlakeLayout *layout,
								  const bool *is_movable, FlakeEffort *effort);

#endif
