/*
 * Takes a source's blocks through conditions and targets. Each stage has one, and an operator can
 * make another for expressions of its own.
 */
#ifndef FLAKE_PIPELINE_H
#define FLAKE_PIPELINE_H

#include "src/scan/operator/stage.h"

typedef struct FlakePipeline FlakePipeline;

/* A program for expressions in which a Var of INDEX_VAR stands for one of "columns". */
extern FlakeProgram *flake_stage_program(FlakeStage *stage, List *columns);

/*
 * The lists are of FlakeExpr in "program". The source's load() gets columns from 1. Rows and time
 * are added to "counters". "sieves" may be NULL.
 */
extern FlakePipeline *flake_pipeline_create(FlakeStage *stage, FlakeSource *source,
											FlakeProgram *program, List *conditions, List *targets,
											struct FlakeSieves *sieves, FlakeCounters *counters);

/* Starts an execution. */
extern void flake_pipeline_open(FlakePipeline *pipeline, bool may_stop);

/*
 * The next rows that meet the conditions, with their targets evaluated. A block may come in several
 * batches, whose "positions" say which rows they have. NULL when the source's advance() is false,
 * after which it can be called again if the source has more.
 */
extern FlakeBatch *flake_pipeline_next(FlakePipeline *pipeline);

/* The number of the condition that is tested first at present, from 0. */
extern int flake_pipeline_first_condition(const FlakePipeline *pipeline);

extern void flake_pipeline_close(FlakePipeline *pipeline);

#endif
