/*
 * The planner's hooks.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"

#include "src/am/table.h"
#include "src/scan/plan/leaf.h"
#include "src/scan/plan/plan.h"
#include "src/scan/rewrite/rewrite.h"

static planner_hook_type next_planner;
static get_relation_info_hook_type next_get_relation_info;
static set_rel_pathlist_hook_type next_set_rel_pathlist;

/* Counts the scans of flake tables that were planned, so that other plans need no second look. */
static uint64 tables_planned = 0;

/* The checks of a foreign key run once a row, so they keep their indexes. */
FlakeEngineMode
flake_planner_mode(void)
{
	return InNoForceRLSOperation() ? Min(flake_engine, FLAKE_ENGINE_AUTO) : flake_engine;
}

bool
flake_engine_is_forced(void)
{
	return flake_planner_mode() >= FLAKE_ENGINE_FORCE && enable_seqscan;
}

static void
describe_relation(PlannerInfo *root, Oid relation_id, bool is_parent, RelOptInfo *rel)
{
	Relation relation = table_open(relation_id, NoLock);

	if (!is_parent && flake_is_table(relation))
		flake_describe_table(root, rel, relation);
	table_close(relation, NoLock);
	if (next_get_relation_info != NULL)
		next_get_relation_info(root, relation_id, is_parent, rel);
}

/* The engine launches its own workers, and cannot run in one of Gather's. */
static void
keep_from_gather(RelOptInfo *rel)
{
	ListCell *cell;

	rel->consider_parallel = false;
	rel->partial_pathlist = NIL;
	foreach(cell, rel->pathlist)
		((Path *) lfirst(cell))->parallel_safe = false;
}

static bool
suits_engine(PlannerInfo *root, RelOptInfo *rel)
{
	if (flake_planner_mode() == FLAKE_ENGINE_OFF || (rel->amflags & FLAKE_REL_AS_HEAP) ||
		(!flake_engine_is_forced() && flake_has_lookup_path(rel)))
		return false;
	return flake_engine_can_scan(root, rel);
}

/* A cursor that is ordered by an index can serve WHERE CURRENT OF, and a sorted one cannot. */
static bool
is_cursor(const PlannerInfo *root)
{
	return root->query_level == 1 && root->tuple_fraction > 0 && root->parse->limitCount == NULL;
}

/* A forced engine leaves those paths that do what it cannot. */
static bool
engine_replaces(const PlannerInfo *root, const Path *path)
{
	if (path->pathtype == T_SeqScan)
		return flake_engine_is_forced() || !(path->parent->amflags & FLAKE_REL_IS_SMALL);
	if (!flake_engine_is_forced() || !bms_equal(PATH_REQ_OUTER(path), path->parent->lateral_relids))
		return false;
	if (IsA(path, IndexPath))
		return ((const IndexPath *) path)->indexorderbys == NIL &&
			   !(path->pathkeys != NIL && is_cursor(root));
	return IsA(path, BitmapHeapPath);
}

static void
add_scan_paths(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	ListCell *cell;

	if (next_set_rel_pathlist != NULL)
		next_set_rel_pathlist(root, rel, index, entry);
	if (!(rel->amflags & FLAKE_REL_IS_TABLE) || IS_DUMMY_REL(rel))
		return;
	tables_planned++;

	/* A small table must not cost a join with a large heap table its workers. */
	if (!(rel->amflags & FLAKE_REL_AS_HEAP))
		keep_from_gather(rel);
	if (!(rel->amflags & FLAKE_REL_IS_SMALL))
		flake_correct_fetch_costs(root, rel);
	if (!suits_engine(root, rel))
		return;
	foreach(cell, rel->pathlist)
	{
		if (engine_replaces(root, lfirst(cell)))
			rel->pathlist = foreach_delete_current(rel->pathlist, cell);
	}
	add_path(rel, flake_scan_path(root, rel));
}

static PlannedStmt *
plan_statement(Query *query, const char *text, int cursor_options, ParamListInfo parameters)
{
	uint64 before = tables_planned;
	PlannedStmt *statement;

	statement = flake_rewrite_and_plan(next_planner ? next_planner : standard_planner, query, text,
									   cursor_options, parameters);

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
	next_get_relation_info = get_relation_info_hook;
	get_relation_info_hook = describe_relation;
	next_set_rel_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_scan_paths;
}
