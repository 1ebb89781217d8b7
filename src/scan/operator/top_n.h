/*
 * Below ORDER BY ... LIMIT n, drops the rows that n earlier ones beat on the first sort key. The
 * sort above still decides the result; it just sees far fewer rows.
 */
#ifndef FLAKE_TOP_N_H
#define FLAKE_TOP_N_H

#include "src/scan/operator/pipeline.h"

/* "key" is a number, a date or a timestamp in its default order. */
extern FlakeOperator *flake_top_n_create(FlakeExpr *key, bool descending, bool nulls_first);

/* Starts an execution. A limit of 0, or one too large to gain from, lets every row pass. */
extern void flake_top_n_begin(FlakeOperator *self, int limit);

#endif
