/*
 * CTEs. One whose readers are all in a region is computed there. Any other keeps PostgreSQL's
 * store, and each reader is a row source.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "src/scan/fuse/region.h"
#include "src/scan/operator/cte.h"

typedef struct CteRead
{
	FlakeCtePlan *reader;
	CteScan *scan;
	FlakeNeeds needs;
} CteRead;

static Plan *
subplan_of(const FlakeRegion *region, int cte)
{
	return list_nth(region->fuser.statement->subplans, cte - 1);
}

FlakePlan *
flake_fuse_cte_scan(FlakeRegion *region, CteScan *scan, FlakeNeeds needs)
{
	Plan *node = &scan->scan.plan;
	List *columns = flake_collect_vars(NIL, (Node *) list_make2(node->qual, node->targetlist),
									   (int) scan->scan.scanrelid);
	FlakeCtePlan *reader = flake_plan_create(&flake_cte_reader_kind, NIL, columns,
											 node->plan_node_id, node->plan_rows);
	CteRead *read = palloc(sizeof(CteRead));

	reader->cte = scan->ctePlanId;
	reader->name =
		makeString(rt_fetch(scan->scan.scanrelid, region->fuser.statement->rtable)->ctename);
	reader->base.ordered =
		needs.order && flake_node_may_be_ordered(subplan_of(region, reader->cte));
	flake_bind_results(&reader->base, node);
	*read = (CteRead){reader, scan, needs};
	region->cte_reads = lappend(region->cte_reads, read);
	return &reader->base;
}

/* The reader keeps its conditions and targets, over a scan that only returns its columns. */
static void
read_from_postgres(FlakeRegion *region, const CteRead *read)
{
	FlakePlan *plan = &read->reader->base;
	CteScan *bare = copyObject(read->scan);
	ListCell *cell;

	bare->scan.plan.qual = bare->scan.plan.targetlist = bare->scan.plan.initPlan = NIL;
	foreach(cell, plan->columns)
		bare->scan.plan.targetlist =
			lappend(bare->scan.plan.targetlist,
					makeTargetEntry(lfirst(cell), (AttrNumber) (foreach_current_index(cell) + 1),
									NULL, false));

	/* First, since the original has the same id and may be in a shared CTE's tree. */
	region->extra_trees = lcons(bare, region->extra_trees);
	memset(plan + 1, 0, FLAKE_PLAN_BYTES - sizeof(FlakePlan));
	plan->kind = &flake_subquery_kind;
	plan->inputs = list_make1(flake_row_source(region, &bare->scan.plan, read->needs));
}

/* EXPLAIN names a record's fields through the subplan, which would be gone. */
static bool
returns_record(const Plan *node)
{
	ListCell *cell;

	foreach(cell, node->targetlist)
	{
		if (exprType((Node *) lfirst_node(TargetEntry, cell)->expr) == RECORDOID)
			return true;
	}
	return false;
}

/* PostgreSQL computes a CTE only as far as its readers get, and in its order. */
static bool
can_share(const FlakeRegion *region, int cte, List *reads)
{
	Plan *subplan = subplan_of(region, cte);
	ListCell *cell;

	foreach(cell, reads)
	{
		const CteRead *read = lfirst(cell);

		if (read->needs.may_stop || read->reader->base.ordered)
			return false;
	}
	return list_length(reads) == region->fusion->cte_readers[cte] && !IsA(subplan, ModifyTable) &&
		   !returns_record(subplan);
}

/* It keeps only the columns that some reader uses. */
static FlakeCtePlan *
share(FlakeRegion *region, int cte, List *reads)
{
	Plan *subplan = subplan_of(region, cte);
	List *kept = NIL;
	FlakeCtePlan *plan;
	ListCell *cell;
	ListCell *column;

	foreach(cell, reads)
	{
		FlakeCtePlan *reader = ((CteRead *) lfirst(cell))->reader;

		foreach(column, reader->base.columns)
		{
			Var *var = makeVarFromTargetEntry(
				OUTER_VAR, list_nth(subplan->targetlist, lfirst_node(Var, column)->varattno - 1));

			kept = flake_collect_vars(kept, (Node *) var, OUTER_VAR);
			reader->picked =
				lappend_int(reader->picked, ((Var *) flake_bind((Node *) var, kept))->varattno - 1);
		}
	}
	plan = flake_plan_over(&flake_cte_kind,
						   flake_fuse_input(&region->fuser, subplan, kept, (FlakeNeeds){0}));
	plan->cte = cte;
	region->extra_trees = lappend(region->extra_trees, subplan);
	region->fusion->absorbed_ctes = bms_add_member(region->fusion->absorbed_ctes, cte);
	return plan;
}

/* False if there is no reader below "plan". */
static bool
attach_to_first_reader(FlakePlan *plan, FlakeCtePlan *cte)
{
	ListCell *cell;

	check_stack_depth();
	if (plan->kind == &flake_cte_reader_kind && ((FlakeCtePlan *) plan)->cte == cte->cte)
	{
		plan->inputs = list_make1(cte);
		return true;
	}
	foreach(cell, plan->inputs)
	{
		if (attach_to_first_reader(lfirst(cell), cte))
			return true;
	}
	return false;
}

/* A CTE reads only those that were planned before it, so its own reads are known in time. */
void
flake_resolve_ctes(FlakeRegion *region, FlakePlan *root, bool may_share)
{
	for (int cte = list_length(region->fuser.statement->subplans); cte > 0; cte--)
	{
		List *reads = NIL;
		ListCell *cell;

		foreach(cell, region->cte_reads)
		{
			if (((CteRead *) lfirst(cell))->scan->ctePlanId == cte)
				reads = lappend(reads, lfirst(cell));
		}
		if (reads != NIL && may_share && can_share(region, cte, reads))
			attach_to_first_reader(root, share(region, cte, reads));
		else
		{
			foreach(cell, reads)
				read_from_postgres(region, lfirst(cell));
		}
	}
}
