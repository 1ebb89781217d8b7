/*
 * Divides a store's rows by ranges of the first key, so that it can be sorted and read one bucket
 * at a time, within the CPU's cache.
 */
#ifndef FLAKE_BUCKETS_H
#define FLAKE_BUCKETS_H

#include "src/scan/memory/row_store.h"
#include "src/scan/sort/order.h"

#define FLAKE_BUCKETS 128

/* The bits in a first key that is a hash. */
#define FLAKE_CLUSTER_HASH_BITS 31

typedef struct FlakeBuckets FlakeBuckets;

/*
 * Takes the ranges from the rows so far. NULL if it would not pay for this key. All of it is in
 * "arena".
 */
extern FlakeBuckets *flake_buckets_create(FlakeSortKey *key, const FlakeRowStore *store,
										  FlakeArena *arena);

/* Appends rows to the store, with those of a bucket next to each other. */
extern void flake_buckets_append(FlakeBuckets *buckets, FlakeRowStore *store,
								 const FlakeVector *columns, int count, FlakeArena *arena);

extern uint32 flake_largest_bucket(const FlakeBuckets *buckets);

/* Lists the store's rows by bucket, and sets where each bucket ends. */
extern void flake_buckets_list(const FlakeBuckets *buckets, uint32 *rows,
							   uint32 ends[FLAKE_BUCKETS]);

#endif
