/*
 * Spreads the rows of dominant keys over all processes of a local sort.
 *
 * Each process holds back from the exchange the rows of keys that are dominant among its own. At
 * the end of the input all agree to split every such key, and take what has reached its owner out
 * of the sorted rows again. The held rows of all processes, in the sort's order, are then cut into
 * equal "pieces", one for each process in turn. A cut may fall anywhere, also between equal rows.
 */
#ifndef FLAKE_SPREAD_H
#define FLAKE_SPREAD_H

#include "src/scan/sort/dominance.h"
#include "src/scan/sort/sorter.h"

typedef struct FlakeSpread FlakeSpread;

/*
 * Before the sort's input, an exchange, is opened. With cluster keys, their hash is the first of
 * "keys" and the column after the input's targets. Without any, all rows are held.
 */
extern FlakeSpread *flake_spread_create(FlakeStage *sort, FlakeSortKeys keys,
										FlakeClusterKeys cluster);

/* All processes call it at the end of the input. False if none has held a row. */
extern bool flake_spread_agree(FlakeSpread *spread);

/* Returns the rows of "sorted" whose keys stay whole, and holds the others as it is read. */
extern FlakeSource *flake_spread_sift(FlakeSpread *spread, FlakeSource *sorted);

/* All processes call it once those are read. It adds this one's piece to the sorter. */
extern void flake_spread_deal(FlakeSpread *spread, FlakeSorter *sorter);

/* Frees it, with its file. */
extern void flake_spread_end(FlakeSpread *spread);

#endif
