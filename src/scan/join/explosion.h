/*
 * What a join does about probe rows that have very many matches.
 */
#ifndef FLAKE_JOIN_EXPLOSION_H
#define FLAKE_JOIN_EXPLOSION_H

#include "src/scan/join/prober.h"

/* Of one execution. Starts zeroed. */
typedef struct FlakeExplosion
{
	uint64 probe_rows;
	uint64 heavy_batches;
	uint64 heavy_pairs;
} FlakeExplosion;

/*
 * For a prober that has just started on "rows" of the probe input. In a team they go back to their
 * edge, if "may_refuse", to be shared out by their weights. Without one the join asks for workers.
 */
extern void flake_watch_explosion(FlakeExplosion *explosion, FlakeStage *join, FlakeProber *prober,
								  int rows, bool may_refuse);

#endif
