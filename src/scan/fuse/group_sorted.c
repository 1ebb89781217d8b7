/*
 * Grouping by sorting, for keys that cannot be hashed and aggregates that need their rows in order.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "src/scan/aggregate/expand.h"
#include "src/scan/fuse/group.h"
#include "src/scan/parallel/exchange.h"
#include "src/scan/sort/sort.h"

static Node *
shift_targets(Node *node, int *distance)
{
	Var *var;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, shift_targets, distance);
	var = (Var *) copyObject(node);
	var->varattno = (AttrNumber) (var->varattno + *distance);
	return (Node *) var;
}

static List *
all_targets(const FlakePlan *plan)
{
	List *vars = NIL;

	for (int target = 0; target < list_length(plan->targets); target++)
		vars = lappend(vars, flake_target_var(plan, target));
	return vars;
}

/* The last of the input's targets is true, except in the rows that only keep empty sets alive. */
static FlakePlan *
plan_expansion(const FlakeGroupJob *job)
{
	Node *is_real = makeBoolConst(true, false);
	FlakePlan *input = flake_plan_project(job->input, lappend(all_targets(job->input), is_real));
	List *columns = list_concat(lappend(list_copy(job->target_names), is_real), job->label_names);
	FlakeExpandPlan *plan =
		flake_plan_create(&flake_expand_kind, list_make1(input), columns, job->node->plan_node_id,
						  input->rows * list_length(job->set_keys));

	plan->key_count = list_length(job->operators);
	plan->set_keys = job->set_keys;
	plan->set_labels = job->set_labels;
	for (int column = 0; column < list_length(columns); column++)
		plan->base.targets = lappend(plan->base.targets, flake_plan_column(&plan->base, column));
	return &plan->base;
}

static FlakeGroupJob
expand_sets(const FlakeGroupJob *job)
{
	FlakePlan *expansion = plan_expansion(job);
	int is_real = list_length(job->target_names);
	FlakeGroupJob merged;
	List *keys = flake_merge_grouping_sets(job, is_real + 1, expansion, &merged);
	int distance = list_length(keys);
	ListCell *cell;

	merged.aggregates = copyObject(job->aggregates);
	foreach(cell, merged.aggregates)
	{
		Aggref *aggregate = lfirst(cell);

		if (aggregate->aggfilter == NULL)
			aggregate->aggfilter = flake_target_var(expansion, is_real);
		aggregate->aggfilter = (Expr *) shift_targets((Node *) aggregate->aggfilter, &distance);
		aggregate->args = (List *) shift_targets((Node *) aggregate->args, &distance);
	}
	merged.input = flake_plan_project(expansion, list_concat(keys, all_targets(expansion)));
	return merged;
}

/* As keys for a sort of the input. NIL if it has no ORDER BY that such a sort could serve. */
static List *
argument_order(const Aggref *aggregate)
{
	List *keys = NIL;
	ListCell *cell;

	if (!IsA(aggregate, Aggref) || aggregate->aggkind != AGGKIND_NORMAL ||
		aggregate->aggdistinct != NIL)
		return NIL;
	foreach(cell, aggregate->aggorder)
	{
		SortGroupClause *key = copyObject(lfirst_node(SortGroupClause, cell));

		key->tleSortGroupRef =
			flake_argument_target(get_sortgroupclause_tle(key, aggregate->args)) + 1;
		keys = lappend(keys, key);
	}
	return keys;
}

static bool
starts_with(const List *order, const List *prefix)
{
	return prefix != NIL && equal(list_truncate(list_copy(order), list_length(prefix)), prefix);
}

/* The first aggregate's order, or one that goes on from it. Those that it serves need no sort. */
static List *
take_common_order(List *aggregates)
{
	List *common = NIL;
	ListCell *cell;

	foreach(cell, aggregates)
	{
		List *order = argument_order(lfirst(cell));

		if (common == NIL || starts_with(order, common))
			common = order;
	}
	foreach(cell, aggregates)
	{
		if (starts_with(common, argument_order(lfirst(cell))))
			flake_forget_argument_order(lfirst(cell));
	}
	return common;
}

static FlakePlan *
cluster_input(FlakeFuser *fuser, const FlakeGroupJob *job, List *within_groups)
{
	List *keys = NIL;
	List *operators = NIL;
	List *collations = NIL;
	bool can_hash = true;
	ListCell *cell;

	foreach(cell, job->operators)
	{
		Node *name = list_nth(job->target_names, foreach_current_index(cell));
		SortGroupClause *key = makeNode(SortGroupClause);

		if (!OidIsValid(lfirst_oid(cell)))
			break;
		key->tleSortGroupRef = foreach_current_index(cell) + 1;
		key->eqop = lfirst_oid(cell);
		key->sortop = get_ordering_op_for_equality_op(key->eqop, false);
		key->hashable = flake_can_hash(key->eqop, name);
		can_hash &= key->hashable;
		keys = lappend(keys, key);
		operators = lappend_oid(operators, key->eqop);
		collations = lappend_oid(collations, exprCollation(name));
	}
	if (keys == NIL && within_groups == NIL)
		return flake_plan_exchange(job->input, NIL, NIL);
	if (keys == NIL || !can_hash)
		return flake_plan_sort(fuser, job->input, list_concat(keys, within_groups), NULL);
	return flake_plan_local_sort(flake_plan_exchange(job->input, operators, collations),
								 list_concat_copy(keys, within_groups), list_length(keys));
}

FlakePlan *
flake_plan_sorted_grouping(FlakeFuser *fuser, const FlakeGroupJob *job)
{
	FlakeGroupJob sorted = job->label_names != NIL ? expand_sets(job) : *job;

	sorted.aggregates = copyObject(sorted.aggregates);
	sorted.input = cluster_input(fuser, &sorted, take_common_order(sorted.aggregates));
	return flake_plan_clustered_grouping(&sorted);
}
