/*
 * Walking PostgreSQL's finished plans.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "src/scan/fuse/tree.h"
#include "src/scan/plan/leaf.h"

static List *
listed_children(const Plan *node)
{
	switch (nodeTag(node))
	{
		case T_Append:
			return ((const Append *) node)->appendplans;
		case T_MergeAppend:
			return ((const MergeAppend *) node)->mergeplans;
		case T_CustomScan:
			return ((const CustomScan *) node)->custom_plans;
		default:
			return NIL;
	}
}

List *
flake_child_links(Plan *node)
{
	List *links = NIL;
	ListCell *cell;

	if (flake_is_node(node))
		return NIL;
	if (outerPlan(node) != NULL)
		links = lappend(links, &outerPlan(node));
	if (innerPlan(node) != NULL)
		links = lappend(links, &innerPlan(node));
	if (IsA(node, SubqueryScan))
		links = lappend(links, &((SubqueryScan *) node)->subplan);
	foreach(cell, listed_children(node))
		links = lappend(links, &lfirst(cell));
	return links;
}

static List *
add_nodes(List *nodes, Plan *node)
{
	ListCell *cell;

	check_stack_depth();
	nodes = lappend(nodes, node);
	foreach(cell, flake_child_links(node))
		nodes = add_nodes(nodes, *(Plan **) lfirst(cell));
	return nodes;
}

List *
flake_list_nodes(List *trees)
{
	List *nodes = NIL;
	ListCell *cell;

	foreach(cell, trees)
	{
		if (lfirst(cell) != NULL)
			nodes = add_nodes(nodes, lfirst(cell));
	}
	return nodes;
}

Plan **
flake_index_nodes(List *trees)
{
	List *nodes = flake_list_nodes(trees);
	int highest = 0;
	Plan **index;
	ListCell *cell;

	foreach(cell, nodes)
		highest = Max(highest, ((Plan *) lfirst(cell))->plan_node_id);
	index = palloc0(sizeof(Plan *) * (highest + 1));
	foreach(cell, nodes)
	{
		Plan *node = lfirst(cell);

		if (index[node->plan_node_id] == NULL)
			index[node->plan_node_id] = node;
	}
	return index;
}

List *
flake_passing_targets(const Plan *child)
{
	List *targets = NIL;
	ListCell *cell;

	foreach(cell, child->targetlist)
	{
		TargetEntry *entry = flatCopyTargetEntry(lfirst(cell));

		entry->expr = (Expr *) makeVarFromTargetEntry(OUTER_VAR, lfirst(cell));
		targets = lappend(targets, entry);
	}
	return targets;
}

/* Parameters are steady if an uncorrelated subquery sets them, which it does only once. */
bool
flake_may_change(const PlannedStmt *statement, const Plan *node)
{
	List *subplans = statement->subplans;
	Bitmapset *changing = bms_copy(node->extParam);
	List *trees = list_make1(statement->planTree);
	ListCell *cell;
	ListCell *init;

	if (bms_is_empty(changing))
		return false;
	foreach(cell, subplans)
		if (lfirst(cell) != NULL)
			trees = lappend(trees, lfirst(cell));
	foreach(cell, flake_list_nodes(trees))
		foreach(init, ((Plan *) lfirst(cell))->initPlan)
		{
			SubPlan *setter = lfirst(init);
			Plan *subplan = list_nth(subplans, setter->plan_id - 1);
			ListCell *param;

			if (subplan == NULL || !bms_is_empty(subplan->extParam))
				continue;
			foreach(param, setter->setParam)
				changing = bms_del_member(changing, lfirst_int(param));
		}
	return !bms_is_empty(changing);
}
