/*
 * Hash aggregation: the sink of one pipeline, and the source of the next, whose columns are the
 * keys and then the aggregates.
 */
#ifndef FLAKE_AGGREGATION_H
#define FLAKE_AGGREGATION_H

#include "src/catalog/manifest.h"
#include "src/scan/aggregate/groups.h"
#include "src/scan/operator/pipeline.h"

typedef struct FlakeAggregation
{
	FlakeOperator sink;
	FlakeSource source;
	FlakeGroups *groups;
	List *row_wise; /* for EXPLAIN: the aggregates that have no kernel, as strings */

	List *keys; /* of FlakeExpr */
	List *accumulators;
	struct FlakeAggregateResult *results;
	FlakeProfile *profile;
	FlakeRows finished; /* the source's block */
	MemoryContext scratch;
} FlakeAggregation;

/* "key_operators" are the keys' equality operators, which can hash. */
extern FlakeAggregation *flake_aggregation_create(FlakeProgram *program, List *keys,
												  List *key_operators, List *aggrefs,
												  FlakeProfile *profile);

extern bool flake_aggregate_has_kernel(Oid function);

/* Can the aggregates take in all of a partition's visible rows from its metadata? */
extern bool flake_aggregation_can_summarize(const FlakeAggregation *aggregation,
											const FlakePartition *partition);
extern void flake_aggregation_summarize(FlakeAggregation *aggregation,
										const FlakePartition *partition);

/*
 * Of partitions that have hidden rows, that holds only for some. This takes the others out of the
 * list, and returns them to be scanned.
 */
extern List *flake_aggregation_take_unproven(const FlakeAggregation *aggregation, Relation relation,
											 List **partitions);

/* The first test for the planner, of a list of Aggrefs without GROUP BY. */
extern bool flake_metadata_may_answer(List *aggregates, const FlakePartition *partition);

#endif
