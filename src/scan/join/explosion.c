/*
 * Exploding joins. No estimate can be relied on to see one key among millions, but the matches of a
 * batch are counted before any is made.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "src/scan/join/explosion.h"
#include "src/scan/parallel/edge.h"
#include "src/scan/parallel/gather.h"

/* Making a pair and the least that follows, in units of cpu_operator_cost. */
#define PAIR_COST 0.4

/* One heavy batch says nothing of the rest. After two, the rest is taken to be like the start. */
static double
pairs_to_come(const FlakeExplosion *explosion, const FlakeStage *probe, uint64 pairs)
{
	double seen = (double) explosion->probe_rows;
	double unseen = Max(probe->plan->rows - seen, seen);

	if (explosion->heavy_batches == 1)
		return (double) pairs;
	return (double) pairs + (double) explosion->heavy_pairs * unseen / seen;
}

void
flake_watch_explosion(FlakeExplosion *explosion, FlakeStage *join, FlakeProber *prober, int rows,
					  bool may_refuse)
{
	FlakeStage *probe = flake_stage_input(join, FLAKE_PROBE);
	uint64 pairs;

	explosion->probe_rows += rows;
	if (probe->edge == NULL || (pairs = flake_prober_candidates(prober)) <= FLAKE_LIGHT_SLICE_UNITS)
		return;
	explosion->heavy_batches++;
	explosion->heavy_pairs += pairs;
	if (join->team == NULL)
		flake_gather_reconsider(join, pairs_to_come(explosion, probe, pairs) * PAIR_COST *
										  cpu_operator_cost);
	else if (may_refuse && flake_edge_takes_back(probe->edge))
		flake_edge_hand_back(probe->edge, flake_prober_refuse(prober));
}
