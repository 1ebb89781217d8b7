/*
 * DISTINCT aggregates as two groupings. The first has a set for each list of distinct arguments,
 * with those as further keys, and one that computes the other aggregates. The second aggregates the
 * distinct values, and picks up the other results.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "src/scan/fuse/group.h"

/* The first grouping. After the job's own labels it has one for each variant, true in its sets. */
typedef struct Deduplication
{
	FlakeGroupJob job;
	List *variants; /* integer lists of the targets that are distinct together */
	List *set_aggregates;
} Deduplication;

/* A FILTER is one of them, so that the second grouping can apply it. */
static List *
variant_of(const Aggref *aggregate)
{
	List *targets = NIL;
	ListCell *cell;

	foreach(cell, aggregate->args)
		targets = list_append_unique_int(targets, flake_argument_target(lfirst(cell)));
	if (aggregate->aggfilter != NULL)
		targets = list_append_unique_int(targets, ((Var *) aggregate->aggfilter)->varattno - 1);
	return targets;
}

static int
variant_number(const Deduplication *first, const Aggref *aggregate)
{
	List *variant = variant_of(aggregate);
	int number = 0;

	while (!equal(list_nth(first->variants, number), variant))
		number++;
	return number;
}

/* "variant" is -1 for the set that computes the other aggregates. */
static void
add_set(Deduplication *first, const FlakeGroupJob *job, int set, int variant)
{
	List *keys = list_nth(job->set_keys, set);
	List *labels = list_copy(list_nth(job->set_labels, set));
	List *aggregates = NIL;

	for (int other = 0; other < list_length(first->variants); other++)
		labels = lappend_int(labels, other == variant);
	for (int index = 0; variant < 0 && index < list_length(first->job.aggregates); index++)
		aggregates = lappend_int(aggregates, index);
	if (variant >= 0)
		keys = list_concat_copy(list_nth(first->variants, variant), keys);
	first->job.set_keys = lappend(first->job.set_keys, keys);
	first->job.set_labels = lappend(first->job.set_labels, labels);
	first->set_aggregates = lappend(first->set_aggregates, aggregates);
}

static Deduplication
describe_first(const FlakeGroupJob *job)
{
	Deduplication first = {.job = *job};
	ListCell *cell;

	first.job.operators = list_concat_copy(job->operators, job->distinct_operators);
	first.job.label_names = list_copy(job->label_names);
	first.job.aggregates = first.job.aggregate_names = NIL;
	first.job.set_keys = first.job.set_labels = NIL;
	first.job.groups = Max(job->groups, job->input->rows / 2);
	foreach(cell, job->aggregates)
	{
		Aggref *aggregate = lfirst(cell);

		if (aggregate->aggdistinct != NIL)
			first.variants = list_append_unique(first.variants, variant_of(aggregate));
		else
		{
			first.job.aggregates = lappend(first.job.aggregates, aggregate);
			first.job.aggregate_names =
				lappend(first.job.aggregate_names,
						list_nth(job->aggregate_names, foreach_current_index(cell)));
		}
	}
	foreach(cell, first.variants)
		first.job.label_names = lappend(first.job.label_names, makeBoolConst(true, false));
	for (int set = 0; set < list_length(job->set_keys); set++)
	{
		/* Only this one gives the second grouping a row if there is no input. */
		if (first.job.aggregates != NIL ||
			(list_nth(job->set_keys, set) == NIL && job->label_names != NIL))
			add_set(&first, job, set, -1);
		for (int variant = 0; variant < list_length(first.variants); variant++)
			add_set(&first, job, set, variant);
	}
	return first;
}

/* The second grouping's aggregates refer to the list that this returns a Var for. */
static Expr *
add_target(List **targets, Expr *expr)
{
	*targets = lappend(*targets, expr);
	return (Expr *) makeVar(OUTER_VAR, (AttrNumber) list_length(*targets), exprType((Node *) expr),
							exprTypmod((Node *) expr), exprCollation((Node *) expr), 0);
}

/* "in_variant" is true for the rows that have its values, or NULL if all have. */
static Aggref *
over_distinct_values(Aggref *original, Expr *in_variant, List **targets)
{
	Aggref *aggregate = copyObject(original);
	Expr *filter = original->aggfilter;
	ListCell *cell;

	foreach(cell, aggregate->args)
		lfirst_node(TargetEntry, cell)->expr =
			add_target(targets, lfirst_node(TargetEntry, cell)->expr);
	if (in_variant != NULL)
		filter = filter != NULL ? make_andclause(list_make2(in_variant, filter)) : in_variant;
	aggregate->aggfilter = filter != NULL ? add_target(targets, filter) : NULL;

	/* PostgreSQL finds the distinct values by sorting them, and that order may show. */
	aggregate->aggorder = flake_aggregate_order_effect(aggregate) != FLAKE_ORDER_IS_IMMATERIAL
							  ? aggregate->aggdistinct
							  : NIL;
	aggregate->aggdistinct = NIL;
	return aggregate;
}

FlakePlan *
flake_plan_distinct_aggregates(FlakeFuser *fuser, const FlakeGroupJob *job)
{
	Deduplication first = describe_first(job);
	FlakeAggregatePlan *plan = flake_plan_aggregate(&flake_aggregate_kind, &first.job);
	int next_result = list_length(plan->operators);
	int first_label = next_result + list_length(plan->aggregates);
	int first_variant = first_label + list_length(job->label_names);
	FlakeGroupJob second;
	List *targets = flake_merge_grouping_sets(job, first_label, &plan->base, &second);
	ListCell *cell;

	plan->set_aggregates = first.set_aggregates;
	foreach(cell, job->aggregates)
	{
		Aggref *aggregate = lfirst(cell);
		Expr *in_variant = NULL;
		Expr *result;

		if (aggregate->aggdistinct == NIL)
			result = add_target(&targets, flake_target_var(&plan->base, next_result++));
		else
		{
			if (list_length(plan->set_keys) > 1)
				in_variant = flake_target_var(&plan->base,
											  first_variant + variant_number(&first, aggregate));
			result = (Expr *) over_distinct_values(aggregate, in_variant, &targets);
		}
		second.aggregates = lappend(second.aggregates, result);
	}
	second.input = flake_plan_project(&plan->base, targets);
	return flake_plan_grouping(fuser, &second);
}
