/*
 * One process's pipelines for a query. The leader and each worker build the same ones.
 */
#ifndef FLAKE_ENGINE_H
#define FLAKE_ENGINE_H

#include "src/scan/aggregate/aggregation.h"
#include "src/scan/operator/table_scan.h"
#include "src/scan/query.h"

typedef struct FlakeEngine
{
	FlakeQuery query;
	Relation relation;
	FlakeProfile profile;
	FlakePruner *pruner;
	FlakeTableScan *scan;
	FlakeAggregation *aggregation; /* or NULL */
	FlakePipeline *input;		   /* starts at the table */
	FlakePipeline *results;		   /* ends in "output"; the same as "input" without grouping */
	FlakeOutlet *output;
	FlakeOperator *top_n; /* or NULL */
} FlakeEngine;

/* "parent" is NULL in a worker. */
extern FlakeEngine *flake_engine_create(FlakeQuery query, Relation relation, PlanState *parent);

/* Forgets the last execution. Grouping may use "memory" bytes. */
extern void flake_engine_begin(FlakeEngine *engine, Size memory);

/* Prunes. Partitions that the aggregates can take from metadata are left out, and taken. */
extern FlakeScanList *flake_engine_list_partitions(FlakeEngine *engine, FlakeManifest *manifest);

/* Groups this process's share of the table. */
extern void flake_engine_group_input(FlakeEngine *engine);

/* One step of "results". After FLAKE_PUSHED, "output" may hold rows. */
extern FlakeProgress flake_engine_step(FlakeEngine *engine);

/* Frees the buffers, groups and files of an execution. Another can still begin. */
extern void flake_engine_release(FlakeEngine *engine);

#endif
