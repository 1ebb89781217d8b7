/*
 * A grouping job, and the choice of the plans that do it.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_operator_d.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "src/scan/expr/equality.h"
#include "src/scan/expr/function.h"
#include "src/scan/fuse/group.h"
#include "src/scan/sort/sort.h"

static Expr *
var_for(const Node *expr, int target)
{
	return (Expr *) makeVar(OUTER_VAR, (AttrNumber) (target + 1), exprType(expr), exprTypmod(expr),
							exprCollation(expr), 0);
}

Expr *
flake_target_var(const FlakePlan *plan, int target)
{
	return var_for(list_nth(plan->targets, target), target);
}

int
flake_argument_target(const TargetEntry *argument)
{
	return castNode(Var, argument->expr)->varattno - 1;
}

bool
flake_can_hash(Oid equals_operator, Node *key)
{
	return flake_equality_of(get_opcode(equals_operator), exprCollation(key)) !=
			   FLAKE_EQUALITY_OTHER ||
		   op_hashjoinable(equals_operator, exprType(key));
}

void
flake_forget_argument_order(Aggref *aggregate)
{
	aggregate->aggorder = aggregate->aggdistinct = NIL;
	aggregate->args = list_truncate(aggregate->args, count_nonjunk_tlist_entries(aggregate->args));
}

/* An equal target from "first" on serves again. With an operator, it is one for DISTINCT. */
static Expr *
add_target(FlakeGroupJob *job, Expr *expr, int first, Oid distinct_operator)
{
	int key_count = list_length(job->operators);
	bool may_share = !flake_may_be_volatile((Node *) expr);

	for (int target = first; may_share && target < list_length(job->target_names); target++)
	{
		if (equal(list_nth(job->target_names, target), expr) &&
			(!OidIsValid(distinct_operator) ||
			 list_nth_oid(job->distinct_operators, target - key_count) == distinct_operator))
			return var_for((Node *) expr, target);
	}
	job->target_names = lappend(job->target_names, expr);
	if (OidIsValid(distinct_operator))
		job->distinct_operators = lappend_oid(job->distinct_operators, distinct_operator);
	return var_for((Node *) expr, list_length(job->target_names) - 1);
}

/* An argument is not evaluated for the rows that FILTER excludes. */
static Expr *
guard_argument(Expr *argument, Expr *filter)
{
	CaseExpr *choice;
	CaseWhen *arm;

	if (filter == NULL || flake_is_plain((Node *) argument))
		return argument;
	arm = makeNode(CaseWhen);
	arm->expr = filter;
	arm->result = argument;
	arm->location = -1;
	choice = makeNode(CaseExpr);
	choice->casetype = exprType((Node *) argument);
	choice->casecollid = exprCollation((Node *) argument);
	choice->args = list_make1(arm);
	choice->defresult =
		(Expr *) makeNullConst(choice->casetype, exprTypmod((Node *) argument), choice->casecollid);
	choice->location = -1;
	return (Expr *) choice;
}

static void
bind_aggregate(FlakeGroupJob *job, Aggref *aggregate, int first)
{
	bool is_distinct = aggregate->aggdistinct != NIL;
	Expr *filter = aggregate->aggfilter;
	ListCell *cell;

	if (filter != NULL)
		aggregate->aggfilter =
			add_target(job, filter, first, is_distinct ? BooleanEqualOperator : InvalidOid);
	foreach(cell, aggregate->args)
	{
		TargetEntry *entry = lfirst(cell);
		Oid equals =
			is_distinct
				? get_sortgroupref_clause(entry->ressortgroupref, aggregate->aggdistinct)->eqop
				: InvalidOid;

		entry->expr = add_target(job, guard_argument(entry->expr, filter), first, equals);
	}
}

/* An argument cannot share the target of a key that some set replaces by NULL. */
FlakeGroupJob
flake_group_job(const Plan *node, List *keys, List *operators, List *aggregates, bool has_sets)
{
	FlakeGroupJob job = {.node = node,
						 .groups = node->plan_rows,
						 .target_names = list_copy(keys),
						 .operators = operators,
						 .aggregates = copyObject(aggregates),
						 .aggregate_names = aggregates,
						 .set_labels = list_make1(NIL)};
	List *all_keys = NIL;
	ListCell *cell;

	for (int key = 0; key < list_length(keys); key++)
		all_keys = lappend_int(all_keys, key);
	job.set_keys = list_make1(all_keys);
	foreach(cell, job.aggregates)
	{
		if (lfirst_node(Aggref, cell)->aggdistinct != NIL)
			bind_aggregate(&job, lfirst(cell), list_length(keys));
	}
	foreach(cell, job.aggregates)
	{
		if (lfirst_node(Aggref, cell)->aggdistinct == NIL)
			bind_aggregate(&job, lfirst(cell), has_sets ? list_length(keys) : 0);
	}
	return job;
}

FlakeAggregatePlan *
flake_plan_aggregate(const FlakePlanKind *kind, const FlakeGroupJob *job)
{
	List *columns = list_truncate(list_copy(job->target_names), list_length(job->operators));
	FlakeAggregatePlan *plan;
	List *all_aggregates = NIL;
	ListCell *cell;

	columns = list_concat(list_concat(columns, job->aggregate_names), job->label_names);
	plan = flake_plan_create(kind, list_make1(job->input), columns, job->node->plan_node_id,
							 job->groups);
	plan->operators = job->operators;
	plan->aggregates = copyObject(job->aggregates);
	plan->set_keys = job->set_keys;
	plan->set_labels = job->set_labels;
	plan->combines = !job->keeps_order;
	foreach(cell, plan->aggregates)
	{
		Aggref *aggregate = lfirst(cell);

		all_aggregates = lappend_int(all_aggregates, foreach_current_index(cell));
		if (!IsA(aggregate, Aggref))
			continue;
		aggregate->aggdirectargs = (List *) flake_bind((Node *) aggregate->aggdirectargs, columns);
		plan->combines &= flake_aggregate_combines(aggregate);
	}
	foreach(cell, plan->set_keys)
		plan->set_aggregates = lappend(plan->set_aggregates, all_aggregates);
	for (int column = 0; column < list_length(columns); column++)
		plan->base.targets = lappend(plan->base.targets, flake_plan_column(&plan->base, column));
	return plan;
}

FlakePlan *
flake_plan_clustered_grouping(const FlakeGroupJob *job)
{
	return &flake_plan_aggregate(&flake_clustered_aggregate_kind, job)->base;
}

static bool
can_hash_keys(const FlakeGroupJob *job)
{
	List *operators = list_concat_copy(job->operators, job->distinct_operators);
	ListCell *cell;

	foreach(cell, operators)
	{
		if (OidIsValid(lfirst_oid(cell)) &&
			!flake_can_hash(lfirst_oid(cell),
							list_nth(job->target_names, foreach_current_index(cell))))
			return false;
	}
	return true;
}

static bool
needs_sorting(const FlakeGroupJob *job)
{
	ListCell *cell;

	foreach(cell, job->aggregates)
	{
		const Aggref *aggregate = lfirst(cell);

		if (IsA(aggregate, Aggref) && aggregate->aggdistinct == NIL &&
			(aggregate->aggorder != NIL || aggregate->aggkind != AGGKIND_NORMAL))
			return true;
	}
	return !can_hash_keys(job);
}

FlakePlan *
flake_plan_grouping(FlakeFuser *fuser, const FlakeGroupJob *job)
{
	if (needs_sorting(job))
		return flake_plan_sorted_grouping(fuser, job);
	if (job->distinct_operators != NIL)
		return flake_plan_distinct_aggregates(fuser, job);
	return &flake_plan_aggregate(&flake_aggregate_kind, job)->base;
}

static Node *
refer_to_targets(Node *node, void *unused)
{
	Var *var;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, refer_to_targets, NULL);
	var = (Var *) copyObject(node);
	var->varno = OUTER_VAR;
	return (Node *) var;
}

/* The target list comes last, since it may be volatile or fail for rows that are not fetched. */
FlakePlan *
flake_finish_grouping(FlakeFuser *fuser, FlakePlan *groups, const Plan *node, List *sort_keys,
					  FlakeNeeds needs)
{
	List *columns = groups->targets;
	List *results;

	flake_bind_results(groups, node);
	groups->rows = node->plan_rows;
	if (sort_keys == NIL)
		return groups;
	if (groups->kind == &flake_aggregate_kind || groups->kind == &flake_clustered_aggregate_kind)
		((FlakeAggregatePlan *) groups)->is_lazy = needs.may_stop || needs.limit != NULL;
	results = (List *) refer_to_targets((Node *) groups->targets, NULL);
	groups->targets = columns;
	return flake_plan_project(flake_plan_sort(fuser, groups, sort_keys, needs.limit), results);
}
