/*
 * A sample of the sort keys of each process's rows, from which all take the same quantiles.
 */
#ifndef FLAKE_SORT_SAMPLE_H
#define FLAKE_SORT_SAMPLE_H

#include "src/scan/operator/stage.h"
#include "src/scan/sort/key.h"

typedef struct FlakeKeySample FlakeKeySample;

/* In the current memory context. */
extern FlakeKeySample *flake_key_sample_create(FlakeStage *stage, FlakeSortKeys keys);

/* "columns" are all those of the rows. */
extern void flake_key_sample_add(FlakeKeySample *sample, const FlakeVector *columns, int count);

/* All processes put their samples together. Returns about how many rows those stand for. */
extern uint64 flake_key_sample_share(FlakeKeySample *sample);

/*
 * After that, if there are any rows: a vector for each key, with the "parts" - 1 rows that divide
 * them evenly, in order. There are at most FLAKE_BATCH_ROWS parts.
 */
extern FlakeVector *flake_key_quantiles(FlakeKeySample *sample, int parts, FlakeArena *arena);

#endif
