/*
 * A push pipeline: a source, streaming operators, and a sink at the end.
 */
#ifndef FLAKE_PIPELINE_H
#define FLAKE_PIPELINE_H

#include "src/scan/expr/expr.h"
#include "src/scan/operator/profile.h"

typedef struct FlakeOperator FlakeOperator;
typedef struct FlakePipeline FlakePipeline;

struct FlakeOperator
{
	/* False if an expression declined the batch. A sink has then taken none of its rows. */
	bool (*push)(FlakeOperator *self, FlakeBatch *batch);
	FlakeStep step;
	List *exprs;
	FlakePipeline *pipeline;
	FlakeOperator *next;
};

struct FlakePipeline
{
	FlakeSource *source;
	FlakeStep source_step;
	FlakeProgram *program;
	FlakeProfile *profile;
	FlakeOperator *first;
	FlakeArena *arena;

	/* The source's block goes in several batches if its results are too large for one. */
	int rows_left;
	int batch_limit;

	FlakeExpr *early_condition; /* the first, if it may be tried on hidden rows; or NULL */
	uint64 proven;				/* as in the source, for the current batch */

	/* After FLAKE_DECLINED: the rows still in play, and how many conditions they have met. */
	FlakeBatch *declined;
	int conditions_met;
};

typedef enum FlakeProgress
{
	FLAKE_PUSHED,
	FLAKE_DECLINED, /* only in a speculative program */
	FLAKE_FINISHED
} FlakeProgress;

/* Batches that reach the end of a pipeline, as plain vectors. They last until its next step. */
typedef struct FlakeOutlet
{
	FlakeOperator base;
	int count; /* 0 if the last step put out nothing */
	FlakeVector *columns;
} FlakeOutlet;

extern FlakePipeline *flake_pipeline_create(FlakeSource *source, FlakeStep source_step,
											FlakeProgram *program, FlakeProfile *profile);
extern void flake_pipeline_append(FlakePipeline *pipeline, FlakeOperator *last);

/* The operator that does a step, or NULL. */
extern FlakeOperator *flake_pipeline_find(const FlakePipeline *pipeline, FlakeStep step);

/* Pushes one batch. */
extern FlakeProgress flake_pipeline_step(FlakePipeline *pipeline);

/* For a rescan. The source is restarted separately. */
extern void flake_pipeline_reset(FlakePipeline *pipeline);

/* Hands an operator's result to the next one. */
extern bool flake_operator_emit(FlakeOperator *self, FlakeBatch *batch);

/* The operators take lists of FlakeExpr. Conditions are applied in order. */
extern FlakeOperator *flake_filter_create(List *conditions, FlakeStep step);
extern FlakeOperator *flake_project_create(List *targets);
extern FlakeOutlet *flake_outlet_create(List *targets);

#endif
