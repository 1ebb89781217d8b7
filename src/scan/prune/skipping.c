/*
 * Testing a scan's partitions and blocks against its sieves.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/am/reader.h"
#include "src/base/collation.h"
#include "src/format/bloom.h"
#include "src/scan/json/read.h"
#include "src/scan/operator/table_scan.h"
#include "src/scan/prune/skipping.h"

typedef struct Candidate
{
	Relation relation;
	const FlakePaths *paths;
	const FlakeScanItem *item;
	FlakePlace place;
} Candidate;

/* Is it on one stored column, and may it go before the conditions? */
static bool
uses_zones(const FlakeSifter *sifter)
{
	return sifter->site->role == FLAKE_SITE_FREE && sifter->site->keys.count == 1 &&
		   sifter->zone_column > 0;
}

static bool
filters_column(const FlakeSifter *sifter)
{
	return sifter->filter != NULL && uses_zones(sifter);
}

static List *
sifters_of(const FlakeSieves *sieves)
{
	return sieves ? sieves->sifters : NIL;
}

bool
flake_sieves_have_filters(const FlakeSieves *sieves)
{
	ListCell *cell;

	foreach(cell, sifters_of(sieves))
	{
		if (filters_column(lfirst(cell)))
			return true;
	}
	return false;
}

bool
flake_sieves_meet_zones(const FlakeSieves *sieves, FlakeZoneGetter get_zone, void *rows)
{
	ListCell *cell;

	foreach(cell, sifters_of(sieves))
	{
		const FlakeSifter *sifter = lfirst(cell);
		FlakeZone zone;

		if (!filters_column(sifter))
			continue;
		get_zone(rows, sifter->zone_column, &zone);
		if (!flake_key_filter_meets(sifter->filter, sifter->site->keys.equalities[0], &zone))
			return false;
	}
	return true;
}

uint64
flake_sieves_look_up(const FlakeSieves *sieves, FlakeBloomLookup look_up, void *rows)
{
	uint64 blocks = PG_UINT64_MAX;
	ListCell *cell;

	foreach(cell, sifters_of(sieves))
	{
		const FlakeSifter *sifter = lfirst(cell);
		const FlakeKeyFilter *filter = sifter->filter;
		uint64 hashes[FLAKE_MOST_LOOKUPS];

		if (!filters_column(sifter) || filter->value_count == 0 ||
			filter->value_count > FLAKE_MOST_LOOKUPS ||
			(filter->strings == NULL && sifter->keys[0]->type.kind != FLAKE_INT))
			continue;
		for (int index = 0; index < filter->value_count; index++)
			hashes[index] = filter->strings ? flake_bloom_hash_bytes(filter->strings[index])
											: flake_sketch_hash_int(filter->words[index]);
		blocks &= look_up(rows, sifter->zone_column, hashes, filter->value_count);
	}
	return blocks;
}

FlakeSifter *
flake_sieves_top_n(const FlakeSieves *sieves)
{
	FlakeSifter *sifter = sieves ? sieves->bound_sifter : NULL;

	/* A condition that is volatile or can fail must see the rows that it would on heap. */
	return sifter && sifter->zone_column > 0 && sifter->site->role == FLAKE_SITE_FREE ? sifter
																					  : NULL;
}

FlakePlace
flake_top_n_best_place(FlakeSifter *top_n, FlakeZoneGetter get_zone, void *rows)
{
	const FlakeSiteOrder *order = &top_n->site->order;
	FlakeZone zone;

	get_zone(rows, top_n->zone_column, &zone);
	if (zone.collation != 0 && top_n->fingerprint == 0 && OidIsValid(order->collation))
		top_n->fingerprint = flake_collation_fingerprint(order->collation);
	return flake_place_of_zone(order, top_n->fingerprint, &zone);
}

static void
get_candidate_zone(void *state, AttrNumber column, FlakeZone *zone)
{
	const Candidate *candidate = state;

	flake_column_zone(candidate->paths, candidate->relation, candidate->item->partition, column,
					  zone);
}

static Candidate
candidate_of(FlakeStage *scan, int index)
{
	return (Candidate){flake_scan_relation(scan), flake_scan_paths(scan),
					   &flake_scan_list(scan)->items[index]};
}

/* The last partitions are left out, since changed rows gather there. */
static bool
follows_partitions(FlakeStage *scan, AttrNumber column)
{
	Candidate first = candidate_of(scan, 0);
	Candidate later = candidate_of(scan, (int) (flake_scan_list(scan)->count / 1.5));
	FlakeZone one;
	FlakeZone other;

	get_candidate_zone(&first, column, &one);
	get_candidate_zone(&later, column, &other);
	return one.has_bounds && other.has_bounds && one.kind == FLAKE_INT && other.kind == FLAKE_INT &&
		   (one.max.integer < other.min.integer || other.max.integer < one.min.integer);
}

bool
flake_sieves_may_prune(FlakeStage *scan)
{
	ListCell *cell;

	foreach(cell, flake_scan_list(scan)->count > 0 ? sifters_of(scan->sieves) : NIL)
	{
		const FlakeSifter *sifter = lfirst(cell);

		if ((sifter->site->is_bound ? sifter == flake_sieves_top_n(scan->sieves)
									: uses_zones(sifter)) &&
			follows_partitions(scan, sifter->zone_column))
			return true;
	}
	return false;
}

uint64
flake_rows_left_by_sieves(FlakeStage *scan)
{
	FlakeSifter *top_n = flake_sieves_top_n(scan->sieves);
	uint64 rows = 0;

	for (int index = 0; index < flake_scan_list(scan)->count; index++)
	{
		Candidate candidate = candidate_of(scan, index);

		CHECK_FOR_INTERRUPTS();
		if (top_n != NULL)
			candidate.place = flake_top_n_best_place(top_n, get_candidate_zone, &candidate);
		if (!(top_n != NULL && flake_top_n_excludes(top_n, &candidate.place)) &&
			flake_sieves_meet_zones(scan->sieves, get_candidate_zone, &candidate))
			rows += candidate.item->partition->visible_rows;
	}
	return Min(rows, flake_scan_list(scan)->rows);
}

static int
compare_candidates(const void *left_pointer, const void *right_pointer, void *top_n)
{
	const Candidate *left = left_pointer;
	const Candidate *right = right_pointer;
	int order = flake_place_compare(&((const FlakeSifter *) top_n)->site->order, &left->place,
									&right->place);

	return order != 0 ? order : (left->item > right->item) - (left->item < right->item);
}

FlakeScanList *
flake_top_n_order(FlakeSifter *top_n, Relation relation, const FlakeScanList *list)
{
	Candidate *candidates = palloc_extended(sizeof(Candidate) * list->count, MCXT_ALLOC_HUGE);
	FlakeScanList *ordered = flake_scan_list_create();

	for (int index = 0; index < list->count; index++)
	{
		Candidate *candidate = &candidates[index];

		*candidate = (Candidate){relation, flake_scan_paths(top_n->stage), &list->items[index]};
		candidate->place = flake_top_n_best_place(top_n, get_candidate_zone, candidate);
	}
	qsort_interruptible(candidates, list->count, sizeof(Candidate), compare_candidates, top_n);
	for (int index = 0; index < list->count; index++)
		flake_scan_list_add(ordered, *candidates[index].item);
	pfree(candidates);
	return ordered;
}
