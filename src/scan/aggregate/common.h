/*
 * What the two kinds of aggregate stage share.
 */
#ifndef FLAKE_AGGREGATE_COMMON_H
#define FLAKE_AGGREGATE_COMMON_H

#include "src/scan/aggregate/aggregation.h"

#define FLAKE_AGGREGATE_MEMBERS                                                                    \
	.trace = flake_aggregate_trace,                                                                \
	.expression_members = {offsetof(FlakeAggregatePlan, aggregates)},                              \
	.node_members = {                                                                              \
		offsetof(FlakeAggregatePlan, operators), offsetof(FlakeAggregatePlan, set_keys),           \
		offsetof(FlakeAggregatePlan, set_aggregates), offsetof(FlakeAggregatePlan, set_labels)}

/* The executor checks privileges even for a node that it does not run. */
extern void flake_aggregate_check_privileges(const FlakeAggregatePlan *plan);

/*
 * An aggregate is finished only when it is loaded, and so not for the groups that HAVING or a Top-N
 * drops. This finishes those that could fail for all "count" groups of the block, as heap does.
 */
extern void flake_finish_fallible_aggregates(FlakeStage *stage, int count);

/* A key that all sets have. */
extern int flake_aggregate_trace(const FlakePlan *plan, int column, int input);

/* Starts the operator, and shows its keys and aggregates. */
extern void flake_aggregate_explain(FlakeExplain *explain, FlakeStage *stage, const char *name);

#endif
