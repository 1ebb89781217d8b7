/*
 * The past has its own size, is in no index, and may violate each constraint that was added since.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"
#include "partitioning/partbounds.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/am/past/as_of.h"
#include "src/am/past/scan.h"
#include "src/am/past/travel.h"
#include "src/am/table.h"
#include "src/scan/plan/past.h"
#include "src/scan/plan/planning.h"

/* The present's statistics and sample serve a past whose size is within this factor. */
#define MOST_LIKE_RATIO 2

/* The one member of a table's RelOptInfo.subplan_params, which only a subquery has use for. */
typedef struct KnownPast
{
	FlakeManifest *manifest;
	FlakeManifest *paged; /* NULL until it is needed */
} KnownPast;

bool
flake_entry_may_be_past(const RangeTblEntry *entry)
{
	return flake_past_point(entry->tablesample) != NULL || flake_as_of() != NULL;
}

/* For the rest of the planning, or of the transaction if no hook will see the planning end. */
static void
turn_off(const char *setting, bool is_on)
{
	if (!is_on || (!flake_planning.will_finish && IsInParallelMode()))
		return;
	if (flake_planning.will_finish && flake_planning.setting_level == 0)
		flake_planning.setting_level = NewGUCNestLevel();
	(void) set_config_option(setting, "off", PGC_USERSET, PGC_S_SESSION,
							 flake_planning.will_finish ? GUC_ACTION_SAVE : GUC_ACTION_LOCAL, true,
							 0, false);
}

/*
 * Before 18, the columns that a primary key determines have left GROUP BY by now. Unless the query
 * itself relies on a key, each bare column that it orders or groups by was one of GROUP BY. The
 * list grows in place, because the planner has kept another pointer to it.
 */
static void
restore_grouping(PlannerInfo *root, const RelOptInfo *rel)
{
	const Query *query = root->parse;
	ListCell *cell;

	if (flake_group_clause(root) == NIL || query->groupingSets != NIL ||
		query->constraintDeps != NIL || rel->reloptkind != RELOPT_BASEREL)
		return;
	foreach(cell, query->targetList)
	{
		const TargetEntry *target = lfirst(cell);
		const Var *column = (const Var *) target->expr;
		SortGroupClause *key;

		if (target->ressortgroupref == 0 || !IsA(column, Var) ||
			column->varno != (int) rel->relid || column->varlevelsup != 0 ||
			get_sortgroupref_clause_noerr(target->ressortgroupref, flake_group_clause(root)))
			continue;
		key = makeNode(SortGroupClause);
		key->tleSortGroupRef = target->ressortgroupref;
		get_sort_group_operators(column->vartype, false, false, false, &key->sortop, &key->eqop,
								 NULL, &key->hashable);
		if (OidIsValid(key->eqop))
			flake_group_clause(root) = lappend(flake_group_clause(root), key);
	}
}

/* A default partition may have had rows that now belong in another. */
static void
distrust_constraints(PlannerInfo *root, RelOptInfo *rel)
{
	rel->indexlist = NIL;
	flake_forget_not_null(rel);
	restore_grouping(root, rel);
	turn_off("constraint_exclusion", constraint_exclusion == CONSTRAINT_EXCLUSION_ON ||
										 (constraint_exclusion != CONSTRAINT_EXCLUSION_OFF &&
										  rel->reloptkind != RELOPT_BASEREL));
	if (rel->boundinfo == NULL || !partition_bound_has_default(rel->boundinfo))
		return;
	turn_off("enable_partition_pruning", enable_partition_pruning);
	turn_off("enable_partitionwise_join", enable_partitionwise_join);
	turn_off("enable_partitionwise_aggregate", enable_partitionwise_aggregate);
}

/* To check a changed heap row again, the executor would fetch this table's row by its TID. */
static void
copy_rows_for_recheck(PlannerInfo *root, PlanRowMark *mark)
{
	Var *row;

	mark->markType = ROW_MARK_COPY;
	mark->allMarkTypes = 1 << ROW_MARK_COPY;
	if (mark->prti != mark->rti)
	{
		get_plan_rowmark(root->rowMarks, mark->prti)->allMarkTypes |= 1 << ROW_MARK_COPY;
		return;
	}
	row = makeWholeRowVar(planner_rt_fetch(mark->rti, root), (int) mark->rti, 0, false);
	root->processed_tlist =
		lappend(root->processed_tlist,
				makeTargetEntry((Expr *) row, (AttrNumber) (list_length(root->processed_tlist) + 1),
								psprintf("wholerow%u", mark->rowmarkId), true));
}

/* NULL if it is not known. What is wrong with a point is for the executor to say. */
static FlakeManifest *
manifest_at(PlannerInfo *root, Relation relation, Expr *expr)
{
	const Const *known = (const Const *) estimate_expression_value(root, (Node *) expr);
	TimestampTz time;
	FlakePoint point;

	if (!IsA(known, Const) || known->constisnull)
		return NULL;
	point = *(const FlakePoint *) DatumGetPointer(known->constvalue);
	if (point.kind == FLAKE_POINT_STREAM)
		return flake_stream_scans.estimate((Oid) point.value, relation);
	return flake_try_point_time(point, &time) ? flake_table_estimate_at(relation, time) : NULL;
}

static void
set_size(RelOptInfo *rel, FlakeManifest *manifest)
{
	KnownPast *past = palloc0(sizeof(KnownPast));
	double rows = (double) manifest->rows;

	if (Max(rows, rel->tuples) > MOST_LIKE_RATIO * Min(rows, rel->tuples))
		rel->amflags |= FLAKE_REL_UNLIKE_PRESENT;
	rel->tuples = rows;
	rel->pages = Max(flake_store_pages(manifest->bytes), 1);
	past->manifest = manifest;
	rel->subplan_params = list_make1(past);
}

static KnownPast *
known_past(const RelOptInfo *rel)
{
	return rel->subplan_params != NIL ? linitial(rel->subplan_params) : NULL;
}

FlakeManifest *
flake_rel_manifest(const RelOptInfo *rel, Relation relation, uint64 *other_rows)
{
	const KnownPast *past = known_past(rel);

	*other_rows = 0;
	return past != NULL ? past->manifest : flake_table_planning_manifest(relation, other_rows);
}

static FlakeManifest *
without_inline_rows(FlakeManifest *manifest)
{
	FlakeManifest *paged;
	int first = 0;

	while (first < manifest->count && manifest->partitions[first].inlined == NULL)
		first++;
	if (first == manifest->count)
		return manifest;
	paged = flake_manifest_create(manifest, manifest->count);
	for (int i = 0; i < manifest->count; i++)
		if (manifest->partitions[i].inlined == NULL)
			flake_manifest_add(paged, &manifest->partitions[i]);
	manifest = flake_manifest_lend(paged);
	flake_manifest_release(&paged);
	return manifest;
}

/* The present's are usually cached. A join search may run in a context that it deletes. */
FlakeManifest *
flake_statistics_manifest(const RelOptInfo *rel, Relation relation, uint64 *other_rows)
{
	KnownPast *past = known_past(rel);

	if (!(rel->amflags & FLAKE_REL_UNLIKE_PRESENT))
		return flake_table_planning_manifest(relation, other_rows);
	if (past->paged == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(past));

		past->paged = without_inline_rows(past->manifest);
		MemoryContextSwitchTo(caller);
	}
	*other_rows = past->manifest->rows - past->paged->rows;
	return past->paged;
}

static Expr *
point_constant(const FlakePoint *point)
{
	FlakePoint *copy = palloc(sizeof(FlakePoint));

	*copy = *point;
	return (Expr *) makeConst(flake_point_type(), -1, InvalidOid, sizeof(FlakePoint),
							  PointerGetDatum(copy), false, false);
}

/* What a statement changes or locks is the present, as the check of a foreign key needs. */
static bool
obeys_setting(PlannerInfo *root, const RelOptInfo *rel, Relation relation, bool is_parent)
{
	return (is_parent || (flake_is_table(relation) && RelationIsPermanent(relation))) &&
		   !bms_is_member((int) rel->relid, root->all_result_relids) && flake_as_of() != NULL;
}

void
flake_describe_past(PlannerInfo *root, RelOptInfo *rel, Relation relation, bool is_parent)
{
	RangeTblEntry *entry = planner_rt_fetch(rel->relid, root);
	Expr *point = flake_past_point(entry->tablesample);
	PlanRowMark *mark;
	FlakeManifest *past;

	if (point == NULL && !obeys_setting(root, rel, relation, is_parent))
		return;
	mark = get_plan_rowmark(root->rowMarks, rel->relid);
	if (mark != NULL && RowMarkRequiresRowShareLock(mark->markType))
	{
		if (point != NULL)
			flake_report_locking_past(RelationGetRelationName(relation));
		return;
	}
	distrust_constraints(root, rel);

	/* Such a join would have to turn the point's references to a parent into ones to its child. */
	turn_off("enable_partitionwise_join", enable_partitionwise_join && entry->lateral);
	if (is_parent || entry->relkind == RELKIND_PARTITIONED_TABLE)
		return;
	flake_check_is_flake_table(relation);
	if (mark != NULL)
		copy_rows_for_recheck(root, mark);
	if (point == NULL)
		point = point_constant(flake_as_of());
	if (entry->tablesample == NULL)
		entry->tablesample = flake_past_clause(point);
	past = manifest_at(root, relation, point);
	if (past != NULL)
		set_size(rel, past);

	/* Any other point may be before a TRUNCATE. */
	else if (rel->tuples < FLAKE_SMALL_TABLE_ROWS)
		rel->tuples = Max(rel->tuples, (double) flake_rows_before_emptying(relation));
}
