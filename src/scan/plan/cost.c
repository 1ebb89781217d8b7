/*
 * What work costs in the engine, in the planner's units.
 *
 * cpu_operator_cost stands for about 10 ns, a call in PostgreSQL's interpreter. A kernel takes
 * about a tenth of that for a number, and about as much for a string.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type_d.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "src/scan/kernel/kernel.h"
#include "src/scan/plan/plan.h"

#define KERNEL_SHARE 0.1

/* Reading and decoding a value: a number's worth, and one more for each so many bytes. */
#define BYTES_PER_KERNEL_COST 4.0

static bool
count_fast_kernels(Node *node, int *count)
{
	List *args = NIL;
	Oid function = InvalidOid;

	if (node == NULL)
		return false;
	if (IsA(node, OpExpr))
	{
		set_opfuncid((OpExpr *) node);
		function = ((OpExpr *) node)->opfuncid;
		args = ((OpExpr *) node)->args;
	}
	else if (IsA(node, FuncExpr))
	{
		function = ((FuncExpr *) node)->funcid;
		args = ((FuncExpr *) node)->args;
	}
	if (args != NIL && flake_type(exprType(linitial(args))).kind != FLAKE_BYTES &&
		flake_kernel_find(function, exprInputCollation(node)) != NULL)
		++*count;
	return !IsA(node, Aggref) && expression_tree_walker(node, count_fast_kernels, count);
}

Cost
flake_expr_cost(PlannerInfo *root, Node *expr)
{
	QualCost cost;
	int kernels = 0;

	cost_qual_eval_node(&cost, expr, root);
	count_fast_kernels(expr, &kernels);
	return Max(cost.per_tuple - kernels * cpu_operator_cost * (1 - KERNEL_SHARE), 0);
}

Cost
flake_column_cost(RelOptInfo *rel, Node *expr)
{
	Bitmapset *columns = NULL;
	double kernels = 0;
	int member = -1;

	pull_varattnos(expr, rel->relid, &columns);
	while ((member = bms_next_member(columns, member)) >= 0)
	{
		int column = member + FirstLowInvalidHeapAttributeNumber;
		int width = rel->attr_widths[column - rel->min_attr];

		kernels += 1 + Max(width - (int) sizeof(int64), 0) / BYTES_PER_KERNEL_COST;
	}
	return kernels * cpu_operator_cost * KERNEL_SHARE;
}
