/*
 * What it costs the engine to read a shared CTE, or a reader's copy of one. PostgreSQL charges more
 * for passing a row on than the engine takes to compute it, which would decide between the two.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"

#include "src/scan/plan/cost.h"
#include "src/scan/plan/planning.h"
#include "src/scan/rewrite/cte_copies.h"
#include "src/scan/rewrite/cte_readers.h"
#include "src/scan/rewrite/safety.h"

/* From the input's rows to those that are handed over. */
static Cost
reading_cost(PlannerInfo *root, const RelOptInfo *rel)
{
	List *conditions = extract_actual_clauses(rel->baserestrictinfo, false);

	return rel->tuples * flake_expr_cost(root, (Node *) conditions) +
		   flake_handover_cost(rel->rows);
}

/* The copy has applied the simple conditions already. */
static double
rows_of_copy(PlannerInfo *root, const RelOptInfo *rel)
{
	List *others = NIL;
	ListCell *cell;

	foreach(cell, rel->baserestrictinfo)
	{
		Node *condition = (Node *) lfirst_node(RestrictInfo, cell)->clause;

		if (flake_tested_column(condition) == NULL || flake_planned_may_fail(list_make1(condition)))
			others = lappend(others, lfirst(cell));
	}
	return clamp_row_est(rel->tuples * clauselist_selectivity(root, others, 0, JOIN_INNER, NULL));
}

static void
correct_copy(PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	rel->rows = rows_of_copy(root, rel);
	foreach(cell, rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (!IsA(path, SubqueryScanPath))
			continue;
		path->rows = rel->rows;
		path->total_cost =
			Max(flake_input_cost(((SubqueryScanPath *) path)->subpath) + reading_cost(root, rel),
				path->startup_cost);
	}
}

/*
 * The scan of a CTE keeps its cost, since whether PostgreSQL has to store the rows is not known
 * yet. The cost of handing them over, which the CTE's own plan has, stands for storing them.
 */
void
flake_describe_derived(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *entry)
{
	rel->amflags |= FLAKE_REL_IN_ENGINE;
	if (flake_is_cte_copy(entry))
		correct_copy(root, rel);
	else if (entry->rtekind == RTE_CTE)
		flake_planning.cte_surcharge +=
			Max(((Path *) linitial(rel->pathlist))->total_cost - reading_cost(root, rel), 0);
}
