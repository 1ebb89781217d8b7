/*
 * Sums up a query's join conditions, so that an estimate for two sets of relations takes only a
 * few operations on bits.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"

#include "src/base/compat.h"
#include "src/scan/plan/join_graph.h"
#include "src/scan/plan/join_keys.h"

/*
 * Whether all rows find a partner or nine in ten cannot be told from statistics. So at least this
 * share is taken to come out of an anti join, or to pass a condition on an outer join's result.
 */
#define LEAST_UNMATCHED_SHARE 0.1

/* A condition, or several equalities between the same two relations. */
typedef struct Link
{
	FlakeUnits required;
	FlakeUnits sides[2]; /* if it can be hashed */
	const FlakeJoinKey *keys[2];

	/* A bit for each class of equal values. One link between two sides stands for all of its class.
	 */
	uint64 classes;
	bool is_implied; /* by a class, so it holds only between its sides */
	bool is_filter;	 /* of an outer join's result, and not its condition */
	FlakeKeyMatch match;
} Link;

typedef struct SpecialJoin
{
	JoinType type;
	FlakeUnits left;
	FlakeUnits right;
} SpecialJoin;

typedef struct Builder
{
	FlakeJoinGraph *graph;
	int class_count;
} Builder;

static inline bool
is_within(FlakeUnits part, FlakeUnits whole)
{
	return (part & ~whole) == 0;
}

FlakeUnits
flake_units_of(const FlakeJoinGraph *graph, Relids relids)
{
	FlakeUnits units = 0;
	ListCell *cell;

	foreach(cell, graph->rels)
	{
		if (bms_overlap(lfirst_node(RelOptInfo, cell)->relids, relids))
			units |= UINT64CONST(1) << foreach_current_index(cell);
	}
	return units;
}

static void
make_neighbours(FlakeJoinGraph *graph, FlakeUnits units)
{
	for (FlakeUnits rest = units; rest != 0; rest &= rest - 1)
		graph->neighbours[pg_rightmost_one_pos64(rest)] |= units;
}

/* 0 once the bits have run out, which only makes estimates worse. */
static uint64
next_class(Builder *builder)
{
	return builder->class_count < 64 ? UINT64CONST(1) << builder->class_count++ : 0;
}

static Link *
add_link(FlakeJoinGraph *graph, Link link)
{
	graph->links = lappend(graph->links, memcpy(palloc(sizeof(Link)), &link, sizeof(Link)));
	make_neighbours(graph, link.required);
	return llast(graph->links);
}

/* Puts the sides in order, so that links between the same relations look alike. */
static void
set_keys(FlakeJoinGraph *graph, Link *link, const FlakeJoinKey *one, FlakeUnits one_units,
		 const FlakeJoinKey *other, FlakeUnits other_units)
{
	int place = one_units > other_units;

	link->sides[place] = one_units;
	link->sides[!place] = other_units;
	link->keys[place] = one;
	link->keys[!place] = other;
	link->match = flake_match_key(graph->root, link->keys[0], link->keys[1]);
}

static void
add_class(Builder *builder, const EquivalenceClass *class, Relids all)
{
	FlakeJoinGraph *graph = builder->graph;
	FlakeUnits *units = palloc(sizeof(FlakeUnits) * list_length(class->ec_members));
	uint64 bit = next_class(builder);
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, class->ec_members)
	{
		EquivalenceMember *member = lfirst(cell);
		FlakeUnits own;
		FlakeJoinKey *key;

		CHECK_FOR_INTERRUPTS();
		if (member->em_is_child || !bms_is_subset(member->em_relids, all))
			continue;
		own = units[list_length(keys)] = flake_units_of(graph, member->em_relids);
		key = flake_join_key(graph->root, (Node *) member->em_expr);
		for (int index = 0; index < list_length(keys); index++)
		{
			Link link = {.required = own | units[index], .classes = bit, .is_implied = true};

			if (own != 0 && units[index] != 0 && (own & units[index]) == 0)
				set_keys(graph, add_link(graph, link), key, own, list_nth(keys, index),
						 units[index]);
		}
		keys = lappend(keys, key);
	}
}

/* The equality that a hash join can take from a condition, which NOT IN has wrapped; or NULL. */
static OpExpr *
hashable_equality(const RestrictInfo *restriction)
{
	BooleanTest *test = (BooleanTest *) restriction->clause;
	OpExpr *equality;

	if (OidIsValid(restriction->hashjoinoperator))
		return (OpExpr *) restriction->clause;
	if (!IsA(test, BooleanTest) || test->booltesttype != IS_NOT_FALSE || !IsA(test->arg, OpExpr))
		return NULL;
	equality = (OpExpr *) test->arg;
	return list_length(equality->args) == 2 &&
				   op_hashjoinable(equality->opno, exprType(linitial(equality->args)))
			   ? equality
			   : NULL;
}

static Selectivity
condition_selectivity(PlannerInfo *root, RestrictInfo *restriction)
{
	SpecialJoinInfo *join = makeNode(SpecialJoinInfo);

	join->jointype = JOIN_INNER;
	join->min_lefthand = join->syn_lefthand = restriction->required_relids;
	join->min_righthand = join->syn_righthand = restriction->required_relids;
	return clause_selectivity(root, (Node *) restriction, 0, JOIN_INNER, join);
}

/* From 16 on, a condition that waits for an outer join names that, and not the join's sides. */
static FlakeUnits
required_units(const FlakeJoinGraph *graph, Relids relids)
{
	FlakeUnits units = flake_units_of(graph, relids);
	ListCell *cell;

	foreach(cell, graph->root->join_info_list)
	{
		const SpecialJoinInfo *join = lfirst(cell);

		if (bms_is_member(flake_outer_join_index(join), relids))
			units |= flake_units_of(graph, join->min_lefthand) |
					 flake_units_of(graph, join->min_righthand);
	}
	return units;
}

static void
add_condition(Builder *builder, RestrictInfo *restriction)
{
	FlakeJoinGraph *graph = builder->graph;
	PlannerInfo *root = graph->root;
	OpExpr *equality = hashable_equality(restriction);
	Link *link =
		add_link(graph, (Link){.required = required_units(graph, restriction->required_relids),
							   .is_filter = restriction->is_pushed_down});
	FlakeUnits left =
		equality ? flake_units_of(graph, pull_varnos(root, linitial(equality->args))) : 0;
	FlakeUnits right =
		equality ? flake_units_of(graph, pull_varnos(root, lsecond(equality->args))) : 0;

	/* 15 marks an equality that constants on both sides have made redundant in this way. */
	if (left == 0 || right == 0 || (left & right) != 0 || restriction->norm_selec > 1)
	{
		link->match = (FlakeKeyMatch){condition_selectivity(root, restriction), {1, 1}};
		return;
	}
	link->classes = next_class(builder);
	set_keys(graph, link, flake_join_key(root, linitial(equality->args)), left,
			 flake_join_key(root, lsecond(equality->args)), right);
}

static bool
joins_same_relations(const Link *one, const Link *other)
{
	return one->keys[0] != NULL && other->keys[0] != NULL && one->keys[0]->rel != NULL &&
		   one->keys[1]->rel != NULL && one->keys[0]->rel == other->keys[0]->rel &&
		   one->keys[1]->rel == other->keys[1]->rel && one->required == other->required &&
		   one->is_implied == other->is_implied && one->is_filter == other->is_filter;
}

/* Adds a link for all the keys between the relations of the one at "first", if that is their first.
 */
static void
add_joint_link(FlakeJoinGraph *graph, int first, int count)
{
	Link joint = *(Link *) list_nth(graph->links, first);
	List *left = NIL;
	List *right = NIL;

	joint.classes = 0;
	for (int index = 0; index < count; index++)
	{
		const Link *link = list_nth(graph->links, index);

		if (!joins_same_relations(&joint, link) || is_within(link->classes, joint.classes))
			continue;
		if (index < first)
			return;
		joint.classes |= link->classes;
		left = lappend(left, (void *) link->keys[0]);
		right = lappend(right, (void *) link->keys[1]);
	}
	if (list_length(left) < 2)
		return;
	joint.match = flake_match_keys(graph->root, left, right);
	add_link(graph, joint);
}

/*
 * The first link that fits is taken for a class. Joining its members has left only the values of
 * the one with the fewest on each side, so that is the least selective.
 */
static int
compare_links(const ListCell *left, const ListCell *right)
{
	const Link *a = lfirst(left);
	const Link *b = lfirst(right);
	int more_keys = pg_popcount64(b->classes) - pg_popcount64(a->classes);

	if (more_keys != 0)
		return more_keys;
	return (a->match.selectivity < b->match.selectivity) -
		   (a->match.selectivity > b->match.selectivity);
}

static bool
spans_units(const FlakeJoinGraph *graph, Relids relids)
{
	return pg_popcount64(flake_units_of(graph, relids)) > 1;
}

static void
add_conditions(FlakeJoinGraph *graph, Relids all)
{
	Builder builder = {graph};
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, graph->root->eq_classes)
	{
		const EquivalenceClass *class = lfirst(cell);

		if (class->ec_has_const)
			make_neighbours(graph, flake_units_of(graph, class->ec_relids));
		else if (!class->ec_has_volatile && spans_units(graph, class->ec_relids))
			add_class(&builder, class, all);
	}
	foreach(cell, graph->rels)
		conditions = list_concat_unique_ptr(conditions, lfirst_node(RelOptInfo, cell)->joininfo);
	foreach(cell, conditions)
	{
		RestrictInfo *restriction = lfirst(cell);

		if (!restriction->pseudoconstant && !flake_is_clone(restriction) &&
			bms_is_subset(restriction->required_relids, all))
			add_condition(&builder, restriction);
	}
}

/* Returns "all" with the outer joins among its relations. */
static Relids
add_special_joins(FlakeJoinGraph *graph, Relids all)
{
	ListCell *cell;

	foreach(cell, graph->root->join_info_list)
	{
		const SpecialJoinInfo *info = lfirst(cell);
		SpecialJoin *join = palloc(sizeof(SpecialJoin));

		*join = (SpecialJoin){info->jointype, flake_units_of(graph, info->min_lefthand),
							  flake_units_of(graph, info->min_righthand)};
		if (join->left == 0 || join->right == 0 || (join->left & join->right) != 0)
			continue;
		graph->special_joins = lappend(graph->special_joins, join);
		make_neighbours(graph, join->left | join->right);
		all = bms_add_member(all, flake_outer_join_index(info));
	}
	return all;
}

FlakeJoinGraph *
flake_join_graph(PlannerInfo *root, List *rels)
{
	FlakeJoinGraph *graph = palloc0(sizeof(FlakeJoinGraph));
	Relids all = NULL;
	ListCell *cell;

	graph->root = root;
	graph->rels = rels;
	foreach(cell, rels)
		all = bms_add_members(all, lfirst_node(RelOptInfo, cell)->relids);
	add_conditions(graph, add_special_joins(graph, all));
	for (int index = 0, count = list_length(graph->links); index < count; index++)
	{
		CHECK_FOR_INTERRUPTS();
		add_joint_link(graph, index, count);
	}
	list_sort(graph->links, compare_links);
	return graph;
}

/* Stricter than PostgreSQL, which can also move a join into the right side of a special one. */
bool
flake_join_type(const FlakeJoinGraph *graph, FlakeUnits first, FlakeUnits second, JoinType *type,
				bool *reversed)
{
	ListCell *cell;

	*type = JOIN_INNER;
	*reversed = false;
	foreach(cell, graph->special_joins)
	{
		const SpecialJoin *join = lfirst(cell);
		FlakeUnits both = join->left | join->right;

		if ((join->right & (first | second)) == 0 || is_within(first | second, join->right) ||
			is_within(both, first) || is_within(both, second))
			continue;
		if (*type != JOIN_INNER)
			return false;
		*type = join->type;
		*reversed = is_within(join->right, first);
		if (!is_within(join->left, *reversed ? second : first) ||
			!is_within(join->right, *reversed ? first : second))
			return false;
	}
	return true;
}

static double
result_rows(JoinType type, double pairs, double left_rows, Selectivity left_matched,
			double unmatched_right)
{
	switch (type)
	{
		case JOIN_SEMI:
			return left_rows * left_matched;
		case JOIN_ANTI:
			return left_rows * Max(1 - left_matched, LEAST_UNMATCHED_SHARE);
		case JOIN_LEFT:
			return pairs + left_rows * (1 - left_matched);
		case JOIN_FULL:
			return pairs + left_rows * (1 - left_matched) + unmatched_right;
		default:
			return pairs;
	}
}

/* Rows that earlier joins have picked from a relation are taken to be those in the range. */
static double
range_bonus(const Link *link, int side, double rows)
{
	if (link->match.in_range[side] >= 1)
		return 1;
	return Min(Max(link->keys[side]->rel->rows / rows, 1), 1 / link->match.in_range[side]);
}

static void
add_keys(FlakeKeyMatch *keys, const Link *link, int left, double left_rows, double right_rows)
{
	double left_bonus = range_bonus(link, left, left_rows);
	double right_bonus = range_bonus(link, !left, right_rows);

	keys->selectivity *= link->match.selectivity * left_bonus * right_bonus;
	keys->cover[0] *= link->match.cover[left] * left_bonus;
	keys->cover[1] *= link->match.cover[!left] * right_bonus;
}

FlakeJoinShape
flake_join_shape(const FlakeJoinGraph *graph, JoinType type, FlakeUnits left, double left_rows,
				 FlakeUnits right, double right_rows)
{
	FlakeJoinShape shape = {.type = type};
	FlakeKeyMatch keys = {1, {1, 1}};
	Selectivity others = 1;
	Selectivity filters = 1;
	uint64 classes = 0;
	ListCell *cell;

	foreach(cell, graph->links)
	{
		const Link *link = lfirst(cell);
		int place = !is_within(link->sides[0], left);

		if (!is_within(link->required, left | right) || (link->required & left) == 0 ||
			(link->required & right) == 0 || (link->classes & classes) != 0)
			continue;
		if (link->is_filter && IS_OUTER_JOIN(type))
			filters *= link->match.selectivity;
		else if (link->keys[0] != NULL && is_within(link->sides[place], left) &&
				 is_within(link->sides[!place], right))
		{
			shape.has_keys = true;
			add_keys(&keys, link, place, left_rows, right_rows);
		}
		else if (link->is_implied)
			continue;
		else
			others *= link->match.selectivity;
		classes |= link->classes;
	}

	shape.pairs = left_rows * right_rows * keys.selectivity;
	shape.left_matched = Min(keys.cover[0], shape.pairs / left_rows);
	shape.right_matched = Min(keys.cover[1], shape.pairs / right_rows);
	shape.rows = clamp_row_est(Max(filters, LEAST_UNMATCHED_SHARE) *
							   result_rows(type, shape.pairs * others, left_rows,
										   Min(keys.cover[0], shape.pairs * others / left_rows),
										   right_rows * (1 - shape.right_matched)));
	return shape;
}
