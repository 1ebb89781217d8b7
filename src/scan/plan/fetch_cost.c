/*
 * What it costs to get a flake table's rows one at a time, as PostgreSQL's own scans do.
 *
 * PostgreSQL charges those for pages. That ranks the ways to use indexes well enough, so add_path()
 * has kept the right ones, but it is far too little beside the engine's scan: the work is in
 * finding each column's block and decoding it.
 */
#include "postgres.h"

#include <math.h>

#include "access/amapi.h"
#include "access/sysattr.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "src/base/vector.h"
#include "src/scan/plan/plan.h"

/* In units of cpu_operator_cost. */
#define FIND_ROW_COST 15.0	/* a row's place and visibility, from its number */
#define VALUE_COST 1.5		/* a value of a block that is decoded as a whole */
#define JUMP_COST 10.0		/* a lone row of a block in the lookup cache */
#define JUMP_VALUE_COST 7.0 /* and each of its values */
#define LOAD_COST 800.0		/* putting a block into that cache */
#define LOAD_COLUMN_COST 300.0

/* From this many rows of a block on, a slot decodes all of it. */
#define MOST_JUMPS_PER_BLOCK 16

/* A block takes about this many times its stored size in the cache. */
#define CACHE_EXPANSION 2.0

/* The cache is a connection's own, so some blocks are missing even if all would fit. */
#define LEAST_MISS_SHARE 0.1

/* The engine's least work is a block, and it cannot beat an index at finding so few rows. */
#define LOOKUP_ROWS 4
#define LOOKUP_INDEX_PAGES 8

/* A slot decodes all columns up to the last one that is asked for. */
static int
decoded_columns(const RelOptInfo *rel)
{
	Bitmapset *columns = NULL;

	pull_varattnos((Node *) list_make2(flake_all_conditions(rel), rel->reltarget->exprs),
				   rel->relid, &columns);
	if (bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, columns))
		return rel->max_attr;
	return Max(bms_prev_member(columns, -1) + FirstLowInvalidHeapAttributeNumber, 0);
}

static double
blocks_of(double rows)
{
	return ceil(rows / FLAKE_BATCH_ROWS);
}

/* How many blocks this many random rows lie in. */
static double
blocks_hit(const RelOptInfo *rel, double rows)
{
	double blocks = blocks_of(rel->tuples);

	return blocks * (1 - exp(-rows / blocks));
}

/* For jumps to this many random rows. A nested loop's later turns profit from the earlier ones. */
static double
cache_misses(const Path *path, double jumps)
{
	double bytes = (double) path->parent->pages * BLCKSZ * CACHE_EXPANSION;
	double overflow = 1 - Min(flake_lookup_cache_kb * 1024.0 / Max(bytes, 1), 1);
	double first_uses = path->param_info ? 0 : blocks_hit(path->parent, jumps);

	return Max(jumps * overflow, first_uses * LEAST_MISS_SHARE);
}

static Cost
decoding_cost(int columns, double rows, double jumps, double misses)
{
	if (columns == 0)
		return 0;
	return cpu_operator_cost *
		   (rows * columns * VALUE_COST + jumps * (JUMP_COST + columns * JUMP_VALUE_COST) +
			misses * (LOAD_COST + columns * LOAD_COLUMN_COST));
}

/* The share of an index scan's steps that lead to a neighbouring row. */
static double
locality(PlannerInfo *root, IndexPath *path)
{
	Cost startup;
	Cost total;
	Selectivity selectivity;
	double correlation;
	double pages;

	((amcostestimate_function) path->indexinfo->amcostestimate)(root, path, 1, &startup, &total,
																&selectivity, &correlation, &pages);
	return correlation * correlation;
}

static double
fetched_rows(Path *index_path)
{
	Cost cost;
	Selectivity selectivity;

	cost_bitmap_tree_node(index_path, &cost, &selectivity);
	return clamp_row_est(selectivity * index_path->parent->tuples);
}

/* Of the executor's own work on fetched rows. */
static Cost
row_cost(PlannerInfo *root, const Path *path, double rows)
{
	QualCost join_cost = {0};

	if (path->param_info != NULL)
		cost_qual_eval(&join_cost, path->param_info->ppi_clauses, root);
	return rows * (cpu_tuple_cost + FIND_ROW_COST * cpu_operator_cost +
				   path->parent->baserestrictcost.per_tuple + join_cost.per_tuple) +
		   path->rows * path->pathtarget->cost.per_tuple;
}

static void
correct_index_scan(PlannerInfo *root, IndexPath *index_path, int columns)
{
	Path *path = &index_path->path;
	double rows = fetched_rows(path);
	double jumps = rows;

	if (path->pathtype == T_IndexOnlyScan)
		columns = 0;
	else if (rows > 1)
		jumps -= locality(root, index_path) * (rows - blocks_of(rows));
	path->total_cost =
		Max(path->startup_cost, flake_disabled_cost(path) + index_path->indextotalcost) +
		row_cost(root, path, rows) + decoding_cost(columns, rows, jumps, cache_misses(path, jumps));
}

/* It meets the rows in order, so it loads no block twice. */
static void
correct_bitmap_scan(PlannerInfo *root, BitmapHeapPath *bitmap_path, int columns)
{
	Path *path = &bitmap_path->path;
	double rows = fetched_rows(bitmap_path->bitmapqual);
	double blocks = blocks_hit(path->parent, rows);
	double jumps = Min(rows, blocks * MOST_JUMPS_PER_BLOCK);

	path->total_cost = path->startup_cost + row_cost(root, path, rows) +
					   decoding_cost(columns, rows, jumps, cache_misses(path, blocks));
}

void
flake_correct_fetch_costs(PlannerInfo *root, RelOptInfo *rel)
{
	List *paths = rel->pathlist;
	int columns;
	ListCell *cell;

	/* The planning of a plain lookup is a good part of its time, and it has no rival. */
	if (list_length(paths) == 1 && flake_has_lookup_path(rel))
		return;
	columns = decoded_columns(rel);

	/* add_path() relies on a list that is sorted by cost. */
	rel->pathlist = NIL;
	foreach(cell, paths)
	{
		Path *path = lfirst(cell);

		if (IsA(path, IndexPath))
			correct_index_scan(root, (IndexPath *) path, columns);
		else if (IsA(path, BitmapHeapPath))
			correct_bitmap_scan(root, (BitmapHeapPath *) path, columns);
		else if (path->pathtype == T_SeqScan || path->pathtype == T_SampleScan)
			path->total_cost += decoding_cost(columns, rel->tuples, 0, 0);
		add_path(rel, path);
	}
}

bool
flake_has_lookup_path(const RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (path->param_info != NULL || flake_path_is_disabled(path))
			continue;
		if (IsA(path, TidPath) && path->rows <= LOOKUP_ROWS)
			return true;
		if (IsA(path, IndexPath) && ((IndexPath *) path)->indexclauses != NIL &&
			fetched_rows(path) <= LOOKUP_ROWS &&
			((IndexPath *) path)->indextotalcost <= LOOKUP_INDEX_PAGES * random_page_cost)
			return true;
	}
	return false;
}
