/*
 * For stages that hand rows on unchanged: an input's batch, whose columns stay lazy, or vectors.
 */
#ifndef FLAKE_RELAY_H
#define FLAKE_RELAY_H

#include "src/scan/memory/spool.h"
#include "src/scan/operator/stage.h"

typedef struct FlakeRelay
{
	FlakeStage base;
	FlakeStage *input;
	FlakeBatch *batch; /* of "input"; or NULL for "columns" */
	const FlakeVector *columns;
	FlakeSpool *spool;
	FlakeSpoolReader *reader;
} FlakeRelay;

/* These make rows the current block, and return what advance() does. The batch may be NULL, as
 * flake_stage_poll() has returned it. */
extern int flake_relay_batch(FlakeRelay *relay, FlakeStage *input, FlakeBatch *batch);
extern int flake_relay_message(FlakeRelay *relay, FlakeString message, FlakeArena *arena);

/* As advance(): from the reader if there is one, and else from the first input. */
extern int flake_relay_advance(FlakeStage *stage);

/* From the first input, without waiting. */
extern int flake_relay_poll(FlakeStage *stage);

/* Appends all that "advance" yields to a new spool, and starts the reader on it. */
extern void flake_relay_spool(FlakeRelay *relay, int (*advance)(FlakeStage *stage));

/* For FlakePlanKind. */
extern FlakeVector flake_relay_load(FlakeStage *stage, int column, const FlakePosition *positions,
									int count, FlakeArena *arena);
extern void flake_relay_close(FlakeStage *stage);
extern int flake_relay_trace(const FlakePlan *plan, int column, int input);

#endif
