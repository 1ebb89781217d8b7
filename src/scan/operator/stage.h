/*
 * A stage runs a plan's pipeline: its kind yields a block, and the block goes through run-time
 * filters, conditions and targets to the consumer.
 *
 * With workers, every process runs the same stages on its own share of the rows, which may be none.
 * So that they can wait for each other, all must open the same inputs in the same order, and read
 * each to its end. An input may be left unopened only for a reason on which all have agreed.
 */
#ifndef FLAKE_STAGE_H
#define FLAKE_STAGE_H

#include "src/scan/expr/expr.h"
#include "src/scan/memory/budget.h"
#include "src/scan/operator/profile.h"
#include "src/scan/query.h"

typedef struct FlakeEngine FlakeEngine;
typedef struct FlakeTeam FlakeTeam;

typedef enum FlakeStageState
{
	FLAKE_STAGE_IDLE,
	FLAKE_STAGE_PREPARED,
	FLAKE_STAGE_OPEN,
	FLAKE_STAGE_EXHAUSTED,
	FLAKE_STAGE_CLOSED
} FlakeStageState;

struct FlakeStage
{
	FlakeSource source;
	const FlakePlan *plan;
	FlakeEngine *engine;
	List *inputs;
	List *consumers; /* several only for a CTE */
	FlakeStageState state;
	int number; /* the same in every process of its team */

	FlakeProgram *program;
	List *conditions; /* of FlakeExpr */
	int target_count;
	FlakeExpr **targets;
	FlakeType *target_types;
	struct FlakeSieves *sieves; /* or NULL */

	/* From prepare() or open() to close(). */
	MemoryContext context;	/* current during prepare(), open() and advance() */
	FlakeTeam *team;		/* NULL if this process has all the rows */
	bool may_stop;			/* the consumer may stop at any row; never with a team */
	bool is_paused;			/* flake_stage_poll() found no rows, but more may come */
	struct FlakeEdge *edge; /* NULL unless its rows may move in this execution */

	FlakeAccount account;
	FlakeCounters counters;
	struct FlakePipeline *pipeline;
};

/* Makes the stage and those below it, in the current memory context. */
extern FlakeStage *flake_stage_create(FlakeEngine *engine, const FlakePlan *plan);

/* Opening does this, unless it has been done. */
extern void flake_stage_prepare(FlakeStage *stage);

/* A streaming input gets its consumer's "may_stop", and any other false. */
extern void flake_stage_open(FlakeStage *stage, bool may_stop);

/* At least one row, or NULL at the end. It lasts until the next call. */
extern FlakeBatch *flake_stage_next(FlakeStage *stage);

/*
 * The same without waiting for other processes: NULL with "is_paused" set if it would have to. A
 * kind that streams uses this and returns FLAKE_PAUSE in turn, so that an idle process can take
 * work from any adaptive edge on its way.
 */
extern FlakeBatch *flake_stage_poll(FlakeStage *stage);

/*
 * Frees what the stage and those below it hold. A consumer calls it when it has read an input and
 * needs nothing more of it. They can be opened again only in the node's next execution.
 */
extern void flake_stage_close(FlakeStage *stage);

/*
 * A target's vector for a batch of the stage, or for one narrowed from it. Targets that are
 * plain columns are loaded only now, and only for those rows.
 */
static inline const FlakeVector *
flake_stage_target(FlakeStage *stage, FlakeBatch *batch, int target)
{
	return flake_evaluate(stage->targets[target], batch);
}

/* "count" targets from "first" on, in the batch's arena. */
extern FlakeVector *flake_stage_targets(FlakeStage *stage, FlakeBatch *batch, int first, int count);

static inline FlakeStage *
flake_stage_input(const FlakeStage *stage, int index)
{
	return list_nth(stage->inputs, index);
}

#endif
