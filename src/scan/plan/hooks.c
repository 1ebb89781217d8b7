/*
 * The planner's hooks.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_class_d.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/geqo.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planmain.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "utils/guc.h"

#include "src/am/handler.h"
#include "src/am/past/as_of.h"
#include "src/am/table.h"
#include "src/scan/plan/cost.h"
#include "src/scan/plan/leaf.h"
#include "src/scan/plan/past.h"
#include "src/scan/plan/planning.h"
#include "src/scan/plan/selectivity.h"
#include "src/scan/plan/statistics.h"
#include "src/scan/rewrite/rewrite.h"
#include "src/scan/shards/shards.h"

/* The default of join_collapse_limit and from_collapse_limit, and what flake's search can afford.
 */
#define DEFAULT_COLLAPSE_LIMIT 8
#define WIDE_COLLAPSE_LIMIT 32

static planner_hook_type next_planner;
static get_relation_info_hook_type next_get_relation_info;
static set_rel_pathlist_hook_type next_set_rel_pathlist;
static set_join_pathlist_hook_type next_set_join_pathlist;
static join_search_hook_type next_join_search;
static create_upper_paths_hook_type next_create_upper_paths;
static ExecutorStart_hook_type next_executor_start;

FlakePlanning flake_planning;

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

/* The limits are read after a query's tables are described. Other values are the user's choice. */
static void
widen_join_search(void)
{
	if (join_collapse_limit == DEFAULT_COLLAPSE_LIMIT)
		join_collapse_limit = WIDE_COLLAPSE_LIMIT;
	if (from_collapse_limit == DEFAULT_COLLAPSE_LIMIT)
		from_collapse_limit = WIDE_COLLAPSE_LIMIT;
}

/* RETURNING has no target of its own for what a row mark has already. */
static bool
returns_whole_row(const Query *query, Index entry)
{
	Bitmapset *attributes = NULL;

	pull_varattnos((Node *) query->returningList, entry, &attributes);
	return bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, attributes);
}

/*
 * UPDATE, DELETE and MERGE carry each row of a subquery along as a whole, to join it again if the
 * target's row has changed. A flake row never has, and a whole row would stop fusing.
 */
static void
drop_row_copies(PlannerInfo *root)
{
	ListCell *mark_cell;
	ListCell *cell;

	foreach(mark_cell, root->rowMarks)
	{
		const PlanRowMark *mark = lfirst(mark_cell);
		const char *name = psprintf("wholerow%u", mark->rowmarkId);

		if (mark->markType != ROW_MARK_COPY || returns_whole_row(root->parse, mark->rti))
			continue;
		foreach(cell, root->processed_tlist)
		{
			TargetEntry *target = lfirst(cell);

			if (target->resjunk && target->resname != NULL && strcmp(target->resname, name) == 0)
				target->expr = (Expr *) makeBoolConst(false, true);
		}
	}
}

static pg_noinline void
describe_opened_relation(PlannerInfo *root, Oid relation_id, bool is_parent, RelOptInfo *rel)
{
	Relation relation = table_open(relation_id, NoLock);

	if (!flake_planning.will_finish)
		flake_note_planned_point(&root->glob->invalItems);
	flake_describe_past(root, rel, relation, is_parent);
	if (!is_parent && flake_is_table(relation))
	{
		flake_planning.has_table = true;
		flake_describe_table(root, rel, relation);
		flake_planning.may_fuse |= flake_planning.will_finish &&
								   flake_planner_mode() != FLAKE_ENGINE_OFF &&
								   !(rel->amflags & FLAKE_REL_AS_HEAP);
		if (flake_planning.may_fuse && !root->hasLateralRTEs)
			widen_join_search();
		if (flake_planning.may_fuse && (int) rel->relid == root->parse->resultRelation)
			drop_row_copies(root);
	}
	table_close(relation, NoLock);
}

/* PostgreSQL has just opened it. */
static void
describe_relation(PlannerInfo *root, Oid relation_id, bool is_parent, RelOptInfo *rel)
{
	const RangeTblEntry *entry = planner_rt_fetch(rel->relid, root);

	if (flake_has_opened_table || is_parent || entry->relkind != RELKIND_RELATION ||
		entry->tablesample != NULL)
		describe_opened_relation(root, relation_id, is_parent, rel);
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
forced_engine_replaces(const PlannerInfo *root, const Path *path)
{
	if (!bms_equal(PATH_REQ_OUTER(path), path->parent->lateral_relids) &&
		!flake_joins_can_fuse(root))
		return false;
	if (IsA(path, IndexPath))
		return ((const IndexPath *) path)->indexorderbys == NIL &&
			   !(path->pathkeys != NIL && is_cursor(root));
	return IsA(path, BitmapHeapPath);
}

/* PostgreSQL would weigh an index's order against its own sort, and not the engine's. */
static bool
engine_replaces(const PlannerInfo *root, const Path *path, const Path *scan)
{
	if (path->pathtype == T_SeqScan || path->pathtype == T_SampleScan)
		return true;
	if (flake_engine_is_forced())
		return forced_engine_replaces(root, path);
	return enable_seqscan && path->param_info == NULL && !path->parent->consider_startup &&
		   path->total_cost >
			   scan->total_cost + flake_sort_cost(scan->rows, scan->pathtarget->width, 0);
}

static void
add_table_paths(PlannerInfo *root, RelOptInfo *rel)
{
	Path *scan;
	ListCell *cell;

	/* A small table must not cost a join with a large heap table its workers. */
	if (!(rel->amflags & FLAKE_REL_AS_HEAP))
		keep_from_gather(rel);
	if (!(rel->amflags & FLAKE_REL_IS_SMALL))
		flake_correct_fetch_costs(root, rel);
	if (!suits_engine(root, rel))
		return;

	/* Only the order of joins rests on the rows enough to pay for a sample. */
	if (root->parent_root != NULL || bms_membership(root->all_baserels) == BMS_MULTIPLE)
		flake_check_rows(root, rel);
	scan = flake_scan_path(root, rel);
	foreach(cell, rel->pathlist)
	{
		Path *path = lfirst(cell);

		path->rows = Min(path->rows, rel->rows);
		if (engine_replaces(root, path, scan))
			rel->pathlist = foreach_delete_current(rel->pathlist, cell);
	}
	add_path(rel, scan);
}

static void
add_scan_paths(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	const Path *path;

	if (next_set_rel_pathlist != NULL)
		next_set_rel_pathlist(root, rel, index, entry);
	if (!flake_planning.has_table || IS_DUMMY_REL(rel))
		return;
	if (rel->amflags & FLAKE_REL_IS_TABLE)
		add_table_paths(root, rel);
	else if (entry->rtekind == RTE_FUNCTION)
		flake_describe_function(rel, entry);
	else if (flake_level_in_engine(flake_subroot(root, rel)))
		flake_describe_derived(root, rel, entry);
	else if (entry->inh && (path = flake_engine_path(rel)) != NULL)
		rel->rows = path->rows;
}

static void
add_join_paths(PlannerInfo *root, RelOptInfo *joined, RelOptInfo *outer, RelOptInfo *inner,
			   JoinType type, JoinPathExtraData *extra)
{
	if (next_set_join_pathlist != NULL)
		next_set_join_pathlist(root, joined, outer, inner, type, extra);
	if (!flake_planning.may_fuse || !flake_joins_can_fuse(root))
		return;
	flake_add_join_path(root, joined, outer, inner, extra);
	flake_add_flatten_path(root, joined, outer, inner, type, extra);
}

RelOptInfo *
flake_postgres_join_search(PlannerInfo *root, List *rels)
{
	if (next_join_search != NULL)
		return next_join_search(root, list_length(rels), rels);
	if (enable_geqo && list_length(rels) >= geqo_threshold)
		return geqo(root, list_length(rels), rels);
	return standard_join_search(root, list_length(rels), rels);
}

static RelOptInfo *
search_joins(PlannerInfo *root, int count, List *rels)
{
	ListCell *cell;

	if (flake_planning.may_fuse && flake_joins_can_fuse(root))
	{
		foreach(cell, rels)
		{
			if (flake_engine_path(lfirst(cell)) != NULL)
				return flake_search_joins(root, rels);
		}
	}
	return flake_postgres_join_search(root, rels);
}

static bool
groups_on_shards(void)
{
	return enable_partitionwise_aggregate && flake_planner_mode() != FLAKE_ENGINE_OFF;
}

static void
add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
				void *extra)
{
	if (next_create_upper_paths != NULL)
		next_create_upper_paths(root, stage, input, output, extra);
	if (flake_planning.may_fuse)
		flake_add_upper_paths(root, stage, input, output, extra);
	if (stage == UPPERREL_GROUP_AGG && !IS_OTHER_REL(output) && groups_on_shards())
		flake_group_on_shards(root, input, output);
}

/* A connection whose statements all pass flake's planner by never pays for these. */
static void
install_inner_hooks(void)
{
	static bool are_installed = false;

	if (are_installed)
		return;
	are_installed = true;
	next_get_relation_info = get_relation_info_hook;
	get_relation_info_hook = describe_relation;
	next_set_rel_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_scan_paths;
	next_set_join_pathlist = set_join_pathlist_hook;
	set_join_pathlist_hook = add_join_paths;
	next_join_search = join_search_hook;
	join_search_hook = search_joins;
	next_create_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = add_upper_paths;
	flake_statistics_init();
}

/* Comes after the other rewrites, which would take the groups of a lower query for distinct. */
static PlannedStmt *
split_and_plan(Query *query, const char *text, int cursor_options, ParamListInfo parameters)
{
	if (groups_on_shards())
		flake_split_for_shards(query);
	return (next_planner ? next_planner : standard_planner)(query, text, cursor_options,
															parameters);
}

static PlannedStmt *
plan_and_finish(Query *query, const char *text, int cursor_options, ParamListInfo parameters)
{
	PlannedStmt *statement =
		flake_rewrite_and_plan(split_and_plan, query, text, cursor_options, parameters);

	flake_note_planned_point(&statement->invalItems);
	if (flake_planning.has_table)
		flake_finish_plan(statement);
	if (flake_planning.setting_level != 0)
		AtEOXact_GUC(true, flake_planning.setting_level);
	return statement;
}

/* Planning one statement may plan others, as when it evaluates a function. */
static PlannedStmt *
plan_statement(Query *query, const char *text, int cursor_options, ParamListInfo parameters)
{
	FlakePlanning outer = flake_planning;
	int join_limit = join_collapse_limit;
	int from_limit = from_collapse_limit;
	PlannedStmt *statement;

	install_inner_hooks();
	flake_planning = (FlakePlanning){.will_finish = true};
	PG_TRY();
	{
		statement = plan_and_finish(query, text, cursor_options, parameters);
	}
	PG_FINALLY();
	{
		if (flake_planning.may_fuse)
		{
			join_collapse_limit = join_limit;
			from_collapse_limit = from_limit;
		}
		flake_planning = outer;
	}
	PG_END_TRY();
	return statement;
}

/* A partitioned table loads the library in mid-planning, too late for the planner hook. */
static void
start_executor(QueryDesc *query, int flags)
{
	if (flake_planning.has_table && !flake_planning.will_finish &&
		flake_plan_is_unfinished(query->plannedstmt))
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(query));

		query->plannedstmt = copyObject(query->plannedstmt);
		flake_finish_plan(query->plannedstmt);
		MemoryContextSwitchTo(caller);
	}
	(next_executor_start ? next_executor_start : standard_ExecutorStart)(query, flags);
}

void
flake_planner_init(void)
{
	RegisterCustomScanMethods(&flake_scan_methods);
	next_planner = planner_hook;
	planner_hook = plan_statement;
	flake_first_table_hook = install_inner_hooks;
	if (!process_shared_preload_libraries_in_progress)
		install_inner_hooks();
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}
