/*
 * Searching an ascending list of claims.
 */
#ifndef FLAKE_CLAIM_LIST_H
#define FLAKE_CLAIM_LIST_H

#include "src/store/ledger.h"

/* How many claims of an ascending list begin at or before a number. */
static inline uint32
flake_claims_up_to(const FlakeClaimList *list, uint64 number)
{
	const FlakeClaim *claims = flake_claim_list_items(list);
	uint32 low = 0;
	uint32 high = list->count;

	while (low < high)
	{
		uint32 middle = low + (high - low) / 2;

		if (claims[middle].first <= number)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The last claim of an ascending list that begins at or before a number, or NULL. */
static inline FlakeClaim *
flake_claim_at(const FlakeClaimList *list, uint64 number)
{
	uint32 count = flake_claims_up_to(list, number);

	return count == 0 ? NULL : &flake_claim_list_items(list)[count - 1];
}

#endif
