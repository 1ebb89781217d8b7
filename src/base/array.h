/*
 * Arrays that grow by doubling.
 */
#ifndef FLAKE_ARRAY_H
#define FLAKE_ARRAY_H

/* Returns "items", moved if need be, with room for one more than "count". It may start as NULL. */
static inline void *
flake_array_grow(MemoryContext context, void *items, int64 count, int64 *capacity, Size item_size)
{
	int64 doubled = Max(2 * *capacity, 4);

	if (count < *capacity)
		return items;
	items = items == NULL ? MemoryContextAllocHuge(context, doubled * item_size)
						  : repalloc_huge(items, doubled * item_size);
	*capacity = doubled;
	return items;
}

/* Orders uint64s, for qsort(). */
static inline int
flake_compare_ids(const void *left, const void *right)
{
	uint64 a = *(const uint64 *) left;
	uint64 b = *(const uint64 *) right;

	return (a > b) - (a < b);
}

#endif
