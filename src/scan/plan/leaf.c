/*
 * What a flake node keeps in its CustomScan.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "optimizer/tlist.h"

#include "src/scan/plan/leaf.h"

typedef enum PrivateMember
{
	PRIVATE_BYTES,
	PRIVATE_PRUNABLE,
	PRIVATE_PLACED,
	PRIVATE_EXTRA_TREES,
	PRIVATE_OBSTACLE
} PrivateMember;

typedef struct Packed
{
	int32 varlena_header;
	FlakeScanFacts facts;
	FlakeNodePlace place;
} Packed;

static Packed *
packed_in(List *custom_private)
{
	return (Packed *) DatumGetPointer(
		list_nth_node(Const, custom_private, PRIVATE_BYTES)->constvalue);
}

List *
flake_leaf_private(const FlakeScanFacts *facts, List *prunable)
{
	Packed *packed = palloc0(sizeof(Packed));

	SET_VARSIZE(packed, sizeof(Packed));
	packed->facts = *facts;
	return list_make5(
		makeConst(BYTEAOID, -1, InvalidOid, -1, PointerGetDatum(packed), false, false), prunable,
		NULL, NIL, NULL);
}

FlakeScanFacts *
flake_leaf_facts(List *custom_private)
{
	return &packed_in(custom_private)->facts;
}

void
flake_leaf_set_point(CustomScan *scan, Expr *point)
{
	scan->custom_exprs = lappend(scan->custom_exprs, point);
	flake_leaf_facts(scan->custom_private)->reads_past = true;
}

List *
flake_leaf_conditions(const CustomScan *scan)
{
	List *conditions = list_copy(scan->custom_exprs);

	return flake_leaf_facts(scan->custom_private)->reads_past ? list_delete_last(conditions)
															  : conditions;
}

FlakeNodePlace *
flake_leaf_place(const CustomScan *scan)
{
	return &packed_in(scan->custom_private)->place;
}

void
flake_leaf_finish(CustomScan *scan, FlakePlan *placed, List *extra_trees, const char *obstacle)
{
	List *members = scan->custom_private;

	scan->custom_private =
		list_make5(list_nth(members, PRIVATE_BYTES), list_nth(members, PRIVATE_PRUNABLE), placed,
				   extra_trees, obstacle ? makeString(pstrdup(obstacle)) : NULL);
}

const FlakePlan *
flake_leaf_placed(const CustomScan *scan)
{
	return list_nth(scan->custom_private, PRIVATE_PLACED);
}

List *
flake_leaf_extra_trees(const CustomScan *scan)
{
	return list_nth(scan->custom_private, PRIVATE_EXTRA_TREES);
}

const char *
flake_leaf_obstacle(const CustomScan *scan)
{
	Node *obstacle = list_nth(scan->custom_private, PRIVATE_OBSTACLE);

	return obstacle ? strVal(obstacle) : NULL;
}

FlakePlan *
flake_leaf_plan(const CustomScan *scan, Oid table)
{
	const Plan *node = &scan->scan.plan;
	FlakeScanPlan *plan =
		flake_plan_create(&flake_scan_kind, NIL, NIL, node->plan_node_id, node->plan_rows);

	plan->base.conditions = flake_leaf_conditions(scan);
	plan->base.targets = get_tlist_exprs(node->targetlist, true);
	plan->table = table;
	plan->range_index = scan->scan.scanrelid;
	plan->prunable = list_nth(scan->custom_private, PRIVATE_PRUNABLE);
	plan->facts = *flake_leaf_facts(scan->custom_private);
	plan->point = plan->facts.reads_past ? llast(scan->custom_exprs) : NULL;
	return &plan->base;
}
