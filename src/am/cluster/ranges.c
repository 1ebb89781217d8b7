/*
 * One sort of the ranges' ends turns them into cells. All else is arithmetic on those.
 */
#include "postgres.h"

#include "catalog/pg_collation_d.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "src/am/cluster/bounds.h"
#include "src/am/cluster/key_text.h"
#include "src/am/cluster/ranges.h"
#include "src/am/options.h"

/* In the order in which they sort at one value. */
typedef enum Side
{
	UPPER = -1,
	POINT,
	LOWER
} Side;

typedef struct End
{
	const FlakeKeyRange *range;
	Side side;
} End;

typedef struct CachedRange
{
	uint64 partition[2]; /* the hash key: its home and its id */
	FlakeKeyRange range;
} CachedRange;

static FlakeKeyRange
cached_range(FlakeKeyOrder *order, const FlakePartition *partition, FlakeRangeCache *cache)
{
	HASHCTL control = {
		.keysize = 2 * sizeof(uint64), .entrysize = sizeof(CachedRange), .hcxt = cache->context};
	uint64 key[] = {partition->ref.store_id, partition->ref.id};
	CachedRange *cached;
	FlakeKeyRange range;

	if (partition->inlined != NULL)
		return flake_scanned_range(order, partition, CurrentMemoryContext);
	if (cache->ranges == NULL)
		cache->ranges =
			hash_create("flake key ranges", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	if ((cached = hash_search(cache->ranges, key, HASH_FIND, NULL)) != NULL)
		return cached->range;
	range = flake_scanned_range(order, partition, cache->context);
	cached = hash_search(cache->ranges, key, HASH_ENTER, NULL);
	return cached->range = range;
}

static NullableDatum
value_at(const End *end, int key)
{
	return end->side == UPPER ? end->range->bounds[key].greatest : end->range->bounds[key].least;
}

/* A lower end lies above all that begin with its values, and an upper end below them. */
static int
compare_ends(const void *left, const void *right, void *order)
{
	const End *a = left;
	const End *b = right;
	int count = Min(a->range->count, b->range->count);

	CHECK_FOR_INTERRUPTS();
	for (int key = 0; key < count; key++)
	{
		int result = flake_compare_key(order, key, value_at(a, key), value_at(b, key));

		if (result != 0)
			return result;
	}
	return (a->range->count == count ? a->side : POINT) -
		   (b->range->count == count ? b->side : POINT);
}

/* A cell ends at the first upper end after a lower one. A point is both, and has a cell to itself.
 */
static void
number_cells(FlakeLayout *layout, const FlakeKeyRange *ranges, const End *ends, int count)
{
	bool is_open = false;

	for (const End *end = ends; end < ends + count; end++)
	{
		FlakeCells *cells = &layout->partitions[end->range - ranges];

		if (end->side != UPPER)
		{
			*cells = (FlakeCells){layout->cell_count, layout->cell_count, end->side == POINT};
			is_open = true;
		}
		if (end->side != LOWER)
		{
			layout->cell_count += is_open;
			cells->last = layout->cell_count - 1;
			is_open = false;
		}
	}
}

/* A range without bounds covers every cell. */
static FlakeLayout
lay_out(FlakeKeyOrder *order, const FlakeKeyRange *ranges, int count)
{
	FlakeLayout layout = {count, palloc0(count * sizeof(FlakeCells))};
	End *ends = palloc_extended(sizeof(End) * 2 * count, MCXT_ALLOC_HUGE);
	int end_count = 0;

	for (const FlakeKeyRange *range = ranges; range < ranges + count; range++)
	{
		if (range->count > 0)
			ends[end_count++] = (End){range, range->is_constant ? POINT : LOWER};
		if (range->count > 0 && !range->is_constant)
			ends[end_count++] = (End){range, UPPER};
	}
	qsort_arg(ends, end_count, sizeof(End), compare_ends, order);
	number_cells(&layout, ranges, ends, end_count);
	layout.cell_count = Max(layout.cell_count, 1);

	/* The second test holds only for a comparison function that contradicts itself. */
	for (int i = 0; i < count; i++)
		if (ranges[i].count == 0 || layout.partitions[i].last < layout.partitions[i].first ||
			layout.partitions[i].last >= layout.cell_count)
			layout.partitions[i] = (FlakeCells){0, layout.cell_count - 1};
	pfree(ends);
	return layout;
}

/* Without a cache it scans nothing. */
FlakeLayout
flake_lay_out(Relation relation, const FlakeManifest *manifest, const FlakeKeys *keys,
			  FlakeRangeCache *cache)
{
	FlakeKeyOrder *order = flake_key_order(relation, keys);
	FlakeKeyRange *ranges = palloc(manifest->count * sizeof(FlakeKeyRange));

	for (int i = 0; i < manifest->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!flake_stored_range(order, &manifest->partitions[i], &ranges[i]))
			ranges[i] = cache != NULL ? cached_range(order, &manifest->partitions[i], cache)
									  : (FlakeKeyRange){0};
	}
	return lay_out(order, ranges, manifest->count);
}

static AttrNumber
leading_column(Oid relation_id)
{
	List *keys = flake_table_options(relation_id).cluster_by;
	const char *name = keys != NIL ? flake_first_column_of_key(linitial(keys)) : NULL;

	return name != NULL ? get_attnum(relation_id, name) : InvalidAttrNumber;
}

const FlakeCells *
flake_rough_cells(Relation relation, const FlakeManifest *manifest)
{
	AttrNumber column = leading_column(RelationGetRelid(relation));
	FlakeKey key = {.collation = C_COLLATION_OID};

	if (column <= 0)
		return NULL;
	key.type_id = getBaseType(TupleDescAttr(RelationGetDescr(relation), column - 1)->atttypid);
	key.expression = (Expr *) makeVar(1, column, key.type_id, -1, key.collation, 0);
	key.less_than = lookup_type_cache(key.type_id, TYPECACHE_LT_OPR)->lt_opr;
	if (!OidIsValid(key.less_than) || key.type_id >= FirstNormalObjectId)
		return NULL;
	return flake_lay_out(relation, manifest, &(FlakeKeys){1, &key}, NULL).partitions;
}

/* For each cell, how many partitions begin in it or before, or else how many end before it. */
static int *
count_up_to(const FlakeLayout *layout, bool beginnings)
{
	int *counts = palloc0((layout->cell_count + 1) * sizeof(int));

	for (int i = 0; i < layout->count; i++)
		counts[beginnings ? layout->partitions[i].first : layout->partitions[i].last + 1]++;
	for (int cell = 1; cell <= layout->cell_count; cell++)
		counts[cell] += counts[cell - 1];
	return counts;
}

int *
flake_layout_overlaps(const FlakeLayout *layout)
{
	const int *begun = count_up_to(layout, true);
	const int *ended = count_up_to(layout, false);
	int *overlaps = palloc(layout->count * sizeof(int));

	for (int i = 0; i < layout->count; i++)
		overlaps[i] = begun[layout->partitions[i].last] - ended[layout->partitions[i].first] - 1;
	return overlaps;
}

/* The leaves of the tree are at "count" and beyond, and node n is the greater of 2n and 2n + 1. */
static int
greatest_between(const int *tree, int count, FlakeCells cells)
{
	int greatest = 0;

	for (int low = count + cells.first, high = count + cells.last; low <= high;
		 low = (low + 1) / 2, high = (high - 1) / 2)
		greatest = Max(greatest, Max(tree[low], tree[high]));
	return greatest;
}

int *
flake_layout_depths(const FlakeLayout *layout)
{
	const int *begun = count_up_to(layout, true);
	const int *ended = count_up_to(layout, false);
	int count = layout->cell_count;
	int *tree = palloc(sizeof(int) * 2 * count);
	int *depths = palloc(layout->count * sizeof(int));

	for (int cell = 0; cell < count; cell++)
		tree[count + cell] = begun[cell] - ended[cell];
	for (Size node = count - 1; node > 0; node--)
		tree[node] = Max(tree[2 * node], tree[2 * node + 1]);
	for (int i = 0; i < layout->count; i++)
		depths[i] = greatest_between(tree, count, layout->partitions[i]);
	return depths;
}
