/*
 * The size of a flake table as the planner sees it.
 *
 * The engine saves a small table less than a millisecond, and its size says little about the size
 * that a cached plan will meet. So a statement over small tables only is planned as it is for heap,
 * unless it makes costly calls.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/table.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/plancat.h"
#include "storage/bufpage.h"
#include "utils/rel.h"

#include "src/am/table.h"
#include "src/scan/plan/costly.h"
#include "src/scan/plan/past.h"
#include "src/scan/plan/planning.h"

/* What heap assumes of a table until it is first vacuumed or analyzed. */
#define NEW_HEAP_PAGES 10

/* From so many on, even cheap calls take about as long as starting the engine. */
#define FEWEST_ROWS_FOR_ROW_WISE 256

static double
current_rows(Relation relation)
{
	uint64 other_rows;
	const FlakeManifest *manifest = flake_table_planning_manifest(relation, &other_rows);

	return (double) (manifest->rows + other_rows);
}

static bool
is_large_table(const RangeTblEntry *entry)
{
	Relation relation;
	bool is_large;

	if (entry->rtekind != RTE_RELATION)
		return false;
	relation = table_open(entry->relid, NoLock);
	is_large = flake_is_table(relation) && current_rows(relation) >= FLAKE_SMALL_TABLE_ROWS;
	table_close(relation, NoLock);
	return is_large;
}

static bool
names_large_table(const Query *query)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->subquery != NULL ? names_large_table(entry->subquery) : is_large_table(entry))
			return true;
	}
	foreach(cell, query->cteList)
	{
		if (names_large_table((Query *) lfirst_node(CommonTableExpr, cell)->ctequery))
			return true;
	}
	return false;
}

/* A query that is just one table, as most that need fast planning are, has no others. */
static bool
large_table_follows(const PlannerInfo *root)
{
	if (flake_planning.looked_ahead)
		return false;
	flake_planning.looked_ahead = true;
	while (root->parent_root != NULL)
		root = root->parent_root;
	return (list_length(root->parse->rtable) > 1 || root->parse->cteList != NIL) &&
		   names_large_table(root->parse);
}

/* The branches of a UNION ALL have theirs in the list of appended relations. */
static Node *
row_expressions(const PlannerInfo *root)
{
	const Query *query = root->parse;

	return (Node *) list_make4(query->targetList, query->jointree, query->havingQual,
							   root->append_rel_list);
}

/* As under a LIMIT, where nothing is evaluated for a row that is not asked for. */
static bool
may_stop_at_any_row(const PlannerInfo *root)
{
	const Query *query = root->parse;

	return root->tuple_fraction > 0 && query->sortClause == NIL && query->groupClause == NIL &&
		   query->distinctClause == NIL && !query->hasAggs;
}

/* Only the engine can spread so few rows over workers, once it has seen that they are slow. */
static bool
may_need_helpers(const PlannerInfo *root, double rows)
{
	FlakeEdgeKind least =
		rows >= FEWEST_ROWS_FOR_ROW_WISE ? FLAKE_EDGE_TO_ROW_WISE : FLAKE_EDGE_TO_ANY_CODE;

	if (rows < 2 || flake_skew_handling == FLAKE_SKEW_OFF || max_parallel_workers_per_gather == 0)
		return false;
	for (; root != NULL; root = root->parent_root)
	{
		Node *calls = row_expressions(root);

		if (!may_stop_at_any_row(root) && flake_edge_before(calls) >= least &&
			!flake_needs_leader(calls, root->glob->parallelModeOK))
			return true;
	}
	return false;
}

static void
set_rows(RelOptInfo *rel, double rows)
{
	ListCell *cell;

	rel->tuples = rows;
	foreach(cell, rel->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		if (index->indpred == NIL)
			index->tuples = rows;
	}
}

/* Partitions show their size only after the tables that they are joined to have been described. */
static void
become_large(const PlannerInfo *root)
{
	flake_planning.is_large = true;
	for (int index = 1; index < root->simple_rel_array_size; index++)
	{
		RelOptInfo *rel = root->simple_rel_array[index];
		Relation relation;
		uint64 other_rows;
		uint64 rows;

		if (rel == NULL || !(rel->amflags & FLAKE_REL_AS_HEAP))
			continue;
		rel->amflags &= ~FLAKE_REL_AS_HEAP;
		relation = table_open(root->simple_rte_array[index]->relid, NoLock);
		rows = flake_rel_manifest(rel, relation, &other_rows)->rows;
		set_rows(rel, (double) (rows + other_rows));
		table_close(relation, NoLock);
	}
}

static void
set_heap_size(RelOptInfo *rel, Relation relation, bool with_rows)
{
	double counted = relation->rd_rel->reltuples;
	double rows = Max(rel->tuples, counted);
	Size row_bytes = get_rel_data_width(relation, rel->attr_widths - rel->min_attr) +
					 MAXALIGN(SizeofHeapTupleHeader) + sizeof(ItemIdData);
	Size rows_per_page = Max((BLCKSZ - SizeOfPageHeaderData) / row_bytes, 1);

	rel->pages = (BlockNumber) ceil(rows / (double) rows_per_page);
	if (counted < 0 && !relation->rd_rel->relhassubclass)
		rel->pages = Max(rel->pages, NEW_HEAP_PAGES);
	if (with_rows)
		set_rows(rel, counted > 0 ? rows : (double) (rel->pages * rows_per_page));
}

void
flake_describe_table(PlannerInfo *root, RelOptInfo *rel, Relation relation)
{
	rel->amflags |= FLAKE_REL_IS_TABLE;

	/* An index-only scan looks up each row's visibility, but reads no page for it. */
	rel->allvisfrac = 1;
	if (rel->reloptkind != RELOPT_BASEREL)
		flake_planning.member_rows += rel->tuples;
	if (!flake_planning.is_large &&
		(Max(rel->tuples, flake_planning.member_rows) >= FLAKE_SMALL_TABLE_ROWS ||
		 large_table_follows(root) || may_need_helpers(root, rel->tuples)))
		become_large(root);
	if (rel->tuples >= FLAKE_SMALL_TABLE_ROWS)
		return;
	rel->amflags |= FLAKE_REL_IS_SMALL;
	if (flake_planner_mode() < FLAKE_ENGINE_FORCE && !flake_planning.is_large)
		rel->amflags |= FLAKE_REL_AS_HEAP;
	if (relation->rd_rel->reltuples <= 0)
		rel->allvisfrac = 0;
	set_heap_size(rel, relation, (rel->amflags & FLAKE_REL_AS_HEAP) != 0);
}
