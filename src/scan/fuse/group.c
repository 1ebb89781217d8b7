/*
 * The translation of Agg, Group and Unique. Whichever way PostgreSQL meant to group, the engine
 * hashes where it can, and sorts the groups if their order is needed.
 */
#include "postgres.h"

#include "catalog/pg_operator_d.h"
#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "src/scan/fuse/group.h"
#include "src/scan/parallel/exchange.h"

/* What a node computes. */
typedef struct Grouping
{
	const Plan *node;
	const AttrNumber *sorted_columns; /* by which it expects its input sorted, if it does */
	int sorted_count;
	bool is_sorted;
	bool is_plain; /* it has a row even without input */
	bool has_sets;

	List *columns; /* of the child, from 1 */
	List *operators;
	List *carried; /* Vars */
	List *aggregates;
	List *grouping_functions;
} Grouping;

static bool
collect_results(Node *node, Grouping *grouping)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) && !list_member_int(grouping->columns, ((Var *) node)->varattno))
		grouping->carried = list_append_unique(grouping->carried, node);
	else if (IsA(node, GroupingFunc))
		grouping->grouping_functions = list_append_unique(grouping->grouping_functions, node);
	else if (IsA(node, Aggref))
	{
		grouping->aggregates = list_append_unique(grouping->aggregates, node);
		collect_results((Node *) ((Aggref *) node)->aggdirectargs, grouping);
	}
	else
		expression_tree_walker(node, collect_results, grouping);
	return false;
}

static Grouping
with_keys(const Plan *node, int count, const AttrNumber *columns, const Oid *operators)
{
	Grouping grouping = {
		.node = node, .sorted_columns = columns, .sorted_count = count, .is_sorted = true};

	for (int index = 0; index < count; index++)
	{
		grouping.columns = lappend_int(grouping.columns, columns[index]);
		grouping.operators = lappend_oid(grouping.operators, operators[index]);
	}
	return grouping;
}

static Grouping
describe(const Plan *node)
{
	const Agg *agg = (const Agg *) node;
	const Group *group = (const Group *) node;
	const Unique *unique = (const Unique *) node;
	Grouping grouping;

	if (IsA(node, Group))
		grouping = with_keys(node, group->numCols, group->grpColIdx, group->grpOperators);
	else if (IsA(node, Unique))
		grouping = with_keys(node, unique->numCols, unique->uniqColIdx, unique->uniqOperators);
	else
	{
		grouping = with_keys(node, agg->numCols, agg->grpColIdx, agg->grpOperators);
		grouping.is_sorted = agg->aggstrategy == AGG_SORTED && agg->chain == NIL;
		grouping.is_plain = agg->aggstrategy == AGG_PLAIN;
		grouping.has_sets = agg->groupingSets != NIL;
		flake_grouping_set_columns(agg, &grouping.columns, &grouping.operators);
	}
	collect_results((Node *) list_make2(node->targetlist, node->qual), &grouping);
	return grouping;
}

/* -1 for a node that does not sort. */
static int
sort_key_count(const Plan *node)
{
	return IsA(node, Sort) || IsA(node, IncrementalSort) ? ((const Sort *) node)->numCols : -1;
}

/* The first keys of the child's order that are among "columns", renumbered as positions there. */
static List *
order_of_groups(const Plan *child, const AttrNumber *columns, int count)
{
	List *order = flake_node_order(child);
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, order)
	{
		SortGroupClause *key = copyObject(lfirst_node(SortGroupClause, cell));
		int index = 0;

		while (index < count && (Index) columns[index] != key->tleSortGroupRef)
			index++;
		if (index == count)
			break;
		key->tleSortGroupRef = index + 1;
		keys = lappend(keys, key);
	}
	return keys;
}

/*
 * The groups' order is lost if the input is sorted by something that only equals a key. Input that
 * is in order without a sort gives the first groups early. Input without any order has only
 * constant keys.
 */
FlakeGroupOrder
flake_group_order(const Plan *node, const AttrNumber *columns, int count, FlakeNeeds needs)
{
	const Plan *child = outerPlan(node);
	List *keys;

	if (!needs.order || count == 0 || !flake_node_may_be_ordered(child))
		return (FlakeGroupOrder){0};
	keys = order_of_groups(child, columns, count);
	if (list_length(keys) < count && list_length(keys) != sort_key_count(child))
		return (FlakeGroupOrder){.as_planned = true};
	return (FlakeGroupOrder){.as_planned = needs.may_stop && !IsA(child, Sort), .keys = keys};
}

static FlakeGroupOrder
order_for(const Grouping *grouping, FlakeNeeds needs)
{
	FlakeGroupOrder order = {0};

	if (grouping->is_sorted)
		order = flake_group_order(grouping->node, grouping->sorted_columns, grouping->sorted_count,
								  needs);
	order.as_planned &= !grouping->has_sets || order.keys == NIL;
	return order;
}

/* The filter would be evaluated again for each argument that it guards. */
static bool
has_volatile_guard(const Aggref *aggregate)
{
	ListCell *cell;

	foreach(cell, aggregate->args)
	{
		if (!flake_is_plain((Node *) lfirst_node(TargetEntry, cell)->expr))
			return contain_volatile_functions((Node *) aggregate->aggfilter);
	}
	return false;
}

static bool
has_unlike_keys(const Grouping *grouping)
{
	bool can_hash = true;
	bool can_sort = true;

	for (int key = 0; key < list_length(grouping->columns); key++)
	{
		Oid equals = list_nth_oid(grouping->operators, key);
		Var *var =
			flake_outer_var(grouping->node, (AttrNumber) list_nth_int(grouping->columns, key));

		can_hash &= flake_can_hash(equals, (Node *) var);
		can_sort &= OidIsValid(get_ordering_op_for_equality_op(equals, false));
	}
	return !can_hash && !can_sort;
}

const char *
flake_grouping_obstacle(const Plan *node, FlakeNeeds needs)
{
	Grouping grouping;
	ListCell *cell;

	if (IsA(node, SetOp))
		return NULL;
	if (IsA(node, Agg) && ((const Agg *) node)->aggsplit != AGGSPLIT_SIMPLE)
		return "it aggregates in two steps";
	grouping = describe(node);
	if (grouping.has_sets && order_for(&grouping, needs).as_planned)
		return "the order of its grouping sets is needed";
	if (has_unlike_keys(&grouping))
		return "some keys can only be hashed and others only sorted";
	if (grouping.columns == NIL && grouping.is_plain && grouping.carried != NIL)
		return "it returns a column that is no key";
	foreach(cell, grouping.aggregates)
	{
		if (has_volatile_guard(lfirst(cell)))
			return "an aggregate's FILTER is volatile";
	}
	return NULL;
}

static bool
sorts_arguments(const Aggref *aggregate)
{
	return aggregate->aggorder != NIL || aggregate->aggdistinct != NIL;
}

static bool
any_aggregate(const Grouping *grouping, bool (*test)(const Aggref *aggregate))
{
	ListCell *cell;

	foreach(cell, grouping->aggregates)
	{
		if (test(lfirst(cell)))
			return true;
	}
	return false;
}

static bool
shows_order(const Aggref *aggregate)
{
	return !sorts_arguments(aggregate) &&
		   flake_aggregate_order_effect(aggregate) == FLAKE_ORDER_SHOWS;
}

static bool
rounds(const Aggref *aggregate)
{
	return flake_aggregate_order_effect(aggregate) == FLAKE_ORDER_ROUNDS;
}

/* The child, or what is below a sort that only brings each group's rows together. */
static Plan *
unsorted_input(const Grouping *grouping)
{
	Plan *child = outerPlan(grouping->node);
	int count = sort_key_count(child);

	return grouping->is_sorted && count >= 0 && count <= grouping->sorted_count ? outerPlan(child)
																				: child;
}

/* A query can ask for the last digits of a sum too, by sorting its input. */
static bool
needs_input_order(const Grouping *grouping)
{
	bool takes_first_row = IsA(grouping->node, Unique) && grouping->carried != NIL;

	return flake_node_may_be_ordered(unsorted_input(grouping)) &&
		   (takes_first_row || any_aggregate(grouping, shows_order) ||
			(any_aggregate(grouping, rounds) && !any_aggregate(grouping, sorts_arguments)));
}

static Node *
replace_grouping_functions(Node *node, void *unused)
{
	if (node != NULL && IsA(node, GroupingFunc))
		return (Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), 0, false, true);
	return expression_tree_mutator(node, replace_grouping_functions, NULL);
}

/* From 16 on, keys that are constant are left out, and the one group needs a row to exist. */
static FlakeGroupJob
make_job(const Grouping *grouping)
{
	List *operators = list_copy(grouping->operators);
	List *keys = NIL;
	FlakeGroupJob job;
	ListCell *cell;

	foreach(cell, grouping->columns)
		keys = lappend(keys, flake_outer_var(grouping->node, (AttrNumber) lfirst_int(cell)));
	if (keys == NIL && !grouping->is_plain && !grouping->has_sets)
	{
		keys = list_make1(makeBoolConst(true, false));
		operators = list_make1_oid(BooleanEqualOperator);
	}
	foreach(cell, grouping->carried)
		operators = lappend_oid(operators, InvalidOid);
	job = flake_group_job(grouping->node, list_concat(keys, grouping->carried), operators,
						  grouping->aggregates, grouping->has_sets);
	if (grouping->has_sets)
		flake_add_grouping_sets(&job, (const Agg *) grouping->node, grouping->columns,
								grouping->grouping_functions);
	else if (IsA(grouping->node, Agg))
		job.groups = Max(job.groups, (double) ((const Agg *) grouping->node)->numGroups);
	return job;
}

/* Without grouping sets, GROUPING() is 0. */
static Plan *
without_grouping_functions(const Plan *node)
{
	Agg *copy = memcpy(palloc(sizeof(Agg)), castNode(Agg, unconstify(Plan *, node)), sizeof(Agg));

	copy->plan.targetlist = (List *) replace_grouping_functions((Node *) node->targetlist, NULL);
	copy->plan.qual = (List *) replace_grouping_functions((Node *) node->qual, NULL);
	return &copy->plan;
}

static bool
can_hash_all(const FlakeGroupJob *job, const Grouping *grouping)
{
	for (int key = 0; key < list_length(grouping->columns); key++)
	{
		if (!flake_can_hash(list_nth_oid(job->operators, key), list_nth(job->target_names, key)))
			return false;
	}
	return !any_aggregate(grouping, sorts_arguments);
}

static FlakePlan *
fuse_as_planned(FlakeFuser *fuser, const Grouping *grouping, FlakeGroupJob *job, FlakeNeeds needs)
{
	FlakeNeeds input_needs = {.order = true, .may_stop = needs.may_stop && !grouping->is_plain};
	FlakePlan *plan;
	ListCell *cell;

	foreach(cell, job->aggregates)
	{
		Aggref *aggregate = lfirst(cell);

		if (flake_aggregate_is_presorted(aggregate) && aggregate->aggdistinct == NIL)
			flake_forget_argument_order(aggregate);
	}
	job->input = flake_plan_in_leader(
		flake_fuse_input(fuser, outerPlan(job->node), job->target_names, input_needs));
	plan = flake_plan_clustered_grouping(job);
	plan->ordered = needs.order;
	return flake_finish_grouping(fuser, plan, job->node, NIL, needs);
}

FlakePlan *
flake_fuse_grouping(FlakeFuser *fuser, Plan *node, FlakeNeeds needs)
{
	Grouping grouping;
	FlakeGroupOrder order;
	FlakeGroupJob job;

	if (IsA(node, SetOp))
		return flake_fuse_set_op(fuser, (SetOp *) node, needs);
	grouping = describe(node);
	if (grouping.grouping_functions != NIL && !grouping.has_sets)
		grouping = describe(without_grouping_functions(node));
	order = order_for(&grouping, needs);
	job = make_job(&grouping);
	job.keeps_order = needs_input_order(&grouping);

	/* A sort of the engine's own would lose the order that the aggregates need. */
	if (order.as_planned || (job.keeps_order && (grouping.is_sorted || grouping.is_plain) &&
							 !grouping.has_sets && !can_hash_all(&job, &grouping)))
		return fuse_as_planned(fuser, &grouping, &job, needs);
	job.input = flake_fuse_input(fuser, unsorted_input(&grouping), job.target_names,
								 (FlakeNeeds){.order = job.keeps_order});
	return flake_finish_grouping(fuser, flake_plan_grouping(fuser, &job), job.node, order.keys,
								 needs);
}
