/*
 * What a scan skips by its sieves, and the order in which it reads for a Top-N.
 */
#ifndef FLAKE_SKIPPING_H
#define FLAKE_SKIPPING_H

#include "src/scan/prune/pruner.h"
#include "src/scan/prune/sifter.h"
#include "src/skew/morsels.h"

/* In all of these, "sieves" may be NULL. */

extern bool flake_sieves_have_filters(const FlakeSieves *sieves);

/* May some of the rows pass the join filters? */
extern bool flake_sieves_meet_zones(const FlakeSieves *sieves, FlakeZoneGetter get_zone,
									void *rows);

/* The blocks of a partition in which its Bloom filters may have the join filters' keys. */
extern uint64 flake_sieves_look_up(const FlakeSieves *sieves, FlakeBloomLookup look_up, void *rows);

/* For a prepared scan: is the key of a join or Top-N a column that follows the partitions? */
extern bool flake_sieves_may_prune(FlakeStage *scan);

/* The rows of the partitions in its list that the published filters and bound leave. */
extern uint64 flake_rows_left_by_sieves(FlakeStage *scan);

/* The sifter of a Top-N on a stored column, published or not; or NULL. */
extern FlakeSifter *flake_sieves_top_n(const FlakeSieves *sieves);

/* No row sorts before it. */
extern FlakePlace flake_top_n_best_place(FlakeSifter *top_n, FlakeZoneGetter get_zone, void *rows);

static inline bool
flake_top_n_excludes(const FlakeSifter *top_n, const FlakePlace *place)
{
	return top_n->bound != NULL &&
		   flake_place_compare(&top_n->site->order, place, top_n->bound) > 0;
}

/* The same partitions by their best places. So if a bound excludes one, it excludes all after it.
 */
extern FlakeScanList *flake_top_n_order(FlakeSifter *top_n, Relation relation,
										const FlakeScanList *list);

#endif
