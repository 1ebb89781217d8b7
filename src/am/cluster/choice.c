/*
 * A partition's rows are taken to lie evenly over its cells. Its "crowding" is the rows that all
 * chosen partitions have there, as a multiple of its own. Sorting puts its rows into partitions
 * that are narrower by that factor, so a least crowding bounds how often a row is rewritten by the
 * logarithm of the table's size. A small load over a large sorted table thus waits for others.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/am/cluster/choice.h"
#include "src/am/reader.h"

/* Above 2, since ranges that reach only a little into their neighbours' look like that. */
#define LEAST_CROWDING 2.25
#define THOROUGH_CROWDING 1.125

/* Leaving some out makes others less crowded, which along a chain could go on for long. */
#define MOST_PASSES 32

typedef struct Member
{
	int index; /* in the manifest */
	FlakeCells cells;
	uint32 rows;
	uint64 bytes;
	int distance; /* from the deepest cell */
} Member;

/* Its members are in the order of their first cells. */
typedef struct Chain
{
	Member *members;
	int count;
	int depth;
	int deepest_cell;
} Chain;

static double
density_of(const Member *member)
{
	return (double) member->rows / (member->cells.last - member->cells.first + 1);
}

static FlakeCells
cells_of(const Chain *chain)
{
	FlakeCells cells = chain->members[0].cells;

	for (int i = 1; i < chain->count; i++)
		cells.last = Max(cells.last, chain->members[i].cells.last);
	return cells;
}

/* The sum of the members' densities, or their number, in each cell from the first of "cells" on. */
static double *
sum_by_cell(const Chain *chain, FlakeCells cells, bool densities)
{
	int count = cells.last - cells.first + 1;
	double *sums = palloc0((count + 1) * sizeof(double));

	for (const Member *member = chain->members; member < chain->members + chain->count; member++)
	{
		sums[member->cells.first - cells.first] += densities ? density_of(member) : 1;
		sums[member->cells.last - cells.first + 1] -= densities ? density_of(member) : 1;
	}
	for (int cell = 1; cell < count; cell++)
		sums[cell] += sums[cell - 1];
	return sums;
}

/* Returns whether it left any out. */
static bool
drop_uncrowded(Chain *chain, double least)
{
	FlakeCells cells = cells_of(chain);
	double *rows = sum_by_cell(chain, cells, true);
	int count = chain->count;

	/* From here on, those up to and including the cell. */
	for (int cell = 1; cell <= cells.last - cells.first; cell++)
		rows[cell] += rows[cell - 1];
	chain->count = 0;
	for (int i = 0; i < count; i++)
	{
		Member member = chain->members[i];
		int first = member.cells.first - cells.first;

		if (rows[member.cells.last - cells.first] - (first > 0 ? rows[first - 1] : 0) >=
			least * member.rows)
			chain->members[chain->count++] = member;
	}
	pfree(rows);
	return chain->count < count;
}

static void
find_deepest_cell(Chain *chain)
{
	FlakeCells cells = cells_of(chain);
	double *depths = sum_by_cell(chain, cells, false);

	for (int cell = cells.first; cell <= cells.last; cell++)
		if (depths[cell - cells.first] > chain->depth)
		{
			chain->depth = (int) depths[cell - cells.first];
			chain->deepest_cell = cell;
		}
	pfree(depths);
}

static int
compare_first_cells(const void *left, const void *right)
{
	const Member *a = left;
	const Member *b = right;

	return a->cells.first != b->cells.first ? a->cells.first - b->cells.first : a->index - b->index;
}

/* The unbroken chains among those members that are crowded enough. */
static List *
crowded_chains(Chain all, double least)
{
	List *chains = NIL;

	qsort(all.members, all.count, sizeof(Member), compare_first_cells);
	for (int pass = 0; all.count > 0 && pass < MOST_PASSES && drop_uncrowded(&all, least); pass++)
		CHECK_FOR_INTERRUPTS();
	for (int first = 0, end = 1; first < all.count; first = end++)
	{
		Chain *chain;

		for (int reach = all.members[first].cells.last;
			 end < all.count && all.members[end].cells.first <= reach; end++)
			reach = Max(reach, all.members[end].cells.last);
		if (end - first == 1)
			continue;
		chain = palloc(sizeof(Chain));
		*chain = (Chain){all.members + first, end - first};
		find_deepest_cell(chain);
		chains = lappend(chains, chain);
	}
	return chains;
}

static int
compare_deepest_first(const ListCell *left, const ListCell *right)
{
	const Chain *a = lfirst(left);
	const Chain *b = lfirst(right);

	return a->depth != b->depth ? b->depth - a->depth : a->deepest_cell - b->deepest_cell;
}

/* The nearest first, and of those the thinnest, which gain the most. */
static int
compare_urgency(const void *left, const void *right)
{
	const Member *a = left;
	const Member *b = right;

	if (a->distance != b->distance)
		return a->distance - b->distance;
	if (density_of(a) != density_of(b))
		return density_of(a) < density_of(b) ? -1 : 1;
	return a->index - b->index;
}

/* Takes a member's size from "effort", if that has so much. */
static bool
spend(FlakeEffort *effort, const Member *member)
{
	if (member->bytes > effort->bytes || member->rows > effort->rows)
		return false;
	effort->bytes -= member->bytes;
	effort->rows -= member->rows;
	return true;
}

/* The chain itself, or what is worth sorting of as much as fits around its deepest cell. */
static List *
affordable_parts(Chain *chain, FlakeEffort effort)
{
	Chain part = {chain->members};

	for (Member *member = chain->members; member < chain->members + chain->count; member++)
		member->distance = Max(0, Max(member->cells.first - chain->deepest_cell,
									  chain->deepest_cell - member->cells.last));
	qsort(chain->members, chain->count, sizeof(Member), compare_urgency);
	while (part.count < chain->count && spend(&effort, &part.members[part.count]))
		part.count++;
	return part.count == chain->count ? list_make1(chain) : crowded_chains(part, THOROUGH_CROWDING);
}

static FlakeManifest *
make_batch(const FlakeManifest *manifest, const Chain *chain, FlakeEffort *effort)
{
	FlakePartition *partitions = palloc(chain->count * sizeof(FlakePartition));
	FlakeManifest *batch = palloc(sizeof(FlakeManifest));

	*batch = (FlakeManifest){.count = chain->count, .partitions = partitions};
	for (int i = 0; i < chain->count; i++)
	{
		partitions[i] = manifest->partitions[chain->members[i].index];
		batch->rows += chain->members[i].rows;
		spend(effort, &chain->members[i]);
	}
	qsort(partitions, chain->count, sizeof(FlakePartition), flake_compare_partitions);
	return batch;
}

List *
flake_choose_batches(const FlakeManifest *manifest, const FlakeLayout *layout,
					 const bool *is_movable, FlakeEffort *effort)
{
	Chain all = {palloc(manifest->count * sizeof(Member))};
	List *batches = NIL;
	List *chains;
	ListCell *cell;

	for (int i = 0; i < manifest->count; i++)
		if (is_movable[i] && !layout->partitions[i].is_constant)
			all.members[all.count++] =
				(Member){i, layout->partitions[i], manifest->partitions[i].visible_rows,
						 flake_partition_bytes(&manifest->partitions[i])};
	chains = crowded_chains(all, effort->thorough ? THOROUGH_CROWDING : LEAST_CROWDING);
	list_sort(chains, compare_deepest_first);
	foreach(cell, chains)
	{
		List *parts = affordable_parts(lfirst(cell), *effort);

		for (int i = 0; i < list_length(parts); i++)
			batches = lappend(batches, make_batch(manifest, list_nth(parts, i), effort));
	}
	return batches;
}
