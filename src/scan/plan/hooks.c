/*
 * The planner's hooks.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"

#include "src/am/table.h"
#include "src/base/settings.h"
#include "src/scan/plan/plan.h"

static planner_hook_type next_planner;
static set_rel_pathlist_hook_type next_set_rel_pathlist;
static create_upper_paths_hook_type next_create_upper_paths;

/* Counts the scans of flake tables that were planned, so that other plans need no second look. */
static uint64 tables_planned = 0;

bool
flake_rte_is_table(const RangeTblEntry *entry)
{
	Relation relation;
	bool is_flake;

	if (entry->rtekind != RTE_RELATION || entry->inh ||
		(entry->relkind != RELKIND_RELATION && entry->relkind != RELKIND_MATVIEW))
		return false;
	relation = table_open(entry->relid, NoLock);
	is_flake = flake_is_table(relation);
	table_close(relation, NoLock);
	return is_flake;
}

void
flake_offer_path(RelOptInfo *rel, CustomPath *path)
{
	if (flake_engine >= FLAKE_ENGINE_FORCE)
		rel->pathlist = NIL;
	add_path(rel, &path->path);
}

/* Gather's workers cannot see this transaction's unpublished rows. */
static void
keep_from_gather(RelOptInfo *rel)
{
	ListCell *cell;

	rel->consider_parallel = false;
	rel->partial_pathlist = NIL;
	foreach(cell, rel->pathlist)
		((Path *) lfirst(cell))->parallel_safe = false;
}

static void
add_scan_paths(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	CustomPath *path;

	if (next_set_rel_pathlist != NULL)
		next_set_rel_pathlist(root, rel, index, entry);
	if (IS_DUMMY_REL(rel) || !flake_rte_is_table(entry))
		return;
	tables_planned++;
	keep_from_gather(rel);
	if (flake_engine != FLAKE_ENGINE_OFF &&
		(path = flake_scan_path(root, rel, rel->reltarget)) != NULL)
		flake_offer_path(rel, path);
}

static void
add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
				void *extra)
{
	if (next_create_upper_paths != NULL)
		next_create_upper_paths(root, stage, input, output, extra);
	if (stage == UPPERREL_GROUP_AGG && flake_engine != FLAKE_ENGINE_OFF && IS_SIMPLE_REL(input) &&
		!IS_DUMMY_REL(input) && flake_rte_is_table(planner_rt_fetch(input->relid, root)))
		flake_add_group_path(root, input, output, extra);
}

static PlannedStmt *
plan_statement(Query *query, const char *text, int cursor_options, ParamListInfo parameters)
{
	uint64 before = tables_planned;
	PlannedStmt *statement =
		(next_planner ? next_planner : standard_planner)(query, text, cursor_options, parameters);

	if (tables_planned != before)
		flake_finish_plan(statement);
	return statement;
}

void
flake_planner_init(void)
{
	RegisterCustomScanMethods(&flake_scan_methods);
	next_planner = planner_hook;
	planner_hook = plan_statement;
	next_set_rel_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_scan_paths;
	next_create_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = add_upper_paths;
}
