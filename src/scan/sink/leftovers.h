/*
 * The rows that a process could not write when they came, since rows before or between them may be
 * in another. At the end of the input the processes divide them by their keys, and each sorts its
 * share.
 */
#ifndef FLAKE_LEFTOVERS_H
#define FLAKE_LEFTOVERS_H

#include "src/scan/operator/stage.h"

typedef struct FlakeLeftovers FlakeLeftovers;

/* In the current memory context. The last column is the key, an int8 that is never NULL. */
extern FlakeLeftovers *flake_leftovers_create(FlakeStage *stage, const FlakeType *types,
											  int column_count);

extern void flake_leftovers_add(FlakeLeftovers *self, const FlakeVector *columns, int count);

/* This process has written rows from that key on, so no partition of leftovers may span it. */
extern void flake_leftovers_fence(FlakeLeftovers *self, int64 key);

/* In all processes. */
extern void flake_leftovers_share(FlakeLeftovers *self, bool all_to_leader);

/*
 * Then, the next rows of its share, which last until the next call; or 0. They all belong in one
 * partition, and "starts_partition" says if they are its first.
 */
extern int flake_leftovers_next(FlakeLeftovers *self, const FlakeVector **columns,
								bool *starts_partition);

extern void flake_leftovers_close(FlakeLeftovers *self);

#endif
