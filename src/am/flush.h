/*
 * What only write.c needs of flush.c. The rest is in write.h.
 */
#ifndef FLAKE_FLUSH_H
#define FLAKE_FLUSH_H

#include "src/am/pending.h"

/* The result has no numbers yet. It is the last of "written" once the caller has counted it. */
extern FlakePartition *flake_next_written(FlakePending *pending, Relation relation,
										  FlakePartitionRef ref, const char *header, bool frozen);

/* Of all the transaction's tables. There must be one. */
extern void flake_write_largest_buffer(void);

#endif
