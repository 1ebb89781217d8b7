/*
 * The selectivity of a join's keys. The side with fewer values is taken to have only values of the
 * other, as a foreign key does, wherever their ranges overlap.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "src/scan/plan/join_keys.h"
#include "src/scan/plan/selectivity.h"

/* Ranges that overlap by more than this share are not told apart. */
#define SAME_RANGE_SHARE 0.8

/* The part of one side that can match at all. */
typedef struct Reach
{
	double distinct;
	Selectivity rows;
	Selectivity in_range;
} Reach;

FlakeJoinKey *
flake_join_key(PlannerInfo *root, Node *expr)
{
	FlakeJoinKey *key = palloc0(sizeof(FlakeJoinKey));
	Relids relids = pull_varnos(root, expr);
	int count = 0;
	int index = -1;

	key->expr = expr;
	key->rows = 1;
	while ((index = bms_next_member(relids, index)) >= 0)
	{
		RelOptInfo *rel = root->simple_rel_array[index];

		if (rel == NULL)
			continue;
		key->rel = ++count == 1 ? rel : NULL;
		key->rows = Max(key->rows, flake_unfiltered_rows(root, rel));
	}
	key->domain = flake_domain(root, expr);
	if (key->domain.distinct == 0)
		key->domain.distinct = key->rows;
	return key;
}

/*
 * A calendar may span centuries, and the facts a few years. A condition on it is then mostly about
 * those years, which is assumed where the sample cannot tell.
 */
static Reach
reach_of(PlannerInfo *root, const FlakeJoinKey *key, const FlakeDomain *other)
{
	const FlakeDomain *domain = &key->domain;
	Reach reach = {Min(domain->distinct, key->rows), 1 - domain->null_share, 1};
	double least = Max(domain->least, other->least);
	double greatest = Min(domain->greatest, other->greatest);
	double share = (greatest - least + 1) / (domain->greatest - domain->least + 1);
	double within;

	if (!domain->has_range || !other->has_range || least > greatest || share > SAME_RANGE_SHARE)
		return reach;
	within = flake_rows_within(root, key->rel, flake_plain_column(key->expr), least, greatest);
	if (within < 0)
		within = share * Max(key->rows, domain->distinct);
	reach.distinct = Max(Min(reach.distinct, domain->distinct * share), 1);
	reach.in_range = Min(Max(within, 1) / Max(key->rel->rows, 1), 1);
	reach.rows *= reach.in_range;
	return reach;
}

static FlakeKeyMatch
match_reaches(Reach left, Reach right)
{
	double distinct = Max(Max(left.distinct, right.distinct), 1);

	return (FlakeKeyMatch){
		.selectivity = left.rows * right.rows / distinct,
		.cover = {left.rows * Min(right.distinct / Max(left.distinct, 1), 1),
				  right.rows * Min(left.distinct / Max(right.distinct, 1), 1)},
		.in_range = {left.in_range, right.in_range},
	};
}

FlakeKeyMatch
flake_match_key(PlannerInfo *root, const FlakeJoinKey *left, const FlakeJoinKey *right)
{
	return match_reaches(reach_of(root, left, &right->domain),
						 reach_of(root, right, &left->domain));
}

/* Keys together have far fewer values than their product if they identify a row, or nearly so. */
static Reach
joint_reach(PlannerInfo *root, List *keys)
{
	const FlakeJoinKey *first = linitial(keys);
	Reach reach = {1, 1, 1};
	Bitmapset *attributes = NULL;
	double most = 1;
	double sampled = 0;
	ListCell *cell;

	foreach(cell, keys)
	{
		const FlakeJoinKey *key = lfirst(cell);
		const Var *column = flake_plain_column(key->expr);

		reach.distinct = Min(reach.distinct * key->domain.distinct, first->rows);
		reach.rows = Min(reach.rows, 1 - key->domain.null_share);
		most = Max(most, key->domain.distinct);
		if (column != NULL)
			attributes = bms_add_member(attributes, column->varattno);
	}
	if (most < reach.distinct && bms_num_members(attributes) == list_length(keys))
		sampled = flake_distinct_rows(root, first->rel, attributes);
	if (sampled > 0)
		reach.distinct = Min(reach.distinct, Max(sampled, most));
	return reach;
}

FlakeKeyMatch
flake_match_keys(PlannerInfo *root, List *left, List *right)
{
	return match_reaches(joint_reach(root, left), joint_reach(root, right));
}
