/*
 * Planning a grouping, whichever of PostgreSQL's nodes asked for it.
 */
#ifndef FLAKE_FUSE_GROUP_H
#define FLAKE_FUSE_GROUP_H

#include "src/scan/aggregate/aggregation.h"
#include "src/scan/fuse/fuse.h"

/* Names are expressions in the context of "node". They become the columns of the result. */
typedef struct FlakeGroupJob
{
	const Plan *node;
	double groups; /* an estimate */

	FlakePlan *input;
	List *target_names;		  /* the keys, the arguments of DISTINCT aggregates, then the rest */
	List *operators;		  /* of the keys; InvalidOid for the carried ones, which come last */
	List *distinct_operators; /* of those arguments */
	bool keeps_order;		  /* the input is ordered, and aggregates must see that order */

	List *aggregates; /* as in FlakeAggregatePlan, but the direct arguments are names */
	List *aggregate_names;

	/* Each grouping set's keys and labels. If there are labels, the first is the set's number. */
	List *set_keys;
	List *set_labels;
	List *label_names;
} FlakeGroupJob;

/* Starts a job with one set of all the keys. Its "target_names" are what its input must compute. */
extern FlakeGroupJob flake_group_job(const Plan *node, List *keys, List *operators,
									 List *aggregates, bool has_sets);

/* The targets of these results are all their columns. */
extern FlakePlan *flake_plan_grouping(FlakeFuser *fuser, const FlakeGroupJob *job);

/* For a job of one set whose input has each group's rows together. It keeps their order. */
extern FlakePlan *flake_plan_clustered_grouping(const FlakeGroupJob *job);

/* For flake_plan_grouping(). */
extern FlakePlan *flake_plan_distinct_aggregates(FlakeFuser *fuser, const FlakeGroupJob *job);
extern FlakePlan *flake_plan_sorted_grouping(FlakeFuser *fuser, const FlakeGroupJob *job);

/* One plan of an aggregate kind, in which every set has all the aggregates. */
extern FlakeAggregatePlan *flake_plan_aggregate(const FlakePlanKind *kind,
												const FlakeGroupJob *job);

/*
 * Starts a job of one set on "input", whose targets are the keys of "job" and, from "first_label"
 * on, its labels. The labels become keys. Returns the expressions for the new job's first targets.
 */
extern List *flake_merge_grouping_sets(const FlakeGroupJob *job, int first_label,
									   const FlakePlan *input, FlakeGroupJob *merged);

extern bool flake_can_hash(Oid equals_operator, Node *key);

/* The Var for a target of a plan, from 0. */
extern Expr *flake_target_var(const FlakePlan *plan, int target);

/* The target, from 0, for an argument of one of a job's aggregates. */
extern int flake_argument_target(const TargetEntry *argument);

/* Drops DISTINCT and ORDER BY from one of a job's aggregates, and the arguments only they used. */
extern void flake_forget_argument_order(Aggref *aggregate);

/* How a node that relies on sorted input, as Group does, is run. */
typedef struct FlakeGroupOrder
{
	bool as_planned; /* on that sorted input */
	List *keys;		 /* or else by hashing, and then sorted by these, if any */
} FlakeGroupOrder;

extern FlakeGroupOrder flake_group_order(const Plan *node, const AttrNumber *columns, int count,
										 FlakeNeeds needs);

/* Applies the node's qual, the sort and its target list to a result of flake_plan_grouping(). */
extern FlakePlan *flake_finish_grouping(FlakeFuser *fuser, FlakePlan *groups, const Plan *node,
										List *sort_keys, FlakeNeeds needs);

extern FlakePlan *flake_fuse_set_op(FlakeFuser *fuser, SetOp *node, FlakeNeeds needs);

/* The sets of an Agg that has any. They use the child's columns in "columns", from 1. */
extern void flake_grouping_set_columns(const Agg *node, List **columns, List **operators);
extern void flake_add_grouping_sets(FlakeGroupJob *job, const Agg *node, const List *columns,
									List *grouping_functions);

#endif
