/*
 * Grouping, DISTINCT, windows and sorts of the engine's rows, at the engine's costs.
 *
 * PostgreSQL's paths for them are kept and priced anew. Grouping also gets a hashed path whatever
 * work_mem is, in place of those that sort.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"

#include "src/base/compat.h"
#include "src/scan/plan/cost.h"
#include "src/scan/plan/group_size.h"
#include "src/scan/plan/planning.h"

static Cost
grouping_sets_cost(const GroupingSetsPath *path, int aggregates)
{
	Cost cost = 0;
	ListCell *cell;

	foreach(cell, path->rollups)
	{
		const RollupData *rollup = lfirst_node(RollupData, cell);

		cost += flake_grouping_cost(path->subpath->rows, rollup->numGroups,
									list_length(rollup->groupClause), aggregates);
	}
	return cost;
}

static Cost
own_cost(PlannerInfo *root, const Path *path, double rows)
{
	int aggregates = list_length(root->aggtransinfos);

	switch (nodeTag(path))
	{
		case T_SortPath:
		case T_IncrementalSortPath:
			return flake_sort_cost(rows, path->pathtarget->width, Max(root->limit_tuples, 0));
		case T_AggPath:
			return flake_grouping_cost(rows, ((const AggPath *) path)->numGroups,
									   list_length(((const AggPath *) path)->groupClause),
									   aggregates);
		case T_GroupingSetsPath:
			return grouping_sets_cost((const GroupingSetsPath *) path, aggregates);
		case T_WindowAggPath:
			return flake_window_cost(rows);
		default:
			return flake_grouping_cost(rows, path->rows, list_length(path->pathkeys), 0);
	}
}

/* Prices the part of a path that belongs to its own relation. All but a projection blocks. */
static void
reprice(PlannerInfo *root, Path *path)
{
	Path *input = flake_subpath(path);

	if (input == NULL)
		return;
	if (input->parent == path->parent)
		reprice(root, input);
	if (IsA(path, ProjectionPath))
	{
		path->startup_cost = input->startup_cost;
		path->total_cost = input->total_cost +
						   path->rows * flake_expr_cost(root, (Node *) path->pathtarget->exprs);
		return;
	}
	path->startup_cost = flake_input_cost(input) + own_cost(root, path, input->rows);
	path->total_cost = path->startup_cost + flake_handover_cost(path->rows);
}

static bool
will_be_fused(const Path *path)
{
	return !flake_path_is_disabled(path) && flake_path_in_engine(path) &&
		   !(IsA(path, AggPath) && ((const AggPath *) path)->aggsplit != AGGSPLIT_SIMPLE);
}

/* add_path() relies on a list that is sorted by cost. */
static void
reprice_paths(PlannerInfo *root, RelOptInfo *rel)
{
	List *paths = rel->pathlist;
	ListCell *cell;

	rel->pathlist = NIL;
	foreach(cell, paths)
	{
		if (will_be_fused(lfirst(cell)))
			reprice(root, lfirst(cell));
		add_path(rel, lfirst(cell));
	}
}

/*
 * An index that gives the first groups early is a true rival. So is one that finds min or max,
 * unless metadata answers for all rows: it may have to pass any number of dead or unwanted ones.
 */
static void
replace_rivals(RelOptInfo *rel, Path *path, bool reads_nothing)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
	{
		const Path *rival = lfirst(cell);

		if (flake_engine_is_forced() ||
			(IsA(rival, MinMaxAggPath) ? reads_nothing : flake_path_in_engine(rival)))
			rel->pathlist = foreach_delete_current(rel->pathlist, cell);
	}
	add_path(rel, path);
}

static void
set_groups(Path *path, double groups, double rows)
{
	if (IsA(path, AggPath))
		((AggPath *) path)->numGroups = groups;
	if (IsA(path, AggPath) || IsA(path, GroupPath) || IsA(path, UpperUniquePath))
		path->rows = rows;
}

/* Also gives its estimate to the paths that PostgreSQL made. */
static Path *
make_hashed_path(PlannerInfo *root, RelOptInfo *rel, Path *input, PathTarget *target, List *keys,
				 List *targets, List *having)
{
	double groups =
		flake_estimate_groups(root, get_sortgrouplist_exprs(keys, targets), input->rows);
	double rows =
		clamp_row_est(groups * flake_having_selectivity(root, having, input->rows / groups));
	Path *path = &create_agg_path(root, rel, input, target, AGG_HASHED, AGGSPLIT_SIMPLE, keys,
								  having, NULL, groups)
					  ->path;
	ListCell *cell;

	foreach(cell, rel->pathlist)
		set_groups(lfirst(cell), groups, rows);
	path->rows = rows;
	reprice(root, path);
	return path;
}

static bool
collect_aggregates(Node *node, List **aggregates)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, collect_aggregates, aggregates);
	*aggregates = lappend(*aggregates, node);
	return false;
}

static void
add_total_path(PlannerInfo *root, RelOptInfo *grouped, Path *input, List *having)
{
	Path *path = &create_agg_path(root, grouped, input, grouped->reltarget, AGG_PLAIN,
								  AGGSPLIT_SIMPLE, NIL, having, &(AggClauseCosts){0}, 1)
					  ->path;
	Selectivity read = 1;
	List *aggregates = NIL;

	reprice(root, path);
	if (input->parent->amflags & FLAKE_REL_IS_TABLE)
	{
		collect_aggregates((Node *) list_make2(grouped->reltarget->exprs, having), &aggregates);
		read = flake_unanswered_share(root, input->parent, aggregates);
	}
	path->total_cost = input->startup_cost + (path->total_cost - input->startup_cost) * read;
	path->startup_cost = path->total_cost;
	replace_rivals(grouped, path, read == 0);
}

static void
add_group_path(PlannerInfo *root, RelOptInfo *grouped, Path *input, const GroupPathExtraData *extra)
{
	List *having = (List *) extra->havingQual;
	Path *path;

	if (root->parse->groupingSets != NIL)
		return;
	if (root->parse->groupClause == NIL)
	{
		if (root->numOrderedAggs == 0)
			add_total_path(root, grouped, input, having);
		return;
	}
	path = make_hashed_path(root, grouped, input, grouped->reltarget, flake_group_clause(root),
							extra->targetList, having);
	if ((extra->flags & GROUPING_CAN_USE_HASH) && enable_hashagg)
		replace_rivals(grouped, path, false);
}

static void
add_distinct_path(PlannerInfo *root, RelOptInfo *distinct, Path *input)
{
	const Query *query = root->parse;
	List *keys = flake_distinct_clause(root);
	Path *path;

	if (keys == NIL)
		return;
	path = make_hashed_path(root, distinct, input, input->pathtarget, keys, query->targetList, NIL);
	if (!query->hasDistinctOn && enable_hashagg && grouping_is_hashable(keys))
		replace_rivals(distinct, path, false);
}

static bool
has_engine_branch(const PlannerInfo *root)
{
	for (int index = 1; index < root->simple_rel_array_size; index++)
	{
		const RelOptInfo *branch = root->simple_rel_array[index];

		if (branch != NULL && flake_level_in_engine(branch->subroot))
			return true;
	}
	return false;
}

void
flake_add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
					  RelOptInfo *output, void *extra)
{
	Path *path = input != NULL ? flake_engine_path(input) : NULL;

	if (stage == UPPERREL_SETOP || (stage == UPPERREL_FINAL && root->parse->setOperations != NULL))
	{
		if (has_engine_branch(root))
			output->amflags |= FLAKE_REL_IN_ENGINE;
		return;
	}
	if (path == NULL || stage == UPPERREL_PARTIAL_GROUP_AGG || stage == UPPERREL_PARTIAL_DISTINCT)
		return;
	if (stage == UPPERREL_FINAL)
	{
		output->amflags |= FLAKE_REL_IN_ENGINE;
		return;
	}
	reprice_paths(root, output);
	if (stage == UPPERREL_GROUP_AGG)
		add_group_path(root, output, path, extra);
	else if (stage == UPPERREL_DISTINCT)
		add_distinct_path(root, output, path);
}
