/*
 * The batch that an adaptive edge has in hand, from whose front it cuts slices. Their size is in
 * units of work: a row is one, unless the consumer has said how much it weighs.
 */
#ifndef FLAKE_SLICER_H
#define FLAKE_SLICER_H

#include "src/scan/operator/stage.h"

typedef struct FlakeSlicer
{
	FlakeStage *stage;
	FlakeBatch *batch;
	const FlakeVector *columns; /* its targets, once a cut has needed them */
	int next;
	int rows_left;
	uint64 units_left;
	uint64 first_ordinal; /* of the batch */
	uint32 *weights;	  /* of the rows from "next" to "weighed_end" */
	int weighed_end;
	Size row_bytes; /* in the last slice that was packed, or 0 */
} FlakeSlicer;

typedef struct FlakeCut
{
	int rows;
	uint64 units;
} FlakeCut;

extern void flake_slicer_hold(FlakeSlicer *slicer, FlakeBatch *batch, uint64 first_ordinal);

/* A batch that the stage's consumer cannot tell from one of the stage's own. */
extern FlakeBatch *flake_batch_of_targets(FlakeStage *stage, const FlakeVector *targets, int count,
										  FlakeArena *arena);

/* As many of the next rows as both limits allow, but at least one. */
extern FlakeCut flake_slicer_measure(const FlakeSlicer *slicer, uint64 most_units, int most_rows);

/* These two leave the rows in hand. */
extern FlakeBatch *flake_slicer_batch(FlakeSlicer *slicer, int rows);

/* Up to "most_units" in no more than "room" bytes. No rows if even one is too large. */
extern FlakeCut flake_slicer_pack(FlakeSlicer *slicer, uint64 most_units, Size room,
								  FlakeArena *arena, FlakeString *message);

extern void flake_slicer_drop(FlakeSlicer *slicer, FlakeCut cut);

/* Takes the last "rows" that were dropped back, with their weights, none of them 0. */
extern void flake_slicer_restore(FlakeSlicer *slicer, int rows, const uint32 *weights);

static inline bool
flake_slicer_is_weighed(const FlakeSlicer *slicer)
{
	return slicer->next < slicer->weighed_end;
}

static inline uint64
flake_slicer_ordinal(const FlakeSlicer *slicer)
{
	return slicer->first_ordinal + slicer->next;
}

#endif
