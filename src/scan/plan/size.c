/*
 * The size of a flake table as the planner sees it.
 *
 * The engine saves a small table less than a millisecond, and its size says little about the size
 * that a cached plan will meet. So a query over small tables only is planned as it is for heap.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/table.h"
#include "optimizer/plancat.h"
#include "storage/bufpage.h"
#include "utils/rel.h"

#include "src/am/table.h"
#include "src/scan/plan/plan.h"

/* What heap assumes of a table until it is first vacuumed or analyzed. */
#define NEW_HEAP_PAGES 10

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

/* Partitions and other children follow the query's own tables, and may be thousands. */
static bool
joins_large_table(const PlannerInfo *root, const RelOptInfo *rel)
{
	for (int index = 1; index < root->simple_rel_array_size; index++)
	{
		if (root->append_rel_array != NULL && root->append_rel_array[index] != NULL)
			break;
		if (index != (int) rel->relid && root->simple_rte_array[index] != NULL &&
			is_large_table(root->simple_rte_array[index]))
			return true;
	}
	return false;
}

static void
set_heap_size(RelOptInfo *rel, Relation relation, bool with_rows)
{
	double counted = relation->rd_rel->reltuples;
	double rows = Max(rel->tuples, counted);
	Size row_bytes = get_rel_data_width(relation, rel->attr_widths - rel->min_attr) +
					 MAXALIGN(SizeofHeapTupleHeader) + sizeof(ItemIdData);
	Size rows_per_page = Max((BLCKSZ - SizeOfPageHeaderData) / row_bytes, 1);
	ListCell *cell;

	rel->pages = (BlockNumber) ceil(rows / (double) rows_per_page);
	if (counted < 0 && !relation->rd_rel->relhassubclass)
		rel->pages = Max(rel->pages, NEW_HEAP_PAGES);
	if (!with_rows)
		return;
	rel->tuples = counted > 0 ? rows : (double) (rel->pages * rows_per_page);
	foreach(cell, rel->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		if (index->indpred == NIL)
			index->tuples = rel->tuples;
	}
}

void
flake_describe_table(PlannerInfo *root, RelOptInfo *rel, Relation relation)
{
	rel->amflags |= FLAKE_REL_IS_TABLE;

	/* An index-only scan looks up each row's visibility, but reads no page for it. */
	rel->allvisfrac = 1;
	if (rel->tuples >= FLAKE_SMALL_TABLE_ROWS)
		return;
	rel->amflags |= FLAKE_REL_IS_SMALL;
	if (flake_planner_mode() < FLAKE_ENGINE_FORCE && !joins_large_table(root, rel))
		rel->amflags |= FLAKE_REL_AS_HEAP;
	if (relation->rd_rel->reltuples <= 0)
		rel->allvisfrac = 0;
	set_heap_size(rel, relation, (rel->amflags & FLAKE_REL_AS_HEAP) != 0);
}
