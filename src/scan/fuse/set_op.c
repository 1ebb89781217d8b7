/*
 * The translation of SetOp: a grouping that counts each row's copies on both sides.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_operator_d.h"
#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "src/scan/aggregate/set_op.h"
#include "src/scan/fuse/group.h"
#include "src/scan/parallel/exchange.h"

static Aggref *
count_where(Expr *filter)
{
	Aggref *count = makeNode(Aggref);

	count->aggfnoid = F_COUNT_;
	count->aggtype = count->aggtranstype = INT8OID;
	count->aggfilter = filter;
	count->aggstar = true;
	count->aggkind = AGGKIND_NORMAL;
	count->location = -1;
	return count;
}

/* The child's other columns are carried. Without columns, all rows are equal. */
static FlakeGroupJob
make_job(const SetOp *node, const AttrNumber *columns, List *operators, Expr *is_left,
		 Expr *is_right)
{
	List *keys = NIL;
	List *vars = NIL;
	FlakeGroupJob job;

	for (int index = 0; index < node->numCols; index++)
		keys = lappend(keys, flake_outer_var(&node->plan, columns[index]));
	if (keys == NIL)
	{
		keys = list_make1(makeConst(INT4OID, -1, InvalidOid, sizeof(int32), 0, false, true));
		operators = list_make1_oid(Int4EqualOperator);
	}
	vars = flake_collect_vars(list_copy(keys), (Node *) node->plan.targetlist, OUTER_VAR);
	while (list_length(operators) < list_length(vars))
		operators = lappend_oid(operators, InvalidOid);
	job = flake_group_job(&node->plan, vars, operators,
						  list_make2(count_where(is_left), count_where(is_right)), false);
	job.groups = Max(job.groups, (double) node->numGroups);
	return job;
}

#if PG_VERSION_NUM >= 180000

/* Each side is a child. A sorted node has ordering operators. */
static FlakePlan *
count_copies(FlakeFuser *fuser, SetOp *node, FlakeNeeds needs, List **sort_keys)
{
	Expr *yes = (Expr *) makeBoolConst(true, false);
	Expr *no = (Expr *) makeBoolConst(false, false);
	List *operators = NIL;
	List *right_targets;
	FlakeGroupJob job;
	FlakePlan *left;
	FlakePlan *right;

	for (int index = 0; index < node->numCols; index++)
	{
		SortGroupClause *key = makeNode(SortGroupClause);

		key->eqop = node->cmpOperators[index];
		if (node->strategy == SETOP_SORTED)
		{
			key->tleSortGroupRef = index + 1;
			key->sortop = node->cmpOperators[index];
			key->eqop = get_equality_op_for_ordering_op(key->sortop, &key->reverse_sort);
			key->nulls_first = node->cmpNullsFirst[index];
			*sort_keys = needs.order ? lappend(*sort_keys, key) : NIL;
		}
		operators = lappend_oid(operators, key->eqop);
	}
	job = make_job(node, node->cmpColIdx, operators, yes, no);
	right_targets = list_concat(list_copy_head(job.target_names, list_length(job.operators)),
								list_make2(no, yes));
	left = flake_fuse_input(fuser, outerPlan(node), job.target_names, (FlakeNeeds){0});
	right = flake_fuse_input(fuser, innerPlan(node), right_targets, (FlakeNeeds){0});
	job.input = flake_plan_create(&flake_append_kind, list_make2(left, right), job.target_names,
								  node->plan.plan_node_id, left->rows + right->rows);
	for (int column = 0; column < list_length(job.target_names); column++)
		job.input->targets = lappend(job.input->targets, flake_plan_column(job.input, column));
	return flake_plan_grouping(fuser, &job);
}

#else

static Expr *
flag_is(const SetOp *node, int side)
{
	Const *value =
		makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(side), false, true);
	Expr *test = make_opclause(Int4EqualOperator, BOOLOID, false,
							   (Expr *) flake_outer_var(&node->plan, node->flagColIdx),
							   (Expr *) value, InvalidOid, InvalidOid);

	set_opfuncid((OpExpr *) test);
	return test;
}

/* The one child has both sides, and a column that is 0 for the left one. */
static FlakePlan *
count_copies(FlakeFuser *fuser, SetOp *node, FlakeNeeds needs, List **sort_keys)
{
	FlakeGroupOrder order = {0};
	List *operators = NIL;
	FlakeGroupJob job;

	for (int index = 0; index < node->numCols; index++)
		operators = lappend_oid(operators, node->dupOperators[index]);
	if (node->strategy == SETOP_SORTED)
		order = flake_group_order(&node->plan, node->dupColIdx, node->numCols, needs);
	job = make_job(node, node->dupColIdx, operators, flag_is(node, 0), flag_is(node, 1));
	job.input = flake_fuse_input(fuser, outerPlan(node), job.target_names,
								 (FlakeNeeds){.order = order.as_planned});
	if (order.as_planned)
	{
		job.input = flake_plan_in_leader(job.input);
		return flake_plan_clustered_grouping(&job);
	}
	*sort_keys = order.keys;
	return flake_plan_grouping(fuser, &job);
}

#endif

FlakePlan *
flake_fuse_set_op(FlakeFuser *fuser, SetOp *node, FlakeNeeds needs)
{
	List *sort_keys = NIL;
	FlakePlan *counts = count_copies(fuser, node, needs, &sort_keys);

	return flake_finish_grouping(fuser, flake_plan_set_op(counts, node->cmd, node->plan.plan_rows),
								 &node->plan, sort_keys, needs);
}
