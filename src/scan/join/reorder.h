/*
 * Puts the rows of a spilled join back into the order of its probe side. Each pass yields its own
 * in that order, so they only have to be merged.
 */
#ifndef FLAKE_JOIN_REORDER_H
#define FLAKE_JOIN_REORDER_H

#include "src/scan/join/pairs.h"

typedef struct FlakeReorder FlakeReorder;

extern FlakeReorder *flake_reorder_create(FlakeStage *stage);

/* At most a batch of pairs, whose probe rows are numbered. */
extern void flake_reorder_add(FlakeReorder *reorder, const FlakePairs *pairs);
extern void flake_reorder_end_pass(FlakeReorder *reorder);

/* After the last pass: up to flake_batch_rows rows, or 0. They last until the next call. */
extern int flake_reorder_next(FlakeReorder *reorder, const FlakeVector **columns);

/* Deletes the files. */
extern void flake_reorder_close(FlakeReorder *reorder);

#endif
