/*
 * Chooses the order of joins.
 *
 * PostgreSQL builds relations and paths for every order that it weighs, which takes longer than the
 * engine needs to run many a query, and gives up on twelve tables. This search works on bits and
 * numbers alone, and has PostgreSQL build only the order that wins. It is exhaustive for up to
 * EXHAUSTIVE_UNITS relations, and first gets down to so many by making the smallest joins.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "port/pg_bitutils.h"

#include "src/base/compat.h"
#include "src/scan/plan/join_graph.h"
#include "src/scan/plan/planning.h"

#define EXHAUSTIVE_UNITS 11

/* Fewer where each can be joined to many, as on one key, since few splits are then ruled out. */
#define DENSE_EXHAUSTIVE_UNITS 8
#define DENSE_PARTNERS 4

/* Up to so many relations, an order that an index gives is worth PostgreSQL's own search. */
#define ORDERED_SEARCH_UNITS 6

/* How much slower PostgreSQL joins than the engine. */
#define ROW_JOIN_FACTOR 5.0

/* The best known way to join some relations. */
typedef struct Tree
{
	FlakeUnits units; /* 0 while none is known */
	FlakeUnits neighbours;
	FlakeJoinInput result;
	bool in_engine;
	RelOptInfo *rel; /* of a leaf */
	const struct Tree *left;
	const struct Tree *right;
} Tree;

static Tree *
make_leaf(const FlakeJoinGraph *graph, int index)
{
	Tree *leaf = palloc0(sizeof(Tree));

	leaf->rel = list_nth(graph->rels, index);
	leaf->units = UINT64CONST(1) << index;
	leaf->neighbours = graph->neighbours[index] & ~leaf->units;
	leaf->result = flake_join_input(leaf->rel->cheapest_total_path);
	leaf->result.rows = Max(leaf->result.rows, 1);
	leaf->in_engine = flake_path_in_engine(leaf->rel->cheapest_total_path);
	return leaf;
}

/* Lowers the cost of "joined" to that of looking up "inner" for each row of "outer". */
static void
consider_lookups(const FlakeJoinGraph *graph, Tree *joined, const Tree *outer, const Tree *inner)
{
	double loops = outer->in_engine ? flake_feared_rows(outer->result.rows) : outer->result.rows;
	ListCell *cell;

	if (inner->rel == NULL || flake_engine_is_forced())
		return;
	foreach(cell, inner->rel->cheapest_parameterized_paths)
	{
		const Path *path = lfirst(cell);
		FlakeUnits needed = path->param_info ? flake_units_of(graph, PATH_REQ_OUTER(path)) : 0;
		Cost cost = outer->result.cost + loops * (path->total_cost + cpu_tuple_cost);

		if (needed != 0 && (needed & ~outer->units) == 0 && cost < joined->result.cost)
		{
			joined->result.cost = cost;
			joined->in_engine = false;
		}
	}
}

/* Replaces "best" if this join is allowed and cheaper. The first join decides its rows. */
static void
consider_join(const FlakeJoinGraph *graph, Tree *best, const Tree *first, const Tree *second)
{
	Tree joined = {.units = first->units | second->units};
	Cost inputs = first->result.cost + second->result.cost;
	FlakeJoinShape shape;
	JoinType type;
	bool reversed;

	if (!flake_join_type(graph, first->units, second->units, &type, &reversed))
		return;
	joined.left = reversed ? second : first;
	joined.right = reversed ? first : second;
	joined.neighbours = (first->neighbours | second->neighbours) & ~joined.units;
	joined.in_engine = first->in_engine || second->in_engine;
	shape = flake_join_shape(graph, type, joined.left->units, joined.left->result.rows,
							 joined.right->units, joined.right->result.rows);
	joined.result.rows = shape.rows;
	joined.result.width = joined.left->result.width +
						  (type == JOIN_SEMI || type == JOIN_ANTI ? 0 : joined.right->result.width);
	joined.result.cost = flake_join_cost(&shape, &joined.left->result, &joined.right->result, NULL);
	if (!joined.in_engine)
		joined.result.cost = inputs + (joined.result.cost - inputs) * ROW_JOIN_FACTOR;
	if (type != JOIN_FULL)
		consider_lookups(graph, &joined, joined.left, joined.right);
	if (type == JOIN_INNER)
		consider_lookups(graph, &joined, joined.right, joined.left);
	if (best->units == 0 || joined.result.cost < best->result.cost)
		*best = joined;
}

/* A product is left for what has nothing else to be joined to. */
static bool
belong_together(const Tree *first, const Tree *second)
{
	return (first->neighbours & second->units) != 0 || first->neighbours == 0 ||
		   second->neighbours == 0;
}

/* Replaces two of the trees by their join. NIL if none is allowed. */
static List *
join_smallest(const FlakeJoinGraph *graph, List *trees)
{
	Tree *smallest = palloc0(sizeof(Tree));

	CHECK_FOR_INTERRUPTS();
	for (int first = 1; first < list_length(trees); first++)
	{
		for (int second = 0; second < first; second++)
		{
			Tree joined = {0};

			if (belong_together(list_nth(trees, first), list_nth(trees, second)))
				consider_join(graph, &joined, list_nth(trees, first), list_nth(trees, second));
			if (joined.units != 0 &&
				(smallest->units == 0 || joined.result.rows < smallest->result.rows))
				*smallest = joined;
		}
	}
	if (smallest->units == 0)
		return NIL;
	trees = list_delete_ptr(trees, (void *) smallest->left);
	return lappend(list_delete_ptr(trees, (void *) smallest->right), smallest);
}

/* Finds the best tree for each subset from those for its parts. NULL if there is none for all. */
static const Tree *
join_exhaustively(const FlakeJoinGraph *graph, List *trees)
{
	uint32 all = (1U << list_length(trees)) - 1;
	Tree *best = palloc0(sizeof(Tree) * (all + 1));

	for (uint32 set = 1; set <= all; set++)
	{
		uint32 rest = set & (set - 1);

		CHECK_FOR_INTERRUPTS();
		if (rest == 0)
			best[set] = *(Tree *) list_nth(trees, pg_rightmost_one_pos32(set));
		for (uint32 part = rest; part != 0; part = (part - 1) & rest)
		{
			if (best[part].units != 0 && best[set ^ part].units != 0 &&
				belong_together(&best[part], &best[set ^ part]))
				consider_join(graph, &best[set], &best[set ^ part], &best[part]);
		}
	}
	return best[all].units != 0 ? &best[all] : NULL;
}

static bool
can_join_exhaustively(List *trees)
{
	int count = list_length(trees);
	int pairs = 0;

	if (count <= DENSE_EXHAUSTIVE_UNITS || count > EXHAUSTIVE_UNITS)
		return count <= DENSE_EXHAUSTIVE_UNITS;
	for (int first = 1; first < count; first++)
	{
		for (int second = 0; second < first; second++)
			pairs += belong_together(list_nth(trees, first), list_nth(trees, second));
	}
	return 2 * pairs <= count * DENSE_PARTNERS;
}

static const Tree *
choose_order(const FlakeJoinGraph *graph)
{
	List *trees = NIL;

	for (int index = 0; index < list_length(graph->rels); index++)
		trees = lappend(trees, make_leaf(graph, index));
	while (!can_join_exhaustively(trees))
		trees = join_smallest(graph, trees);
	return trees != NIL ? join_exhaustively(graph, trees) : NULL;
}

/* NULL if PostgreSQL refuses one of the joins. */
static RelOptInfo *
build_tree(PlannerInfo *root, const Tree *tree)
{
	RelOptInfo *left;
	RelOptInfo *right;
	RelOptInfo *joined;

	if (tree->rel != NULL)
		return tree->rel;
	if ((left = build_tree(root, tree->left)) == NULL ||
		(right = build_tree(root, tree->right)) == NULL ||
		(joined = make_join_rel(root, left, right)) == NULL)
		return NULL;
	generate_partitionwise_join_paths(root, joined);
	if (!bms_is_subset(root->all_baserels, joined->relids))
		generate_useful_gather_paths(root, joined, false);
	set_cheapest(joined);
	return joined;
}

static RelOptInfo *
search_graph(const FlakeJoinGraph *graph)
{
	PlannerInfo *root = graph->root;
	int known_joins = list_length(root->join_rel_list);
	const Tree *tree = choose_order(graph);
	RelOptInfo *joined = tree != NULL ? build_tree(root, tree) : NULL;

	/* Another search would overlook the relations that exist already. */
	if (joined == NULL)
	{
		root->join_rel_list = list_truncate(root->join_rel_list, known_joins);
		root->join_rel_hash = NULL;
	}
	return joined;
}

static bool
may_stop_in_index_order(const PlannerInfo *root, List *rels)
{
	ListCell *rel;
	ListCell *path;

	if (root->tuple_fraction <= 0 || root->query_pathkeys == NIL)
		return false;
	foreach(rel, rels)
	{
		foreach(path, lfirst_node(RelOptInfo, rel)->pathlist)
		{
			if (((Path *) lfirst(path))->pathkeys != NIL && !flake_path_in_engine(lfirst(path)))
				return true;
		}
	}
	return false;
}

static bool
has_lateral_rel(List *rels)
{
	ListCell *cell;

	foreach(cell, rels)
	{
		if (!bms_is_empty(lfirst_node(RelOptInfo, cell)->lateral_relids))
			return true;
	}
	return false;
}

static bool
needs_postgres_search(const PlannerInfo *root, List *rels)
{
	return !enable_hashjoin || has_lateral_rel(rels) ||
		   (list_length(rels) <= ORDERED_SEARCH_UNITS && may_stop_in_index_order(root, rels));
}

RelOptInfo *
flake_search_joins(PlannerInfo *root, List *rels)
{
	int count = list_length(rels);
	RelOptInfo *joined = NULL;

	flake_planning.graph = count <= FLAKE_MOST_UNITS ? flake_join_graph(root, rels) : NULL;
	if (flake_planning.graph != NULL && !needs_postgres_search(root, rels))
		joined = search_graph(flake_planning.graph);
	if (joined == NULL)
		joined = flake_postgres_join_search(root, rels);
	flake_planning.graph = NULL;
	return joined;
}
