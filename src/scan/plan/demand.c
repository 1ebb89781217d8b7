/*
 * What PostgreSQL's nodes do with their children's rows.
 */
#include "postgres.h"

#include "access/table.h"
#include "parser/parsetree.h"

#include "src/am/table.h"
#include "src/scan/plan/demand.h"

bool
flake_entry_is_table(List *entries, Index entry)
{
	Relation relation = table_open(rt_fetch(entry, entries)->relid, NoLock);
	bool is_flake = flake_is_table(relation);

	table_close(relation, NoLock);
	return is_flake;
}

/* A flake row has no newer version to recheck, since its writers wait for each other. */
static bool
may_recheck(const PlannedStmt *statement, const Plan *plan)
{
	ListCell *cell;

	if (IsA(plan, LockRows))
	{
		foreach(cell, ((const LockRows *) plan)->rowMarks)
		{
			const PlanRowMark *mark = lfirst(cell);

			if (RowMarkRequiresRowShareLock(mark->markType) && !mark->isParent &&
				!flake_entry_is_table(statement->rtable, mark->rti))
				return true;
		}
	}
	else if (((const ModifyTable *) plan)->operation != CMD_INSERT)
	{
		foreach(cell, ((const ModifyTable *) plan)->resultRelations)
		{
			if (!flake_entry_is_table(statement->rtable, lfirst_int(cell)))
				return true;
		}
	}
	return false;
}

static FlakeDrain
child_drain(const Plan *plan, FlakeDrain drain, bool inner)
{
	switch (nodeTag(plan))
	{
		case T_Sort:
		case T_Hash:
		case T_ModifyTable:
			return FLAKE_DRAIN_ALWAYS;
		case T_Agg:
			return ((const Agg *) plan)->aggstrategy == AGG_SORTED ? drain : FLAKE_DRAIN_ALWAYS;
		case T_HashJoin:
			/* An empty hash table ends the join after one outer row. */
			return inner ? FLAKE_DRAIN_ALWAYS : FLAKE_DRAIN_UNKNOWN;
		case T_NestLoop:
			return inner ? FLAKE_DRAIN_UNKNOWN : drain;
		case T_Result:
		case T_Append:
		case T_MergeAppend:
		case T_SubqueryScan:
		case T_LockRows:
		case T_Material:
		case T_ProjectSet:
		case T_Unique:
		case T_Group:
		case T_IncrementalSort:
			return drain;
		default:
			return FLAKE_DRAIN_UNKNOWN;
	}
}

static const Limit *
child_limit(const Plan *plan, const Limit *limit)
{
	if (IsA(plan, Limit))
		return (const Limit *) plan;
	if (IsA(plan, Result) || IsA(plan, SubqueryScan))
		return plan->qual == NIL ? limit : NULL;
	return IsA(plan, Append) || IsA(plan, MergeAppend) ? limit : NULL;
}

FlakeDemand
flake_child_demand(const PlannedStmt *statement, const Plan *plan, FlakeDemand demand, bool inner)
{
	bool passes_mark = IsA(plan, Result) || IsA(plan, Append) || IsA(plan, MergeAppend);
	FlakeDemand below = {.drain = child_drain(plan, demand.drain, inner),
						 .limit = child_limit(plan, demand.limit),
						 .any_order = IsA(plan, Sort) || IsA(plan, Hash),
						 .may_mark = IsA(plan, MergeJoin) ? inner : passes_mark && demand.may_mark,
						 .may_rescan = demand.may_rescan || (inner && (IsA(plan, NestLoop) ||
																	   IsA(plan, RecursiveUnion))),

						 /* A recheck gets a subquery's row as a whole. */
						 .is_rechecked = demand.is_rechecked && !IsA(plan, SubqueryScan)};

	if (IsA(plan, LockRows) || IsA(plan, ModifyTable))
		below.is_rechecked = may_recheck(statement, plan);
	return below;
}
