/*
 * What others ask of a join's plan: where a sieve may go from it, and its EXPLAIN.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "src/scan/explain.h"
#include "src/scan/expr/equality.h"
#include "src/scan/join/join.h"

static const char *const type_names[] = {[FLAKE_JOIN_INNER] = "Inner",
										 [FLAKE_JOIN_LEFT] = "Left",
										 [FLAKE_JOIN_RIGHT] = "Right",
										 [FLAKE_JOIN_FULL] = "Full",
										 [FLAKE_JOIN_SEMI] = "Semi",
										 [FLAKE_JOIN_ANTI] = "Anti",
										 [FLAKE_JOIN_RIGHT_SEMI] = "Right Semi",
										 [FLAKE_JOIN_RIGHT_ANTI] = "Right Anti"};

/* Is this target of either input a key that has the very same value in rows that match? */
static bool
is_shared_key(const FlakeJoinPlan *join, int target)
{
	const OpExpr *key;
	FlakeEquality equality;

	if (target >= join->strict_keys)
		return false;
	key = list_nth(join->keys, target);
	equality = flake_equality_of(get_opcode(key->opno), key->inputcollid);
	return exprType(linitial(key->args)) == exprType(lsecond(key->args)) &&
		   (equality == FLAKE_EQUALITY_WORD || equality == FLAKE_EQUALITY_BYTES);
}

/*
 * Dropping an input's rows must not leave rows of the other without their match, if the join yields
 * those. They would be of no use either, but expressions further up could fail on them.
 */
int
flake_join_trace(const FlakePlan *plan, int column, int input)
{
	const FlakeJoinPlan *join = (const FlakeJoinPlan *) plan;
	FlakeJoinSide side = column < join->probe_columns ? FLAKE_PROBE : FLAKE_BUILD;
	FlakeJoinSide other = input == FLAKE_PROBE ? FLAKE_BUILD : FLAKE_PROBE;
	int target = side == FLAKE_PROBE ? column : column - join->probe_columns;

	if (flake_join_keeps_unmatched(join->type, other) ||
		(input == FLAKE_BUILD && join->keeps_table))
		return -1;
	if ((int) side == input)
		return flake_join_filters(join->type, other) && !is_shared_key(join, target) ? -1 : target;
	return !flake_join_keeps_unmatched(join->type, input) && is_shared_key(join, target) ? target
																						 : -1;
}

static List *
key_conditions(FlakeExplain *explain, const FlakeJoinPlan *plan, bool strict)
{
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, plan->keys)
		if ((foreach_current_index(cell) < plan->strict_keys) == strict)
			conditions =
				lappend(conditions, flake_explain_expr(explain, &plan->base, lfirst(cell)));
	return conditions;
}

/* The names of those of some consecutive counters that are not zero. */
static void
explain_choices(FlakeExplain *explain, const char *label, const uint64 *counters,
				const char *const names[3])
{
	List *chosen = NIL;

	for (int choice = 0; choice < 3; choice++)
		if (counters[choice] > 0)
			chosen = lappend(chosen, pstrdup(names[choice]));
	flake_explain_list(explain, label, chosen);
}

void
flake_join_explain(FlakeExplain *explain, FlakeStage *stage)
{
	static const char *const layouts[] = {"array", "bitmap", "hash table"};
	static const char *const distributions[] = {"replicated", "broadcast", "partitioned"};
	const FlakeJoinPlan *plan = (const FlakeJoinPlan *) stage->plan;
	const uint64 *counters = stage->counters.own;

	flake_explain_operator(explain, plan->keys != NIL ? "Hash Join" : "Nested Loop",
						   &stage->counters.source);
	ExplainPropertyText("Join Type", type_names[plan->type], explain->es);
	flake_explain_list(explain, "Join Keys", key_conditions(explain, plan, true));
	flake_explain_list(explain, "Null-Aware Keys", key_conditions(explain, plan, false));
	flake_explain_conditions(explain, "Join Filter", &plan->base, plan->residuals);
	flake_explain_count(explain, "Build Rows", counters[FLAKE_JOIN_BUILD_ROWS]);
	if (plan->keys != NIL)
		explain_choices(explain, "Lookup", &counters[FLAKE_JOIN_ARRAYS], layouts);
	explain_choices(explain, "Distribution", &counters[FLAKE_JOIN_REPLICATIONS], distributions);
	flake_explain_unless_zero(explain, "Hot Rows Replicated", counters[FLAKE_JOIN_HOT_ROWS]);
	if (counters[FLAKE_JOIN_REUSES] > 0)
		ExplainPropertyUInteger("Table Reuses", NULL, counters[FLAKE_JOIN_REUSES], explain->es);
	flake_explain_unless_zero(explain, "Spilled Partitions",
							  counters[FLAKE_JOIN_SPILLED_PARTITIONS]);
	flake_explain_unless_zero(explain, "Extra Passes", counters[FLAKE_JOIN_BLOCK_PASSES]);
	flake_explain_memory(explain, stage);
}
