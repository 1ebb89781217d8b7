/*
 * This comes after placement, so the stages go around the Gathers that are there.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "src/scan/fuse/region.h"
#include "src/scan/fuse/tree.h"
#include "src/scan/parallel/gather.h"
#include "src/scan/plan/costly.h"
#include "src/scan/plan/leaf.h"
#include "src/scan/plan/plan.h"
#include "src/scan/sink/lead_in.h"
#include "src/scan/sink/number.h"
#include "src/scan/sink/shape.h"
#include "src/skew/morsels.h"

static void
add_encode(FlakeGatherPlan *gather, FlakeRowRules rules)
{
	FlakeEncodePlan *encode =
		flake_plan_over(&flake_encode_kind, flake_plan_ordinals(linitial(gather->base.inputs)));

	encode->base.targets = list_delete_last(encode->base.targets);
	encode->rules = rules;
	gather->base.inputs = list_make1(encode);
	gather->most_workers = Min(gather->most_workers, FLAKE_MOST_RANGES - 1);
	gather->calls_user_code |= flake_calls_user_code(&encode->base);
}

/* Order */

static void
order_teams(FlakePlan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (plan->kind == &flake_gather_kind)
	{
		if (flake_is_driven_by_scan(flake_plan_input(plan, 0)))
			add_encode((FlakeGatherPlan *) plan, (FlakeRowRules){0});
		return;
	}
	foreach(cell, plan->inputs)
	{
		if (flake_plan_streams(plan, foreach_current_index(cell)))
			order_teams(lfirst(cell));
	}
}

void
flake_keep_scan_order(Plan *source)
{
	ListCell *cell;

	check_stack_depth();
	if (flake_is_node(source))
		order_teams(unconstify(FlakePlan *, flake_leaf_placed((CustomScan *) source)));
	else if (IsA(source, NestLoop))
		flake_keep_scan_order(outerPlan(source));
	else if (IsA(source, Result) || IsA(source, ProjectSet) || IsA(source, SubqueryScan) ||
			 IsA(source, Append))
	{
		foreach(cell, flake_child_links(source))
			flake_keep_scan_order(*(Plan **) lfirst(cell));
	}
}

/* Loading */

static FlakeLoadPlan *
load_from_team(FlakeGatherPlan *gather, const FlakeLoadSpec *spec, double row_cost)
{
	FlakeLoadPlan *load = flake_plan_over(&flake_load_kind, &gather->base);

	gather->most_workers = Min(gather->most_workers, spec->most_workers);
	add_encode(gather, spec->rules);
	gather->planned_workers =
		Min(Max(gather->planned_workers,
				flake_load_workers(gather->base.rows, row_cost, gather->most_workers)),
			gather->most_workers);
	load->table = spec->table;
	load->sets_tag = spec->sets_tag;
	load->must_drain = spec->must_drain;
	load->row_cost = row_cost;
	return load;
}

/* "projection" is over the source's targets, or NIL. */
static FlakeLoadPlan *
load_from_leader(FlakePlan *source, List *projection, const FlakeLoadSpec *spec)
{
	FlakePlan *rows =
		flake_plan_over(&flake_runs_kind, flake_plan_over(&flake_leader_kind, source));
	bool is_costly = flake_edge_before((Node *) projection) == FLAKE_EDGE_TO_ANY_CODE;
	FlakeGatherPlan *gather;

	rows->edge = is_costly ? FLAKE_EDGE_TO_ANY_CODE : FLAKE_NO_EDGE;
	if (projection != NIL)
	{
		rows = flake_plan_stack(rows);
		rows->targets = projection;
	}
	gather = flake_plan_over(&flake_gather_kind, rows);
	gather->most_workers = spec->most_workers;
	gather->calls_user_code = flake_calls_user_code(rows);
	return load_from_team(gather, spec, is_costly ? flake_expr_cost(NULL, (Node *) projection) : 0);
}

static bool
has_join(const FlakePlan *plan)
{
	check_stack_depth();
	return plan->kind == &flake_join_kind ||
		   (plan->inputs != NIL && has_join(flake_plan_input(plan, 0)));
}

/* A join may turn out to multiply so few rows that it got no workers. */
static FlakeLoadPlan *
load_from_engine(FlakePlan *root, const FlakeLoadSpec *spec)
{
	FlakeLoadPlan *load;

	if (root->kind != &flake_gather_kind || flake_plan_input(root, 0)->ordered)
	{
		order_teams(root);
		return load_from_leader(root, NIL, spec);
	}
	load = load_from_team((FlakeGatherPlan *) root, spec, 0);
	if (!has_join(root))
		return load;
	load = load_from_leader(&load->base, NIL, spec);
	load->is_reserve = true;
	((FlakeGatherPlan *) flake_plan_input(&load->base, 0))->planned_workers = 0;
	return load;
}

/* Rows of PostgreSQL's plans */

static bool
can_shed_projection(const Plan *node)
{
	switch (nodeTag(node))
	{
		case T_Result:
		case T_SeqScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
		case T_FunctionScan:
		case T_SubqueryScan:
		case T_CteScan:
		case T_NestLoop:
		case T_HashJoin:
		case T_MergeJoin:
			return true;
		default:
			return false;
	}
}

/* A whole row or a record may be of a type that only this process knows. */
static bool
has_unfit_column(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Var))
		return ((Var *) node)->varattno == 0 || get_typtype(exprType(node)) == TYPTYPE_PSEUDO;
	return expression_tree_walker(node, has_unfit_column, NULL);
}

static bool
is_for_workers(Node *expr)
{
	return !flake_needs_leader(expr, false) && !has_unfit_column(expr, NULL);
}

static bool
has_work_for_workers(const Plan *node)
{
	ListCell *cell;

	foreach(cell, get_tlist_exprs(node->targetlist, true))
	{
		if (!flake_is_plain(lfirst(cell)) && is_for_workers(lfirst(cell)))
			return true;
	}
	return false;
}

/* Leaves the node only its columns and what workers cannot evaluate. Returns the rest. */
static List *
shed_projection(Plan *node)
{
	List *columns = NIL;
	List *entries = NIL;
	ListCell *cell;

	foreach(cell, node->targetlist)
	{
		TargetEntry *entry = flatCopyTargetEntry(lfirst(cell));
		Node *expr = (Node *) entry->expr;

		if (is_for_workers(expr))
		{
			columns = list_concat_unique(columns, pull_var_clause(expr, 0));
			entry->expr = (Expr *) flake_bind(expr, columns);
		}
		else
		{
			columns = lappend(columns, expr);
			entry->expr =
				(Expr *) makeVar(INDEX_VAR, (AttrNumber) list_length(columns), exprType(expr),
								 exprTypmod(expr), exprCollation(expr), 0);
		}
		entries = lappend(entries, entry);
	}
	if (list_length(columns) > MaxTupleAttributeNumber)
		return NIL;
	node->targetlist = NIL;
	foreach(cell, columns)
		node->targetlist =
			lappend(node->targetlist,
					makeTargetEntry(lfirst(cell), (AttrNumber) (foreach_current_index(cell) + 1),
									NULL, false));
	return entries;
}

static Plan *
load_from_postgres(Plan *source, const FlakeLoadSpec *spec)
{
	List *entries =
		can_shed_projection(source) && has_work_for_workers(source) ? shed_projection(source) : NIL;
	FlakeRegion region = {0};
	FlakePlan *rows = flake_row_source(&region, source, (FlakeNeeds){0});
	CustomScan *scan = flake_stand_in_for(&region, source);

	flake_keep_scan_order(source);
	if (entries != NIL)
		scan->scan.plan.targetlist = entries;
	scan->methods = &flake_lead_in_methods;
	flake_leaf_place(scan)->drain = spec->table != 0 ? FLAKE_DRAIN_ALWAYS : FLAKE_DRAIN_WITH_PLAN;
	flake_leaf_finish(scan, &load_from_leader(rows, get_tlist_exprs(entries, true), spec)->base,
					  NIL, NULL);
	return &scan->scan.plan;
}

Plan *
flake_plan_load(Plan *source, const FlakeLoadSpec *spec)
{
	CustomScan *scan = (CustomScan *) source;

	if (!flake_is_node(source))
		return load_from_postgres(source, spec);
	flake_leaf_finish(
		scan, &load_from_engine(unconstify(FlakePlan *, flake_leaf_placed(scan)), spec)->base,
		flake_leaf_extra_trees(scan), flake_leaf_obstacle(scan));
	return source;
}
