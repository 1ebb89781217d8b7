/*
 * Grouping sets. PostgreSQL has arranged them in rollups: an Agg and those chained to it each have
 * a list of columns, and each of their sets takes so many of those from the start.
 */
#include "postgres.h"

#include "catalog/pg_operator_d.h"

#include "src/scan/fuse/group.h"

static List *
rollups_of(const Agg *node)
{
	return lcons(unconstify(Agg *, node), list_copy(node->chain));
}

void
flake_grouping_set_columns(const Agg *node, List **columns, List **operators)
{
	List *rollups = rollups_of(node);
	ListCell *cell;

	foreach(cell, rollups)
	{
		const Agg *rollup = lfirst(cell);

		for (int index = 0; index < rollup->numCols; index++)
		{
			if (list_member_int(*columns, rollup->grpColIdx[index]))
				continue;
			*columns = lappend_int(*columns, rollup->grpColIdx[index]);
			*operators = lappend_oid(*operators, rollup->grpOperators[index]);
		}
	}
}

static int
grouping_value(const GroupingFunc *function, const List *set_columns)
{
	int value = 0;
	ListCell *cell;

	foreach(cell, function->cols)
		value = value << 1 | !list_member_int(set_columns, lfirst_int(cell));
	return value;
}

static void
add_set(FlakeGroupJob *job, const Agg *rollup, int length, const List *columns, List *functions)
{
	List *set_columns = NIL;
	List *keys = NIL;
	List *labels = list_make1_int(list_length(job->set_keys));
	ListCell *cell;

	for (int index = 0; index < length; index++)
		set_columns = lappend_int(set_columns, rollup->grpColIdx[index]);
	for (int key = 0; key < list_length(job->operators); key++)
	{
		if (key < list_length(columns) ? list_member_int(set_columns, list_nth_int(columns, key))
									   : length > 0)
			keys = lappend_int(keys, key);
	}
	foreach(cell, functions)
		labels = lappend_int(labels, grouping_value(lfirst(cell), set_columns));
	job->set_keys = lappend(job->set_keys, keys);
	job->set_labels = lappend(job->set_labels, labels);
}

/* The name of a set's number is GROUPING(), which no query can have. */
void
flake_add_grouping_sets(FlakeGroupJob *job, const Agg *node, const List *columns,
						List *grouping_functions)
{
	List *rollups = rollups_of(node);
	ListCell *cell;
	ListCell *set;

	job->set_keys = job->set_labels = NIL;
	job->label_names = lcons(makeNode(GroupingFunc), list_copy(grouping_functions));
	foreach(cell, rollups)
	{
		foreach(set, lfirst_node(Agg, cell)->groupingSets)
			add_set(job, lfirst(cell), list_length(lfirst(set)), columns, grouping_functions);
	}
}

static List *
add_key(FlakeGroupJob *merged, List *targets, Expr *target, Node *name, Oid equals_operator)
{
	linitial(merged->set_keys) = lappend_int(linitial(merged->set_keys), list_length(targets));
	merged->target_names = lappend(merged->target_names, name);
	merged->operators = lappend_oid(merged->operators, equals_operator);
	return lappend(targets, target);
}

List *
flake_merge_grouping_sets(const FlakeGroupJob *job, int first_label, const FlakePlan *input,
						  FlakeGroupJob *merged)
{
	List *targets = NIL;
	int key = 0;
	ListCell *cell;

	*merged = (FlakeGroupJob){.node = job->node,
							  .groups = job->groups,
							  .aggregate_names = job->aggregate_names,
							  .set_keys = list_make1(NIL),
							  .set_labels = list_make1(NIL)};
	for (; key < list_length(job->operators) && OidIsValid(list_nth_oid(job->operators, key));
		 key++)
		targets = add_key(merged, targets, flake_target_var(input, key),
						  list_nth(job->target_names, key), list_nth_oid(job->operators, key));
	foreach(cell, job->label_names)
	{
		int label = foreach_current_index(cell);

		targets = add_key(merged, targets, flake_target_var(input, first_label + label),
						  lfirst(cell), label == 0 ? Int4EqualOperator : InvalidOid);
	}
	for (; key < list_length(job->operators); key++)
		targets = add_key(merged, targets, flake_target_var(input, key),
						  list_nth(job->target_names, key), InvalidOid);
	return targets;
}
