/*
 * The plans that group rows, and what the planner needs to know of aggregate functions.
 */
#ifndef FLAKE_AGGREGATION_H
#define FLAKE_AGGREGATION_H

#include "src/catalog/manifest.h"
#include "src/scan/query.h"

/*
 * Of flake_aggregate_kind, which hashes, and of flake_clustered_aggregate_kind, whose input has the
 * rows of each group together and in one process. Its columns are the keys, the aggregates and the
 * labels.
 */
typedef struct FlakeAggregatePlan
{
	FlakePlan base;

	/*
	 * The keys are the input's first targets. Those whose operator is InvalidOid depend on the
	 * others, and are taken from a group's first row.
	 */
	List *operators;

	/*
	 * Aggrefs whose arguments and filter are Vars for the input's targets, and whose direct
	 * arguments are over the plan's own columns. Such a Var by itself takes the only value of the
	 * group that is not NULL. Only the clustered kind sorts arguments.
	 */
	List *aggregates;

	/*
	 * Each set groups the input by itself; the clustered kind has one. These have an integer list
	 * for each: its keys, the carried ones last, and its aggregates, both by their number from 0,
	 * and its values of the labels. What a set lacks is NULL in its rows.
	 */
	List *set_keys;
	List *set_aggregates;
	List *set_labels;

	/* A group's rows may be aggregated in parts and in any order. */
	bool combines;

	/* PostgreSQL's node yields sorted groups to one that may stop, and so need not finish all. */
	bool is_lazy;
} FlakeAggregatePlan;

static inline int
flake_set_count(const FlakeAggregatePlan *plan)
{
	return plan->set_keys->length;
}

/* How an aggregate's result depends on the order of its rows. */
typedef enum FlakeOrderEffect
{
	FLAKE_ORDER_IS_IMMATERIAL,
	FLAKE_ORDER_ROUNDS,
	FLAKE_ORDER_SHOWS
} FlakeOrderEffect;

extern FlakeOrderEffect flake_aggregate_order_effect(const Aggref *aggregate);

/* Can its partial states be combined, and is that better than moving its rows? */
extern bool flake_aggregate_combines(const Aggref *aggregate);

extern bool flake_aggregate_has_kernel(const Aggref *aggregate);

/* The first test for the planner, of a list of Aggrefs without GROUP BY. */
extern bool flake_metadata_may_answer(List *aggregates, const FlakePartition *partition);

#endif
