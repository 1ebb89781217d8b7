/*
 * What one flake node computes.
 *
 * In the plan, custom_exprs is the conditions, HAVING and, only so that the planner sees their
 * parameters, the keys. A grouping node's custom_scan_tlist is its keys, its aggregates, and the
 * columns that the conditions use.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "src/base/compat.h"
#include "src/scan/query.h"

/* The leader works while a worker starts, but then waits for it to exit. */
#define SETUP_COSTS_PER_WORKER 1.5

typedef struct PackedFacts
{
	int32 varlena_header;
	FlakePlanFacts facts;
} PackedFacts;

List *
flake_private_create(const FlakePlanFacts *facts, List *prunable, List *key_operators)
{
	PackedFacts *packed = palloc0(sizeof(PackedFacts));

	SET_VARSIZE(packed, sizeof(PackedFacts));
	packed->facts = *facts;
	return list_make5(
		makeConst(BYTEAOID, -1, InvalidOid, -1, PointerGetDatum(packed), false, false), prunable,
		key_operators, NULL, NIL);
}

FlakePlanFacts *
flake_private_facts(List *custom_private)
{
	Const *packed = list_nth_node(Const, custom_private, FLAKE_PRIVATE_FACTS);

	return &((PackedFacts *) DatumGetPointer(packed->constvalue))->facts;
}

static List *
entry_exprs(List *entries, int first, int count)
{
	List *exprs = NIL;

	for (int index = first; index < first + count; index++)
		exprs = lappend(exprs, list_nth_node(TargetEntry, entries, index)->expr);
	return exprs;
}

/* The planner has pointed the conditions at custom_scan_tlist; point them at the table again. */
static Node *
restore_columns(Node *node, List *entries)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) && ((Var *) node)->varno == INDEX_VAR)
		return (Node *) list_nth_node(TargetEntry, entries, ((Var *) node)->varattno - 1)->expr;
	return expression_tree_mutator(node, restore_columns, entries);
}

FlakeQuery
flake_query_from_plan(const CustomScan *plan)
{
	List *targets = plan->scan.plan.targetlist;
	FlakeQuery query = {
		.facts = *flake_private_facts(plan->custom_private),
		.prunable = list_nth(plan->custom_private, FLAKE_PRIVATE_PRUNABLE),
		.key_operators = list_nth(plan->custom_private, FLAKE_PRIVATE_KEY_OPERATORS),
		.targets = entry_exprs(targets, 0, list_length(targets)),
	};
	int key_count = list_length(query.key_operators);

	query.conditions = list_truncate(list_copy(plan->custom_exprs), list_length(query.prunable));
	if (!query.facts.groups)
		return query;
	query.conditions = (List *) restore_columns((Node *) query.conditions, plan->custom_scan_tlist);
	query.having = list_truncate(list_copy_tail(plan->custom_exprs, list_length(query.prunable)),
								 query.facts.having_count);
	query.keys = entry_exprs(plan->custom_scan_tlist, 0, key_count);
	query.aggregates = entry_exprs(plan->custom_scan_tlist, key_count, query.facts.aggregate_count);
	return query;
}

static Node *
replace_parameters(Node *node, PlanState *parent)
{
	Param *param = (Param *) node;
	int16 length;
	bool by_value;
	bool is_null;
	Datum value;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Param))
		return expression_tree_mutator(node, replace_parameters, parent);

	value = ExecEvalExpr(ExecInitExpr((Expr *) param, parent), parent->ps_ExprContext, &is_null);
	get_typlenbyval(param->paramtype, &length, &by_value);
	return (Node *) makeConst(param->paramtype, param->paramtypmod, param->paramcollid, length,
							  value, is_null, by_value);
}

char *
flake_query_serialize(const FlakeQuery *query, bool with_results, PlanState *parent)
{
	List *exprs =
		list_make5(query->conditions, query->keys, query->aggregates,
				   with_results ? query->having : NIL, with_results ? query->targets : NIL);
	FlakePlanFacts facts = query->facts;

	if (!with_results)
		facts.top_n_target = 0;
	return nodeToString(
		list_make2(flake_private_create(&facts, query->prunable, query->key_operators),
				   replace_parameters((Node *) exprs, parent)));
}

FlakeQuery
flake_query_restore(const char *text)
{
	List *parts = stringToNode(text);
	List *custom_private = linitial(parts);
	List *exprs = lsecond(parts);

	return (FlakeQuery){.facts = *flake_private_facts(custom_private),
						.prunable = list_nth(custom_private, FLAKE_PRIVATE_PRUNABLE),
						.key_operators = list_nth(custom_private, FLAKE_PRIVATE_KEY_OPERATORS),
						.conditions = linitial(exprs),
						.keys = lsecond(exprs),
						.aggregates = lthird(exprs),
						.having = lfourth(exprs),
						.targets = llast(exprs)};
}

static bool
is_user_function(Oid function, void *unused)
{
	return function >= FirstNormalObjectId;
}

static bool
calls_user_code(Node *node, void *unused)
{
	return node != NULL && (check_functions_in_node(node, is_user_function, NULL) ||
							expression_tree_walker(node, calls_user_code, NULL));
}

bool
flake_query_calls_user_code(const FlakeQuery *query)
{
	return calls_user_code((Node *) list_make5(query->conditions, query->keys, query->aggregates,
											   query->having, query->targets),
						   NULL);
}

int
flake_workers_for(const FlakePlanFacts *facts, double rows)
{
	double work = rows * facts->cost_per_row;
	double worker_cost = parallel_setup_cost * SETUP_COSTS_PER_WORKER;

	if (work <= 0)
		return 0;
	return work >= worker_cost * facts->most_workers ? facts->most_workers
													 : (int) (work / worker_cost);
}
