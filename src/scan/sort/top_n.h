/*
 * Drops the rows that cannot be among the first of a sort, having loaded nothing but their keys.
 */
#ifndef FLAKE_TOP_N_H
#define FLAKE_TOP_N_H

#include "src/scan/operator/stage.h"
#include "src/scan/sort/order.h"

typedef struct FlakeTopN
{
	FlakeStage *input;
	FlakeSortKeys keys;
	FlakeSortLimit limit;
	const FlakeVector *bound; /* the keys of the last row of use so far, or NULL */
	FlakeOrderer *orderer;	  /* at first NULL */
} FlakeTopN;

/* NULL if no row is left. */
extern FlakeBatch *flake_top_n_filter(FlakeTopN *top, FlakeBatch *batch);

/*
 * Applies the limit, within the batch, to each group of rows that agree in the first "group_keys"
 * keys. It uses no bound.
 */
extern FlakeBatch *flake_top_n_of_groups(FlakeTopN *top, FlakeBatch *batch, int group_keys);

#endif
