/*
 * EXPLAIN of a sort.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

#include "src/scan/explain.h"
#include "src/scan/sort/plan.h"

char *
flake_explain_sort_key(FlakeExplain *explain, const FlakePlan *plan, const SortGroupClause *key)
{
	int column = (int) key->tleSortGroupRef - 1;
	Oid type_oid = exprType(list_nth(plan->columns, column));
	TypeCacheEntry *type = lookup_type_cache(type_oid, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid collation = exprCollation(list_nth(flake_plan_input(plan, 0)->targets, column));
	bool descending = key->sortop == type->gt_opr;
	char *text = flake_explain_column(explain, plan, column);

	if (OidIsValid(collation) && collation != get_typcollation(type_oid))
		text = psprintf("%s COLLATE %s", text, generate_collation_name(collation));
	if (descending)
		text = psprintf("%s DESC", text);
	else if (key->sortop != type->lt_opr)
	{
		text = psprintf("%s USING %s", text, get_opname(key->sortop));
		get_equality_op_for_ordering_op(key->sortop, &descending);
	}
	if (key->nulls_first != descending)
		text = psprintf("%s NULLS %s", text, descending ? "LAST" : "FIRST");
	return text;
}

void
flake_sort_explain(FlakeExplain *explain, FlakeStage *stage)
{
	const FlakeSortPlan *plan = (const FlakeSortPlan *) stage->plan;
	List *clustered = NIL;
	List *sorted = NIL;

	for (int index = 0; index < list_length(plan->keys); index++)
	{
		const SortGroupClause *key = list_nth(plan->keys, index);

		if (index < plan->clustered)
			clustered = lappend(clustered, flake_explain_column(explain, stage->plan,
																(int) key->tleSortGroupRef - 1));
		else
			sorted = lappend(sorted, flake_explain_sort_key(explain, stage->plan, key));
	}
	flake_explain_operator(explain, plan->limit_count ? "Top-N Sort" : "Sort",
						   &stage->counters.source);
	flake_explain_list(explain, "Cluster Key", clustered);
	flake_explain_list(explain, "Sort Key", sorted);
	if (plan->limit_count != NULL)
		flake_explain_count(explain, "Rows Removed by Top-N",
							stage->counters.own[FLAKE_SORT_ROWS_DROPPED]);
	if (plan->rows_per_cluster > 0)
		flake_explain_unless_zero(explain, "Rows Removed by Top-N",
								  stage->counters.own[FLAKE_SORT_ROWS_DROPPED]);
	if (plan->may_spread)
		flake_explain_unless_zero(explain, "Rows Redistributed",
								  stage->counters.own[FLAKE_SORT_ROWS_REDISTRIBUTED]);
	flake_explain_unless_zero(explain, "Runs Spilled", stage->counters.own[FLAKE_SORT_RUNS]);
	flake_explain_memory(explain, stage);
}
