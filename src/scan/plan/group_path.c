/*
 * The path that scans, filters and groups a flake table in one node, and its plan.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "src/scan/aggregate/aggregation.h"
#include "src/scan/plan/plan.h"

/* In units of cpu_operator_cost. */
#define KERNEL_AGGREGATE_COST 0.15
#define GENERIC_AGGREGATE_COST 2.5
#define KEY_COST 0.25
#define NEW_GROUP_COST 3.0

/* The parts of a grouping query. */
typedef struct Grouping
{
	List *keys;
	List *key_operators;
	List *aggregates;
	List *having;
	FlakeObstacle obstacle;
	Oid table;
} Grouping;

/* The members of the path's custom_private after those of a plan's. */
#define PATH_KEYS (FLAKE_PRIVATE_LIMIT + 1)
#define PATH_AGGREGATES (PATH_KEYS + 1)
#define PATH_HAVING (PATH_KEYS + 2)

const char *
flake_obstacle_text(FlakeObstacle obstacle)
{
	static const char *const texts[] = {
		[FLAKE_OBSTACLE_GROUPING_SETS] = "the query has grouping sets",
		[FLAKE_OBSTACLE_ORDERED_AGGREGATE] = "an aggregate has DISTINCT or ORDER BY",
		[FLAKE_OBSTACLE_UNHASHABLE_KEY] = "a key's type cannot be hashed",
		[FLAKE_OBSTACLE_UNCOMBINABLE] = "an aggregate's partial results cannot be combined",
		[FLAKE_OBSTACLE_VOLATILE] =
			"several volatile calls or subqueries must alternate row by row",
		[FLAKE_OBSTACLE_EXPRESSION] = "an expression needs PostgreSQL's own grouping",
	};

	return texts[obstacle];
}

static bool
final_function_keeps_state(Oid function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
	bool keeps;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	keeps = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggfinalmodify == AGGMODIFY_READ_ONLY;
	ReleaseSysCache(tuple);
	return keeps;
}

/* Simplifying an expression can also lay bare a column that is no key, so this must be checked. */
static bool
depends_on_keys(const Grouping *grouping, const Var *column)
{
	List *constraints = NIL;

	return column->varattno != InvalidAttrNumber &&
		   check_functional_grouping(grouping->table, column->varno, 0, grouping->keys,
									 &constraints);
}

/* A column that depends on the keys splits no group by becoming one. */
static void
add_dependent_key(Grouping *grouping, Var *column)
{
	TypeCacheEntry *type = lookup_type_cache(column->vartype, TYPECACHE_EQ_OPR);

	if (!OidIsValid(type->eq_opr) || !op_hashjoinable(type->eq_opr, column->vartype))
	{
		grouping->obstacle = FLAKE_OBSTACLE_UNHASHABLE_KEY;
		return;
	}
	grouping->keys = lappend(grouping->keys, column);
	grouping->key_operators = lappend_oid(grouping->key_operators, type->eq_opr);
}

/* Finds the aggregates, and anything else that is not made of keys. */
static bool
collect_aggregates(Node *node, Grouping *grouping)
{
	Aggref *aggregate = (Aggref *) node;

	if (node == NULL || list_member(grouping->keys, node))
		return false;
	if (IsA(node, Var) && depends_on_keys(grouping, (Var *) node))
		add_dependent_key(grouping, (Var *) node);
	else if (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, GroupingFunc) ||
			 (IsA(node, Aggref) && aggregate->aggkind == AGGKIND_NORMAL &&
			  !final_function_keeps_state(aggregate->aggfnoid)))
		grouping->obstacle = FLAKE_OBSTACLE_EXPRESSION;
	else if (!IsA(node, Aggref))
		return expression_tree_walker(node, collect_aggregates, grouping);
	else if (aggregate->aggdistinct != NIL || aggregate->aggorder != NIL ||
			 aggregate->aggkind != AGGKIND_NORMAL)
		grouping->obstacle = FLAKE_OBSTACLE_ORDERED_AGGREGATE;
	else
		grouping->aggregates = list_append_unique(grouping->aggregates, aggregate);
	return grouping->obstacle != FLAKE_OBSTACLE_NONE;
}

static bool
is_volatile_function(Oid function, void *unused)
{
	return func_volatile(function) == PROVOLATILE_VOLATILE;
}

/* A subquery counts as one, since it may hold some. */
static bool
count_volatile_calls(Node *node, int *count)
{
	if (node == NULL)
		return false;
	if (IsA(node, AlternativeSubPlan))
		node = linitial(((AlternativeSubPlan *) node)->subplans);
	*count += IsA(node, SubPlan) || IsA(node, NextValueExpr) ||
			  check_functions_in_node(node, is_volatile_function, NULL);
	return expression_tree_walker(node, count_volatile_calls, count);
}

/* Only a parallel-safe aggregate promises that its initial state may be counted many times. */
static bool
can_combine(const PlannerInfo *root, const Grouping *grouping)
{
	ListCell *cell;

	foreach(cell, grouping->aggregates)
	{
		if (func_parallel(lfirst_node(Aggref, cell)->aggfnoid) != PROPARALLEL_SAFE)
			return false;
	}
	return !root->hasNonPartialAggs && !root->hasNonSerialAggs;
}

static FlakeObstacle
describe_grouping(PlannerInfo *root, RelOptInfo *input, RelOptInfo *grouped,
				  GroupPathExtraData *extra, Grouping *grouping)
{
	int volatile_calls = 0;
	ListCell *cell;

	if (root->parse->groupingSets != NIL)
		return FLAKE_OBSTACLE_GROUPING_SETS;
	if (!grouping_is_hashable(root->parse->groupClause))
		return FLAKE_OBSTACLE_UNHASHABLE_KEY;
	grouping->having = (List *) extra->havingQual;
	grouping->keys = get_sortgrouplist_exprs(root->parse->groupClause, extra->targetList);
	foreach(cell, root->parse->groupClause)
		grouping->key_operators =
			lappend_oid(grouping->key_operators, lfirst_node(SortGroupClause, cell)->eqop);
	if (collect_aggregates((Node *) list_make2(grouped->reltarget->exprs, grouping->having),
						   grouping))
		return grouping->obstacle;

	/* Groups could not spill. */
	if (grouping->keys != NIL && !can_combine(root, grouping))
		return FLAKE_OBSTACLE_UNCOMBINABLE;

	/* One call still sees the rows in order, but two would each run for a whole batch in turn. */
	count_volatile_calls(
		(Node *) list_make3(flake_all_conditions(input), grouping->keys, grouping->aggregates),
		&volatile_calls);
	return volatile_calls > 1 ? FLAKE_OBSTACLE_VOLATILE : FLAKE_OBSTACLE_NONE;
}

static List *
make_scan_tlist(List *exprs)
{
	List *entries = NIL;
	ListCell *cell;

	foreach(cell, exprs)
		entries =
			lappend(entries, makeTargetEntry(copyObject(lfirst(cell)),
											 (AttrNumber) (list_length(entries) + 1), NULL, false));
	return entries;
}

/* Absorbs the scan's plan, which has the conditions in their order, and its one-time filter. */
static Plan *
plan_grouping(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets,
			  List *restrictions, List *children)
{
	Plan *child = linitial(children);
	List *gates = IsA(child, Result) ? (List *) ((Result *) child)->resconstantqual : NIL;
	CustomScan *plan = castNode(CustomScan, gates ? outerPlan(child) : child);
	List *prunable = list_nth(plan->custom_private, FLAKE_PRIVATE_PRUNABLE);
	List *conditions = list_concat_copy(gates, plan->custom_exprs);
	List *keys = list_nth(path->custom_private, PATH_KEYS);
	List *columns = pull_var_clause((Node *) conditions, PVC_RECURSE_PLACEHOLDERS);

	for (int gate = 0; gate < list_length(gates); gate++)
		prunable = lcons_int(true, prunable);
	plan->scan.plan.targetlist = targets;
	plan->flags = path->flags;
	plan->custom_exprs =
		list_concat(list_concat(conditions, list_nth(path->custom_private, PATH_HAVING)), keys);
	plan->custom_scan_tlist = make_scan_tlist(
		list_concat(list_concat_copy(keys, list_nth(path->custom_private, PATH_AGGREGATES)),
					list_concat_unique(NIL, columns)));

	/* An empty list would mean the table's own columns. */
	if (plan->custom_scan_tlist == NIL)
		plan->custom_scan_tlist = make_scan_tlist(list_make1(makeBoolConst(false, true)));
	plan->custom_private =
		flake_private_create(flake_private_facts(path->custom_private), prunable,
							 list_nth(path->custom_private, FLAKE_PRIVATE_KEY_OPERATORS));
	return &plan->scan.plan;
}

static const CustomPathMethods group_path_methods = {
	.CustomName = "flake",
	.PlanCustomPath = plan_grouping,
};

/* For each row that passes the filter. */
static Cost
grouping_cost(PlannerInfo *root, RelOptInfo *input, const Grouping *grouping, double groups)
{
	Cost cost =
		flake_column_cost(input, (Node *) list_make2(grouping->keys, grouping->aggregates)) +
		flake_expr_cost(root, (Node *) grouping->keys);
	double operators =
		KEY_COST * list_length(grouping->keys) + NEW_GROUP_COST * groups / input->rows;
	ListCell *cell;

	foreach(cell, grouping->aggregates)
	{
		Aggref *aggregate = lfirst_node(Aggref, cell);

		operators += flake_aggregate_has_kernel(aggregate->aggfnoid) ? KERNEL_AGGREGATE_COST
																	 : GENERIC_AGGREGATE_COST;
		cost += flake_expr_cost(root, (Node *) list_make2(aggregate->args, aggregate->aggfilter));
	}
	return cost + operators * cpu_operator_cost;
}

static void
note_obstacle(RelOptInfo *input, FlakeObstacle obstacle)
{
	ListCell *cell;

	foreach(cell, input->pathlist)
	{
		FlakePlanFacts *facts = flake_path_facts(lfirst(cell));

		if (facts != NULL)
			facts->obstacle = obstacle;
	}
}

static CustomPath *
make_group_path(PlannerInfo *root, RelOptInfo *grouped, CustomPath *scan, const Grouping *grouping,
				const FlakePlanFacts *facts)
{
	CustomPath *path = makeNode(CustomPath);
	double work = facts->cost_per_row * facts->scanned_rows;
	int workers = flake_workers_for(facts, facts->scanned_rows);
	QualCost having_cost;

	cost_qual_eval(&having_cost, grouping->having, root);
	path->path.pathtype = T_CustomScan;
	path->path.parent = grouped;
	path->path.pathtarget = grouped->reltarget;
	path->path.rows =
		clamp_row_est(facts->expected_groups *
					  clauselist_selectivity(root, grouping->having, 0, JOIN_INNER, NULL));
	path->path.startup_cost = scan->path.startup_cost - flake_disabled_cost(&scan->path) +
							  having_cost.startup + work / (workers + 1) +
							  (workers > 0 ? parallel_setup_cost / 2 : 0);
	path->path.total_cost =
		path->path.startup_cost +
		flake_expr_cost(root, (Node *) grouping->having) * facts->expected_groups +
		(cpu_tuple_cost / 2 + grouped->reltarget->cost.per_tuple) * path->path.rows;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_paths = list_make1(scan);
	path->custom_private =
		list_concat(flake_private_create(facts, NIL, grouping->key_operators),
					list_make3(grouping->keys, grouping->aggregates, grouping->having));
	path->methods = &group_path_methods;
	if (flake_path_is_disabled(&scan->path))
		flake_disable_path(&path->path);
	return path;
}

/*
 * Even if every row is a group, grouping here costs less than handing the rows up: an estimate of
 * too many groups must not make a sort of the input look like a saving. An index that gives the
 * first groups early is a true rival. So is one that finds min or max, unless metadata answers for
 * all rows: it may have to pass any number of dead or unwanted ones.
 */
static void
drop_rivals(const RelOptInfo *input, RelOptInfo *grouped, const FlakePlanFacts *facts)
{
	bool reads_nothing = enable_seqscan && facts->scanned_rows == 0;
	const Path *scan = input->cheapest_total_path;
	bool scan_is_flake = flake_path_facts(input->cheapest_total_path) != NULL;
	ListCell *cell;

	foreach(cell, grouped->pathlist)
	{
		const Path *rival = lfirst(cell);
		bool takes_all_rows = scan_is_flake && rival->startup_cost >= scan->total_cost;

		if (flake_engine_is_forced() ||
			(IsA(rival, MinMaxAggPath) ? reads_nothing : takes_all_rows))
			grouped->pathlist = foreach_delete_current(grouped->pathlist, cell);
	}
}

void
flake_add_group_path(PlannerInfo *root, RelOptInfo *input, RelOptInfo *grouped,
					 GroupPathExtraData *extra)
{
	Grouping grouping = {.table = planner_rt_fetch(input->relid, root)->relid};
	FlakeObstacle obstacle = describe_grouping(root, input, grouped, extra, &grouping);
	FlakePlanFacts *facts;
	CustomPath *scan;

	if (obstacle == FLAKE_OBSTACLE_NONE && expression_returns_set((Node *) grouping.keys))
		obstacle = FLAKE_OBSTACLE_EXPRESSION;
	if (obstacle != FLAKE_OBSTACLE_NONE)
	{
		note_obstacle(input, obstacle);
		return;
	}
	scan = flake_scan_path(root, input, create_empty_pathtarget(),
						   grouping.keys == NIL ? grouping.aggregates : NIL);
	facts = flake_private_facts(scan->custom_private);
	facts->groups = true;
	facts->aggregate_count = list_length(grouping.aggregates);
	facts->having_count = list_length(grouping.having);
	facts->expected_groups = estimate_num_groups(root, grouping.keys, input->rows, NULL, NULL);
	facts->cost_per_row +=
		facts->returned_share * grouping_cost(root, input, &grouping, facts->expected_groups);
	if (!can_combine(root, &grouping) ||
		!flake_is_worker_safe(root, (Node *) list_make2(grouping.keys, grouping.aggregates)))
		facts->most_workers = 0;
	drop_rivals(input, grouped, facts);
	add_path(grouped, &make_group_path(root, grouped, scan, &grouping, facts)->path);
}
